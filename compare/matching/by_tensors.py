"""The steps that have no matmul to go by, matched to ops by the sizes that they work on."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache

from ...basics.shapes import Array
from ...model import Step
from ...model.dataflow import values_of
from ...model.op_types import is_movement
from ..sources import Op, OpKind, Program
from .phases import phase_of_step
from .sharing import share_of
from .sizes import ByArray

Arrays = tuple[Array, ...]
StepsOfOp = Mapping[Op, Collection[int]]

_MAX_ANCHORS = 32
"""A residual stream follows every matmul before it. The latest ones tell its layers apart."""
_MAX_FOLLOWERS = 100
"""A matmul that more ops of one size follow does not tell them apart."""


def _arrays(step: Step) -> Arrays:
    return tuple(tensor.array for tensor in step.inputs + step.outputs)


def _touching(ops: Iterable[Op], shards: int) -> Callable[[Array], set[Op]]:
    """For a step's tensor, the ops that have it among their operands and results."""
    found = ByArray((buffer.array, op) for op in ops for buffer in op.inputs + op.outputs)
    return cache(lambda wanted: {*found.parts_of(wanted, shards), *found.padded_forms_of(wanted)})


def assign_by_tensors(
    free: dict[int, Step], program: Program, shards: int, steps_of_op: StepsOfOp
) -> Iterator[tuple[int, Op]]:
    """Matmuls in an op that we cannot see into, and the moves that the steps ask for.

    The caller adds each pair to `steps_of_op`, since an op with no step is preferred.
    """
    order = {op: position for position, op in enumerate(program.ops)}
    opaque = _touching((op for op in program.ops if op.is_opaque or op.least_share < 1), shards)
    moves = _touching((op for op in program.ops if op.kind is OpKind.MOVEMENT), shards)

    @cache
    def likeliest(on_mxu: bool, arrays: Arrays) -> tuple[Op | None, deque[Op]]:
        touches = Counter(op for array in arrays for op in (opaque if on_mxu else moves)(array))
        most = max(touches.values(), default=0)
        ops = sorted((op for op in touches if touches[op] == most), key=order.__getitem__)
        return next(iter(ops), None), deque(ops)

    for index, step in free.items():
        if step.on_mxu or is_movement(step.op_type):
            first, unused = likeliest(step.on_mxu, _arrays(step))
            while unused and unused[0] in steps_of_op:
                unused.popleft()
            if first:
                yield index, unused[0] if unused else first


def assign_vector_steps(
    steps: list[Step], free: dict[int, Step], program: Program, shards: int, steps_of_op: StepsOfOp
) -> Iterator[tuple[int, Op]]:
    """A vector step goes with the vector work of its size that follows the same matmuls."""
    free = {i: step for i, step in free.items() if not step.on_mxu and step.family != "collective"}
    if not free:
        return
    anchors, offers = _step_anchors(steps), _Offers(steps, program, shards, steps_of_op)
    askers: dict[tuple[frozenset[int | None], Arrays, str | None], list[int]] = defaultdict(list)
    for index, step in free.items():
        arrays = _arrays(step)
        telling = [a for a in anchors[index] if len(offers.after(a, arrays)) <= _MAX_FOLLOWERS]
        chosen = telling if any(offers.after(a, arrays) for a in telling) else anchors[index]
        askers[frozenset(chosen or [None]), arrays, phase_of_step(step)].append(index)

    order = {op: position for position, op in enumerate(program.ops)}
    named = {op for op, its in steps_of_op.items() if any(not steps[s].on_mxu for s in its)}
    alike: dict[tuple[Op, ...], list[int]] = defaultdict(list)
    for (its_anchors, arrays, phase), indices in askers.items():
        fitting = set[Op]().union(*(offers.after(anchor, arrays) for anchor in its_anchors))
        if phase:
            fitting = {op for op in fitting if op.phase == phase} or fitting
        alike[tuple(sorted(fitting - named or fitting, key=order.__getitem__))] += indices
    for ops, indices in alike.items():
        one_each = len(ops) == len(indices) and all(op.kind is not OpKind.MATMUL for op in ops)
        for position, index in enumerate(sorted(indices)):
            own = [ops[position]] if one_each else share_of(ops, position, len(indices))
            yield from ((index, op) for op in own)


