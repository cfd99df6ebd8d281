"""What changed from one run to another, and which cause accounts for it."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from ...results.nightly import CauseChange, Diff, Direction, OpChange, StepChange
from ...texts import text
from .blame import IDLE, LEAST_SHARE, blame, fixed_findings, main_cause
from .changes import counter_changes, family_changes, idle_changes
from .likeness import differences, usable
from .noise import to_percent
from .pairing import op_change, pair_ops
from .policy import Policy
from .runs import Run, StepGroup
from .slowdown import Comparison
from .track import Track
from .verdict import Verdict
from .versions import in_one_version

_LEAST_NOTABLE_SHARE = 0.01


def diff_in_series(before: Run, after: Run, policy: Policy, series: Sequence[Run]) -> Diff:
    """`series` holds `before` if that is stored. Noise is then what the gate takes it to be."""
    later = before if after in series and after.place < before.place else after
    stop = series.index(later) if later in series else len(series)
    *earlier, judged = in_one_version([*series[:stop], later])
    verdict = Track(usable(judged, earlier), policy).judge(judged) if judged.time_ns else None
    before, after = in_one_version([before, after])
    return diff_runs(before, after, policy, verdict)


def diff_runs(before: Run, after: Run, policy: Policy, gate: Verdict | None = None) -> Diff:
    """`gate` says what is noise; without it, the two runs' samples do."""
    diff = Diff(before=before.info, after=after.info, direction="unknown")
    diff.differences = differences(before, after)
    diff.warnings = [text("diff.incomparable", difference=found) for found in diff.differences]
    diff.warnings += [text("diff.partial", run=x.info.mark) for x in (before, after) if x.partial]
    diff.warnings += caveats(before, after)
    for run in (before, after):
        if run.info.status == "failed":
            diff.warnings.append(text("diff.failed", name=run.info.name, error=run.info.error))
        elif not run.time_ns:
            diff.warnings.append(text("diff.no-time", name=run.info.name))
    if "failed" in (before.info.status, after.info.status):
        return diff
    old, new = before.details, after.details
    if before.time_ns and after.time_ns:
        _add_change(
            diff, _verdict(after, before, policy, gate), _verdict(before, after, policy, gate)
        )
    if old.ledger and new.ledger:
        ledgers = [
            run.details.ledger
            | (
                {IDLE: run.info.period_ns - run.time_ns}
                if diff.basis == "period" and run.info.period_ns
                else {}
            )
            for run in (before, after)
        ]
        diff.causes = _cause_changes(*ledgers)
    if before.info.analysis_version == after.info.analysis_version:
        diff.new_causes = [cause for cause in after.info.alarms if cause not in before.info.alarms]
        diff.gone_causes = [cause for cause in before.info.alarms if cause not in after.info.alarms]
    diff.steps = _step_changes(old.groups, new.groups)
    if old.ops and new.ops:
        diff.ops_measured = all(
            run.is_measured and any(op.measured_time_ns for op in run.details.ops)
            for run in (before, after)
        )
        pairs = pair_ops(old.ops, new.ops, diff.ops_measured)
        diff.ops = sorted((op_change(pair, diff.ops_measured) for pair in pairs), key=_size)
        diff.families = family_changes(old.ops, new.ops, diff.ops_measured)
        name_causes(diff.ops, diff.causes, before, after)
    diff.idle = idle_changes(old.idle, new.idle)
    moved = [
        op for op in diff.ops if abs(op.change_ns or 0) >= LEAST_SHARE * abs(diff.change_ns or 0)
    ]
    diff.counters = counter_changes(old.counters, new.counters, moved)
    if diff.direction in ("same", "noisy") and _is_from_other_ops(diff):
        diff.direction = "slower" if (diff.change_ns or 0) > 0 else "faster"
    if diff.change_ns and diff.direction != "same":
        blame(diff, before, after)
        diff.fixed = fixed_findings(diff, before, after)
    return diff


def caveats(before: Run, after: Run) -> list[str]:
    """What does not stop a comparison, but may explain its result."""
    found: list[str] = []
    old, new = ((run.module or "").partition("(")[0] for run in (before, after))
    if old and new and old != new:
        found.append(text("diff.other-program", before=old, after=new))
    if after.is_measured and after.content_id and after.content_id == before.content_id:
        found.append(text("diff.same-files", before=before.info.mark, after=after.info.mark))
    return found + [text("diff.older", run=x.info.mark) for x in (before, after) if x.stored]


def _verdict(run: Run, other: Run, policy: Policy, gate: Verdict | None) -> Verdict:
    time, period = Comparison(run, [other], policy), None
    if run.by_period and other.by_period:
        period = Comparison(run.by_period, [other.by_period], policy)
    if gate:
        time.take_noise_from(gate.time.comparison)
        if period and gate.period:
            period.take_noise_from(gate.period.comparison)
    return Verdict(time, period)


