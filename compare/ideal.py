"""Whether there is an ideal to hold the program against, or the steps cannot be this program."""

from ..model.roofline import name_bounds, share_floor
from ..results import Analysis, Finding
from ..texts import text
from .case import CandidateFinding, Case, Facts, Figure, compiled, listing, modelled
from .findings import to_finding
from .matching import Matching, match_steps
from .matching.fit import Fit

_ROUNDING = 1e-9


def exceeds(ideal_ns: float | None, time_ns: float) -> bool:
    return ideal_ns is not None and ideal_ns > time_ns * (1 + _ROUNDING)


def match_or_refuse(case: Case, fit: Fit | None) -> Finding | None:
    """Matches the steps to the ops, or returns the finding that they are another program's."""
    if not case.steps or not case.program.ops:
        return None
    facts: Facts = {"steps": case.steps.name, "module": case.program.name}
    rule = case.rules["steps-mismatch"]
    if fit and rule.holds(fit.metrics):
        facts |= {name: compiled(value, "%") for name, value in fit.metrics.items()}
        reason = "tensors" if fit.missing else "flops"
        facts["reason"] = text(f"steps-mismatch.{reason}", missing=listing(fit.missing), **facts)
    else:
        case.matching = match_steps(case.steps, case.program, case.shards)
        if not fit or any(case.matching.methods) or not rule.enabled:
            return None
        facts["reason"] = text("steps-mismatch.unmatched")
    return to_finding(case, [CandidateFinding(rule.id, [], facts)])


def refuse_if_barely_covered(case: Case, analysis: Analysis) -> Finding | None:
    """A large program has arrays of almost any size, so a few loose matches prove nothing."""
    if not case.steps or not any(case.matching.methods) or not case.time_ns:
        return None
    share = 1 - sum(case.op_times_ns[op] for op in case.uncovered_ops()) / case.time_ns
    analysis.steps_time_share, rule = share, case.rules["steps-mismatch"]
    is_certain = any(method and method[1] == "high" for method in case.matching.methods)
    if is_certain or case.same_inputs or not rule.holds({"covered_pct": 100 * share}):
        return None
    covered = Figure(round(100 * share), "%", case.time_source)
    facts: Facts = {"steps": case.steps.name, "module": case.program.name, "covered_pct": covered}
    facts["reason"] = text("steps-mismatch.covered", **facts)
    case.matching = Matching([], [])
    return to_finding(case, [CandidateFinding(rule.id, [], facts)])


def ideal_or_refuse(case: Case, analysis: Analysis) -> tuple[float | None, Finding | None]:
    """The floor, or the finding that the program beats it."""
    theory = analysis.theory
    if not case.hardware or not case.time_ns:
        return None, None
    # Vector FLOPs are only a rough count, so they cannot prove the steps wrong.
    if theory.min_time_bound == "VPU" and exceeds(theory.min_time_ns, case.time_ns):
        analysis.warnings.append(text("warning.vpu-overcounts"))
        for parts in ([theory], case.step_theories):
            for part in parts:
                part.vpu_time_ns = None
                name_bounds(part)
            share_floor(parts)
    if not exceeds(theory.min_time_ns, case.time_ns):
        return theory.min_time_ns, None
    if analysis.time_is_partial:
        return None, None
    facts: Facts = {
        "time": Figure(case.time_ns, "ns", case.time_source),
        "ideal": modelled(theory.min_time_ns, "ns"),
        "device": case.hardware.name,
    }
    return None, to_finding(case, [CandidateFinding("faster-than-ideal", [], facts)])
