"""From priced signs to findings: one for each rule and fix, in the words of the costliest."""

from collections import defaultdict

from ...basics.metrics import short_kernel_name
from ...results import Evidence, Finding, Severity
from ...results.analysis import SEVERITIES
from ...texts import text
from ..case import Figure
from .table import ExportRule
from .work import Sign, Work


def findings_of(work: Work, signs: list[Sign]) -> list[Finding]:
    """A sign that is too small to name loses its cost, which stays unexplained."""
    alike: dict[tuple[str, bool, bool], list[Sign]] = defaultdict(list)
    for sign in signs:
        alike[sign.rule.id, sign.is_note, sign.is_unsure].append(sign)
    findings: list[Finding] = []
    for folded in alike.values():
        folded.sort(key=lambda sign: -(_share(work, sign) or 0))
        shares = [_share(work, sign) for sign in folded]
        share = None if None in shares else sum(filter(None, shares))
        is_outshone = folded[0].is_note and (folded[0].rule.id, False, False) in alike
        if not is_outshone and (
            share is None or share >= work.rules["severity"].thresholds["min_share"]
        ):
            findings.append(_finding(work, folded, share))
        else:
            for sign in folded:
                sign.cost_ns = None
    return findings


def _share(work: Work, sign: Sign) -> float | None:
    if sign.weight is not None:
        return sign.weight
    return sign.claim_ns / work.time_ns if sign.claim_ns is not None and work.time_ns else None


def _severity(work: Work, sign: Sign, share: float | None) -> Severity:
    limits = work.rules["severity"].thresholds
    caps: list[Severity] = [sign.rule.severity, "note" if sign.is_note else "high"]
    if sign.is_unsure or (share and work.time_ns and share * work.time_ns < limits["min_alarm_ns"]):
        caps.append("low")
    if share is not None:
        caps.append(SEVERITIES[sum(share < limits[f"{s}_share"] for s in SEVERITIES[:3])])
    return max(caps, key=SEVERITIES.index)


def _finding(work: Work, folded: list[Sign], share: float | None) -> Finding:
    first, rule = folded[0], folded[0].rule
    kernels = [kernel for sign in folded for kernel in sign.kernels]
    facts = {"op": short_kernel_name(kernels[0].name) if kernels else ""} | first.facts
    summary, fix = rule.summary or text("finding.custom", when=rule.when), rule.fix or ""
    if rule.is_built_in:
        summary = rule.summary or text(f"{rule.id}.summary", **facts)
        fix = rule.fix or text(f"{rule.id}.{first.fix}", **facts)
    if more := len(folded) - 1:
        summary += text("finding.more-ops" if more > 1 else "finding.one-more-op", count=more)
    if first.is_note or first.is_unsure:
        summary += text("export.harmless" if first.is_note else "export.unsure")
    gains_ns = [sign.cost_ns if sign.in_ledger else sign.claim_ns for sign in folded]
    gain_ns = sum(filter(None, gains_ns)) or None
    confidence = rule.confidence if isinstance(rule, ExportRule) else "low"
    is_priceless = isinstance(rule, ExportRule) and rule.beyond_roof and first.claim_ns is None
    return Finding(
        cause=rule.cause,
        rule=rule.id,
        severity=_severity(work, first, share),
        confidence="low" if first.is_unsure or is_priceless else confidence,
        steps=[*dict.fromkeys(step for kernel in kernels for step in kernel.steps)],
        ops=[*dict.fromkeys(kernel.name for kernel in kernels)],
        source_line=next((kernel.source_line for kernel in kernels if kernel.source_line), None),
        cost_ns=gain_ns if first.in_ledger else None,
        recoverable_ns=None if rule.advisory else gain_ns,
        summary=summary,
        evidence=[
            Evidence(label=name, value=fact.value, unit=fact.unit, source=fact.source)
            for name in first.evidence
            if isinstance(fact := first.facts.get(name), Figure) and fact.value is not None
        ],
        fix=fix,
    )
