"""Which step each matmul of the program belongs to."""

from bisect import bisect_left, insort
from collections import defaultdict, deque
from collections.abc import Collection, Iterator
from dataclasses import replace

from ...model import Steps
from ...model.dataflow import values_of
from ..sources import Dot, Op, Program
from .by_layers import Product, assign_products, joined_products, single_products
from .matmul_shapes import SAME_FLOPS, MatmulShape, is_whole_product, likeness_of, shape_of
from .phases import phase_of_step


def duplicates(program: Program) -> dict[Dot, Op]:
    """The dots whose very value an earlier op has computed, with that op."""
    first: dict[tuple[int | None, int], Op] = {}
    repeats: dict[Dot, Op] = {}
    # The schedule may put a rematerialised op before its original.
    multiplying = (op for op in program.ops if op.dots)
    for op in sorted(multiplying, key=lambda op: "remat" in " ".join([op.name, *op.scopes])):
        for dot in (dot for dot in op.dots if dot.value_number is not None and dot.flops):
            key = dot.value_number, round(dot.flops)
            if key in first:
                repeats[dot] = first[key]
            first.setdefault(key, op)
    return repeats


def _depths(steps: Steps, program: Program) -> tuple[list[int], dict[Op, int]]:
    """The longest chain of matmuls before each step and each op. It tells equal shapes apart."""
    step_depths = [0] * len(steps.steps)
    for value in sorted(values_of(steps.steps), key=lambda value: value.producer or 0):
        if (producer := value.producer) is not None:
            depth = step_depths[producer] + steps.steps[producer].on_mxu
            for reader in value.readers:
                step_depths[reader] = max(step_depths[reader], depth)
    op_depths: dict[Op, int] = {}
    for op in program.ops:
        sources = (buffer.producer for buffer in op.inputs if buffer.producer)
        op_depths[op] = max((op_depths.get(s, 0) + len(s.dots) for s in sources), default=0)
    return step_depths, op_depths


def assign_dots(
    steps: Steps,
    program: Program,
    shards: int,
    named: dict[Op, list[int]],
    settled: Collection[int | Op] = (),
) -> Iterator[tuple[Op, Dot, int, bool]]:
    """Each dot's op and step, and whether it is the whole step.

    `named` has the matches by name, and `settled` the steps and ops to leave alone.
    """
    repeats, ops = duplicates(program), [op for op in program.ops if op not in settled]
    pending = {dot: op for op in ops for dot in op.dots if dot.flops and dot not in repeats}
    matmuls = [at for at, step in enumerate(steps.steps) if step.on_mxu and at not in settled]
    named = named | {
        first: named.get(first, []) + named[op]
        for op in named
        for first in (repeats[dot] for dot in op.dots if dot in repeats)
    }
    assigner = _Assigner(steps, program, shards, named, pending, matmuls)
    step_of_value: dict[int | None, int] = {}
    # Many matmuls have nearly the same FLOPs, so those with the steps' very sizes go first.
    for is_whole, found in (
        (True, assigner.joined_steps()),
        (True, assigner.whole_steps(needs_sizes=True)),
        (True, assigner.unrolled_steps()),
        (True, assigner.whole_steps(needs_sizes=False)),
        (False, assigner.pieces()),
    ):
        for op, dot, step in found:
            step_of_value[dot.value_number] = step
            yield op, dot, step, is_whole
    for op in ops:
        for dot in op.dots:
            if dot in repeats and dot.value_number in step_of_value:
                yield op, dot, step_of_value[dot.value_number], False


class _Alike:
    """Dots of one size, by depth and then in running order."""

    def __init__(self) -> None:
        self.entries: list[tuple[int, int, Dot]] = []

    def nearest(self, depth: int) -> list[tuple[int, int, Dot]]:
        """The first at or below that depth, and the first at the next depth above it."""
        below = bisect_left(self.entries, (depth,))
        above = bisect_left(self.entries, self.entries[below - 1][:1]) if below else below
        return self.entries[above : above + 1] + self.entries[below : below + 1]