def _add_change(diff: Diff, forward: Verdict, backward: Verdict) -> None:
    """A run is faster than another where the gate would fail the other against it."""
    shown = forward.time.comparison
    direction: Direction
    if forward.period and (forward.stall or backward.stall):
        diff.basis, shown = "period", forward.period.comparison
        direction = "slower" if forward.stall else "faster"
    elif shown.change > 0 and forward.reason:
        direction = "slower"
    elif shown.change < 0 and backward.reason:
        direction = "faster"
    else:
        direction = "noisy" if -shown.change >= shown.least or shown.is_too_noisy else "same"
    diff.direction, diff.change_ns = direction, shown.run.time_ns - shown.baseline_ns
    diff.change_pct, diff.noise_pct = to_percent(shown.change), to_percent(shown.margin)


def _is_from_other_ops(diff: Diff) -> bool:
    """Ops that came or went are no noise. Here they make up the change, however small it is."""
    change_ns, added_ns = diff.change_ns or 0, sum(f.change_ns or 0 for f in diff.families)
    is_notable = abs(added_ns) >= _LEAST_NOTABLE_SHARE * (diff.before.time_ns or 0)
    return bool(change_ns) and is_notable and 0.5 <= added_ns / change_ns <= 2


def _size(op: OpChange) -> tuple[float, int]:
    return -abs(op.change_ns or 0), -abs((op.after_hbm_bytes or 0) - (op.before_hbm_bytes or 0))


def _cause_changes(old: Mapping[str, float], new: Mapping[str, float]) -> list[CauseChange]:
    """In the ledger's order: the ideal, the causes by their change, and the unexplained."""
    changes = [
        CauseChange(cause=cause, before_ns=was, after_ns=now, change_ns=now - was)
        for cause in {**old, **new}
        if any(times := (old.get(cause, 0), new.get(cause, 0)))
        for was, now in [times]
    ]
    places = {"ideal": -1, "unexplained": 1, IDLE: 2}
    return sorted(changes, key=lambda c: (places.get(c.cause, 0), -abs(c.change_ns or 0)))


def name_causes(
    ops: Iterable[OpChange], causes: Sequence[CauseChange], before: Run, after: Run
) -> None:
    """Gives each op the cause that is found at it, and that moved the most as the op did."""
    changes_ns = {change.cause: change.change_ns or 0 for change in causes}
    at_op: dict[tuple[int, str | None], set[str]] = {}
    for sign, run in ((-1, before), (1, after)):
        for finding in (finding for finding in run.details.findings if finding.cost_ns):
            for name in finding.ops:
                at_op.setdefault((sign, name), set()).add(finding.cause)
    for op in ops:
        size = op.change_ns or (op.after_hbm_bytes or 0) - (op.before_hbm_bytes or 0)
        sign, name = (1, op.after) if size > 0 else (-1, op.before)
        moved = {cause: sign * changes_ns.get(cause, 0) for cause in at_op.get((sign, name), ())}
        cause = max(sorted(moved), key=lambda name: moved[name], default=None)
        if size and cause and moved[cause] > LEAST_SHARE * abs(op.change_ns or 0):
            op.cause = cause


def _step_changes(old: Sequence[StepGroup], new: Sequence[StepGroup]) -> list[StepChange]:
    """Steps that share an op in either run share a row, so each row holds the same math twice."""
    if not old or not new:
        return []
    row_of: dict[str, list[str]] = {}
    for group in (*old, *new):
        joined = [*dict.fromkeys(s for step in group.steps for s in row_of.get(step, [step]))]
        row_of |= dict.fromkeys(joined, joined)
    members: dict[str, tuple[list[StepGroup], list[StepGroup]]] = {}
    for side, groups in enumerate((old, new)):
        for group in groups:
            members.setdefault(row_of[group.steps[0]][0], ([], []))[side].append(group)
    changes = [_step_change(row_of[step], *sides) for step, sides in members.items()]
    return sorted(changes, key=lambda change: -abs(change.change_ns or 0))


def _step_change(steps: list[str], old: list[StepGroup], new: list[StepGroup]) -> StepChange:
    def ledger_of(groups: list[StepGroup]) -> dict[str, float]:
        total = Counter[str]()
        for group in groups:
            total.update(group.ledger)
        return dict(total)

    was, now = ledger_of(old), ledger_of(new)
    return StepChange(
        steps=steps,
        before_ns=sum(was.values()) if was else None,
        after_ns=sum(now.values()) if now else None,
        change_ns=sum(now.values()) - sum(was.values()) if was and now else None,
        before_hbm_bytes=sum(group.hbm_bytes or 0 for group in old) or None,
        after_hbm_bytes=sum(group.hbm_bytes or 0 for group in new) or None,
        cause=main_cause(_cause_changes(was, now)) if was and now else None,
    )
