"""The reduction of an xplane of any size, which reads only the events that it needs.

Planes are taken a slice at a time. A TPU's are sampled side by side, straight from the file. The
events of the others, and of a TPU that the sampler declines, go through samples.sql.
"""

from collections import defaultdict
from collections.abc import Iterator

from ...basics.wanted import Wanted
from ...store import Table, gathered
from ..workers import Workers
from ._decoder import Selection
from .columns import metadata_tables
from .picking import EventsInFile, Picker, is_reduced_by_sql
from .reduce import Reduced, conclude, define_types, sample_events
from .sampling import Kind, sample_plane
from .scratch import Scratch
from .xplane_tuned import ALL, Line, Plane, Slice, XPlaneFile

SLICE_METADATA_BYTES = 48 << 20
"""Over the files that are read at once. Only the planes of one slice are sampled side by side."""

_SAMPLES = {
    "device_facts": ("plane",),
    "labels": ("label",),
    "execution_kinds": ("kind", "plane"),
    "found_executions": ("execution", "kind"),
    "op_batches": ("plane", "execution", "label"),
    "counter_samples": ("execution", "label"),
}
"""What a slice leaves, with the columns that hold numbers of its own."""
_NUMBERS_PER_SLICE = 1 << 44
_KINDS = """
    WITH namesakes AS (
        SELECT unnest(list(label)) AS label FROM type_names WHERE program_id IS NULL
        GROUP BY plane, name HAVING min(label) < max(label)
    )
    SELECT plane, event_type, label, use, label NOT IN (FROM namesakes),
        (hash(program_of(name)) >> 1)::BIGINT
    FROM type_names
"""


def reduce_in_slices(
    xplane: XPlaneFile, scratch: Scratch, workers: Workers, wanted: Wanted
) -> Reduced:
    """The questions about a whole profile relate planes to one another, and take one slice."""
    reduced = Reduced()
    scratch.set_flags(cut_short=False, with_gpus=xplane.has_gpus)
    is_main_job = wanted == Wanted()
    pieces = xplane.slices(
        SLICE_METADATA_BYTES / scratch.files if is_main_job else float("inf"),
        with_host_lines=not (is_main_job and xplane.has_tpus),
    )
    events = None
    for number, piece in enumerate(pieces):
        if number:
            scratch.execute("CREATE SCHEMA slice; USE slice")
        _sample(xplane, piece, scratch, workers, reduced, wanted)
        if number:
            _add_to_the_first(scratch, number)
        events = EventsInFile(piece, scratch, workers)
    assert events
    conclude(scratch, reduced, events, wanted)
    return reduced


def _add_to_the_first(scratch: Scratch, number: int) -> None:
    for name, keys in _SAMPLES.items():
        moved = ", ".join(f"{key} + {number * _NUMBERS_PER_SLICE} AS {key}" for key in keys)
        scratch.execute(f"INSERT INTO main.{name} SELECT * REPLACE ({moved}) FROM slice.{name}")
    scratch.execute("USE main; DROP SCHEMA slice CASCADE")


def _sample(
    xplane: XPlaneFile,
    piece: Slice,
    scratch: Scratch,
    workers: Workers,
    reduced: Reduced,
    wanted: Wanted,
) -> None:
    scratch.expose(metadata_tables(piece.metadata))
    define_types(scratch, wanted)
    done, picker, has_rows = set[int](), Picker(piece, scratch, wanted), False
    sampled = gathered(_sample_tpus(xplane, piece, scratch, workers, wanted, done))
    reduced.intervals |= {name: sampled.pop(name) for name in list(sampled) if " " in name}

    def selection(plane: Plane, line: Line) -> Selection | None:
        nonlocal has_rows
        if plane.row in done or not is_reduced_by_sql(plane, line, has_tpus=xplane.has_tpus):
            return picker.selection(plane, line)
        has_rows = True
        return ALL

    lines = piece.read_lines(selection)
    filled = {name for name, rows in (sampled | lines).items() if len(rows)}
    scratch.expose(sampled | lines)
    scratch.set_flags(sampled_planes=[-1, *done])
    if "events" in filled or wanted != Wanted():
        scratch.run("events")
    if filled & {"sampled_costs", "sampled_texts"}:
        scratch.run("sampled_facts")
    scratch.run("labels")
    reduced.note_metadata(scratch)
    if sampled:
        scratch.run("sampled")
    if "sampled_counters" in filled:
        scratch.run("sampled_counters")
    if has_rows and "events" in filled:
        sample_events(scratch, reduced)


def _sample_tpus(
    xplane: XPlaneFile,
    piece: Slice,
    scratch: Scratch,
    workers: Workers,
    wanted: Wanted,
    done: set[int],
) -> Iterator[dict[str, Table]]:
    """Each plane's rows. Those that were sampled are added to `done`."""
    tpus = [plane for plane in piece.planes if plane.is_tensor_core]
    kinds: dict[int, list[Kind]] = defaultdict(list)
    for row in scratch.rows(_KINDS) if tpus else ():
        kinds[row[0]].append(row[1:])

    def sample(plane: Plane) -> dict[str, Table] | None:
        is_alone = xplane.plane_names.count(plane.name) == 1
        at_once = min(workers.count, len(tpus)) * scratch.files
        return sample_plane(
            piece.file, plane, kinds[plane.row], at_once if is_alone else None, wanted
        )

    for plane, tables in zip(tpus, workers.map(sample, tpus), strict=True):
        if tables:
            done.add(plane.row)
            yield tables
