"""The ideal to hold the program against, or the finding that the steps cannot be this program."""

from ..basics.units import NS_PER_S, total
from ..model import Hardware
from ..model.roofline import add_theories, name_bounds, share_floor
from ..results import Analysis, Finding, Theory
from ..texts import text
from .case import CandidateFinding, Case, Facts, Figure, compiled, listing, modelled
from .findings import to_finding
from .ledger import Limits
from .matching import Matching, match_steps
from .matching.by_dots import duplicates
from .matching.fit import Fit
from .rules import find_rule
from .sources import Buffer, Op, Program

_ROUNDING = 1e-9


def exceeds(ideal_ns: float | None, time_ns: float) -> bool:
    return ideal_ns is not None and ideal_ns > time_ns * (1 + _ROUNDING)


def theory_of_program(program: Program, hardware: Hardware | None) -> Theory:
    """With no steps: its own arithmetic, fully fused. Ops of unknown cost are left out."""
    repeats = duplicates(program)
    needed = [op for op in program.ops if op.phase != "recompute"]
    dots = {d: op.least_share * d.flops for op in needed for d in op.dots if d not in repeats}
    mxu_flops = round(sum(dots.values()))
    vpu_flops = round(sum(op.least_share * op.vpu_flops for op in needed))
    edge = [buffer for buffer in program.buffers if buffer.is_input or buffer.is_output]
    copies = _copies_to_update(program)
    floor_bytes = round(sum(_needed_bytes(buffer, copies) for buffer in edge))
    unknown = [op for op in program.ops if not op.cost_known]
    times_ns = [sum(op.measured_ns or 0 for op in ops) for ops in (unknown, program.ops)]
    if unknown and not mxu_flops and (not vpu_flops or 2 * times_ns[0] > times_ns[1]):
        return Theory()
    theory = Theory(
        flops=mxu_flops + vpu_flops,
        mxu_flops=mxu_flops,
        vpu_flops=vpu_flops,
        hbm_bytes=floor_bytes,
        min_hbm_bytes=floor_bytes,
        arithmetic_intensity=(mxu_flops + vpu_flops) / floor_bytes if floor_bytes else None,
    )
    if hardware is None:
        return theory
    theory.mxu_time_ns = NS_PER_S * sum(
        flops / hardware.mxu_flops_per_s(dot.dtypes) for dot, flops in dots.items()
    )
    theory.vpu_time_ns = hardware.vpu_time_ns(vpu_flops)
    theory.hbm_time_ns = hardware.hbm_time_ns(floor_bytes)
    theory.min_hbm_time_ns = hardware.min_memory_time_ns(floor_bytes)
    name_bounds(theory)
    share_floor([theory])
    theory.time_ns = theory.min_time_ns
    return theory


def _needed_bytes(buffer: Buffer, needless: set[Op]) -> float:
    """An input is read once and an output written once, or the part of it that is touched."""
    # What an update in place leaves untouched is an input, if the program goes on to read it.
    accesses = buffer.reads if buffer.is_input else buffer.writes + buffer.reads
    needed = (a for a in accesses if a.op.cost_known and a.op not in needless)
    passes = sum(access.passes * access.op.least_share for access in needed)
    return min(passes, 1) * buffer.array.logical_bytes


def _copies_to_update(program: Program) -> set[Op]:
    """XLA copies an argument that is not donated, before it updates it in place."""
    updated = (
        op.inputs[0] for op in program.ops if "dynamic-update-slice" in op.opcodes and op.inputs
    )
    return {b.producer for b in updated if b.producer and b.producer.opcodes == {"copy"}}


def match_or_refuse(case: Case, analysis: Analysis, fit: Fit | None, vendor: str) -> Finding | None:
    """Matches the steps to the ops, or returns the finding that they are another program's."""
    if not case.steps or not case.program.ops:
        return None
    if case.program.is_kernel_list:
        return _match_kernels(case, analysis, vendor)
    facts: Facts = {"steps": case.steps.name, "module": case.program.name}
    rule = case.rules["steps-mismatch"]
    if fit and rule.holds(fit.metrics):
        facts |= {name: compiled(value, "%") for name, value in fit.metrics.items()}
        facts["reason"] = fit.reason(missing=listing(fit.missing), **facts)
    else:
        case.matching = match_steps(case.steps, case.program, case.shards)
        if not fit or any(case.matching.methods) or not rule.enabled:
            return None
        facts["reason"] = text("steps-mismatch.unmatched")
    return to_finding(case, [CandidateFinding(rule.id, [], facts)])


