"""The detectors, which compare/tables/detectors.toml lists. The ledger prices what they find."""

from collections.abc import Iterable, Iterator
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from ...basics.expressions import parse_expression
from ...basics.files import read_settings
from ..case import CandidateFinding, Case
from ..sources import Op, OpKind
from .whole_ops import needless_ops

__all__ = ["find_candidates"]


class _Detector(NamedTuple):
    find: str
    """A function of the case, its hardware and the ops to look at."""
    needs: str = "1"
    takes_copies: bool = False
    any_cost: bool = False
    """It also looks at ops whose work is unknown."""

    def run(self, case: Case, ops: list[Op]) -> Iterator[CandidateFinding]:
        if parse_expression(self.needs)(_what_the_source_has(case)):
            module, _, name = self.find.partition(".")
            find = getattr(import_module(f"{__package__}.{module}"), name)
            yield from filter(case.holds, find(case, case.hardware, ops))


@cache
def _detectors() -> dict[str, list[_Detector]]:
    stages = read_settings(Path(__file__).parent.parent / "tables" / "detectors.toml")
    return {stage: [_Detector(**entry) for entry in entries] for stage, entries in stages.items()}


def _what_the_source_has(case: Case) -> dict[str, float | None]:
    return {
        "steps": bool(case.steps),
        "measured": case.ops_are_measured,
        "xla": case.program.is_xla,
        "tpu": case.program.platform == "tpu",
        "gpu": case.program.platform == "gpu",
        "whole_model": case.is_whole_model,
    }


def find_candidates(case: Case) -> list[CandidateFinding]:
    if case.program.is_kernel_list:
        return []
    candidates = list(filter(case.holds, needless_ops(case)))
    if not case.hardware:
        return candidates
    gone = {op for candidate in candidates for op in candidate.ops}
    copies = {c.ops[0]: c for c in candidates if case.rule(c).cause == "layout-copy"}

    def run(detector: _Detector, ops: Iterable[Op]) -> list[CandidateFinding]:
        left = [op for op in ops if op not in gone or (detector.takes_copies and op in copies)]
        return list(detector.run(case, left))

    costed = [op for op in case.program.ops if op.runs and op.is_fully_costed]
    working = [op for op in costed if op.kind.computes or op.kind is OpKind.MOVEMENT]
    for detector in _detectors()["replacing"]:
        found = run(detector, working)
        replaced = {op for c in found if case.rule(c).cause != "precision" for op in c.ops}
        needless = {copies.pop(op) for op in replaced & copies.keys()}
        candidates = [c for c in candidates if c not in needless] + found
        gone |= replaced
    # A narrower dtype gains nothing in ops that other fixes take away.
    candidates = [c for c in candidates if c.in_ledger or not gone.issuperset(c.ops)]

    computing = [op for op in working if op.kind.computes]
    changes: list[CandidateFinding] = []
    for detector in _detectors()["changing"]:
        everything = (op for op in case.program.ops if op.kind.computes)
        changes += (found := run(detector, everything if detector.any_cost else computing))
        joining = (c for c in found if c.joins_ops and not case.rule(c).advisory)
        case.needless_accesses.update(access for c in joining for access in c.traffic_factors)
    _blame_pads_on_their_matmuls(candidates, changes)

    faults = (c for c in changes if case.rule(c).severity == "high" and not c.joins_ops)
    gone.update(op for fault in faults for op in fault.ops)
    rest = [c for detector in _detectors()["last_resort"] for c in run(detector, computing)]
    return candidates + changes + rest


def _blame_pads_on_their_matmuls(
    copies: list[CandidateFinding], changes: list[CandidateFinding]
) -> None:
    padded = {b.producer for c in changes if c.rule == "padded-matmul" for b in c.ops[0].inputs}
    for candidate in copies:
        if candidate.fix == "extra-copy.fix-pad" and candidate.ops[0] in padded:
            candidate.rule, candidate.fix = "needless-pad", None
