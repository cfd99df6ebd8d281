"""One timeline file, reduced. This is the unit of work for a thread, or for a cluster's worker."""

from collections.abc import Callable, Collection, Generator
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import duckdb

from ...basics.errors import InputError
from ...basics.progress import report_progress
from ...basics.wanted import Wanted
from ...store import needing_room, pieces
from ..recognize import describe_damage
from ..workers import Share, Workers
from .reduce import Reduced, reduce_timeline, stats_used
from .scratch import Scratch, scratch_database
from .tables import Timeline, has_tpus


def tuned_reader_is_built() -> bool:
    return find_spec("._decoder", __package__) is not None


def reduce_file(
    path: Path, *, is_xplane: bool, wanted: Wanted, workers: Workers, share: Share
) -> tuple[Timeline, Reduced]:
    """The timeline has its tables only where its events are wanted."""
    with (
        _unchanged(path),
        needing_room(path),
        explained(path),
        Workers(share.threads, workers) as own,
        _progress(path, own) as on_read,
        scratch_database(own, share.files) as scratch,
    ):
        if is_xplane and tuned_reader_is_built():
            return _reduce_xplane(path, wanted, scratch, own, on_read)
        every_stat = wanted.events or wanted.contents
        timeline = _read_whole(path, is_xplane, None if every_stat else stats_used(wanted))
        _refuse_if_empty(path, len(timeline.tables["planes"]))
        is_main_job = replace(wanted, op_spans=False) == Wanted()
        if not is_xplane and is_main_job and has_tpus(_plane_names(timeline)):
            # Its host's events are parsed by now. An idle TPU would have the file parsed again.
            wanted = replace(wanted, steps=True, host_activity=True)
        reduced = reduce_timeline(timeline, scratch, wanted)
        return timeline if wanted.events else replace(timeline, tables={}), reduced


def _reduce_xplane(
    path: Path,
    wanted: Wanted,
    scratch: Scratch,
    workers: Workers,
    on_read: Callable[[int], None],
) -> tuple[Timeline, Reduced]:
    from .sliced import reduce_in_slices
    from .wire import WireFile
    from .xplane_tuned import XPlaneFile

    with path.open("rb") as file, _as_xplane(path):
        wire = WireFile(file, on_read)
        xplane = XPlaneFile(wire, stats_used(wanted))
        _refuse_if_empty(path, len(xplane.plane_extents))
        if not wanted.events:
            return xplane.header, reduce_in_slices(xplane, scratch, workers, wanted)
        with Workers(1, workers) as beside:
            whole = XPlaneFile(wire.with_callback(lambda _: beside.check()), None)
            timeline = beside.submit(lambda each: each.timeline(in_batches=True), whole)
            reduced = reduce_in_slices(xplane, scratch, workers, wanted)
            return timeline.result(), reduced


def _read_whole(
    path: Path, is_xplane: bool, wanted_event_stats: Collection[str] | None
) -> Timeline:
    if not is_xplane:
        from .trace_json import read_trace

        return read_trace(path, wanted_event_stats)
    from .xplane_protobuf import read_with_protobuf

    with _as_xplane(path):
        return read_with_protobuf(path, wanted_event_stats)


def _plane_names(timeline: Timeline) -> list[str]:
    return [str(name) for rows in pieces(timeline.tables["planes"]) for name in rows["name"]]


def _refuse_if_empty(path: Path, planes: int) -> None:
    if not planes:
        raise InputError(f"{path}: it holds no planes, so it is empty or not a timeline")


@contextmanager
def _progress(path: Path, workers: Workers) -> Generator[Callable[[int], None]]:
    """What is skipped counts as done at the end, and what is read twice counts once."""
    left_bytes = path.stat().st_size

    def on_read(size_bytes: int) -> None:
        nonlocal left_bytes
        workers.check()
        done_bytes = min(size_bytes, left_bytes)
        left_bytes -= done_bytes
        report_progress(done_bytes=done_bytes)

    yield on_read
    on_read(left_bytes)


@contextmanager
def _as_xplane(path: Path) -> Generator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(f"{path}: damaged xplane: {error}; {describe_damage(path)}") from None


@contextmanager
def explained(path: Path) -> Generator[None]:
    try:
        yield
    except (duckdb.OutOfRangeException, duckdb.ConversionException):
        raise InputError(f"{path}: damaged: its times are out of range") from None


@contextmanager
def _unchanged(path: Path) -> Generator[None]:
    """A file that ends between two planes parses, so only its growth shows that more is coming."""
    size_bytes, problem = path.stat().st_size, None
    try:
        yield
    except InputError as error:
        problem = error
    if (now_bytes := path.stat().st_size) != size_bytes:
        raise InputError(
            f"{path}: it is still being written: it went from {size_bytes:,} to {now_bytes:,} bytes"
            " while it was read. Wait for the capture or the copy to end"
        )
    if problem:
        raise problem
