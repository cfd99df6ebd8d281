"""A module as a GPU runs it: the instructions that launch kernels, and which may follow which."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from ...hlo.module import Instruction, Module, is_collective

_LAUNCH_NOTHING = {
    *("parameter", "constant", "tuple", "get-tuple-element", "bitcast", "opt-barrier"),
    *("add-dependency", "after-all", "domain"),
}
_MAX_SLOTS = 1_000_000
_MAX_DEPTH = 100


@dataclass(eq=False)
class Slot:
    """An instruction, at one place in the schedule."""

    instruction: Instruction
    is_collective: bool = False
    is_optional: bool = False
    """A loop whose trips are known does not run its condition."""
    following: list["Slot"] = field(default_factory=list["Slot"])


def kernel_name(name: str) -> str:
    """As XLA names an instruction's kernel. ROCm adds `.kd`."""
    return re.sub(r"\W", "_", name.removesuffix(".kd"))


class Schedule:
    def __init__(self, module: Module) -> None:
        self._computations: dict[str, list[Instruction]] = defaultdict(list)
        for instruction in module.instructions:
            self._computations[instruction.computation].append(instruction)
        self.slots: list[Slot] = []
        self.start, self.end = (Slot(Instruction("", "", "", "", [])) for _ in range(2))
        for last in self._link(module.entry, [self.start], (), is_optional=False):
            last.following.append(self.end)

    def _link(
        self, computation: str, ends: list[Slot], callers: tuple[str, ...], *, is_optional: bool
    ) -> list[Slot]:
        """Appends a computation to each of `ends`, and returns the slots that it may end with."""
        if computation in callers or len(callers) > _MAX_DEPTH or len(self.slots) > _MAX_SLOTS:
            return ends
        callers = (*callers, computation)
        for op in self._computations.get(computation, ()):
            called = op.called_computations
            collective = any(is_collective(inner.opcode) for inner in self._within(op))
            if op.opcode in _LAUNCH_NOTHING or op.opcode.endswith(("-done", "-update")):
                continue
            if op.opcode == "while" and len(called) == 2:
                head = Slot(op, is_optional=True)
                tested = self._link(called[1], self._append(head, ends), callers, is_optional=True)
                for end in self._link(called[0], tested, callers, is_optional=is_optional):
                    end.following.append(head)
                ends = tested
            elif op.opcode in ("conditional", "call", "async-start") and not collective:
                branches = [self._link(c, ends, callers, is_optional=is_optional) for c in called]
                ends = list(dict.fromkeys(end for branch in branches for end in branch)) or ends
            else:
                ends = self._append(Slot(op, collective, is_optional), ends)
        return ends

    def _append(self, slot: Slot, ends: list[Slot]) -> list[Slot]:
        self.slots.append(slot)
        for end in ends:
            end.following.append(slot)
        return [slot]

    def _within(self, op: Instruction) -> Iterator[Instruction]:
        yield op
        if op.opcode == "fusion" or op.opcode.endswith("-start"):
            for name in op.called_computations:
                yield from reversed(self._computations.get(name, ()))

    @cached_property
    def by_kernel(self) -> dict[str, Slot]:
        return {kernel_name(slot.instruction.name): slot for slot in self.slots}

    def places(self) -> Iterator[tuple[str, str | None, str | None]]:
        """Each op's name, scope and source line.

        One that the compiler added takes those of its contents, else of the op that uses its
        result, else of the op before it.
        """
        for computation in dict.fromkeys(slot.instruction.computation for slot in self.slots):
            ops = self._computations[computation]
            found: dict[str, Instruction] = {}
            for op in reversed(ops):
                # A scope without a path is the name of an argument.
                own = next((i for i in self._within(op) if "/" in (i.scope or "")), None)
                if source := own or found.get(op.name):
                    found[op.name] = source
                    found |= dict.fromkeys(op.operands, source)
            previous = None
            for op in ops:
                source = found.get(op.name) or next(
                    (found[name] for name in op.operands if name in found), previous
                )
                if source and op.opcode not in _LAUNCH_NOTHING:
                    previous = source
                    yield op.name, source.scope, op.source_line or source.source_line
