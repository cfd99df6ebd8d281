"""The loop nest of steps that run as one kernel."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from ..attainable import score_ns
from ..dataflow import Flow, Value
from ..devices import Hardware
from ..indexing import Indexing, Labels, indexing_of, transposed_dimensions
from ..steps import Steps, Tensor
from .layouts import short_axes_first
from .nest import Axis, MaskedScores, Nest, Role, Window, Work

Loop = tuple[int, str]
"""A step, and one of its labels."""
_MAX_FREE_AXES = 32
"""Steps that share no loop each add their own, and the search tries every pair."""


@dataclass
class _Use:
    step: int
    value: Value
    tensor: Tensor
    labels: Labels
    is_write: bool


class Nests:
    """Makes the nest of any run of steps, in time that depends only on the run's length."""

    def __init__(self, steps: Steps, hardware: Hardware) -> None:
        self.steps, self.hardware, self._flow = steps, hardware, Flow(steps.steps)

    def tiled(self, members: Sequence[int]) -> Nest | None:
        """None where a step's shapes do not show its loops, or they are too many to search."""
        indexings: dict[int, Indexing] = {}
        for index in members:
            step = self.steps.steps[index]
            made = {v.tensor.name for v in self._flow.inputs_of(index) if v.producer in indexings}
            if (indexing := indexing_of(step, made)) is None:
                return None
            indexings[index] = indexing
        nest = _Builder(self, indexings).nest()
        free_axes = sum(axis.can_tile and axis.size > 1 for axis in nest.axes)
        return nest if free_axes <= _MAX_FREE_AXES else None

    def streamed(self, members: Sequence[int]) -> Nest:
        lanes, inside = self.hardware.per_core.lanes or 1, set(members)
        values = {id(v): v for index in members for v, _, _ in self.tensors_of(index)}
        places = {key: at for at, key in enumerate(values)}

        def window(value: Value) -> Window:
            """Only the part that is touched streams through."""
            tensor = value.tensor
            rows = math.ceil(tensor.array.elements * _share_of(value, inside) / lanes)
            return Window(
                tensor.name, tensor.dtype, (rows, lanes), (0, None), role_of(value, inside)
            )

        windows = [*map(window, values.values())]

        def touched(index: int, *, is_write: bool) -> tuple[int, ...]:
            return tuple(places[id(v)] for v, _, w in self.tensors_of(index) if w == is_write)

        works = [
            self.work(i, frozenset([0]), touched(i, is_write=False), touched(i, is_write=True))
            for i in members
        ]
        axis = Axis("rows", max(window.dims[0] for window in windows))
        return Nest((axis,), tuple(windows), tuple(works), is_exact=False, is_stream=True)

    def tensors_of(self, index: int) -> Iterator[tuple[Value, Tensor, bool]]:
        step = self.steps.steps[index]
        yield from ((self._flow.read[index, t.name], t, False) for t in step.inputs)
        yield from ((self._flow.written[index, t.name], t, True) for t in step.outputs)

    def work(
        self, index: int, axes: frozenset[int], reads: tuple[int, ...], writes: tuple[int, ...]
    ) -> Work:
        step = self.steps.steps[index]
        rate = self.hardware.mxu_flops_per_s(step.operand_dtypes, step.precision)
        flops = self.steps.flops[index] / step.repeat
        rate = rate if step.on_mxu else None
        return Work(step.name, flops, axes, reads, writes, rate, is_masked=bool(step.mask))


def role_of(value: Value, members: set[int] | dict[int, Indexing]) -> Role:
    if value.producer not in members:
        return "input"
    leaves = not value.is_intermediate or any(reader not in members for reader in value.readers)
    return "output" if leaves else "intermediate"


def _share_of(value: Value, members: Collection[int]) -> float:
    if value.producer in members:
        return value.tensor.share
    return max(share for reader, share in value.shares.items() if reader in members)


