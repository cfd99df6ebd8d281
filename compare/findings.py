"""From priced candidates to findings: folded by place, worded, graded and ranked."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain

from ..basics.expressions import parse_expression
from ..basics.units import format_time, ratio, total
from ..model.costs import Family
from ..results import Evidence, Finding, Severity
from ..results.analysis import SEVERITIES, Action
from ..texts import first_few, has_text, text
from .actions import action_of, finding_id, has_own_action, number_twins
from .case import CandidateFinding, Case, Facts, Figure
from .causes.better_blocks import blocks_advice
from .ledger import NO_CAUSE, Charge
from .rules import Rule
from .sources.scopes import layer_of, plain_names, stem_of

_CHOICE = "f32-matmuls"
_MAX_PLACES = 3
"""Past this many places, a rule's smaller ones become one finding."""
_ONE_PLACE = {"host-memory-wait", "hidden-spills", "repeated-reads", "shared-reads"}
"""Rules whose ops share one fix, wherever they are."""
_NAMES_A_SITE = ("size", "opcode", "axis", "name")


def _site(candidate: CandidateFinding) -> str | None:
    """The end of the op's path of scopes, which it shares with the same op of the other layers."""
    if candidate.site or not candidate.ops:
        return candidate.site
    return _end_of(candidate.ops[0].scope) or stem_of(candidate.ops[0].label)


@lru_cache(maxsize=1 << 12)
def _end_of(scope: str | None) -> str:
    # The first segment is the jitted function.
    return "/".join(plain_names(layer_of(scope).split("/")[1:])[-2:])


def _place(candidate: CandidateFinding, case: Case) -> object:
    """Repeated layers and unrolled loops share a source line, or else a name and a shape."""
    if not candidate.ops or candidate.rule in _ONE_PLACE:
        return None
    if case.is_whole_model:
        return _site(candidate), candidate.fix if candidate.site else None
    op = candidate.ops[0]
    return op.source_line or (stem_of(op.name), *(buffer.array.label for buffer in op.outputs))


def _lasting_place(candidate: CandidateFinding, case: Case) -> object:
    """Without what changes from run to run: times, line numbers, XLA's numbers and the language."""
    if not candidate.ops or candidate.rule in _ONE_PLACE:
        return None
    op = candidate.ops[0]
    if candidate.site and (case.is_whole_model or "size" in candidate.facts):
        family = candidate.site if isinstance(candidate.site, Family) else ""
        return str(family), candidate.fix, *(candidate.facts.get(name) for name in _NAMES_A_SITE)
    if case.is_whole_model:
        return _site(candidate)
    return _site(replace(candidate, site=None)), *(buffer.array.dims for buffer in op.outputs)


def findings_of(
    case: Case, candidates: Sequence[CandidateFinding], charges: Sequence[Charge] = ()
) -> tuple[list[Finding], list[Charge]]:
    """Also returns the charges that are behind a finding. The rest are too small to name."""
    costs_ns: dict[CandidateFinding, float] = defaultdict(float)
    for charge in charges:
        costs_ns[charge.candidate] += charge.time_ns

    def cost_ns(folded: list[CandidateFinding]) -> float | None:
        return sum(costs_ns[candidate] for candidate in folded) if folded[0].in_ledger else None

    of_rule: dict[str, list[CandidateFinding]] = defaultdict(list)
    for candidate in sorted(candidates, key=lambda c: -(c.share or costs_ns[c])):
        of_rule[candidate.rule].append(candidate)
    findings: list[Finding] = []
    named: set[CandidateFinding] = set()
    for alike in of_rule.values():
        if alike[0].evidence is not None:
            found = _by_verdict(case, alike, cost_ns)
        elif alike[0].in_ledger:
            found = _by_place(case, alike, cost_ns)
        else:
            found = (([each], to_finding(case, [each], share=each.share)) for each in alike)
        for folded, finding in found:
            findings.append(finding)
            named.update(folded)
            case.folded.append((finding, folded))
    return findings, [charge for charge in charges if charge.candidate in named]


_Cost = Callable[[list[CandidateFinding]], float | None]
_Folded = Iterator[tuple[list[CandidateFinding], Finding]]


