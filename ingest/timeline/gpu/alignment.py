"""Ties the kernels of one execution to the instructions of its schedule.

Inside a CUDA graph a kernel does not name its op. But a fusion's kernel bears its name, or that of
an identical fusion, and a library's kernels lie between those in the schedule's order. This is a
beam search for the path through the schedule that explains the kernels with the fewest surprises.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...hlo.module import Instruction
from ..names import families_of, role_of
from .schedule import Schedule, Slot, kernel_name

# What each surprise costs. Only their order of size matters.
_SHARED_KERNEL, _UNUSUAL, _UNLIKELY, _SKIPPED_OP, _UNTIED_KERNEL, _JUMP = 0.1, 1, 2, 3, 4, 7
_BEAM_WIDTH, _BEAM_MARGIN = 8, 12
_LOOK_AHEAD = 3 * _SKIPPED_OP
_REORDERED_WITHIN = 32
_WRAPS_A_LIBRARY = re.compile(r"__cudnn|__custom_fusion|dynamic_address|dynamic_slice")


class Kernel(NamedTuple):
    name: str
    op: str | None
    """None inside a graph."""


class Tie(NamedTuple):
    slot: Slot | None
    begins_run: bool = True


@dataclass(slots=True)
class _Path:
    cost: float
    tie: Tie
    before: "_Path | None"


_State = tuple[Slot, bool]
"""The op that is running, and whether its main kernel has come."""


class Aligner:
    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self._reach: dict[tuple[Slot, bool], list[tuple[Slot, float]]] = {}
        self._fits: dict[tuple[Slot, Kernel], float | None] = {}

    def align(self, kernels: Sequence[Kernel]) -> list[Tie]:
        """`kernels` are in the order in which they started."""
        ties = [Tie(None)] * len(kernels)
        # Collectives run on streams of their own, so they keep only their order among themselves.
        for collectives in (False, True):
            places = [
                at
                for at, kernel in enumerate(kernels)
                if self._is_collective(kernel) == collectives
            ]
            chosen = [kernels[at] for at in places]
            found = self._search(chosen, collectives=collectives)
            self._mend(chosen, found, collectives=collectives)
            for at, tie in zip(places, found, strict=True):
                ties[at] = tie
        return ties

    def _named(self, kernel: Kernel) -> Slot | None:
        """The instruction that it is named after. An op's further kernels add a number."""
        name, known = kernel_name(kernel.op or kernel.name), self._schedule.by_kernel
        return known.get(name) or known.get(re.sub(r"_+\d+$", "", name))

    def _is_collective(self, kernel: Kernel) -> bool:
        named = self._named(kernel)
        return named.is_collective if named else role_of(kernel.name).family == "collective"

    def _search(self, kernels: list[Kernel], *, collectives: bool) -> list[Tie]:
        beam = {(self._schedule.start, True): _Path(0, Tie(None), None)}
        for kernel in kernels:
            ahead: dict[_State, _Path] = {}
            for state, path in beam.items():
                for target, cost, tie in self._moves(state, kernel, collectives=collectives):
                    if target not in ahead or path.cost + cost < ahead[target].cost:
                        ahead[target] = _Path(path.cost + cost, tie, path)
            best = sorted(ahead.items(), key=lambda item: item[1].cost)[:_BEAM_WIDTH]
            beam = {s: path for s, path in best if path.cost <= best[0][1].cost + _BEAM_MARGIN}
        for (slot, had_main), path in beam.items():
            rest = dict(self._reachable(slot, collectives=collectives))
            path.cost += _UNLIKELY * (not had_main) + min(
                rest.get(self._schedule.end, _JUMP), _JUMP
            )
        path = min(beam.values(), key=lambda path: path.cost)
        ties: list[Tie] = []
        while path.before:
            ties.append(path.tie)
            path = path.before
        return ties[::-1]

    def _moves(
        self, state: _State, kernel: Kernel, *, collectives: bool
    ) -> list[tuple[_State, float, Tie]]:
        slot, had_main = state
        named, role = self._named(kernel), role_of(kernel.name)
        is_main = named is not None or role.part == "main"
        moves: list[tuple[_State, float, Tie]] = [(state, _UNTIED_KERNEL, Tie(None))]
        if (fit := self._fit(slot, kernel)) is not None:
            if not is_main:
                again = _UNUSUAL * (had_main == (role.part == "before"))
            else:
                again = had_main * (_UNLIKELY if role.family != "other" or named else _UNUSUAL)
            moves.append(((slot, had_main or is_main), fit + again, Tie(slot, begins_run=False)))
        leaving = _UNLIKELY * (not had_main) + _UNUSUAL * (not is_main and role.part == "after")
        for target, skipped in self._reachable(slot, collectives=collectives):
            if (fit := self._fit(target, kernel)) is not None:
                moves.append(((target, is_main), leaving + skipped + fit, Tie(target)))
        if named:  # events were lost, or the capture began here
            moves.append(((named, True), _JUMP, Tie(named)))
        return moves

    def _reachable(self, slot: Slot, *, collectives: bool) -> list[tuple[Slot, float]]:
        """The slots that may come next, each with the cost of those passed over."""
        if (slot, collectives) not in self._reach:
            costs: dict[Slot, float] = {}
            pending = [(target, 0.0) for target in slot.following]
            for target, cost in pending:
                if cost <= _LOOK_AHEAD and cost < costs.get(target, float("inf")):
                    costs[target] = cost
                    is_free = target.is_optional or target.is_collective != collectives
                    pending += [(t, cost + _SKIPPED_OP * (not is_free)) for t in target.following]
            self._reach[slot, collectives] = [
                (target, cost)
                for target, cost in costs.items()
                if target.is_collective == collectives or not target.following
            ]
        return self._reach[slot, collectives]

    def _fit(self, slot: Slot, kernel: Kernel) -> float | None:
        """The cost of taking the kernel for this op's. None where it cannot be."""
        if (slot, kernel) not in self._fits:
            op, named = slot.instruction, self._named(kernel)
            if kernel.op:
                fit = 0 if op.name == kernel.op else None
            elif named:
                fit = _fit_of_generated(op, named.instruction)
            else:
                fit = 0 if slot.is_collective else _fit_of_library(op, kernel.name)
            self._fits[slot, kernel] = fit
        return self._fits[slot, kernel]

    def _mend(self, kernels: list[Kernel], ties: list[Tie], *, collectives: bool) -> None:
        """Kernels on concurrent streams start out of order. They take the ops that were skipped."""
        skipped: dict[int, list[Slot]] = defaultdict(list)
        previous = self._schedule.start
        for at, (slot, begins_run) in enumerate([*ties, Tie(self._schedule.end)]):
            if slot and begins_run:
                costs = dict(self._reachable(previous, collectives=collectives))
                reached = costs.get(slot, float("inf"))
                skipped[at] = [other for other, cost in costs.items() if cost < reached]
                previous = slot
        for at, kernel in enumerate(kernels):
            if ties[at].slot or role_of(kernel.name).part != "main":
                continue
            nearby = range(at - _REORDERED_WITHIN, at + _REORDERED_WITHIN)
            choices = [
                (fit, abs(place - at), place, slot)
                for place in nearby
                for slot in skipped.get(place, ())
                if (fit := self._fit(slot, kernel)) is not None and fit < _UNUSUAL
            ]
            if choices:
                *_, place, slot = min(choices, key=lambda choice: choice[:3])
                skipped[place].remove(slot)
                ties[at] = Tie(slot)


def _fit_of_generated(op: Instruction, named: Instruction) -> float | None:
    if op is named:
        return 0
    if op.opcode != named.opcode:
        return None
    same_stem = op.name.partition(".")[0] == named.name.partition(".")[0]
    if op.shape == named.shape:
        return _SHARED_KERNEL if same_stem else _UNUSUAL
    return None


def _fit_of_library(op: Instruction, kernel: str) -> float | None:
    family = role_of(kernel).family
    if op.opcode in ("copy", "copy-start"):
        return 0 if family == "copy" else None
    if op.opcode == "fusion" and not _WRAPS_A_LIBRARY.search(op.backend_config or ""):
        # XLA turns some slices into copies, and some broadcasts into memsets.
        return _UNUSUAL if family in ("copy", "memset") else None
    if op.opcode not in ("custom-call", "fusion", "fft", "cholesky", "triangular-solve", "sort"):
        return None
    families = families_of(op.attributes.get("custom_call_target", ""))
    if family == "memset" or family in (families or ()):
        return 0
    if families is None:
        return _SHARED_KERNEL
    return _UNUSUAL if family in ("other", "copy") else None