class _Assigner:
    """Layers repeat a few shapes many times, so it searches shapes and not steps or dots."""

    def __init__(
        self,
        steps: Steps,
        program: Program,
        shards: int,
        named: dict[Op, list[int]],
        pending: dict[Dot, Op],
        matmuls: list[int],
    ) -> None:
        self._checked, self._steps = steps, steps.steps
        self._needed = {index: steps.flops[index] / shards for index in matmuls}
        self._shapes = {index: shape_of(steps, index) for index in self._needed}
        self._done = dict.fromkeys(self._needed, 0.0)
        self._pending = pending
        self._step_of_size: dict[tuple[float, int, int, int], int] = {}
        self._step_depths, self._op_depths = _depths(steps, program)
        self._named = {op: [s for s in its if s in self._needed] for op, its in named.items()}
        self._own_ops: dict[int, set[Op]] = defaultdict(set)
        """A step that names ops with dots may have no others."""
        for op in (op for op in named if op.dots):
            for step in self._named[op]:
                self._own_ops[step].add(op)

    def _is_open(self, op: Op) -> bool:
        """An op that is named for some steps has room for another only if it has more dots."""
        is_shared = op.kernel is not None or op.runs > 1
        return is_shared or len(self._named.get(op, ())) < len(op.dots)

    def _open_products(self) -> list[Product]:
        flops = {
            step: needed
            for step, needed in self._needed.items()
            if not self._done[step] and step not in self._own_ops
        }
        return single_products(self._checked, flops, self._shapes)

    def joined_steps(self) -> Iterator[tuple[Op, Dot, int]]:
        yield from self._as_products(joined_products(self._checked, self._open_products()))

    def unrolled_steps(self) -> Iterator[tuple[Op, Dot, int]]:
        yield from self._as_products([its for its in self._open_products() if its.repeat > 1])

    def _as_products(self, products: list[Product]) -> Iterator[tuple[Op, Dot, int]]:
        """A dot that does several steps becomes one dot for each."""
        dots = {dot: op for dot, op in self._pending.items() if products and self._is_open(op)}
        for dot, product in assign_products(products, dots):
            op, scale = self._pending.pop(dot), dot.flops / product.flops
            parts = [dot, *(replace(dot, value_number=None) for _ in [*product.flops_of_step][1:])]
            op.dots += parts[1:]
            for part, (step, flops) in zip(parts, product.flops_of_step.items(), strict=True):
                part.flops, self._done[step] = scale * flops, self._needed[step]
                self._step_of_size[part.flops, part.m, part.n, part.k] = step
                yield op, part, step

    def whole_steps(self, *, needs_sizes: bool) -> Iterator[tuple[Op, Dot, int]]:
        """For each step, the dot with its FLOPs that is most like it, and nearest in depth."""
        pending = self._pending
        entries = {
            dot: (self._op_depths[op], at, dot) for at, (dot, op) in enumerate(pending.items())
        }
        open_dots: dict[tuple[float, int, int, int, str], _Alike] = defaultdict(_Alike)
        homes = {
            dot: open_dots[dot.flops, dot.m, dot.n, dot.k, op.phase or ""]
            for dot, op in pending.items()
            if self._is_open(op)
        }
        for dot in sorted(homes, key=entries.__getitem__):
            homes[dot].entries.append(entries[dot])
        kinds = sorted(open_dots)

        def offered(step: int, flops: float) -> list[tuple[int, int, Dot]]:
            slack, depth = SAME_FLOPS * flops, self._step_depths[step]
            if step in self._own_ops:
                found = [entries[d] for op in self._own_ops[step] for d in op.dots if d in pending]
            else:
                low, high = (bisect_left(kinds, (flops + side * 1.01 * slack,)) for side in (-1, 1))
                found = [e for kind in kinds[low:high] for e in open_dots[kind].nearest(depth)]
            return [entry for entry in found if abs(entry[2].flops - flops) <= slack]

        for step, flops in self._needed.items():
            if self._done[step]:
                continue
            depth, shape = self._step_depths[step], self._shapes[step]
            phase = phase_of_step(self._steps[step])
            # A plain matmul computes the scores that a mask hides, too.
            amounts = {flops, flops / self._steps[step].visible_share}
            ranked = [
                (
                    likeness_of(dot, shape),
                    phase is None or pending[dot].phase == phase,
                    -abs(its_depth - depth),
                    -position,
                    dot,
                )
                for amount in amounts
                for its_depth, position, dot in offered(step, amount)
                if not needs_sizes or is_whole_product(dot, shape)
            ]
            if ranked:
                dot, self._done[step] = max(ranked, key=lambda rank: rank[:-1])[-1], flops
                if home := homes.get(dot):
                    del home.entries[bisect_left(home.entries, entries[dot][:2])]
                self._step_of_size[dot.flops, dot.m, dot.n, dot.k] = step
                yield pending.pop(dot), dot, step

    def _room(self, step: int) -> float:
        left = self._needed[step] - self._done[step]
        return left if left > SAME_FLOPS * self._needed[step] else 0

    def pieces(self) -> Iterator[tuple[Op, Dot, int]]:
        """Each other dot goes to the step that is most like it, and then the least done."""
        lines: dict[tuple[frozenset[Op], MatmulShape | None], list[tuple[float, int]]] = {}
        for step in (step for step, flops in self._needed.items() if flops):
            key = frozenset(self._own_ops.get(step, ())), self._shapes[step]
            insort(lines.setdefault(key, []), (self._done[step] / self._needed[step], step))
        lines_of: dict[Op | None, list[list[tuple[float, int]]]] = defaultdict(list)
        for (ops, _), line in lines.items():
            for op in ops or [None]:
                lines_of[op].append(line)

        queue = deque(self._pending.items())
        while queue:
            dot, op = queue.popleft()
            allowed = [(line, 1) for line in lines_of[op]]
            for line in lines_of[None] if self._is_open(op) else ():
                # The top of a range is large enough for any step, so its sizes must be the step's.
                shape = self._shapes[line[0][1]]
                if op.least_share == 1 or {dot.n, dot.k} <= set(shape or ()):
                    allowed.append((line, 0))
            scores = sorted(
                (self._room(step) > 0, likeness, -share, -step, line)
                for line, least in allowed
                if (likeness := max(likeness_of(dot, self._shapes[line[0][1]]), least))
                for share, step in line[:2]
            )
            if not scores:
                continue
            has_room, likeness, _, _, line = scores.pop()
            twin = self._step_of_size.get((dot.flops, dot.m, dot.n, dot.k))
            is_whole = is_whole_product(dot, self._shapes[line[0][1]])
            if not (has_room or is_whole or twin is None or op in self._named):
                yield op, dot, twin  # it repeats that step's work, however little its tiles show
                continue
            if not has_room and likeness < 3:
                continue
            # One matmul in a loop may be many layers' steps, and one tile shape a kernel's two.
            others_wait = any(
                waits and (op.kernel or like == likeness) for waits, like, *_ in scores
            )
            _, step = line.pop(0)
            if others_wait and dot.flops > (1 + SAME_FLOPS) * self._room(step):
                rest = replace(dot, flops=dot.flops - self._room(step), value_number=None)
                dot.flops = self._room(step)
                op.dots.append(rest)
                queue.appendleft((rest, op))
            self._done[step] += dot.flops
            insort(line, (self._done[step] / self._needed[step], step))
            yield op, dot, step