def _by_place(case: Case, candidates: list[CandidateFinding], cost: _Cost) -> _Folded:
    """A fault that is spread thin is still one fault: places that are no alarm alone are joined.

    In a whole model each place has its own fix, and the largest is graded for them all.
    """

    def share(folded: list[CandidateFinding]) -> float:
        return (cost(folded) or 0) / case.time_ns

    places: dict[object, list[CandidateFinding]] = defaultdict(list)
    for candidate in candidates:
        places[_place(candidate, case)].append(candidate)
    by_cost = sorted(places.values(), key=share, reverse=True)
    grades = SEVERITIES[: 3 if case.is_whole_model else 2]
    alone = [f for f in by_cost[:_MAX_PLACES] if _by_share(case, share(f)) in grades]
    rest = [candidate for folded in by_cost[len(alone) :] for candidate in folded]
    least = case.rules["severity"].thresholds["min_share"]
    for at, folded in enumerate(filter(None, [*alone, rest])):
        if share(folded) > least or case.rule(folded[0]).cause == "register-spills":
            graded = share(candidates if case.is_whole_model and not at else folded)
            yield folded, to_finding(case, folded, cost(folded), graded)


def _by_verdict(case: Case, candidates: list[CandidateFinding], cost: _Cost) -> _Folded:
    """A formula rule's kernels: those that it limits, those that it may, and those it does not."""
    verdicts: dict[Severity, list[CandidateFinding]] = defaultdict(list)
    for candidate in candidates:
        verdicts[candidate.max_severity].append(candidate)
    if "high" in verdicts:
        verdicts.pop("note", None)
    for folded in verdicts.values():
        shares = [candidate.share for candidate in folded]
        share = None if None in shares else total(shares)
        if share is None or share >= case.rules["severity"].thresholds["min_share"]:
            yield folded, to_finding(case, folded, cost(folded) or None, share)


def _by_share(case: Case, share: float) -> Severity:
    limits = case.rules["severity"].thresholds
    is_brief = 0 < share * case.time_ns < limits["min_alarm_ns"]
    for severity in SEVERITIES[2 if is_brief else 0 : 3]:
        if share > 0 and share >= limits[f"{severity}_share"]:
            return severity
    return "note"


def to_finding(
    case: Case,
    folded: list[CandidateFinding],
    cost_ns: float | None = None,
    share: float | None = None,
) -> Finding:
    """The first candidate speaks for all. `share` grades it, where that is not its gain's."""
    first, rule = folded[0], case.rule(folded[0])
    if rule.scope == "detector" and not case.program.is_xla:
        first.facts = {name: _from_shapes(fact) for name, fact in first.facts.items()}
    ops = list(dict.fromkeys(op for candidate in folded for op in candidate.ops))
    gain_ns = cost_ns if first.in_ledger else total(candidate.saves_ns for candidate in folded)
    if share is None:
        share = ratio(gain_ns, case.time_ns)
    caps = [rule.severity, first.max_severity, "high" if share is None else _by_share(case, share)]
    caps += ["note"] * (case.is_whole_model and case.is_within_limit(first))
    severity = SEVERITIES[max(map(SEVERITIES.index, caps))]
    summary, fix = _wording(case, rule, first)
    action = action_of(case, first)
    if rule.is_built_in and not rule.fix and severity != "note":
        sentences, action = blocks_advice(case, first, action)
        fix += sentences
    places = [_lasting_place(candidate, case) for candidate in folded]
    if places[1:] and len({_place(candidate, case) for candidate in folded}) == 1:
        places = [min(places, key=repr)]
    summary += text(first.remark, **first.facts) if first.remark else ""
    if len(folded) > 1:
        time_ns = case.time_of(*ops).value if gain_ns else None
        key = "finding.more-ops" if time_ns else "finding.more-ops-unpriced"
        summary += text(key, count=len(folded), time=format_time(time_ns))
    if case.is_within_limit(first):
        summary += text("finding.within-limit", time=format_time(cost_ns))
    steps = case.steps_of(ops) if ops else range(len(case.step_theories))
    neighbours = (buffer.producer for op in ops for buffer in op.inputs if buffer.producer)
    made = set(first.ops[0].outputs if first.ops else ())
    users = (op for op in case.program.ops if not made.isdisjoint(op.inputs))
    return Finding(
        id=finding_id(rule.id, places),
        cause=rule.cause,
        rule=rule.id,
        severity=severity,
        confidence=first.confidence,
        title=_title(case, first, action),
        steps=[case.step(step).name for step in steps],
        ops=list(dict.fromkeys(op.name for op in ops)),
        tensors=list(dict.fromkeys(name for candidate in folded for name in candidate.tensors)),
        # A copy that the compiler adds has no line of its own.
        source_line=_main_line(case, folded)
        or next(
            (op.source_line for op in chain(users, neighbours) if op.source_line), first.source_line
        ),
        site=first_few(list(dict.fromkeys(filter(None, map(_site, folded)))), 1) or None
        if case.is_whole_model
        else None,
        cost_ns=None if rule.cause == NO_CAUSE or case.is_within_limit(first) else cost_ns,
        recoverable_ns=None if rule.advisory else gain_ns,
        summary=summary,
        is_harmless=first.remark in ("export.harmless", "export.follows"),
        evidence=_evidence(rule, first),
        fix=fix,
        action=action,
    )


