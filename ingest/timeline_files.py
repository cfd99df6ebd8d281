"""Reads a capture's xplanes, or its traces where those are all there is."""

from collections import deque
from functools import partial
from pathlib import Path

from ..basics.chores import do_chores
from ..basics.progress import report_progress
from ..store import Row, pieces
from ..texts import text
from .distant.timelines import DistantTimelines
from .hlo.module import Module
from .hlo.selection import Program
from .reading import Reading
from .recognize import Kind
from .timeline.files import explained, reduce_file, tuned_reader_is_built
from .timeline.reduce import Reduced
from .timeline.steps import pairs_of, reduce_steps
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


def conclude_timelines(reading: Reading, modules: list[Module], collectives: list[Row]) -> None:
    """Adds the tables that had to wait for the HLO."""
    profile = reading.profile
    for host, intervals in reading.intervals.items():
        for table, rows in reduce_steps(intervals, pairs_of(collectives), reading.wanted).items():
            profile.add(table, rows, host=host)
    for path, host in reading.hosts.items():
        if host not in reading.gpu_events:
            continue
        from .timeline.gpu.reduce import reduce_gpus

        with reading.skipping(path), explained(path):
            reduced = reduce_gpus(
                reading.gpu_events.pop(host), modules, pairs_of(collectives), reading.wanted
            )
            profile.warnings += [each for each in reduced.warnings if each not in profile.warnings]
            for table, rows in reduced.tables.items():
                profile.add(table, rows, host=host)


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
            wanted=reading.wanted,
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
    if len(reduced.gpu_events.get("gpu_events", ())):
        reading.gpu_events[host] = reduced.gpu_events
        _note_gpu_programs(reading, reduced)
    elif reduced.intervals:
        reading.intervals[host] = {name: profile.held(t) for name, t in reduced.intervals.items()}
    wanted = ["program_id", "module", "name", "category", "expression"]
    for ops in pieces(reduced.tables["ops"]):
        columns = ops.select(wanted).to_pydict().values()
        for program_id, module, name, category, expression in zip(*columns, strict=True):
            if (program := reading.programs.get(program_id)) is None:
                program = reading.programs[program_id] = Program(module or "", set())
            program.op_names.add(name)
            program.categories.setdefault(name, category)
            if expression:
                reading.expressions[program_id][name] = expression
    known = {label for label, _ in reading.modules}
    for label, content in reduced.embedded_hlo:
        try:
            if label not in known:
                reading.add_proto(label, content)
        except ValueError as error:
            profile.warnings.append(
                text("reading.hlo-skipped", file=path.name, program=label, cause=str(error))
            )


def _note_gpu_programs(reading: Reading, reduced: Reduced) -> None:
    for kinds in pieces(reduced.gpu_events["gpu_kinds"]):
        for kind in kinds.select(["program_id", "module", "op"]).to_pylist():
            if kind["op"] is None:
                continue
            unseen = Program(kind["module"] or "", set())
            program = reading.programs.setdefault(kind["program_id"] or "", unseen)
            if not kind["op"].startswith("command_buffer"):  # a graph is no instruction
                program.op_names.add(kind["op"])
                program.categories.setdefault(kind["op"], None)


def _stem(path: Path) -> str:
    """The host in `<host>.xplane.pb` and `<host>.trace.json.gz`."""
    return path.name.partition(".xplane")[0].partition(".trace")[0]
