"""The detectors: one module per family of causes. Each names candidates; the ledger prices them."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ...model import Hardware
from ..case import CandidateFinding, Case
from ..sources import Op, OpKind
from .alignment import misaligned_shapes
from .attention import unfused_attention
from .chains import memory_bound_chains
from .conversions import layout_conversions
from .counters import counter_candidates
from .fusion import round_trips
from .grid import tiny_blocks
from .matmuls import extra_flops, part_empty_mxu, unasked_matmuls
from .narrower import precision_choices
from .padding import padded_layouts
from .precision import wide_dtypes
from .rereads import rereads
from .slow_ops import slow_ops
from .vector import spills, vector_work
from .whole_ops import needless_ops

__all__ = ["find_candidates"]


class _Detector(NamedTuple):
    find: Callable[[Case, Hardware, list[Op]], Iterable[CandidateFinding]]
    needs: Callable[[Case], object] = lambda case: True
    """What the source must have for it to run."""
    takes_copies: bool = False
    """Its fix also removes the copies among its ops, so they are no finding of their own."""


def _is_xla(case: Case) -> bool:
    return case.program.is_xla


_REPLACING = (
    _Detector(precision_choices, lambda case: not case.steps),
    _Detector(misaligned_shapes, lambda case: case.ops_are_measured, takes_copies=True),
    # With a TPU's steps, `round_trips` names the scores, and the tiling search gives the blocks.
    _Detector(
        unfused_attention,
        lambda case: not case.steps or case.program.platform != "tpu",
        takes_copies=True,
    ),
    _Detector(memory_bound_chains, lambda case: case.is_whole_model or not _is_xla(case)),
)
"""Their fixes put other kernels in the place of some ops. They are priced in this order."""
_CHANGING = (
    _Detector(layout_conversions, lambda case: case.program.platform == "gpu"),
    _Detector(extra_flops),
    _Detector(unasked_matmuls),
    _Detector(wide_dtypes, lambda case: case.steps),
    _Detector(padded_layouts, _is_xla),
    _Detector(part_empty_mxu),
    _Detector(rereads, _is_xla),
    _Detector(vector_work),
    _Detector(spills),
    _Detector(slow_ops, lambda case: case.ops_are_measured),
)
"""Their fixes leave an op with less to do."""


def find_candidates(case: Case) -> list[CandidateFinding]:
    if case.program.is_kernel_list:
        return []
    candidates = list(filter(case.holds, needless_ops(case)))
    if not (hardware := case.hardware):
        return candidates
    gone = {op for candidate in candidates for op in candidate.ops}
    copies = {c.ops[0]: c for c in candidates if case.rule(c).cause == "layout-copy"}

    def run(detector: _Detector, ops: Iterable[Op]) -> Iterator[CandidateFinding]:
        left = [op for op in ops if op not in gone or (detector.takes_copies and op in copies)]
        return filter(
            case.holds, detector.find(case, hardware, left) if detector.needs(case) else ()
        )

    working = [op for op in case.program.ops if op.runs and op.is_fully_costed]
    working = [op for op in working if op.kind.computes or op.kind is OpKind.MOVEMENT]
    for detector in _REPLACING:
        found = list(run(detector, working))
        replaced = {op for c in found if case.rule(c).cause != "precision" for op in c.ops}
        needless = {copies.pop(op) for op in replaced & copies.keys()}
        candidates = [c for c in candidates if c not in needless] + found
        gone |= replaced

    # A narrower dtype gains nothing in ops that other fixes take away.
    candidates = [c for c in candidates if c.in_ledger or not gone.issuperset(c.ops)]

    computing = [op for op in working if op.kind.computes]
    trips = list(run(_Detector(round_trips, _is_xla), computing))
    case.needless_accesses = {
        a for c in trips if not case.rule(c).advisory for a in c.traffic_factors
    }
    found = [candidate for detector in _CHANGING for candidate in run(detector, computing)]
    found += run(_Detector(counter_candidates), (o for o in case.program.ops if o.kind.computes))

    padded = {b.producer for c in found if c.rule == "padded-matmul" for b in c.ops[0].inputs}
    for candidate in candidates:
        if candidate.fix == "extra-copy.fix-pad" and candidate.ops[0] in padded:
            candidate.rule, candidate.fix = "needless-pad", None
    # Larger blocks are the fix for a kernel's other faults too, and those say more.
    gone.update(op for c in found if case.rule(c).severity == "high" for op in c.ops)
    found += run(_Detector(tiny_blocks), computing)
    return candidates + trips + found
