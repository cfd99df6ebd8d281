"""The detector for a platform's formula rules: conditions over a profiler's metrics."""

from collections.abc import Collection, Iterable, Iterator
from importlib import import_module
from importlib.util import find_spec

from ...basics.expressions import parse_expression
from ...basics.metrics import short_kernel_name
from ...texts import has_text
from ..case import CandidateFinding, Facts
from ..rules import Rule
from ..sources import Op
from ..sources.exports import TIMED
from .metering import MeteredKernel, MeteredRun, Metrics, evaluate


def candidate_of(
    rule: Rule, metrics: Metrics, kernels: list[MeteredKernel], evidence: Iterable[str] = ()
) -> CandidateFinding:
    """With the fix that applies, and as evidence all that its formulas name."""
    values = metrics.values | rule.thresholds
    key = next((key for key, when in rule.fixes.items() if evaluate(when, values)), None)
    formulas = [rule.when, rule.fixes.get(key or "", "1"), (rule.cost or "1").partition(" if ")[0]]
    names = [name for formula in formulas for name in parse_expression(formula).names]
    shown = [name for name in (*names, *rule.evidence, *evidence) if name not in rule.thresholds]
    facts: Facts = {name: metrics.figure(name) for name in (*metrics.table.metrics, *shown)}
    facts["op"] = short_kernel_name(kernels[0].name) if kernels else ""
    found = CandidateFinding(
        rule.id,
        [op for kernel in kernels for op in kernel.ops],
        facts,
        confidence=rule.confidence if rule.is_built_in else "low",
        fix=key and f"{rule.id}.fix-{key}",
        from_counter=True,
        in_ledger=rule.in_ledger,
        evidence=[*dict.fromkeys(shown)],
    )
    if evaluate(rule.harmless_when, values):
        _call_harmless(found)
    return found


def _call_harmless(found: CandidateFinding, remark: str = "export.harmless") -> None:
    own = f"{found.rule}.harmless"
    found.max_severity, found.remark = "note", own if has_text(own) else remark
    found.saves_ns = None


def kernel_candidates(
    run: MeteredRun, scopes: Collection[str], explained: Collection[Op]
) -> Iterator[CandidateFinding]:
    """A kernel at its ideal has no fault, whatever its counters say.

    The `explained` ops have a cause that was read from their shapes, which says more.
    """
    rules = [rule for rule in run.rules.values() if rule.scope in scopes]
    ideal_pct = run.rules["export-targets"].thresholds["ideal_pct"]
    for kernel in run.kernels:
        reached_pct = max(kernel.get("ideal_pct") or 0, kernel.get("attainable_pct") or 0)
        is_open = reached_pct < ideal_pct and kernel.ops[0] not in explained
        applying = (
            rule
            for rule in rules
            if (is_open and kernel.kind in rule.kinds if rule.is_built_in else kernel.kind in TIMED)
        )
        found = [_of_kernel(run, r, kernel) for r in applying if r.holds(kernel.metrics.values)]
        _share_spare_time(run, kernel, found)
        silent = {rule.id for rule in rules if rule.only_where_limiting}
        yield from (c for c in found if c.max_severity != "note" or c.rule not in silent)
    name = f"{__package__}.platforms.{run.platform}"
    for found in import_module(name).detect(run) if find_spec(name) else ():
        _grade_by_claim(run, found)
        yield found


def _of_kernel(run: MeteredRun, rule: Rule, kernel: MeteredKernel) -> CandidateFinding:
    found, roof_pct = candidate_of(rule, kernel.metrics, [kernel]), kernel.get("roof_pct")
    formula = rule.cost and evaluate(rule.cost, kernel.metrics.values | rule.thresholds)
    cost_share = min(max(formula, 0), 1) if isinstance(formula, int | float) else None
    share = 1 / len(run.kernels) if kernel.share is None else kernel.share
    if not rule.symptom:
        share *= 1 if cost_share is None else cost_share
    elif (roof_pct or 0) >= run.rules["export-targets"].thresholds["roof_pct"]:
        _call_harmless(found)
    elif not found.remark and roof_pct is None:
        found.max_severity, found.confidence, found.remark = "low", "low", "export.unsure"
    elif not found.remark:
        share *= 1 - (roof_pct or 0) / 100
    if cost_share is not None and kernel.time_ns and not found.remark:
        found.saves_ns = cost_share * kernel.time_ns
    elif rule.beyond_roof:
        found.confidence = "low"
        if not found.remark:  # with shapes, its distance from a good kernel says more
            found.max_severity = "low" if kernel.get("attainable_pct") else "medium"
    if rule.is_built_in and kernel.kind in TIMED:
        found.share = share
    _grade_by_claim(run, found)
    return found


def _grade_by_claim(run: MeteredRun, found: CandidateFinding) -> None:
    if found.share is None and found.saves_ns is not None and run.time_ns:
        found.share = found.saves_ns / run.time_ns


def _share_spare_time(
    run: MeteredRun, kernel: MeteredKernel, candidates: list[CandidateFinding]
) -> None:
    """Causes share the kernel's time above its ideal, by the size of their claims.

    Those that only keep its units waiting take no more than its time below its roof. Symptoms come
    last, in the table's order. One that the others mostly account for is a consequence of them.
    """
    priced = [found for found in candidates if found.saves_ns and found.in_ledger]
    causes = [found for found in priced if not run.rules[found.rule].symptom]
    waiting = [found for found in causes if not run.rules[found.rule].beyond_roof]
    below_roof_ns = (kernel.time_ns or 0) * max(1 - (kernel.get("roof_pct") or 0) / 100, 0)
    for claims, limit_ns in (waiting, below_roof_ns), (causes, kernel.spare_ns or 0):
        claimed_ns = sum(found.saves_ns or 0 for found in claims)
        for found in claims if claimed_ns > limit_ns else ():
            found.saves_ns = (found.saves_ns or 0) * limit_ns / claimed_ns
    taken_ns = sum(found.saves_ns or 0 for found in causes)
    for found in (found for found in priced if found not in causes):
        # Its claim is on the time that the others' fixes gain too.
        claim_ns = min(found.saves_ns or 0, below_roof_ns, kernel.spare_ns or 0)
        found.saves_ns = claim_ns - taken_ns
        if found.saves_ns < claim_ns / 2:
            _call_harmless(found, "export.follows")
        taken_ns += found.saves_ns or 0


def device_candidates(
    run: MeteredRun, scopes: Collection[str], of_kernels: Iterable[CandidateFinding]
) -> Iterator[CandidateFinding]:
    values = run.metrics.values
    if run.time_ns:
        claimed_ns = sum(found.saves_ns or 0 for found in of_kernels if found.in_ledger)
        claimed_ns += (values.get("ideal_ns") or 0) + (values.get("unfused_ns") or 0)
        values["unexplained_share"] = max(1 - claimed_ns / run.time_ns, 0)
    for rule in run.rules.values():
        if rule.scope in scopes and rule.holds(values):
            found = candidate_of(rule, run.metrics, [])
            found.saves_ns = evaluate(rule.cost, values | rule.thresholds) if rule.cost else None
            _grade_by_claim(run, found)
            yield found
