"""What changed between two runs in a user's terms: kinds of op, idle time and counters."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from ...basics.units import total
from ...results.nightly import CounterChange, FamilyChange, IdleChange, OpChange
from .runs import Counter, IdleSpan, OpCost

_OPS_WITH_COUNTERS = 3
_LEAST_COUNTER_CHANGE = 0.2
"""Of the larger value; for a share, of 50 %."""


def family_changes(
    old: Sequence[OpCost], new: Sequence[OpCost], measured: bool
) -> list[FamilyChange]:
    if not all(op.family for op in (*old, *new)):
        return []
    members: dict[str, tuple[list[OpCost], list[OpCost]]] = defaultdict(lambda: ([], []))
    for side, ops in enumerate((old, new)):
        for op in ops:
            members[op.family or ""][side].append(op)
    changes: list[FamilyChange] = []
    for family, sides in members.items():
        before_count, after_count = (sum(op.occurrences or 0 for op in ops) for ops in sides)
        if round(before_count) == round(after_count):
            continue
        before_ns, after_ns = (
            total(op.time_ns(measured) for op in ops) if ops else 0 for ops in sides
        )
        changes.append(
            FamilyChange(
                family=family,
                kind=(sides[1] or sides[0])[0].kind,
                before_count=before_count,
                after_count=after_count,
                before_ns=before_ns,
                after_ns=after_ns,
                change_ns=None if before_ns is None or after_ns is None else after_ns - before_ns,
            )
        )
    return sorted(changes, key=lambda change: -abs(change.change_ns or 0))


def idle_changes(old: Sequence[IdleSpan], new: Sequence[IdleSpan]) -> list[IdleChange]:
    """By the host's span, the largest change first. Empty unless both runs have idle spans."""
    if not old or not new:
        return []
    was, now = ({span.name: span.idle_ns for span in spans} for spans in (old, new))
    changes = [
        IdleChange(
            span=name,
            activity=span.activity,
            source_line=span.source_line,
            before_ns=was.get(name, 0),
            after_ns=now.get(name, 0),
            change_ns=now.get(name, 0) - was.get(name, 0),
        )
        for name, span in {span.name: span for span in (*old, *new)}.items()
    ]
    return sorted(changes, key=lambda change: -abs(change.change_ns or 0))


def counter_changes(
    old: Mapping[Counter, float], new: Mapping[Counter, float], ops: Sequence[OpChange]
) -> list[CounterChange]:
    """Of the whole run, and of the first few `ops` that both runs have."""
    paired = [op for op in ops if op.before and op.after][:_OPS_WITH_COUNTERS]
    changes: list[CounterChange] = []
    for before_op, after_op in [(None, None), *((op.before, op.after) for op in paired)]:
        own = [
            CounterChange(name=key.name, op=after_op, unit=key.unit, before=before, after=after)
            for key, after in new.items()
            if key.op == after_op and (before := old.get(key._replace(op=before_op))) is not None
        ]
        moved = [change for change in own if _size(change) >= _LEAST_COUNTER_CHANGE]
        changes += sorted(moved, key=lambda change: (-_size(change), change.name))
    return changes


def _size(change: CounterChange) -> float:
    scale = max(abs(change.before), abs(change.after), 50 * (change.unit == "%"))
    return abs(change.after - change.before) / scale if scale else 0
