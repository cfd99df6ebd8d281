"""Matmuls whose very sizes a program has, but once for each layer, or several joined as one."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ...model import Steps
from ...model.dataflow import Flow
from ..sources import Dot, Op, Program
from .matmul_shapes import SAME_FLOPS, MatmulShape, shape_of
from .phases import may_be_in, phase_of_step

_Sizes = tuple[int, int, int]
_UNKNOWN = (0, 0, 0)


@dataclass
class Product:
    """One matmul of the program, if it is as the steps say: a step, or steps side by side."""

    flops_of_step: dict[int, float]
    """Of one repetition."""
    shape: MatmulShape
    phase: str | None
    repeat: int

    @property
    def flops(self) -> float:
        return sum(self.flops_of_step.values())


def _sizes(product: MatmulShape | Dot) -> _Sizes:
    return min(product.m, product.n), max(product.m, product.n), product.k


def single_products(
    steps: Steps, flops: Mapping[int, float], shapes: Mapping[int, MatmulShape | None]
) -> list[Product]:
    return [
        Product({at: total / step.repeat}, shape, phase_of_step(step), step.repeat)
        for at, total in flops.items()
        for step in [steps.steps[at]]
        if total and (shape := shapes[at])
    ]


def joined_products(steps: Steps, singles: list[Product]) -> list[Product]:
    """Projections of one input, such as Q, K and V, and the gradients of such a group."""
    flow = Flow(steps.steps)
    sharing: dict[tuple[str, object], list[Product]] = defaultdict(list)
    for single in singles:
        (at,) = single.flops_of_step
        left, right = flow.inputs_of(at)[:2]
        # For each size that would add up, what the steps have in common.
        for size, shared in (
            ("n", id(left)),
            ("m", id(right)),
            ("k", flow.outputs_of(at)[0].tensor.name),
        ):
            others = single.shape._replace(**{size: 0})
            sharing[size, (shared, others, single.phase, single.repeat)].append(single)
    taken = {_sizes(single.shape) for single in singles}
    joined = (
        replace(
            parts[0],
            flops_of_step={at: n for part in parts for at, n in part.flops_of_step.items()},
            shape=parts[0].shape._replace(**{size: sum(getattr(p.shape, size) for p in parts)}),
        )
        for (size, _), parts in sharing.items()
        if len(parts) > 1
    )
    return [product for product in joined if _sizes(product.shape) not in taken]


def joined_steps(steps: Steps, program: Program) -> set[int]:
    """Those whose weights and results the program has only side by side with others'."""
    flops = {at: steps.flops[at] for at, step in enumerate(steps.steps) if step.on_mxu}
    singles = single_products(steps, flops, {at: shape_of(steps, at) for at in flops})
    dots = {dot: op for op in program.ops for dot in op.dots}
    found = assign_products(joined_products(steps, singles), dots)
    return {at for _, product in found for at in product.flops_of_step}


def assign_products(
    products: Sequence[Product], dots: Mapping[Dot, Op]
) -> Iterator[tuple[Dot, Product]]:
    """Only where the program has every repetition. A trace that gives no sizes goes by FLOPs."""
    of_size: dict[_Sizes, dict[Dot, Op]] = defaultdict(dict)
    for dot, op in dots.items():
        of_size[_sizes(dot)][dot] = op
    done: set[int] = set()
    for has_sizes in (True, False):
        alike: dict[tuple[_Sizes, float, str | None], list[Product]] = defaultdict(list)
        for product in products:
            sizes = _sizes(product.shape) if has_sizes else _UNKNOWN
            alike[sizes, product.flops, product.phase].append(product)
        for (sizes, *_), group in alike.items():
            waiting = [product for product in group if done.isdisjoint(product.flops_of_step)]
            for dot, product in _in_turns(waiting, of_size[sizes]):
                del of_size[sizes][dot]
                done.update(product.flops_of_step)
                yield dot, product


def _in_turns(products: list[Product], dots: Mapping[Dot, Op]) -> list[tuple[Dot, Product]]:
    """Alike products take the dots in turn, as in each layer. Empty if there are too few."""
    waiting = deque((product, product.repeat) for product in products)
    found: list[tuple[Dot, Product]] = []
    for dot, op in dots.items():
        if not waiting:
            break
        product, left = waiting[0]
        runs = round(dot.flops / product.flops if dot.k else op.runs)
        is_whole = 0 < runs <= left and abs(dot.flops / runs / product.flops - 1) <= SAME_FLOPS
        if is_whole and may_be_in(op, product.phase):
            found.append((dot, waiting.popleft()[0]))
            waiting += [(product, left - runs)] * (left > runs)
    return [] if waiting else found