class _Builder:
    """Loops of different steps are one axis where they run along the same dimension of a tensor."""

    def __init__(self, nests: Nests, indexings: dict[int, Indexing]) -> None:
        self.nests, self.indexings, self.steps = nests, indexings, nests.steps.steps
        self.uses = [
            _Use(index, value, tensor, labels, is_write)
            for index, its in indexings.items()
            for (value, tensor, is_write), labels in zip(
                nests.tensors_of(index), its.inputs + its.outputs, strict=True
            )
        ]
        self.sizes = {
            (index, label): size
            for index, its in indexings.items()
            for label, size in its.sizes(self.steps[index]).items()
        }
        self.classes: dict[Loop, dict[int, str]] = {loop: dict([loop]) for loop in self.sizes}
        self.whole: dict[Loop, str] = {}
        self.is_exact = True
        firsts: dict[int, _Use] = {}
        later = [use for use in self.uses if firsts.setdefault(id(use.value), use) is not use]
        # What stays on chip must agree. An input from HBM can be fetched in two ways.
        for use in sorted(later, key=lambda use: not firsts[id(use.value)].is_write):
            self._join(firsts[id(use.value)], use)
        numbers: dict[int, int] = {}
        ordered = (
            (index, label)
            for index, its in indexings.items()
            for labels in its.outputs + its.inputs
            for label in labels
            if label
        )
        self.axis_of = {
            loop: numbers.setdefault(id(self.classes[loop]), len(numbers)) for loop in ordered
        }

    def _join(self, first: _Use, use: _Use) -> None:
        pairs = _same_dimensions(first.tensor.shape, use.tensor.shape)
        loops = [[(u.step, x) if x else None for x in u.labels] for u in (first, use)]
        joined: set[Loop | None] = set()
        for a, b in ((loops[0][before], loops[1][after]) for before, after in pairs):
            if a and b and self._merge(a, b):
                joined |= {a, b}
        if first.is_write:
            left_over = [
                x for its in loops for x in its if x and x not in joined and self.sizes[x] > 1
            ]
            self.whole |= dict.fromkeys(left_over, self.steps[use.step].name)
            self.is_exact &= first.tensor.shape == use.tensor.shape or not left_over

    def _merge(self, a: Loop, b: Loop) -> bool:
        small, large = sorted((self.classes[a], self.classes[b]), key=len)
        if small is not large:
            if any(step in large for step in small):
                return False  # two loops of one step cannot be one axis
            large |= small
            self.classes |= dict.fromkeys(small.items(), large)
        return True

    def _axes(self, index: int, labels: Labels | set[str]) -> frozenset[int]:
        return frozenset(self.axis_of[index, label] for label in labels if label)

    def nest(self) -> Nest:
        windows: dict[object, Window] = {}
        places: dict[object, int] = {}
        touched: dict[tuple[int, bool], list[int]] = defaultdict(list)
        for use in self.uses:
            axes = tuple(self.axis_of[use.step, x] if x else None for x in use.labels)
            role = role_of(use.value, self.indexings)
            key = id(use.value), axes if role == "input" else None
            tensor = use.tensor
            share = _share_of(use.value, self.indexings)
            window = Window(tensor.name, tensor.dtype, tensor.shape, axes, role, share)
            # The kernel chooses the layout of what never leaves it.
            windows.setdefault(key, short_axes_first(window) if role == "intermediate" else window)
            touched[use.step, use.is_write].append(places.setdefault(key, len(places)))
        works = [
            self._work(index, tuple(touched[index, False]), tuple(touched[index, True]))
            for index in self.indexings
        ]
        return self._with_axes(tuple(windows.values()), works)

    def _work(self, index: int, reads: tuple[int, ...], writes: tuple[int, ...]) -> Work:
        its, step = self.indexings[index], self.steps[index]
        axes = self._axes(index, set(its.sizes(step)))
        work = replace(
            self.nests.work(index, axes, reads, writes),
            reduced=self._axes(index, its.reduced),
            normalized=self._axes(index, its.normalized),
        )
        if not step.on_mxu or len(its.inputs) < 2:
            return work
        left, right = (self._axes(index, labels) for labels in its.inputs[:2])
        sides = (left - right - work.reduced, right - left - work.reduced, work.reduced)
        m, n, k = (tuple(sorted(side)) for side in sides)
        rest_m, rest_k = (
            math.prod(size for size, label in zip(tensor.shape, labels, strict=True) if not label)
            for tensor, labels in (
                (step.outputs[0], its.outputs[0]),
                (step.inputs[1], its.inputs[1]),
            )
        )
        return replace(work, product=(m, n, k), product_rest=(rest_m, 1, rest_k))

    def _with_axes(self, windows: tuple[Window, ...], works: list[Work]) -> Nest:
        whole = {self.axis_of[loop]: name for loop, name in self.whole.items()}
        summed_before: dict[int, frozenset[int]] = defaultdict(frozenset)
        inherited: list[frozenset[int]] = []
        for work in works:
            inherited.append(frozenset[int]().union(*(summed_before[at] for at in work.reads)))
            whole |= dict.fromkeys(work.axes & inherited[-1], work.name)
            summed_before |= dict.fromkeys(work.writes, inherited[-1] | work.reduced)
        # A grid can accumulate along the last sum only. An earlier one must be done within a block.
        last = next((work for work in reversed(works) if work.reduced - whole.keys()), None)
        accumulated = last.reduced if last else frozenset[int]()
        for index, work in zip(self.indexings, works, strict=True):
            whole |= dict.fromkeys(work.reduced - accumulated, work.name)
            is_online = self.steps[index].op_type == "softmax" and _feeds_only(
                work, last, windows, works
            )
            whole |= dict.fromkeys(
                work.normalized - (accumulated if is_online else set()), work.name
            )
        accumulated -= whole.keys()
        names: dict[int, str] = {}
        sizes = {axis: self.sizes[loop] for loop, axis in self.axis_of.items()}
        for loop in sorted(self.axis_of, key=lambda loop: not self.steps[loop[0]].on_mxu):
            if (axis := self.axis_of[loop]) not in names:
                names[axis] = _unused_name(loop[1], set(names.values()))
        axes = tuple(
            Axis(names[at], sizes[at], at in accumulated, whole.get(at), at not in whole)
            for at in range(len(names))
        )
        marked = (
            replace(work, follows_sum=bool(summed & accumulated))
            for work, summed in zip(works, inherited, strict=True)
        )
        scores = self._scores(works, axes, windows)
        return Nest(axes, windows, tuple(marked), self.is_exact, scores=scores)

    def _scores(
        self, works: list[Work], axes: Sequence[Axis], windows: Sequence[Window]
    ) -> MaskedScores | None:
        for index, work in zip(self.indexings, works, strict=True):
            if not ((mask := self.steps[index].mask) and len(work.normalized) == 1):
                continue
            if rows := [at for at in work.axes - work.normalized if axes[at].size == mask.queries]:
                dense_ns = self._dense_ns(work, works, axes, windows)
                return MaskedScores(max(rows), min(work.normalized), mask, dense_ns)
        return None

    def _dense_ns(
        self, softmax: Work, works: list[Work], axes: Sequence[Axis], windows: Sequence[Window]
    ) -> float | None:
        def size_of(chosen: frozenset[int]) -> int:
            return math.prod(axes[at].size for at in chosen)

        matmuls = [work for work in works if work.mxu_flops_per_s]
        if len(matmuls) != 2 or not all(softmax.axes < work.axes for work in matmuls):
            return None
        head_dim, value_dim = (size_of(work.axes - softmax.axes) for work in matmuls)
        dtype = windows[matmuls[0].reads[0]].dtype
        return size_of(softmax.axes) * score_ns(self.nests.hardware, head_dim, value_dim, dtype)


def _feeds_only(
    work: Work, product: Work | None, windows: Sequence[Window], works: list[Work]
) -> bool:
    """A softmax that only a matmul reads can be rescaled as its blocks come: flash attention."""
    readers = [other for other in works if set(other.reads) & set(work.writes)]
    stays = all(windows[at].role == "intermediate" for at in work.writes)
    return bool(product and product.product and stays and all(r is product for r in readers))


def _unused_name(label: str, taken: set[str]) -> str:
    stem = label.rstrip("0123456789")
    names = (label, *(f"{stem}{number}" for number in range(2, len(taken) + 3)))
    return next(name for name in names if name not in taken)


def _same_dimensions(before: tuple[int, ...], after: tuple[int, ...]) -> list[tuple[int, int]]:
    """Across a transposition, or a reshape."""
    if sorted(before) == sorted(after):
        return transposed_dimensions(before, after)
    starts = {(math.prod(after[:at]), size): at for at, size in enumerate(after)}
    keys = ((at, (math.prod(before[:at]), size)) for at, size in enumerate(before))
    return [(at, starts[key]) for at, key in keys if key in starts]
