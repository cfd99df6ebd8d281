"""Arrays that depend on no argument, such as a mask, and their values at chosen places."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..compare.sources.xla.graph import Node

if TYPE_CHECKING:
    from ..protos.hlo_pb2 import Literal

Index = tuple[Any, ...]
"""For each dimension, an array of positions. They broadcast against each other."""

_MAX_VISITS = 2000


def _divide(left: Any, right: Any) -> Any:
    is_whole = np.issubdtype(np.result_type(left), np.integer)
    return np.trunc(left / right).astype(np.int64) if is_whole else left / right


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": np.abs,
    "add": np.add,
    "and": np.bitwise_and,
    "divide": _divide,
    "floor": np.floor,
    "log": np.log,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "multiply": np.multiply,
    "negate": np.negative,
    "not": np.invert,
    "or": np.bitwise_or,
    "remainder": np.fmod,
    "select": np.where,
    "sign": np.sign,
    "subtract": np.subtract,
    "xor": np.bitwise_xor,
    "EQ": np.equal,
    "NE": np.not_equal,
    "GE": np.greater_equal,
    "GT": np.greater,
    "LE": np.less_equal,
    "LT": np.less,
}


@dataclass(eq=False)
class Constant:
    node: Node
    operands: list["Constant | None"]
    """None where nothing is known of it."""
    literal: "Literal | None" = None

    def at(self, index: Index) -> Any:
        """None where it holds an op or a literal that we do not evaluate."""
        try:
            with np.errstate(all="ignore"):
                return self._at(index, iter(range(_MAX_VISITS)))
        except (LookupError, ValueError, TypeError, StopIteration, RecursionError):
            return None

    def _at(self, index: Index, visits: Any) -> Any:
        next(visits)
        node, places = self.node, self.node.attributes.get("dimensions", [])
        operands = [operand for operand in self.operands if operand]
        if len(operands) < len(self.operands):
            raise LookupError(node.name)
        match node.opcode:
            case "constant":
                return self._values[index]
            case "iota":
                return index[places[0]]
            case "broadcast":
                sizes = zip(places, operands[0].node.array.dims, strict=True)
                index = tuple(index[at] if size > 1 else 0 for at, size in sizes)
            case "transpose":
                index = tuple(index[places.index(at)] for at in range(len(places)))
            case "reshape":
                index = _reshaped(index, node.array.dims, operands[0].node.array.dims)
            case "slice":
                starts = node.attributes["slice_starts"]
                index = tuple(at + start for at, start in zip(index, starts, strict=True))
            case "convert":
                return np.asarray(operands[0]._at(index, visits)).astype(_kind(node.array.dtype))
            case _:
                function = _FUNCTIONS[node.attributes.get("direction", node.opcode)]
                return function(*[operand._at(index, visits) for operand in operands])
        return operands[0]._at(index, visits)

    @cached_property
    def _values(self) -> Any:
        array, literal = self.node.array, self.literal
        if literal is None:
            return np.array(_kind(array.dtype)(self.node.attributes["constant"]))
        if array.dtype == "bf16":
            values = (np.frombuffer(literal.bf16s, "<u2").astype("<u4") << 16).view("<f4")
        elif array.dtype == "f16":
            values = np.frombuffer(literal.f16s, "<f2")
        else:
            fields = (literal.s32s, literal.s64s, literal.u32s, literal.u64s, literal.f32s)
            values = np.fromiter(max(literal.preds, *fields, key=len), _kind(array.dtype))
        return values.reshape(array.dims)


def _kind(dtype: str) -> type:
    return bool if dtype == "pred" else int if dtype[0] in "su" else float


def _reshaped(index: Index, dims: tuple[int, ...], source: tuple[int, ...]) -> Index:
    if [size for size in dims if size > 1] == [size for size in source if size > 1]:
        kept = iter(at for at, size in zip(index, dims, strict=True) if size > 1)
        return tuple(next(kept) if size > 1 else 0 for size in source)
    flat = sum(at * math.prod(dims[axis + 1 :]) for axis, at in enumerate(index))
    return tuple(flat // math.prod(source[axis + 1 :]) % size for axis, size in enumerate(source))