def assign_stacked_steps(
    free: dict[int, Step], program: Program, shards: int, steps_of_op: StepsOfOp
) -> Iterator[tuple[int, Op]]:
    """One op may do all of a step's repetitions, as an optimizer does on a scan's weights."""
    waiting: dict[int, deque[Op]] = defaultdict(deque)
    for op in (op for op in program.ops if op.kind is OpKind.VECTOR and op not in steps_of_op):
        if op.inputs and op.outputs and op.vpu_flops and op.runs == 1:
            waiting[max(buffer.array.elements for buffer in op.outputs)].append(op)
    for index, step in free.items():
        ops = waiting[max(array.elements for array in _arrays(step)) * step.repeat // shards]
        if ops and step.repeat > 1 and step.family in ("elementwise", "reduce"):
            yield index, ops.popleft()


def _step_anchors(steps: list[Step]) -> list[Sequence[int]]:
    """For each step, the matmuls that it follows with no other matmul between."""
    producers: dict[int, list[int]] = defaultdict(list)
    for value in values_of(steps):
        for reader in value.readers if value.producer is not None else ():
            producers[reader].append(value.producer or 0)
    anchors: list[Sequence[int]] = []
    for index, step in enumerate(steps):
        inherited = set[int]().union(*(anchors[producer] for producer in producers[index]))
        anchors.append([index] if step.on_mxu else sorted(inherited)[-_MAX_ANCHORS:])
    return anchors


class _Offers:
    """The program's vector work, by the matmul that it follows and by its size."""

    def __init__(
        self, steps: list[Step], program: Program, shards: int, steps_of_op: StepsOfOp
    ) -> None:
        self._ops_of_matmul: dict[int | None, list[Op | None]] = defaultdict(list, {None: [None]})
        latest: dict[Op, int] = {}
        for op, its_steps in steps_of_op.items():
            for step in (step for step in its_steps if steps[step].on_mxu):
                self._ops_of_matmul[step].append(op)
                latest[op] = max(step, latest.get(op, 0))
        self._following: dict[Op | None, set[Op]] = defaultdict(set)
        self._of_size: dict[int, set[Op]] = defaultdict(set)
        passed_on: dict[Op | None, list[Op]] = {}
        working: list[Op] = []
        for op in program.ops:
            own = [op] if op in latest else []
            sources = [passed_on.get(buffer.producer, []) for buffer in op.inputs]
            inherited = dict.fromkeys(anchor for source in sources for anchor in source)
            passed_on[op] = own or sorted(inherited, key=latest.__getitem__)[-_MAX_ANCHORS:]
            if op.kind.computes and (op.vpu_flops or op.is_opaque or op.kind is OpKind.VECTOR):
                working.append(op)
                for anchor in [*own, *inherited, *([] if all(sources) else [None])]:
                    self._following[anchor].add(op)
                # A loop does the step in as many pieces as it has turns.
                pieces = {1, shards, round(op.runs), round(op.runs) * shards}
                for elements in (size * count for size in op.sizes for count in pieces):
                    self._of_size[elements].add(op)
        # A kernel's intermediates are hidden in it, so it may work on any size.
        self._kernels = {o for o in working if o.kind is OpKind.KERNEL and (o.dots or o.is_opaque)}
        self._touching = _touching(
            (op for op in working if op.kind is not OpKind.MATMUL or not op.sizes), shards
        )
        self.after = cache(self._after)

    def _after(self, matmul: int | None, arrays: Arrays) -> set[Op]:
        """The ops that may do a step on these arrays. None: they follow no matmul."""
        largest = max(array.elements for array in arrays)
        fitting = [self._of_size[largest], self._kernels, *map(self._touching, set(arrays))]
        followers = (self._following[op] for op in self._ops_of_matmul[matmul])
        return set[Op]().union(*(ops & others for ops in followers for others in fitting))
