"""Pairs the start of each asynchronous collective with its end."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

from ...basics.shapes import parse_shape, total_bytes
from .module import Instruction
from .replica_groups import Groups

HALF = re.compile(r"-(start|update|done)(?![a-z]|-slice)")


@dataclass(eq=False)
class Collective:
    op: Instruction
    """What a timeline shows: the collective itself, or what starts it."""
    kind: str
    size_bytes: int | None
    groups: Groups | None
    is_async: bool
    inner: Instruction
    done: str | None = None
    paired_by: str | None = None
    group_size: int | None = None
    """Where the groups are unknown, but the shapes tell it."""


class Flights:
    """The collectives of a computation that have started and are not done, oldest first."""

    def __init__(self, ops: list[Instruction]) -> None:
        self._positions = {op.name: position for position, op in enumerate(ops)}
        self._flying: dict[Collective, None] = {}
        self._started_by: dict[str, list[Collective]] = defaultdict(list)

    def start(self, items: Iterable[Collective]) -> None:
        for item in items:
            self._flying[item] = None
            self._started_by[item.op.name].append(item)

    def all_began_after(self, op: Instruction) -> bool:
        if not (oldest := next(iter(self._flying), None)):
            return True
        return self._positions.get(op.name, math.inf) < self._positions[oldest.op.name]

    def continues(self, op: Instruction, inner: list[Instruction]) -> bool:
        """A collective that is fused into compute appears again in each fusion that it overlaps."""
        pairs = ((item, i) for i in inner for item in self._flying if item.op.opcode == "fusion")
        return op.opcode == "fusion" and any(_same(*pair) for pair in pairs)

    def finish(self, op: Instruction, sources: set[str], inner: list[Instruction]) -> None:
        """`sources` names the ops from which its first operand comes."""
        ended = [
            item for name in sources for item in self._started_by[name] if item in self._flying
        ]
        alike = (item for item in self._flying if any(_same(item, i) for i in inner))
        ended = ended or list(islice(alike, 1 if inner else 0))
        paired_by, stem = "operand" if ended else "order", _stem(op.name)
        namesakes = (item for item in self._flying if _stem(item.op.name) == stem)
        for item in ended or list(islice(namesakes, 1)):
            item.done, item.paired_by = op.name, paired_by
            del self._flying[item]


def _same(item: Collective, inner: Instruction) -> bool:
    return all(
        getattr(item.inner, key) == getattr(inner, key) for key in ("opcode", "channel", "groups")
    ) and total_bytes(parse_shape(item.inner.shape)) == total_bytes(parse_shape(inner.shape))


def _stem(name: str) -> str:
    """Numeric suffixes need not agree between a start and its done."""
    return HALF.sub("", re.sub(r"\.(\d+|clone)", "", name))
