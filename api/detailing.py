"""What the main job adds on request: the detail for pictures, and a file for Perfetto."""

import gzip
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ..basics.errors import InputError
from ..basics.files import describe_os_error
from ..ingest.recognize import OWN_TRACE_START
from ..store import BULK_TABLES
from .keeping import AnalyzedRun

if TYPE_CHECKING:
    from ..compare.case import Case


@dataclass
class Detailing:
    source_folder: Path | None = None
    trace_file: Path | None = None

    def __post_init__(self) -> None:
        if self.source_folder and not self.source_folder.is_dir():
            raise InputError(f"--source {self.source_folder}: not a folder")

    def add_to(self, run: AnalyzedRun, case: "Case") -> None:
        from ..compare.detail.ops import listed_ops, run_detail
        from ..compare.detail.source_text import add_source_text
        from ..compare.detail.spans import Spans
        from ..compare.detail.whole_timeline import add_spans_of_tpus, trace_events

        analysis, store, ops = run.analysis, run.store, listed_ops(case)
        analysis.detail = detail = run_detail(case, analysis, ops)
        spans = Spans(store, analysis.run_id, case, ops)
        detail.timeline = spans.typical_step()
        if self.source_folder:
            lines = (line for finding in detail.findings for line in finding.source_lines)
            add_source_text(lines, self.source_folder)
        if self.trace_file:
            run.write_events(store)
            add_spans_of_tpus(store)
            _write_trace(self.trace_file, trace_events(store, spans, detail.ops), run.profile.path)
        # The run may yet be copied to a file, which takes its events from the profile.
        for table in (*BULK_TABLES, "raw_op_spans"):
            store.rows(f"DELETE FROM _stored.{table}")


def _write_trace(path: Path, events: Iterable[object], profile: Path) -> None:
    lines = map(json.JSONEncoder(separators=(",", ":")).encode, events)
    if (first := next(lines, None)) is None:
        raise InputError(f"{profile}: it holds no timeline, so there is nothing for Perfetto")
    try:
        with gzip.open(path, "wt", compresslevel=3, encoding="ascii") as file:
            file.write(f'{OWN_TRACE_START},"displayTimeUnit":"ns","traceEvents":[\n{first}')
            file.writelines(",\n" + line for line in lines)
            file.write("\n]}\n")
    except OSError as error:
        raise InputError(describe_os_error(path, error)) from None
