"""Applies a platform's rules to the work, and shares each kernel's spare time among them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from importlib import import_module
from importlib.util import find_spec

from ...basics.expressions import parse_expression
from ..causes import platforms
from ..rules import Rule
from .table import ExportRule
from .work import TIMED, Kernel, Metrics, Sign, Work, evaluate


def _extended(rule: Rule) -> ExportRule:
    """A user's rule has no cost, and looks at all that takes time."""
    return rule if isinstance(rule, ExportRule) else ExportRule(**rule.model_dump(), kinds=TIMED)


def sign_of(
    rule: Rule, metrics: Metrics, kernels: list[Kernel], evidence: Iterable[str] = ()
) -> Sign:
    """With the fix that applies, and as evidence all that its formulas name."""
    rule = _extended(rule)
    values = metrics.values | rule.thresholds
    key = next((key for key, when in rule.fixes.items() if evaluate(when, values)), None)
    formulas = [rule.when, rule.fixes.get(key or "", "1"), (rule.cost or "1").partition(" if ")[0]]
    names = [name for formula in formulas for name in parse_expression(formula).names]
    shown = [name for name in (*names, *rule.evidence, *evidence) if name not in rule.thresholds]
    facts = {name: metrics.figure(name) for name in (*metrics.table.metrics, *shown)}
    sign = Sign(rule, kernels, {**facts}, [*dict.fromkeys(shown)], f"fix-{key}" if key else "fix")
    sign.in_ledger, sign.is_note = rule.in_ledger, bool(evaluate(rule.harmless_when, values))
    return sign


def kernel_signs(work: Work) -> Iterator[Sign]:
    """A kernel at its ideal has no fault, whatever its counters say."""
    targets = work.rules["export-targets"].thresholds
    for rule in (_extended(r) for r in work.rules.values() if r.scope in ("kernel", "op")):
        is_ours = rule.is_built_in
        for kernel in (kernel for kernel in work.kernels if kernel.kind in rule.kinds):
            at_ideal = (kernel.get("ideal_pct") or 0) >= targets["ideal_pct"]
            if (is_ours and at_ideal) or not rule.holds(kernel.metrics.values):
                continue
            sign, roof_pct = sign_of(rule, kernel.metrics, [kernel]), kernel.get("roof_pct")
            share = rule.cost and evaluate(rule.cost, kernel.metrics.values | rule.thresholds)
            cost_share = min(max(share, 0), 1) if isinstance(share, int | float) else None
            weight = 1 / len(work.kernels) if kernel.share is None else kernel.share
            if rule.symptom:
                sign.is_note |= (roof_pct or 0) >= targets["roof_pct"]
                sign.is_unsure = roof_pct is None
                weight *= 1 if sign.is_note else 1 - (roof_pct or 0) / 100
            elif cost_share is not None:
                weight *= cost_share
            if cost_share is not None and kernel.time_ns and not (sign.is_note or sign.is_unsure):
                sign.claim_ns = cost_share * kernel.time_ns
            sign.weight = weight if is_ours and kernel.kind in TIMED else None
            yield sign


def device_signs(work: Work) -> Iterator[Sign]:
    for rule in (_extended(r) for r in work.rules.values() if r.scope in ("device", "run")):
        if rule.holds(work.metrics.values):
            sign = sign_of(rule, work.metrics, [])
            sign.claim_ns = (
                evaluate(rule.cost, work.metrics.values | rule.thresholds) if rule.cost else None
            )
            yield sign


def detected_signs(work: Work, platform: str) -> list[Sign]:
    name = f"{platforms.__name__}.{platform}"
    return list(import_module(name).detect(work)) if find_spec(name) else []


def price(signs: list[Sign]) -> None:
    """Counters cannot tell causes apart, so those of one kernel share by the size of their claims.

    Together they take no more than the kernel's time above its ideal. Those that only keep its
    units waiting take no more than its time below its roof.
    """
    of_kernel: dict[Kernel, list[Sign]] = defaultdict(list)
    for sign in signs:
        if sign.claim_ns is not None and sign.in_ledger:
            sign.cost_ns = sign.claim_ns
            for kernel in [kernel for kernel in sign.kernels if kernel.kind in TIMED][:1]:
                of_kernel[kernel].append(sign)
    for kernel, its_signs in of_kernel.items():
        time_ns = kernel.time_ns or 0
        waiting = [sign for sign in its_signs if not _extended(sign.rule).beyond_roof]
        _fit(waiting, time_ns * (1 - (kernel.get("roof_pct") or 0) / 100))
        _fit(its_signs, time_ns if kernel.spare_ns is None else kernel.spare_ns)


def _fit(signs: list[Sign], limit_ns: float) -> None:
    claimed_ns = sum(sign.cost_ns or 0 for sign in signs)
    for sign in signs if claimed_ns > max(limit_ns, 0) else ():
        sign.cost_ns = (sign.cost_ns or 0) * max(limit_ns, 0) / claimed_ns
