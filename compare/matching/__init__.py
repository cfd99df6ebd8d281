"""Which ops do which steps: by the step's own `match`, else by name, else by structure.

To bound the time in a deep model, matching considers only the last 32 matmuls before a step. If
identical steps and ops would form more than 50,000 pairs, the ops are divided among the steps in
order.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from itertools import product

from ...basics.shapes import Array
from ...model import Step, Steps
from ...results import Confidence
from ...texts import first_few, text
from ..sources import Buffer, Dot, Op, OpKind, Program
from .by_attention import AttentionMatching
from .by_collectives import assign_collectives
from .by_dots import assign_dots
from .by_name import assign_by_name
from .by_tensors import assign_by_tensors, assign_stacked_steps, assign_vector_steps
from .matmul_shapes import shape_of
from .sizes import same_tensor


@dataclass
class Matching:
    ops_of_step: list[list[Op]]
    methods: list[tuple[str, Confidence] | None]
    step_of_dot: dict[Dot, int] = field(default_factory=dict[Dot, int])
    steps_of_op: dict[Op, dict[int, None]] = field(default_factory=dict[Op, dict[int, None]])
    """In the order in which they were matched."""

    def link(self, step: int, op: Op, method: str, confidence: Confidence) -> None:
        if step not in self.steps_of_op.setdefault(op, {}):
            self.steps_of_op[op][step] = None
            self.ops_of_step[step].append(op)
        self.methods[step] = self.methods[step] or (method, confidence)

    def groups(self) -> list[tuple[list[int], list[Op]]]:
        """The connected sets of steps and ops, in the order of the steps."""
        groups: list[tuple[list[int], list[Op]]] = []
        seen: set[int | Op] = set()
        for first, its_ops in enumerate(self.ops_of_step):
            if first in seen or not its_ops:
                continue
            seen.add(first)
            steps, ops = [first], list[Op]()
            for step in steps:
                for op in (op for op in self.ops_of_step[step] if op not in seen):
                    new = [other for other in self.steps_of_op[op] if other not in seen]
                    seen.update([op, *new])
                    ops.append(op)
                    steps += new
            groups.append((sorted(steps), ops))
        return groups


def match_steps(steps: Steps, program: Program, shards: int) -> Matching:
    count = len(steps.steps)
    matching = Matching([[] for _ in range(count)], [None] * count)

    def free() -> dict[int, Step]:
        return {i: step for i, step in enumerate(steps.steps) if not matching.methods[i]}

    for step, op, method in assign_by_name(steps.steps, program):
        matching.link(step, op, method, "high")
    named = {op: list(its_steps) for op, its_steps in matching.steps_of_op.items()}
    settled = _match_attention(steps, program, shards, matching)
    for op, dot, step, exact in assign_dots(steps, program, shards, named, settled):
        matching.step_of_dot[dot] = step
        matching.link(step, op, "structure", "high" if exact else "medium")
    for step, op in assign_collectives(free(), program, shards):
        matching.link(step, op, "structure", "medium")
    for step, op in assign_by_tensors(free(), program, shards, matching.steps_of_op):
        matching.link(step, op, "structure", "low")
    for step, op in assign_vector_steps(steps.steps, free(), program, shards, matching.steps_of_op):
        matching.link(step, op, "structure", "medium")
    for step, op in assign_stacked_steps(free(), program, shards, matching.steps_of_op):
        matching.link(step, op, "structure", "low")
    _attach_split_sums(steps, program, matching)
    _name_buffers(steps.steps, matching, shards)
    _attach_helpers(program, matching)
    return matching


def _match_attention(
    steps: Steps, program: Program, shards: int, matching: Matching
) -> set[int | Op]:
    """Returns the steps and the ops whose matmuls need no other match."""
    named = {item for op, its in matching.steps_of_op.items() for item in (op, *its)}
    found = AttentionMatching(steps, program, shards, named)
    matching.step_of_dot |= found.split_dots()
    settled: set[int | Op] = set(found.spare_ops)
    for match in found.matches:
        settled.update(match.steps, match.ops)
        for step, op in product(match.steps, match.ops):
            matching.link(step, op, "structure", "high")
    if found.spare_ops:
        names = first_few([op.name for op in found.spare_ops], 2)
        program.warnings.append(text("steps.more-attention", names=names))
    return settled


def _attach_split_sums(steps: Steps, program: Program, matching: Matching) -> None:
    """A GPU may split a matmul along K, and add up the parts in an op of their own."""
    for op in program.ops:
        if op in matching.steps_of_op or "reduce" not in op.opcodes or len(op.inputs) != 1:
            continue
        for dot in op.inputs[0].producer.dots if op.inputs[0].producer else ():
            step = matching.step_of_dot.get(dot)
            if step is not None and (shape := shape_of(steps, step)) and 0 < dot.k < shape.k:
                matching.link(step, op, "structure", "medium")


def _name_buffers(steps: list[Step], matching: Matching, shards: int) -> None:
    """An array like a step's output, which none of the step's own ops reads, is that output."""

    @cache
    def results_like(ops: tuple[Op, ...], wanted: Array) -> list[Buffer]:
        read = {buffer for op in ops for buffer in op.inputs}
        made = (b for op in ops if op.kind.computes for b in op.outputs if b not in read)
        return [buffer for buffer in made if same_tensor(buffer.array, wanted, shards)]

    for step, ops in zip(steps, matching.ops_of_step, strict=True):
        named: set[Buffer] = set()
        for tensor in step.outputs:
            alike = reversed(results_like(tuple(ops), tensor.array))
            if buffer := next((buffer for buffer in alike if buffer not in named), None):
                buffer.name = tensor.name
                named.add(buffer)


def _attach_helpers(program: Program, matching: Matching) -> None:
    """A copy, a wait or a collective belongs to the step that it feeds, else the one before it."""
    users: dict[Op, list[Op]] = defaultdict(list)
    first_user: dict[object, Op] = {}
    for op in program.ops:
        for source in filter(None, [op.started_at, *(buffer.producer for buffer in op.inputs)]):
            users[source].append(op)
        for buffer in op.inputs if op.kind.computes else ():
            first_user.setdefault(buffer, op)

    def adopt(op: Op, neighbours: list[Op | None]) -> None:
        matched = [matching.steps_of_op[n] for n in neighbours if n in matching.steps_of_op]
        if matched and not op.kind.computes and op not in matching.steps_of_op:
            matching.link(next(iter(matched[0])), op, "structure", "low")

    for op in program.ops:
        if op.kind is OpKind.COLLECTIVE:
            adopt(op, [buffer.producer for buffer in op.inputs])
    for op in reversed(program.ops):
        adopt(op, [*users[op], *(first_user.get(b) for b in op.inputs if not op.outputs)])
    for op in program.ops:
        adopt(op, [buffer.producer for buffer in op.inputs])
