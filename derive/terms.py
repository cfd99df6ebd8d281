"""The ops of a program's math, and the views of their values that cost nothing."""

import math
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from operator import mul

from ..basics.dtypes import BITS
from ..basics.shapes import Array
from ..compare.sources.xla.graph import Node
from .constants import Constant

PRODUCTS = ("dot", "ragged-dot", "convolution")
_LEAST_ARITHMETIC_BITS = 16


@dataclass(eq=False)
class Term:
    """An op, or with no operands an array that comes from outside."""

    node: Node
    array: Array
    operands: list["View"]
    position: int
    scope: str = ""
    repeat: int = 1
    name: str = ""
    is_result: bool = False
    is_per_turn: bool = False
    """Another part of a stacked array in each turn of its loop."""
    stated: list[Array] = field(default_factory=list[Array])
    """The operands as the instruction has them, constants among them."""
    values: list["Value"] = field(default_factory=list["Value"])
    """The value of each of those."""
    result_order: list[int] | None = None
    """For each dimension of a matmul that is stored transposed, the instruction's."""
    replaces: list[tuple["Term", range]] = field(default_factory=list[tuple["Term", range]])
    """The carry that it becomes in a loop's next turn, and the positions of that loop's body."""

    @property
    def is_stand_in(self) -> bool:
        """One element in place of a carry that starts as a constant, and so is never fetched."""
        return self.position < 0

    @property
    def opcode(self) -> str:
        return self.node.opcode.removesuffix("-start")


@dataclass(frozen=True)
class View:
    """A term's value, reshaped or converted at no cost. A broadcast dimension has size 1."""

    term: Term
    dims: tuple[int, ...]
    dtype: str
    strides: tuple[int, ...] | None = None
    """How many of the term's elements apart each dimension's are. None where that is lost."""

    @property
    def stored_order(self) -> list[int]:
        """Its dimensions, from the outermost in the term. Those of size 1 keep their places."""
        strides = self.strides or strides_of(self.dims)
        long = [at for at, size in enumerate(self.dims) if size > 1]
        outermost = iter(sorted(long, key=lambda at: -strides[at]))
        return [next(outermost) if size > 1 else at for at, size in enumerate(self.dims)]

    @property
    def is_transposed(self) -> bool:
        return self.stored_order != sorted(self.stored_order)

    def source_axis(self, axis: int) -> int | None:
        """The dimension of the term that this one is, if it is a whole one."""
        dims = self.term.array.dims
        if self.strides is None or axis >= len(self.dims):
            return None
        places = list(zip(dims, strides_of(dims), strict=True))
        own = self.dims[axis], self.strides[axis]
        return places.index(own) if own in places else None


Value = View | Constant | None | tuple["Value", ...]
"""A constant depends on no input, so it costs nothing. None is one whose values are not known."""


def strides_of(dims: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(dims[at + 1 :]) for at in range(len(dims)))


def whole(term: Term) -> View:
    return View(term, term.array.dims, term.array.dtype, strides_of(term.array.dims))


def views_in(value: Value) -> list[View]:
    if isinstance(value, tuple):
        return [view for item in value for view in views_in(item)]
    return [value] if isinstance(value, View) else []


def paired_views(one: Value, other: Value) -> list[tuple[View, View]]:
    if isinstance(one, tuple) and isinstance(other, tuple):
        return [pair for items in zip(one, other, strict=True) for pair in paired_views(*items)]
    return [(one, other)] if isinstance(one, View) and isinstance(other, View) else []


def viewed(node: Node, view: View, operand: Array) -> View | None:
    """None where the instruction is real work."""
    dims, places = node.array.dims, node.attributes.get("dimensions", [])
    is_aligned = len(view.dims) == len(operand.dims)
    match node.opcode:
        case "convert" if (
            BITS[node.array.dtype] >= min(BITS[view.dtype], _LEAST_ARITHMETIC_BITS)
            or node.array.dtype == "pred"
        ):
            return replace(view, dtype=node.array.dtype)
        case "bitcast" if operand.elements == math.prod(view.dims):
            # Its layouts may hide a transposition.
            return view if dims == view.dims else View(view.term, dims, view.dtype)
        case "reshape" | "reduce" if is_aligned and math.prod(dims) == operand.elements:
            return _reshaped(view, operand.dims, dims)
        case "transpose" if is_aligned:
            strides = view.strides and tuple(view.strides[at] for at in places)
            return View(view.term, tuple(view.dims[at] for at in places), view.dtype, strides)
        case "broadcast" if is_aligned:
            sources = [places.index(at) if at in places else None for at in range(len(dims))]
            sizes = tuple(1 if at is None else view.dims[at] for at in sources)
            known = view.strides
            strides = known and tuple(0 if at is None else known[at] for at in sources)
            return View(view.term, sizes, view.dtype, strides or None)
        case "reshape" | "bitcast" | "transpose" | "broadcast":
            return View(view.term, view.dims, view.dtype)
        case _:
            return None


def _reshaped(view: View, before: tuple[int, ...], after: tuple[int, ...]) -> View:
    """`before` has the full size of each broadcast dimension. Heads that repeat stay as few."""
    sizes, strides, is_known = [1] * len(after), [0] * len(after), view.strides is not None
    for sources, targets in _same_stretches(before, after):
        held = [at for at in sources if view.dims[at] > 1]
        elements = math.prod(view.dims[at] for at in held)
        if not held:
            continue
        if elements == math.prod(before[at] for at in sources):
            new = tuple(after[at] for at in targets)
        elif len(targets) == 1:
            new = (elements,)
        else:
            return View(view.term, view.dims, view.dtype)
        old = view.strides or strides_of(view.dims)
        is_known &= all(old[a] == old[b] * view.dims[b] for a, b in pairwise(held))
        for at, size, stride in zip(targets, new, strides_of(new), strict=True):
            sizes[at], strides[at] = size, stride * old[held[-1]]
    return View(view.term, tuple(sizes), view.dtype, tuple(strides) if is_known else None)


def _same_stretches(
    before: tuple[int, ...], after: tuple[int, ...]
) -> list[tuple[list[int], list[int]]]:
    """The dimensions on each side of a reshape that hold the same elements, but those of size 1."""
    ends = [list(accumulate(dims, mul)) for dims in (before, after)]
    cuts = sorted({1, *ends[0]} & {1, *ends[1]})

    def within(side: int, start: int, end: int) -> list[int]:
        dims = (before, after)[side]
        return [at for at, size in enumerate(dims) if size > 1 and start < ends[side][at] <= end]

    return [(within(0, *stretch), within(1, *stretch)) for stretch in pairwise(cuts)]
