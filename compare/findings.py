"""From priced suspects to findings: folded by place, worded, graded and ranked."""

import re
from collections import defaultdict
from collections.abc import Sequence

from ..basics.expressions import parse_expression
from ..results import Evidence, Finding, Severity
from ..results.analysis import SEVERITIES
from ..texts import first_few, text
from .case import CandidateFinding, Case, Figure
from .causes.better_blocks import quoted_blocks
from .ledger import Charge
from .rules import Rule
from .sources.scopes import layer_of, stem_of

_PLUMBING = re.compile(
    r"->|^(while|body|cond|closed_call|shard_map|checkpoint|rematted_computation)$"
)
_MAX_PLACES = 3
"""Past this many places, a rule's smaller ones become one finding."""
_ONE_PLACE = {"host-memory-wait", "hidden-spills", "repeated-reads", "shared-reads"}
"""Rules whose ops share one fix, wherever they are."""


def _site(suspect: CandidateFinding) -> str | None:
    """The end of the op's path of scopes, which it shares with the same op of the other layers."""
    if suspect.site or not suspect.ops:
        return suspect.site
    op = suspect.ops[0]
    # The first segment is the jitted function, and einsum adds its subscripts as the last.
    path = [name for name in layer_of(op.scope).split("/")[1:] if not _PLUMBING.search(name)]
    return re.sub(r"jit\(([^()]*)\)", r"\1", "/".join(path[-2:])) or stem_of(op.name)


def _place(suspect: CandidateFinding, case: Case) -> object:
    """Repeated layers and unrolled loops share a source line, or else a name and a shape."""
    if not suspect.ops or suspect.rule in _ONE_PLACE:
        return None
    if case.is_whole_model:
        return _site(suspect), suspect.fix if suspect.site else None
    op = suspect.ops[0]
    return op.source_line or (stem_of(op.name), *(buffer.array.label for buffer in op.outputs))


def ledger_findings(
    case: Case, suspects: Sequence[CandidateFinding], charges: Sequence[Charge]
) -> tuple[list[Finding], list[Charge]]:
    """Also returns the charges that are behind a finding. The rest are too small to name."""
    costs_ns: dict[CandidateFinding, float] = dict.fromkeys(suspects, 0.0)
    for charge in charges:
        costs_ns[charge.suspect] += charge.time_ns
    places: dict[str, dict[object, list[CandidateFinding]]] = defaultdict(lambda: defaultdict(list))
    for suspect in sorted(suspects, key=lambda suspect: -costs_ns[suspect]):
        places[suspect.rule][_place(suspect, case)].append(suspect)

    def cost_ns(folded: list[CandidateFinding]) -> float:
        return sum(costs_ns[suspect] for suspect in folded)

    least_ns = case.rules["severity"].thresholds["min_share"] * case.time_ns
    findings: list[Finding] = []
    named: set[CandidateFinding] = set()
    for rule, by_place in places.items():
        ranked = sorted(by_place.values(), key=cost_ns, reverse=True)
        # A fault that is spread thin is still one fault: places that are no alarm alone are joined.
        # In a whole model each place has its own fix, and the largest is graded for them all.
        grades = SEVERITIES[: 3 if case.is_whole_model else 2]
        alone = [f for f in ranked[:_MAX_PLACES] if _by_share(case, cost_ns(f)) in grades]
        rest = [suspect for folded in ranked[len(alone) :] for suspect in folded]
        for at, folded in enumerate(filter(None, [*alone, rest])):
            if cost_ns(folded) > least_ns or case.rules[rule].cause == "register-spills":
                graded_ns = sum(map(cost_ns, ranked)) if case.is_whole_model and not at else None
                findings.append(to_finding(case, folded, cost_ns(folded), graded_ns))
                named.update(folded)
    return findings, [charge for charge in charges if charge.suspect in named]


def _by_share(case: Case, cost_ns: float) -> Severity:
    limits = case.rules["severity"].thresholds
    for severity in SEVERITIES[:3]:
        large_enough = severity == "low" or cost_ns >= limits["min_alarm_ns"]
        if cost_ns > 0 and cost_ns >= limits[f"{severity}_share"] * case.time_ns and large_enough:
            return severity
    return "note"


def to_finding(
    case: Case,
    folded: list[CandidateFinding],
    cost_ns: float | None = None,
    graded_ns: float | None = None,
) -> Finding:
    """The first suspect speaks for all. With no cost, the finding is outside the ledger."""
    first, rule = folded[0], case.rules[folded[0].rule]
    ops = list(dict.fromkeys(op for suspect in folded for op in suspect.ops))
    gain_ns = first.saves_ns if cost_ns is None else cost_ns
    severity: Severity = rule.severity
    if gain_ns is not None:
        severity = SEVERITIES[
            max(map(SEVERITIES.index, (severity, _by_share(case, graded_ns or gain_ns))))
        ]
    summary, fix = _wording(rule, first)
    if rule.is_built_in and not rule.fix and severity != "note":
        fix += quoted_blocks(case, first)
    if more := len(folded) - 1:
        summary += text("finding.more-ops" if more > 1 else "finding.one-more-op", count=more)
    used = parse_expression(rule.when).names if rule.scope != "detector" else first.facts
    steps = case.steps_of(ops) if ops else range(len(case.step_theories))
    neighbours = (buffer.producer for op in ops for buffer in op.inputs if buffer.producer)
    made = set(first.ops[0].outputs if first.ops else ())
    users = (op for op in case.program.ops if not made.isdisjoint(op.inputs))
    return Finding(
        cause=rule.cause,
        rule=rule.id,
        severity=severity,
        confidence=first.confidence,
        steps=[case.step(step).name for step in steps],
        ops=[op.name for op in ops],
        tensors=list(dict.fromkeys(name for suspect in folded for name in suspect.tensors)),
        # A copy that the compiler adds has no line of its own.
        source_line=next(
            (op.source_line for near in (ops, users, neighbours) for op in near if op.source_line),
            None,
        ),
        site=first_few(list(dict.fromkeys(filter(None, map(_site, folded)))), 1) or None
        if case.is_whole_model
        else None,
        cost_ns=cost_ns,
        recoverable_ns=None if rule.advisory else gain_ns,
        summary=summary,
        evidence=[
            Evidence(label=name, value=fact.value, unit=fact.unit, source=fact.source)
            for name, fact in first.facts.items()
            if isinstance(fact, Figure) and name in used
        ],
        fix=fix,
    )


def _wording(rule: Rule, suspect: CandidateFinding) -> tuple[str, str]:
    """The user's own texts are taken as they are."""
    facts = {"op": suspect.ops[0].name if suspect.ops else ""} | suspect.facts
    if not rule.is_built_in:
        return rule.summary or text("finding.custom", when=rule.when), rule.fix or ""
    summary = rule.summary or text(f"{rule.id}.summary", **facts)
    return summary, rule.fix or text(suspect.fix or f"{rule.id}.fix", **facts)


def ranked(findings: list[Finding]) -> list[Finding]:
    def key(finding: Finding) -> tuple[float, int, float]:
        severity = SEVERITIES.index(finding.severity)
        return -(finding.recoverable_ns or 0), severity, -(finding.cost_ns or 0)

    return sorted(findings, key=key)
