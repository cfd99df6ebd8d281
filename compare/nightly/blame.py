"""Which cause accounts for the change between two runs, and which findings were fixed."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from ...results import Finding
from ...results.nightly import CauseChange, CauseSource, Diff, FixedFinding
from .more_work import changed_pairs, growth
from .runs import Run
from .slowdown import LEAST_PART

IDLE = "idle"
"""The line that takes a diff's ledger from the device's time to the period."""
LEAST_SHARE = 0.15
"""Of a change. A cause that is priced as a share of the time grows with any slowdown."""
_NO_CAUSE = ("ideal", "practical-limit", "unexplained", IDLE)
_VAGUE = "headroom"
"""It says where time is, not why."""
_HOST_BOUND = "host-bound"
_UNSPECIFIC = (_VAGUE, _HOST_BOUND)
_CAUSE_OF_ACTIVITY: dict[str | None, str] = {"transfer": "exposed-dma"}
_CAUSE_OF_KIND = {
    "collective": "exposed-communication",
    "movement": "layout-copy",
    "transfer": "exposed-dma",
    "host-transfer": "exposed-dma",
}
_LEAST_MORE_WORK = 0.05
_SAME_FALL = 0.25


def main_cause(changes: Sequence[CauseChange]) -> str | None:
    total_ns = sum(change.change_ns or 0 for change in changes)
    return _largest({change.cause: change.change_ns or 0 for change in changes}, total_ns)


def _largest(changes_ns: Mapping[str, float], total_ns: float) -> str | None:
    shares = {c: ns / total_ns for c, ns in changes_ns.items() if total_ns and c not in _NO_CAUSE}
    cause = max(shares, key=lambda name: shares[name], default=None)
    return cause if cause and shares[cause] >= LEAST_SHARE else None


def _prices_ns(run: Run) -> dict[str, float]:
    """Each cause's ledger line, and what its findings outside the ledger promise."""
    prices_ns = defaultdict(float, run.details.ledger)
    for finding in run.details.findings:
        if finding.cost_ns is None:
            prices_ns[finding.cause] += finding.recoverable_ns or 0
    return dict(prices_ns)


def blame(diff: Diff, before: Run, after: Run) -> None:
    """From the two diagnoses; else from the idle time, or from what changed in the ops."""
    sign = 1 if (diff.change_ns or 0) > 0 else -1
    fast, slow = (before, after)[::sign]
    total_ns, device_ns = abs(diff.change_ns or 0), slow.time_ns - fast.time_ns
    cheap, dear = _prices_ns(fast), _prices_ns(slow)
    risen = {cause: ns - cheap.get(cause, 0) for cause, ns in dear.items()} if cheap else {}
    vague = _largest({_VAGUE: risen.pop(_VAGUE, 0)}, total_ns)
    spans = (span for span in diff.idle if sign * (span.change_ns or 0) > 0)
    of_idle = _CAUSE_OF_ACTIVITY.get(next((span.activity for span in spans), None), _HOST_BOUND)
    is_idle_found = _largest({of_idle: risen.get(of_idle, 0)}, total_ns)
    risen.pop(_HOST_BOUND, None)
    candidates: list[tuple[str | None, CauseSource]] = []
    # More work on the device is often more for the host too, so the device's cause comes first.
    if device_ns >= LEAST_PART * total_ns:
        alarms = [
            cause for cause in slow.info.alarms if cause not in (*fast.info.alarms, *_UNSPECIFIC)
        ]
        unpriced = next((cause for cause in alarms if cheap and not dear.get(cause)), None)
        candidates.append((_largest(risen, device_ns) or unpriced, "findings"))
        candidates.append((_cause_in_ops(fast, slow, device_ns), "ops"))
    if 2 * device_ns < total_ns:
        candidates.append((of_idle, "findings" if is_idle_found else "idle-time"))
    candidates.append((vague, "findings"))
    diff.cause, diff.cause_from = next((pair for pair in candidates if pair[0]), (None, None))
    grown = {op.after if sign > 0 else op.before for op in diff.ops if op.cause == diff.cause}
    of_cause = [finding for finding in slow.details.findings if finding.cause == diff.cause]
    diff.finding = max(of_cause, key=lambda found: bool(grown & set(found.ops)), default=None)


