"""The mask of an attention, from what the program does to its scores before the softmax."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .constants import Constant
from .steps_text import Entry
from .terms import Term, View

_HIDING_SCORE = -9984
"""BERT's -10,000, as bf16 holds it. Later models hide a score with far less."""
_ROWS_SAMPLED = 128
_MAX_SAMPLED = 1 << 22


class FoundMask(NamedTuple):
    keys: Entry | None = None
    """As steps.json has them."""
    queries: int | None = None
    is_hidden: bool = False
    """Some scores are hidden by what we cannot see into, such as an argument."""


class _Condition(NamedTuple):
    constant: Constant
    keys_axis: int
    shows: str
    """What a visible score has there: `true`, `false`, or a `bias` that does not hide it."""


def mask_of(terms: Sequence[tuple[Term, int]]) -> FoundMask:
    """`terms` work on the scores. Each comes with the dimension along which the keys run."""
    found = [condition for term, axis in terms for condition in _conditions(term, axis)]
    conditions = [condition for condition in found if condition]
    is_hidden = len(conditions) < len(found)
    if not conditions:
        return FoundMask(is_hidden=is_hidden)
    dims, axis = conditions[0].constant.node.array.dims, conditions[0].keys_axis
    if not (count := min(_ROWS_SAMPLED, _MAX_SAMPLED // dims[axis])) > 1:
        return FoundMask(is_hidden=True)
    index = _sampled_rows(dims, axis, count)
    visible = np.ones((count, dims[axis]), bool)
    for constant, its_axis, shows in conditions:
        is_alike = (constant.node.array.dims, its_axis) == (dims, axis)
        if (values := constant.at(index) if is_alike else None) is None:
            is_hidden |= shows != "bias"
        else:
            visible &= values > _HIDING_SCORE if shows == "bias" else values == (shows == "true")
    if visible.all() or not visible.any():
        return FoundMask(is_hidden=is_hidden)
    candidates = [(index[at], size) for at, size in enumerate(dims) if at != axis and size > 1]
    for positions, queries in [*candidates, (0, 1)]:
        if band := _band(visible, positions, queries):
            return FoundMask(band, queries)
    return FoundMask({"density": float(f"{visible.mean():.3g}")})


def _conditions(term: Term, axis: int) -> Iterator[_Condition | None]:
    """None for one that is not a constant."""
    if term.opcode == "add":
        yield from (_Condition(v, axis, "bias") for v in term.values if isinstance(v, Constant))
    elif term.opcode == "select":
        test, *branches = term.values
        for fill, shows in zip(branches, ("false", "true"), strict=True):
            score = fill.at((0,) * len(term.array.dims)) if isinstance(fill, Constant) else None
            if score is not None and score <= _HIDING_SCORE:
                yield from _parts(test, axis, shows)


def _parts(test: object, axis: int, shows: str) -> Iterator[_Condition | None]:
    """A causal mask still holds where it is joined to a padding mask that is an argument."""
    if isinstance(test, Constant):
        yield _Condition(test, axis, shows)
    elif (
        isinstance(test, View)
        and test.term.opcode == ("and" if shows == "true" else "or")
        and (its_axis := test.source_axis(axis)) is not None
    ):
        for part in test.term.values:
            yield from _parts(part, its_axis, shows)
    else:
        yield None


def _sampled_rows(dims: tuple[int, ...], keys_axis: int, count: int) -> tuple[Any, ...]:
    """Whole rows of keys: the first, the last, and others from each stretch of every dimension."""
    random = np.random.default_rng(0)
    index: list[Any] = []
    for size in dims:
        spread = (random.permutation(count - 2) + random.random(count - 2)) * size / (count - 2)
        index.append(np.array([0, size - 1, *spread], int)[:, None])
    index[keys_axis] = np.arange(dims[keys_axis])[None, :]
    return tuple(index)


def _band(visible: Any, positions: Any, queries: int) -> Entry | None:
    """The keys of a causal or a windowed mask, if the rows are one along these queries."""
    keys = visible.shape[1]
    ahead = np.broadcast_to(np.arange(keys) - positions, visible.shape)
    first, last = int(ahead[visible].min()), int(ahead[visible].max())
    if not np.array_equal(visible, (first <= ahead) & (ahead <= last)):
        return None
    band: Entry = {"window": last - first + 1} if first > 1 - queries else {"causal": True}
    return band if last == max(keys - queries, 0) else band | {"offset": last}