def _match_kernels(case: Case, analysis: Analysis, vendor: str) -> None:
    from .matching.by_kernels import keep_one_turn, match_kernels
    from .platform_tables import rules_in_force, table_of

    assert case.steps
    table = table_of(vendor)
    limits = rules_in_force(table, case.rules)["export-matching"].thresholds
    case.matching, turns = match_kernels(case.steps, case.program, table, limits)
    if any(case.matching.methods):
        analysis.warnings += keep_one_turn(
            case.steps, case.program, case.matching, turns, case.found
        )


def refuse_if_barely_covered(case: Case, analysis: Analysis) -> Finding | None:
    """A large program has arrays of almost any size, so a few loose matches prove nothing."""
    if not case.steps or not any(case.matching.methods) or not case.time_ns:
        return None
    share = 1 - sum(case.op_times_ns[op] for op in case.uncovered_ops()) / case.time_ns
    analysis.steps_time_share, rule = share, case.rules["steps-mismatch"]
    is_certain = any(method and method[1] == "high" for method in case.matching.methods)
    is_certain |= case.program.is_kernel_list  # no step was matched for its sizes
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
    if case.program.is_kernel_list:
        return _ideal_of_matched(case, analysis)
    if not exceeds(theory.min_time_ns, case.time_ns):
        return theory.min_time_ns, None
    if analysis.time_is_partial:
        return None, None
    if case.program.platform != "tpu" and not _is_too_fast(case, theory.mxu_time_ns, case.time_ns):
        analysis.warnings.append(text("warning.cached", names=case.program.name))
        return case.time_ns, None
    return None, _faster_than_ideal(case, theory.min_time_ns, case.time_ns)


def _ideal_of_matched(case: Case, analysis: Analysis) -> tuple[float | None, Finding | None]:
    """A list of kernels may hold only some of the steps, so the others are left out."""
    ideals_ns: list[float | None] = []
    for steps, ops in case.matching.groups():
        time_ns = sum(case.op_times_ns.get(op, 0) for op in ops)
        theories = [case.step_theories[step] for step in steps]
        if _is_too_fast(case, mxu_ns := total(t.mxu_time_ns for t in theories), time_ns):
            return None, _faster_than_ideal(case, mxu_ns, time_ns)
        if exceeds(total(theory.hbm_time_ns for theory in theories), time_ns):
            names = listing(case.step(step).name for step in steps)
            analysis.warnings.append(text("warning.cached", names=names))
        ideals_ns.append(group_limits(case, steps, time_ns).ideal_ns)
    return total(ideals_ns), None


def _is_too_fast(case: Case, mxu_time_ns: float | None, time_ns: float) -> bool:
    """Off a TPU, caches can beat the memory's peak, and a boosted clock the rated one."""
    boost = find_rule(case.rules, "export-targets").thresholds["boost"]
    return exceeds(mxu_time_ns, boost * time_ns)


def _faster_than_ideal(case: Case, ideal_ns: float | None, time_ns: float) -> Finding:
    assert case.hardware
    facts: Facts = {
        "time": Figure(time_ns, "ns", case.time_source),
        "ideal": modelled(ideal_ns, "ns"),
        "device": case.hardware.name,
    }
    return to_finding(case, [CandidateFinding("faster-than-ideal", [], facts)])


def group_limits(case: Case, steps: list[int], time_ns: float) -> Limits:
    """On a TPU, none where the group beats its ideal: a neighbour's prefetch can do its work."""
    theory = add_theories([case.step_theories[step] for step in steps])
    if not case.hardware:
        return Limits()
    if not exceeds(theory.min_time_ns, time_ns):
        return Limits(theory.min_time_ns, theory.attainable_time_ns)
    return Limits(None if case.program.platform == "tpu" else time_ns)
