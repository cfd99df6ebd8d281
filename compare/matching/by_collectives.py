"""Which collective of the program each collective step is."""

from collections import defaultdict, deque
from collections.abc import Iterator

from ...model import Step
from ..sources import Op, OpKind, Program
from .phases import phase_of_step

_Key = tuple[str, int | None, str | None]
"""A kind, with the elements of the largest array and the phase where those have to agree."""


def assign_collectives(
    free: dict[int, Step], program: Program, shards: int
) -> Iterator[tuple[int, Op]]:
    """Each takes the next of its kind: of its size and phase, else of its size, else any."""
    waiting: dict[_Key, deque[Op]] = defaultdict(deque)
    for op in (op for op in program.ops if op.kind is OpKind.COLLECTIVE and op.link_bytes):
        elements = max((buffer.array.elements for buffer in op.inputs + op.outputs), default=0)
        for kind in {*op.opcodes, op.collective or op.opcode}:
            for key in dict.fromkeys(_keys(kind, elements, op.phase)):
                waiting[key].append(op)
    unmatched = {index: step for index, step in free.items() if step.family == "collective"}
    taken: set[Op] = set()
    for level in range(3):
        for index, step in list(unmatched.items()):
            kind = step.op_type.replace("_", "-")
            elements = max(tensor.array.elements for tensor in step.inputs + step.outputs) // shards
            # A TPU may do a reduce-scatter as a sliced all-reduce.
            for its_kind in (kind, *["all-reduce"] * (kind == "reduce-scatter")):
                ops = waiting[_keys(its_kind, elements, phase_of_step(step))[level]]
                while ops and ops[0] in taken:
                    ops.popleft()
                if ops:
                    taken.add(ops[0])
                    del unmatched[index]
                    yield index, ops[0]
                    break


def _keys(kind: str, elements: int, phase: str | None) -> list[_Key]:
    return [(kind, elements, phase), (kind, elements, None), (kind, None, None)]
