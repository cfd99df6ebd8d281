"""The main job's reduction of an xplane of any size, which reads only the events that it needs.

Planes are taken a slice at a time. A TPU's are sampled side by side, straight from the file. The
events of the others, and of a TPU that the sampler declines, go through samples.sql.
"""

from collections import defaultdict

from ...store import Spool, Table
from ..workers import Workers
from .columns import metadata_tables
from .reduce import Reduced, conclude, sample_events
from .sampling import COUNTER_LINES, MODULES, OPS, sample_plane
from .scratch import Scratch
from .xplane_tuned import Line, Plane, Slice, XPlaneFile

SLICE_METADATA_BYTES = 8 << 20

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


def reduce_in_slices(xplane: XPlaneFile, scratch: Scratch, workers: Workers) -> Reduced:
    reduced = Reduced()
    scratch.set_flags(cut_short=False, all_counters=False, with_gpus=xplane.has_gpus)
    for number, piece in enumerate(xplane.slices(SLICE_METADATA_BYTES)):
        if number:
            scratch.execute("CREATE SCHEMA slice; USE slice")
        _sample(piece, scratch, workers, reduced)
        if number:
            _add_to_the_first(scratch, number)
    conclude(scratch, reduced, all_counters=False)
    return reduced


def _add_to_the_first(scratch: Scratch, number: int) -> None:
    for name, keys in _SAMPLES.items():
        moved = ", ".join(f"{key} + {number * _NUMBERS_PER_SLICE} AS {key}" for key in keys)
        scratch.execute(f"INSERT INTO main.{name} SELECT * REPLACE ({moved}) FROM slice.{name}")
    scratch.execute("USE main; DROP SCHEMA slice CASCADE")


def _sample(piece: Slice, scratch: Scratch, workers: Workers, reduced: Reduced) -> None:
    scratch.expose(metadata_tables(piece.metadata))
    scratch.run("definitions", "types")
    done, sampled = _sample_tpus(piece, scratch, workers)
    lines = piece.read_lines(lambda plane, line: plane.row not in done and _is_used(plane, line))
    filled = {name for name, rows in (sampled | lines).items() if len(rows)}
    scratch.expose(sampled | lines)
    if "events" in filled:
        scratch.run("events")
    if filled & {"sampled_costs", "sampled_texts"}:
        scratch.run("sampled_facts")
    scratch.run("labels")
    reduced.note_metadata(scratch)
    if sampled:
        scratch.run("sampled")
    if "sampled_counters" in filled:
        scratch.run("sampled_counters")
    if "events" in filled:
        sample_events(scratch, reduced)


def _sample_tpus(
    piece: Slice, scratch: Scratch, workers: Workers
) -> tuple[set[int], dict[str, Table]]:
    """The planes that were sampled, and their rows."""
    kinds: dict[int, list[tuple[int, int, int]]] = defaultdict(list)
    for plane, *kind in scratch.rows("SELECT plane, event_type, label, use FROM type_names"):
        kinds[plane].append(tuple(kind))
    tpus = [plane for plane in piece.planes if _is_tensor_core(plane)]
    results = workers.map(lambda plane: sample_plane(piece.file, plane, kinds[plane.row]), tpus)
    done, spools = set[int](), defaultdict[str, Spool](Spool)
    for plane, tables in zip(tpus, results, strict=True):
        for name, rows in (tables or {}).items():
            spools[name].add(rows)
            done.add(plane.row)
    return done, {name: spool.rows() for name, spool in spools.items()}


def _is_tensor_core(plane: Plane) -> bool:
    return plane.name.startswith("/device:TPU") and "sparsecore" not in plane.name.lower()


def _is_used(plane: Plane, line: Line) -> bool:
    if _is_tensor_core(plane):
        return line.name in (MODULES, OPS, *COUNTER_LINES, "")  # a name may come last
    return plane.name.startswith(("/device:GPU", "/host:CPU"))