def _cause_in_ops(fast: Run, slow: Run, total_ns: float) -> str | None:
    """Only the ops whose work differs count: the same op, slower, says nothing of why."""
    if fast.info.analysis_version != slow.info.analysis_version:
        return None
    if not (fast.details.ops and slow.details.ops):
        return None
    pairs = changed_pairs(fast, slow)
    of_kind: dict[str | None, float] = defaultdict(float)
    for pair in pairs:
        for sign, op in ((-1, pair.before), (1, pair.after)):
            if op:
                of_kind[op.kind] += sign * (op.time_ns(slow.is_measured) or 0)
    kind = max(of_kind, key=lambda kind: of_kind[kind], default=None)
    if kind is None or of_kind[kind] < LEAST_SHARE * total_ns:
        return None
    if kind in _CAUSE_OF_KIND:
        return _CAUSE_OF_KIND[kind]
    more_flops, more_bytes = (
        growth(pairs, lambda op: op.flops),
        growth(pairs, lambda op: op.hbm_bytes),
    )
    if more_flops is None or abs(more_flops) > _LEAST_MORE_WORK * fast.outline.flops:
        return None
    # A split op leaves pieces that move more bytes. An op that was only added splits nothing.
    replaced_bytes = sum(pair.before.hbm_bytes or 0 for pair in pairs if pair.before)
    is_split = (
        slow.outline.launches > fast.outline.launches
        and replaced_bytes > _LEAST_MORE_WORK * (more_bytes or 0)
    )
    moves_more = (more_bytes or 0) > _LEAST_MORE_WORK * fast.outline.hbm_bytes > 0
    return "missing-fusion" if is_split and moves_more else None


def fixed_findings(diff: Diff, before: Run, after: Run) -> list[FixedFinding]:
    """The one that promised the most first."""
    if diff.direction != "faster" or not after.details.ledger:
        return []
    old, new = _prices_ns(before), _prices_ns(after)
    alarms: dict[str, list[Finding]] = defaultdict(list)
    for finding in before.details.findings:
        if finding.is_alarm or finding.cause == diff.cause:
            alarms[finding.cause].append(finding)
    gone_ns = {cause: old.get(cause, 0) - new.get(cause, 0) for cause in alarms}
    fixed = [c for c, ns in gone_ns.items() if ns > 0 and (2 * ns >= old[c] or c == diff.cause)]
    if diff.basis == "time":
        fixed = [cause for cause in fixed if cause != _HOST_BOUND]
    # Other causes that fell notably had their part in the gain too.
    gain_ns = -(diff.change_ns or 0)
    others = (cause for cause in old if cause not in (*fixed, *_NO_CAUSE, *_UNSPECIFIC))
    fallen_ns = [ns for c in others if (ns := old[c] - new.get(c, 0)) >= LEAST_SHARE * gain_ns]
    gain_per_ns = gain_ns / (sum(fallen_ns) + sum(gone_ns[cause] for cause in fixed) or 1)
    found: list[FixedFinding] = []
    for cause in fixed:
        of_cause = alarms[cause][0], old[cause], new.get(cause, 0)
        finding, promised_ns, left_ns = _by_id(cause, gone_ns[cause], before, after) or of_cause
        found.append(
            FixedFinding(
                cause=cause,
                finding=finding,
                promised_ns=promised_ns,
                remaining_ns=left_ns,
                gained_ns=gone_ns[cause] * gain_per_ns,
            )
        )
    return sorted(found, key=lambda each: -each.promised_ns)


def _by_id(
    cause: str, gone_ns: float, before: Run, after: Run
) -> tuple[Finding, float, float] | None:
    """The one finding whose fall is about that of its cause, with its price before and after."""

    def price_ns(finding: Finding) -> float:
        return finding.cost_ns or finding.recoverable_ns or 0

    left_ns = {finding.id: price_ns(finding) for finding in after.details.findings}
    own = (finding for finding in before.details.findings if finding.cause == cause and finding.id)
    prices = [(finding, price_ns(finding), left_ns.get(finding.id, 0)) for finding in own]
    most = max(prices, key=lambda price: price[1] - price[2], default=None)
    return most if most and abs(most[1] - most[2] - gone_ns) <= _SAME_FALL * gone_ns else None
