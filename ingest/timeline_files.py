"""Reads a capture's xplanes, or its traces where those are all there is."""

from collections import deque
from functools import partial
from pathlib import Path

from ..basics.chores import do_chores
from ..basics.progress import report_progress
from ..store import pieces
from ..texts import text
from .distant.timelines import DistantTimelines
from .hlo.selection import Program
from .reading import Reading
from .recognize import Kind
from .timeline.files import reduce_file, tuned_reader_is_built
from .timeline.reduce import Reduced
from .timeline.tables import Timeline
from .workers import Workers, share_among


def read_timelines(reading: Reading, distant: DistantTimelines | None) -> None:
    if reading.files(Kind.XPLANE) and not tuned_reader_is_built():
        reading.profile.warnings.append(text("reading.slow-reader"))
    _read_all(reading, reading.files(Kind.XPLANE), Kind.XPLANE, distant)
    # A trace repeats its host's xplane, with less in it. It stands in for a damaged one.
    damaged = {_stem(path) for path in reading.problems}
    had_xplane = bool(reading.hosts)
    traces = [p for p in reading.files(Kind.TRACE) if not had_xplane or _stem(p) in damaged]
    _read_all(reading, traces, Kind.TRACE, distant)


def _read_all(
    reading: Reading, paths: list[Path], kind: Kind, distant: DistantTimelines | None
) -> None:
    """Side by side, and added in order, so that the result is the same on any machine."""
    report_progress(added_bytes=sum(path.stat().st_size for path in paths))
    share = share_among(len(paths))
    with Workers(share.files) as workers:
        task = partial(
            reduce_file,
            is_xplane=kind is Kind.XPLANE,
            keep_events=reading.keep_events,
            workers=workers,
            share=share,
        )
        submitted = deque(() if distant else (workers.submit(task, path) for path in paths))
        if paths:
            do_chores()
        # A result is let go of once it is added.
        results = distant.outcomes(paths, kind) if distant else (submitted.popleft() for _ in paths)
        for path, pending in zip(paths, results, strict=True):
            with reading.skipping(path):
                _add_timeline(reading, path, *pending.result())


def _add_timeline(reading: Reading, path: Path, timeline: Timeline, reduced: Reduced) -> None:
    profile = reading.profile
    host = timeline.hostnames[0] if len(timeline.hostnames) == 1 else _stem(path)
    host = path.name if host in reading.hosts.values() else host
    reading.hosts[path] = host
    for table, rows in reduced.tables.items():
        profile.add(table, rows, host=host)
    source_id = [item.path for item in reading.capture.files].index(path)
    for table, rows in timeline.tables.items():
        owner_kind, _, is_stats = table.partition("_")
        if is_stats == "stats":
            profile.add("raw_stats", rows, source_id=source_id, owner_kind=owner_kind)
        else:
            profile.add(f"raw_{table}", rows, source_id=source_id)

    problems = [
        text("reading.says", file=path.name, problem=problem) for problem in timeline.problems[:5]
    ]
    if timeline.cut_short:
        problems.append(text("reading.cut-short", file=path.name))
    dropped = reduced.dropped_events or any("drop" in p.lower() for p in timeline.problems)
    if reduced.dropped_events:
        problems.insert(0, text("timeline.dropped-warning", file=path.name))
    profile.warnings[:0] = problems
    profile.partial |= timeline.cut_short or dropped
    health = {
        "dropped_events": dropped,
        "cut_short": timeline.cut_short,
        "notes": timeline.problems,
    }
    profile.add(
        "timelines", [health], host=host, source_id=source_id, started_ns=reduced.started_ns
    )
    if reduced.intervals:
        reading.intervals[host] = reduced.intervals
    wanted = ["program_id", "module", "name", "category", "expression"]
    for op in (
        op for ops in pieces(reduced.tables["ops"]) for op in ops.select(wanted).to_pylist()
    ):
        program = reading.programs.setdefault(op["program_id"], Program(op["module"] or "", set()))
        program.op_names.add(op["name"])
        program.categories.setdefault(op["name"], op["category"])
        if op["expression"]:
            reading.expressions[op["program_id"]][op["name"]] = op["expression"]
    known = {label for label, _ in reading.modules}
    for label, content in reduced.embedded_hlo:
        try:
            if label not in known:
                reading.add_proto(label, content)
        except ValueError as error:
            profile.warnings.append(
                text("reading.hlo-skipped", file=path.name, program=label, cause=str(error))
            )


def _stem(path: Path) -> str:
    """The host in `<host>.xplane.pb` and `<host>.trace.json.gz`."""
    return path.name.partition(".xplane")[0].partition(".trace")[0]
