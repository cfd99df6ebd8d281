"""Time in which the device is idle, by what the host was doing in it. It is outside the ledger."""

from collections.abc import Iterator
from dataclasses import replace

from ...basics.terminal import shortened
from ...basics.units import total
from ...store import Row
from ..case import CandidateFinding, Case, Facts, measured

_LONGEST_NAME = 60


def knows_the_hosts_work(case: Case) -> bool:
    return any(span["name"] for span in case.found.idle_spans)


def idle_time(case: Case) -> Iterator[CandidateFinding]:
    """Only the candidates whose rule holds."""
    found = case.found
    if not (found.idle_ns and found.cost.period_ns):
        return
    left_ns = found.idle_ns
    for candidate in filter(case.holds, _by_activity(case) if knows_the_hosts_work(case) else ()):
        left_ns -= candidate.metrics["idle_ns"] or 0
        yield candidate
    if case.program.is_kernel_list and not knows_the_hosts_work(case):
        return  # the platform's formula rules grade it
    unnamed = _candidate(case, "idle-device", max(left_ns, 0))
    if knows_the_hosts_work(case):  # the rest is then one launch and one wait
        unnamed.max_severity = "low"
    grades = [unnamed, *[replace(unnamed, rule="step-gap")] * case.is_whole_model]
    note = replace(unnamed, rule="short-idle", saves_ns=None, share=None)
    yield from list(filter(case.holds, [*grades, note]))[:1]


def _by_activity(case: Case) -> Iterator[CandidateFinding]:
    spans: dict[str, list[Row]] = {
        key: [] for key in ("input", "transfer", "launch", "wait", "other")
    }
    for span in case.found.idle_spans:
        spans[span["activity"]].append(span)
    if spans["input"]:
        yield _of_spans(case, "input-wait", spans["input"])
    if spans["transfer"]:
        yield _of_spans(case, "host-staging", spans["transfer"])
    own_code = [span for span in spans["other"] if span["name"]][:1]
    if own_code and _idle_ns(own_code) > _idle_ns(spans["launch"]):
        yield _of_spans(case, "host-code", own_code)
        spans["other"].remove(own_code[0])
    if spans["launch"]:
        # The Python between two launches is recorded as no span, or as the one around them.
        between = spans["launch"] + spans["wait"] + spans["other"]
        candidate = _of_spans(case, "launch-bound", between)
        loop_ns = case.rules["launch-bound"].thresholds["loop_ns"]
        candidate.saves_ns = max(_idle_ns(between) - loop_ns, 0)
        waits = sum(span["calls_per_step"] or 0 for span in spans["wait"])
        launches = max(
            case.found.launches_per_step or 0,
            sum(span["calls_per_step"] or 0 for span in spans["launch"])
            if not case.program.is_xla
            else 0,
        )
        candidate.facts |= {"launches": measured(round(launches)), "waits": measured(round(waits))}
        candidate.site = None  # the gaps are all over the step
        if waits >= case.rules["launch-bound"].thresholds["many_waits"]:
            candidate.fix = "launch-bound.fix-waits"
        yield candidate


def _idle_ns(spans: list[Row]) -> float:
    return total(span["idle_ns"] for span in spans) or 0


def _of_spans(case: Case, rule: str, spans: list[Row]) -> CandidateFinding:
    """The first span speaks for all."""
    candidate = _candidate(case, rule, _idle_ns(spans))
    candidate.facts["span"] = spans[0]["name"] or ""
    candidate.site = shortened(spans[0]["name"] or "", _LONGEST_NAME)
    candidate.source_line, candidate.confidence = spans[0]["source_line"], "high"
    return candidate


def _candidate(case: Case, rule: str, idle_ns: float) -> CandidateFinding:
    cost = case.found.cost
    share = idle_ns / max(cost.period_ns or 0, idle_ns)
    facts: Facts = {
        "time": measured(case.time_ns, "ns"),
        "period": measured(cost.period_ns, "ns"),
        "idle_ns": measured(idle_ns, "ns"),
        "idle_pct": measured(round(100 * share, 1), "%"),
        "executions": measured(cost.executions),
    }
    return CandidateFinding(
        rule, [], facts, confidence="medium", saves_ns=idle_ns, in_ledger=False, share=share
    )
