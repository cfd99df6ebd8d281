"""The ops of a program's math, and the views of their values that cost nothing."""

import math
from dataclasses import dataclass, field, replace

from ..basics.dtypes import BITS
from ..basics.shapes import Array
from ..compare.sources.xla.graph import Node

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
    order: tuple[int, ...] | None = None
    """For each dimension, the term's. None after a reshape."""


Value = View | None | tuple["Value", ...]
"""None is a constant: it depends on no input, so it costs nothing."""


def whole(term: Term) -> View:
    return View(term, term.array.dims, term.array.dtype, tuple(range(len(term.array.dims))))


def views_in(value: Value) -> list[View]:
    if isinstance(value, tuple):
        return [view for item in value for view in views_in(item)]
    return [value] if value else []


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
        case "reshape" | "bitcast" | "reduce" if (
            math.prod(dims) == operand.elements == math.prod(view.dims)
        ):
            return view if dims == view.dims else View(view.term, dims, view.dtype)
        case "transpose" if is_aligned:
            order = view.order and tuple(view.order[at] for at in places)
            return View(view.term, tuple(view.dims[at] for at in places), view.dtype, order)
        case "broadcast" if is_aligned:
            sizes = dict(zip(places, view.dims, strict=True))
            return View(view.term, tuple(sizes.get(at, 1) for at in range(len(dims))), view.dtype)
        case "reshape" | "bitcast" | "transpose" | "broadcast":
            return View(view.term, view.dims, view.dtype)
        case _:
            return None
