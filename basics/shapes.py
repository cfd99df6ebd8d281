"""XLA shapes, such as `bf16[4096,128]{1,0:T(8,128)(2,1)S(1)}`, and what they take in memory."""

import math
import re
from dataclasses import dataclass
from functools import cached_property, lru_cache

from .dtypes import BITS
from .errors import LimitError

HBM, VMEM, HOST = 0, 1, 5
"""Memory spaces, as a layout's `S(n)` numbers them."""

_ARRAY = re.compile(r"\b([a-z]\w*)\[([\d,<=? ]*)\](?:\{([\d,]*)(?::([^}]*))?\})?")
_ARRAY_OR_BRACKET = re.compile(_ARRAY.pattern + r"|[()]")
_TILES = re.compile(r"T((?:\([\d,*]*\))+)")
_MAX_NESTING = 64
_MAX_RANK = 64
_TOO_LONG_A_NUMBER = re.compile(r"\d{20}")


@dataclass(frozen=True)
class Array:
    dtype: str
    dims: tuple[int, ...]
    minor_to_major: tuple[int, ...] = ()
    tiles: tuple[tuple[int, ...], ...] = ()
    element_bits: int = 0
    """Set only where the layout packs elements narrower than a byte."""
    memory_space: int = HBM

    @cached_property
    def elements(self) -> int:
        return math.prod(self.dims)

    @property
    def bits(self) -> int:
        return self.element_bits or BITS.get(self.dtype, 0)

    @cached_property
    def logical_bytes(self) -> int:
        return -(-self.elements * self.bits // 8)

    @property
    def padded_dims(self) -> tuple[int, ...]:
        dims = list(self.dims)
        tile = self.tiles[0] if self.tiles else ()
        for axis, size in zip(self.minor_to_major, reversed(tile), strict=False):
            if size > 0 and axis < len(dims):
                dims[axis] = -(-dims[axis] // size) * size
        return tuple(dims)

    @cached_property
    def padded_bytes(self) -> int:
        # A scalar has no dimension to pad, but still takes a whole tile.
        extents = self.padded_dims if self.dims or not self.tiles else self.tiles[0]
        return -(-abs(math.prod(extents)) * self.bits // 8)

    @cached_property
    def label(self) -> str:
        return f"{self.dtype}[{','.join(map(str, self.dims))}]"

    def __str__(self) -> str:
        details = "T" if self.tiles else ""
        for tile in self.tiles:
            details += f"({','.join(str(size) if size >= 0 else '*' for size in tile)})"
        details += f"E({self.element_bits})" if self.element_bits else ""
        details += f"S({self.memory_space})" if self.memory_space else ""
        order = ",".join(map(str, self.minor_to_major))
        layout = f"{order}:{details}" if details else order
        return f"{self.label}{{{layout}}}" if layout else self.label


Shape = Array | tuple["Shape", ...]


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def _numbers(text: str | None) -> tuple[int, ...]:
    """`<=8` is a dynamic size at its bound; `?` and `*` have no size."""
    parts = (part.strip(" <=") for part in (text or "").split(",") if part.strip())
    return tuple(int(part) if part.isdigit() else -1 for part in parts)


def _array(match: re.Match[str]) -> Array:
    dtype, dims, order, details = match.groups(default="")
    if max(dims.count(","), order.count(",")) >= _MAX_RANK:
        raise LimitError(f"a shape has more than the limit of {_MAX_RANK} dimensions")
    if _TOO_LONG_A_NUMBER.search(match[0]):
        raise LimitError("a shape has a number of more than the limit of 19 digits")
    tiles = _TILES.search(details)
    bits, space = (re.search(rf"(?<![A-Z]){key}\((\d+)\)", details) for key in "ES")
    return Array(
        dtype,
        tuple(max(size, 0) for size in _numbers(dims)),
        _numbers(order),
        tuple(map(_numbers, tiles[1][1:-1].split(")("))) if tiles else (),
        int(bits[1]) if bits else 0,
        int(space[1]) if space else HBM,
    )


@lru_cache(maxsize=65536)
def parse_shape(text: str) -> Shape:
    """Raises ValueError where `text` is not one shape."""
    open_tuples: list[list[Shape]] = [[]]
    for match in _ARRAY_OR_BRACKET.finditer(text):
        if match[0] == "(":
            if len(open_tuples) > _MAX_NESTING:
                raise LimitError(f"a shape's tuples nest deeper than the limit of {_MAX_NESTING}")
            open_tuples.append([])
        elif match[0] == ")" and len(open_tuples) > 1:
            finished = tuple(open_tuples.pop())
            open_tuples[-1].append(finished)
        elif match[1]:
            open_tuples[-1].append(_array(match))
        else:
            raise ValueError(f"unbalanced shape {text[:60]!r}")
    if len(open_tuples) != 1 or len(open_tuples[0]) != 1:
        raise ValueError(f"{text[:60]!r} is not a shape")
    return open_tuples[0][0]


def format_shape(shape: Shape) -> str:
    return str(shape) if isinstance(shape, Array) else f"({', '.join(map(format_shape, shape))})"


def arrays_in(shape: Shape) -> list[Array]:
    if isinstance(shape, Array):
        return [shape]
    return [array for element in shape for array in arrays_in(element)]


def total_bytes(*shapes: Shape) -> int:
    """With no padding."""
    return sum(array.logical_bytes for array in arrays_in(shapes))
