"""Which op of one build is which op of another. XLA numbers them anew each time.

Ops pair by `structure` where they have the same opcode, result and operand shapes and fused
instructions, whatever their layouts. They pair by `source` where their contents changed but their
scope, source line or steps did not. They pair by `name` where only that, without its number, is the
same.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from ...results.nightly import OpChange
from .runs import OpCost

Method = Literal["structure", "source", "name"]
_SHUFFLED_SHARE = 0.2


@dataclass(slots=True)
class Pair:
    before: OpCost | None
    after: OpCost | None
    method: Method | None = None


@lru_cache(maxsize=1 << 16)
def _stem(name: str) -> str:
    return re.sub(r"\.(\d+|clone|remat\d*)(?=\.|$)", "", name)


def _file(op: OpCost) -> str:
    """Two checkouts of a project lie in different folders."""
    return (op.source_line or "").rpartition("/")[2]


def _scope(op: OpCost) -> str:
    """Without the outermost `jit(name)`, which renaming the function changes."""
    scope = op.scope or ""
    return scope.partition("/")[2] if scope.startswith(("jit(", "pjit(")) else scope


# The surest first. A key that is false leaves the op for a later round.
_ROUNDS: list[tuple[Method, Callable[[OpCost], Hashable]]] = [
    (
        "structure",
        lambda op: op.structure and (op.structure, _stem(op.name), _scope(op), _file(op)),
    ),
    ("structure", lambda op: op.structure and (op.structure, _stem(op.name), _scope(op))),
    ("structure", lambda op: op.shape and _file(op) and (op.structure, _file(op))),
    ("structure", lambda op: op.shape and (op.structure, _stem(op.name))),
    ("source", lambda op: (_scope(op) or _file(op)) and (_scope(op), _file(op), _stem(op.name))),
    ("source", lambda op: _scope(op) and (_scope(op), op.kind)),
    ("source", lambda op: _file(op) and (_file(op), op.kind)),
    ("source", lambda op: tuple(op.steps or ()) and (*(op.steps or ()), op.kind)),
    ("structure", lambda op: op.shape and op.structure),
    ("name", lambda op: (_stem(op.name), op.shape)),
    ("name", lambda op: _stem(op.name) != "fusion" and _stem(op.name).rstrip("0123456789")),
    ("name", lambda op: op.kind == "kernel" and op.family),
]


def pair_ops(before: Sequence[OpCost], after: Sequence[OpCost], measured: bool) -> list[Pair]:
    """Every op is in one pair. One that is new, or gone, has None beside it."""
    pairs: list[Pair] = []
    for method, key_of in _ROUNDS:
        if not before or not after:
            break
        alike: dict[Hashable, tuple[list[OpCost], list[OpCost]]] = defaultdict(lambda: ([], []))
        for side, ops in enumerate((before, after)):
            for op in ops:
                if key := key_of(op):
                    alike[key][side].append(op)
        found = [
            Pair(old, new, method)
            for olds, news in alike.values()
            if olds and news
            for old, new in _lined_up(olds, news, measured)
        ]
        taken = {op for pair in found for op in (pair.before, pair.after)}
        before, after = ([op for op in ops if op not in taken] for ops in (before, after))
        pairs += found
    return pairs + [Pair(op, None) for op in before] + [Pair(None, op) for op in after]


def _lined_up(
    olds: list[OpCost], news: list[OpCost], measured: bool
) -> list[tuple[OpCost, OpCost]]:
    """Ops that look the same, as in each of many layers, pair in the program's order."""
    if len(olds) == len(news) == 1:
        return [(olds[0], news[0])]

    def time_ns(op: OpCost) -> float:
        return op.time_ns(measured) or 0

    def order(op: OpCost) -> tuple[int, int, str]:
        return op.position or 0, len(op.name), op.name  # fusion.9 before fusion.10

    def aligned(
        key: Callable[[OpCost], tuple[int, int, str] | float],
    ) -> list[tuple[OpCost, OpCost]]:
        if len(olds) >= len(news):
            return list(_skipping(sorted(olds, key=key), sorted(news, key=key), time_ns))
        return [(b, a) for a, b in _skipping(sorted(news, key=key), sorted(olds, key=key), time_ns)]

    in_order = aligned(order)
    if all(op.position is not None for op in (*olds, *news)):
        return in_order
    # With no HLO, the numbers stand in for the order, unless the times show them to be shuffled.
    by_time = aligned(time_ns)
    misfits = [sum(abs(time_ns(a) - time_ns(b)) for a, b in pairs) for pairs in (in_order, by_time)]
    is_shuffled = misfits[0] - misfits[1] > _SHUFFLED_SHARE * sum(map(time_ns, news))
    return by_time if is_shuffled else in_order


def _skipping(
    longer: list[OpCost], shorter: list[OpCost], time_ns: Callable[[OpCost], float]
) -> Iterator[tuple[OpCost, OpCost]]:
    """In order, leaving out an op of the longer list where the next one fits far better."""
    at = 0
    for done, op in enumerate(shorter):
        while len(longer) - at > len(shorter) - done:
            this, following = (abs(time_ns(other) - time_ns(op)) for other in longer[at : at + 2])
            if this <= 2 * following or this <= _SHUFFLED_SHARE * time_ns(op):
                break
            at += 1
        yield longer[at], op
        at += 1


def op_change(pair: Pair, measured: bool, usual_ns: float | None = None) -> OpChange:
    """`usual_ns` stands in for the earlier op's time, where the baseline is many runs."""
    before, after = pair.before, pair.after
    before_ns, after_ns = (op.time_ns(measured) if op else None for op in (before, after))
    before_ns = usual_ns or before_ns
    is_known = (before is None or before_ns is not None) and (after is None or after_ns is not None)
    shown = after or before
    assert shown
    return OpChange(
        before=before.name if before else None,
        after=after.name if after else None,
        paired_by=pair.method,
        kind=shown.kind,
        shape=shown.shape,
        source_line=shown.source_line,
        steps=shown.steps or [],
        before_ns=before_ns,
        after_ns=after_ns,
        change_ns=(after_ns or 0) - (before_ns or 0) if is_known else None,
        before_hbm_bytes=before.hbm_bytes if before else None,
        after_hbm_bytes=after.hbm_bytes if after else None,
    )
