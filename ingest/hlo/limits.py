"""A few lines of HLO can stand for more work than any machine has time or memory for."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter

from ...basics.errors import LimitError
from ...basics.shapes import arrays_in, parse_shape
from .module import Instruction, Module
from .replica_groups import MAX_DEVICES, Groups

MAX_CALL_DEPTH = 100
MAX_INSTRUCTIONS = 5_000_000
"""With each computation counted once for each place that calls it."""
MAX_GROUP_MEMBERS = 4 * MAX_DEVICES
"""Of all the replica groups that differ."""
MAX_SHAPE_BYTES = 1 << 62
_MAX_MEMORY_SPACE = 255
_MAX_DEVICE_ID = (1 << 31) - 1


class Limits:
    """Sees each instruction as it is read, and then the module. Raises LimitError."""

    def __init__(self) -> None:
        self._shapes: set[str] = set()
        self._groups: set[Groups] = set()
        self._members = 0

    def check(self, instruction: Instruction) -> Instruction:
        if instruction.shape not in self._shapes:
            self._shapes.add(instruction.shape)
            arrays = arrays_in(parse_shape(instruction.shape))
            if sum(array.padded_bytes for array in arrays) >= MAX_SHAPE_BYTES:
                raise LimitError(f"{instruction.name} is larger than the limit of 2^62 bytes")
            if any(array.memory_space > _MAX_MEMORY_SPACE for array in arrays):
                raise LimitError(f"{instruction.name} is in a memory space that cannot exist")
        if (groups := instruction.groups) and groups not in self._groups:
            self._groups.add(groups)
            self._members += sum(map(len, groups.members))
            if self._members > MAX_GROUP_MEMBERS:
                raise LimitError(
                    f"the replica groups that differ list more than the limit of"
                    f" {MAX_GROUP_MEMBERS:,} devices in all"
                )
            if any(max(map(abs, group)) > _MAX_DEVICE_ID for group in groups.members):
                raise LimitError(f"{instruction.name} names a device that cannot exist")
        return instruction

    def check_whole(self, module: Module) -> Module:
        if (module.devices or 1) > MAX_DEVICES:
            raise LimitError(f"the module runs on more than the limit of {MAX_DEVICES:,} devices")
        _check_calls(module.instructions)
        return module


def _check_calls(instructions: Iterable[Instruction]) -> None:
    sizes = Counter[str]()
    callees: dict[str, list[str]] = defaultdict(list)
    for instruction in instructions:
        sizes[instruction.computation] += 1
        if instruction.called_computations:
            callees[instruction.computation] += instruction.called_computations
    try:
        innermost_first = list(TopologicalSorter(callees).static_order())
    except CycleError as error:
        raise LimitError(f"the computation {error.args[1][0]} calls itself") from None
    depths: dict[str, int] = {}
    for name in innermost_first:
        depths[name] = max((depths[callee] + 1 for callee in callees[name]), default=0)
        sizes[name] += sum(sizes[callee] for callee in callees[name])
        if depths[name] > MAX_CALL_DEPTH:
            raise LimitError(
                f"the calls, loops and fusions in {name} nest deeper than the limit of"
                f" {MAX_CALL_DEPTH}"
            )
        if sizes[name] > MAX_INSTRUCTIONS:
            raise LimitError(
                f"{name} and all that it calls come to more than the limit of"
                f" {MAX_INSTRUCTIONS:,} instructions"
            )
