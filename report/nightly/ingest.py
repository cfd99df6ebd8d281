"""What ingest and prune did."""

from collections import Counter
from collections.abc import Iterator

from ...basics.units import format_time
from ...results.nightly import IngestedRun, IngestReport, PruneReport
from ...texts import text
from ..cells import source_of, table
from ..dispatch import blocks_of, table_of
from ..document import Block, Paragraph
from ..rows import Rows, rows_of

_RUNS_SHOWN = 40


@blocks_of.register
def ingest_blocks(report: IngestReport, *, complete: bool) -> Iterator[Block]:
    counts = Counter(run.outcome for run in report.runs)
    parts = [text(f"ingest.{outcome}", count=count) for outcome, count in counts.items()]
    if refreshed := sum(run.refreshed for run in report.runs):
        parts.append(text("ingest.refreshed", count=refreshed))
    if failed := sum(run.status == "failed" for run in report.runs):
        parts.append(text("ingest.failed", count=failed))
    yield Paragraph([" · ".join([report.db, *parts])], "bold")
    stored = [run for run in report.runs if run.run_id]
    shown = stored if complete else stored[:_RUNS_SHOWN]
    rows = [
        [
            run.run_id or "",
            run.name or "",
            text("status.failed") if run.status == "failed" else format_time(run.time_ns),
            source_of(run.timing_source),
            text("ingest.again") if run.outcome == "already-stored" else "",
        ]
        for run in shown
    ]
    if rows:
        yield table(("id", "name", "time", "source", "blank"), rows, [2])
    if hidden := len(stored) - len(shown):
        yield Paragraph([text("report.hidden-rows", count=hidden)], "dim")


@table_of.register
def ingest_table(report: IngestReport) -> Rows:
    return rows_of(IngestedRun, report.runs)


@blocks_of.register
def prune_blocks(report: PruneReport, *, complete: bool) -> Iterator[Block]:
    counts = {"runs": len(report.pruned), "events": report.events, "kept": report.kept_runs}
    forgotten = [text("ingest.forgotten", run=run_id) for run_id in report.forgotten]
    yield Paragraph([text("ingest.pruned", db=report.db, **counts), *forgotten])
