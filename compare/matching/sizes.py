"""Whether an array in the program can be a tensor of the steps."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from itertools import accumulate, permutations
from operator import mul
from typing import Generic, TypeVar

from ...basics.shapes import Array, round_up

_ALIGNMENTS = (8, 16, 32, 128, 256, 512, 1024)
_LANES = 128
_MAX_FACTOR_TRIED = 1 << 16

Item = TypeVar("Item")


def _extents(dims: Iterable[int]) -> list[int]:
    return [size for size in dims if size != 1]


def same_tensor(found: Array, wanted: Array, shards: int = 1) -> bool:
    """Up to transposition, merged or split dimensions, and being cut into up to `shards` parts."""
    if not found.elements or wanted.elements % found.elements:
        return False
    parts = wanted.elements // found.elements
    if parts > 1:
        return shards % parts == 0
    ours, theirs = _extents(found.dims), _extents(wanted.dims)
    cuts, other_cuts = set(accumulate(ours, mul)), set(accumulate(theirs, mul))
    reshaped = cuts <= other_cuts or other_cuts <= cuts or ours[-1] == theirs[-1]
    return reshaped or sorted(ours) == sorted(theirs)


@lru_cache(maxsize=1 << 16)
def _roundings(size: int) -> set[int]:
    return {size, *(round_up(size, unit) for unit in _ALIGNMENTS)}


def rounds_up(size: int, to: int) -> bool:
    return to in _roundings(size)


def _may_grow(size: int, to: int) -> bool:
    """Aligned dimensions need no padding, so a longer one is another size, not a padded one."""
    return size == to or (size % _LANES > 0 and rounds_up(size, to))


def is_padded_form(found: Array, wanted: Array) -> bool:
    """Whether `found` is `wanted` with dimensions rounded up to a usual alignment."""
    if found.elements <= wanted.elements or not len(found.dims) == len(wanted.dims) <= 4:
        return False
    return any(all(map(_may_grow, wanted.dims, dims)) for dims in permutations(found.dims))


@cache
def divisors(count: int) -> list[int]:
    """From the smallest. Above four billion, some may be missing."""
    tried = range(1, min(math.isqrt(count), _MAX_FACTOR_TRIED) + 1)
    return sorted({d for factor in tried if count % factor == 0 for d in (factor, count // factor)})


def _rounded(array: Array) -> tuple[int, ...]:
    """What an array and its padded forms share, since each alignment divides the largest."""
    return tuple(sorted(-(-size // _ALIGNMENTS[-1]) for size in array.dims))


class ByArray(Generic[Item]):
    """Things that have an array. A search costs what it finds, however many others there are."""

    def __init__(self, pairs: Iterable[tuple[Array, Item]]) -> None:
        self._items: dict[tuple[int, ...], list[Item]] = defaultdict(list)
        self._by_elements: dict[int, list[Array]] = defaultdict(list)
        self._by_rounded: dict[tuple[int, ...], list[Array]] = defaultdict(list)
        for array, item in pairs:
            if array.dims not in self._items:
                self._by_elements[array.elements].append(array)
                self._by_rounded[_rounded(array)].append(array)
            self._items[array.dims].append(item)

    def _of(self, arrays: Iterable[Array]) -> Iterator[Item]:
        return (item for array in arrays for item in self._items[array.dims])

    def of_size(self, elements: int) -> Iterator[Item]:
        return self._of(self._by_elements[elements])

    def parts_of(self, wanted: Array, shards: int) -> Iterator[Item]:
        """Those that are `wanted`, or one of up to `shards` parts of it."""
        sizes = (wanted.elements // n for n in divisors(math.gcd(shards, wanted.elements)))
        arrays = (array for size in sizes for array in self._by_elements[size])
        return self._of(array for array in arrays if same_tensor(array, wanted, shards))

    def wholes_of(self, found: Array, shards: int) -> Iterator[Item]:
        arrays = (
            a for count in divisors(shards) for a in self._by_elements[found.elements * count]
        )
        return self._of(array for array in arrays if same_tensor(found, array, shards))

    def padded_forms_of(self, wanted: Array) -> Iterator[Item]:
        is_aligned = all(size % _LANES == 0 for size in wanted.dims)
        arrays = () if is_aligned else self._by_rounded[_rounded(wanted)]
        return self._of(array for array in arrays if is_padded_form(array, wanted))

    def unpadded_forms_of(self, found: Array) -> Iterator[Item]:
        return self._of(a for a in self._by_rounded[_rounded(found)] if is_padded_form(found, a))
