"""Which ops do which steps: by the step's own `match`, else by name, else by structure."""

from collections import defaultdict, deque
from dataclasses import dataclass, field
from functools import cache

from ...basics.shapes import Array
from ...model import Step, Steps
from ...results import Confidence
from ..sources import Buffer, Dot, Op, OpKind, Program
from .by_dots import assign_dots
from .by_name import assign_by_name
from .by_tensors import assign_by_tensors, assign_vector_steps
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
    for op, dot, step, exact in assign_dots(steps, program, shards, named):
        matching.step_of_dot[dot] = step
        matching.link(step, op, "structure", "high" if exact else "medium")
    _match_collectives(free(), program, matching)
    for step, op in assign_by_tensors(free(), program, shards, matching.steps_of_op):
        matching.link(step, op, "structure", "low")
    for step, op in assign_vector_steps(steps.steps, free(), program, shards, matching.steps_of_op):
        matching.link(step, op, "structure", "medium")
    _name_buffers(steps.steps, matching, shards)
    _attach_helpers(program, matching)
    return matching


def _match_collectives(free: dict[int, Step], program: Program, matching: Matching) -> None:
    """Each takes the next of its kind. A TPU may do a reduce-scatter as a sliced all-reduce."""
    waiting: dict[str, deque[Op]] = defaultdict(deque)
    for op in (op for op in program.ops if op.kind is OpKind.COLLECTIVE and op.link_bytes):
        for opcode in op.opcodes:
            waiting[opcode].append(op)
    taken: set[Op] = set()
    for index, step in free.items():
        if step.family != "collective":
            continue
        kind = step.op_type.replace("_", "-")
        for ops in (waiting[kind], *[waiting["all-reduce"]] * (kind == "reduce-scatter")):
            while ops and ops[0] in taken:
                ops.popleft()
            if ops:
                taken.add(ops[0])
                matching.link(index, ops[0], "structure", "medium")
                break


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