def _main_line(case: Case, folded: list[CandidateFinding]) -> str | None:
    """The line whose candidates take the most time, which need not be that of the largest one."""
    times_ns: dict[str, float] = defaultdict(float)
    for candidate in folded:
        if line := next((op.source_line for op in candidate.ops if op.source_line), None):
            times_ns[line] += sum(case.op_times_ns.get(op, 0) for op in candidate.ops)
    return max(times_ns, key=times_ns.__getitem__, default=None)


def _from_shapes(fact: Figure | str | int) -> Figure | str | int:
    """What XLA's compiler would state is, for PyTorch, worked out by our model."""
    if isinstance(fact, Figure) and fact.source == "compiler":
        return replace(fact, source="model")
    return fact


def _evidence(rule: Rule, candidate: CandidateFinding) -> list[Evidence]:
    facts = candidate.facts
    if candidate.evidence is not None:
        names = [name for name in candidate.evidence if candidate.metrics.get(name) is not None]
    else:
        used = facts if rule.scope == "detector" else parse_expression(rule.when).names
        names = [name for name in facts if name in used]
    return [
        Evidence(label=name, value=fact.value, unit=fact.unit, source=fact.source)
        for name in names
        if isinstance(fact := facts[name], Figure)
    ]


def _title(case: Case, candidate: CandidateFinding, action: Action) -> str:
    """A fix of another kind than the rule's usual one has that kind's title."""
    name = candidate.fix if has_own_action(candidate) else candidate.rule
    if has_text(key := f"title.{name}".replace(".fix-", "-")):
        return text(key, **candidate.facts)
    return case.wording(f"action-title.{action['kind']}", {})


def _wording(case: Case, rule: Rule, candidate: CandidateFinding) -> tuple[str, str]:
    """The user's own texts are taken as they are."""
    facts: Facts = {"op": candidate.ops[0].label if candidate.ops else ""}
    facts |= candidate.facts
    if not rule.is_built_in:
        return rule.summary or text("finding.custom", when=rule.when), rule.fix or ""
    summary = rule.summary or case.wording(candidate.summary or f"{rule.id}.summary", facts)
    return summary, rule.fix or case.wording(candidate.fix or f"{rule.id}.fix", facts)


def ranked(findings: list[Finding]) -> list[Finding]:
    def key(finding: Finding) -> tuple[float, int, float]:
        severity = SEVERITIES.index(finding.severity)
        return -(finding.recoverable_ns or 0), severity, -(finding.cost_ns or 0)

    number_twins(findings)
    ordered = sorted(findings, key=key)
    # A choice that changes the math waits behind faults that are as grave, whose fixes do not.
    grade = next((SEVERITIES.index(f.severity) for f in ordered if f.rule == _CHOICE), 0)
    grave = SEVERITIES[: min(grade, 1) + 1]
    faults = [at for at, f in enumerate(ordered) if f.severity in grave and f.rule != _CHOICE]
    last = max(faults, default=0)
    return sorted(ordered[: last + 1], key=lambda f: f.rule == _CHOICE) + ordered[last + 1 :]
