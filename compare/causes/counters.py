"""What hardware counters show: of one op in a timeline, or of the whole run in eval_result.json."""

from collections.abc import Iterator

from ...model import Hardware
from ...results import Severity
from ..case import CandidateFinding, Case, Facts, compiled, listing, measured, modelled
from ..op_cost import load_of
from ..sources import Op

_COUNTER_TOLERANCE = 0.8
"""An MXU counter below this share of what the FLOPs need cannot be right."""


def is_plausible(utilization_pct: float, time_ns: float, needed_ns: float) -> bool:
    return utilization_pct / 100 * time_ns >= _COUNTER_TOLERANCE * needed_ns


def counter_candidates(case: Case, hardware: Hardware, ops: list[Op]) -> Iterator[CandidateFinding]:
    ops = [op for op in ops if op.runs]
    for op in (op for op in ops if op.counters):
        load, time_ns = load_of(op, hardware), case.op_times_ns.get(op, 0)
        if waited_ns := op.counters.get("DMA wait"):
            facts: Facts = {
                "waited": measured(waited_ns, "ns"),
                "time": case.time_of(op),
                "moved": compiled(op.hbm_bytes if op.cost_known else None, "bytes"),
                "hbm_time": modelled(load.hbm_ns if op.cost_known else None, "ns"),
            }
            tensors = [buffer.label for buffer in op.inputs]
            yield CandidateFinding(
                "pipeline-wait", [op], facts, tensors, saves_ns=waited_ns, from_counter=True
            )
        if not op.schedule:
            yield from _spills(case, hardware, [op], op.counters, 1)
        if op.cost_known:
            yield from _mxu(hardware, [op], op.counters, time_ns, load.mxu_ns, max(load))
        elif its_steps := [case.step_theories[step] for step in case.steps_of([op])]:
            mxu_ns = sum(theory.mxu_time_ns or 0 for theory in its_steps)
            ideal_ns = sum(theory.time_ns or 0 for theory in its_steps)
            yield from _mxu(hardware, [op], op.counters, time_ns, mxu_ns, ideal_ns)

    yield from _traffic(case, hardware)
    if not any(op.schedule for op in ops):
        yield from _spills(
            case, hardware, [], case.found.counters, case.found.cost.counted_executions or 1
        )
    # Where the ops are known, what they ask of the MXU is explained by their own causes.
    mxu_ns = sum(load_of(op, hardware).mxu_ns for op in ops) or case.theory.mxu_time_ns or 0
    ideal_ns = max(case.theory.time_ns or 0, mxu_ns)
    of_run = list(_mxu(hardware, [], case.found.counters, case.time_ns, mxu_ns, ideal_ns))
    yield from _where_the_work_is_known(case, of_run)


def _where_the_work_is_known(case: Case, found: list[CandidateFinding]) -> list[CandidateFinding]:
    """An MXU that does much more than we know of says that the steps are not the whole program.

    What the steps allow then says nothing of the time in which it is idle.
    """
    rule = case.rules["busy-mxu"]
    for candidate in found:
        busy_ratio = candidate.metrics["busy_ratio"] or 0
        if candidate.rule == "idle-mxu" and busy_ratio > rule.thresholds["min_ratio"]:
            _leave_unpriced(candidate, "counted.more-work")
            candidate.fix = "busy-mxu.fix"
        elif busy_ratio > rule.thresholds["max_priced_ratio"]:
            _leave_unpriced(candidate, "counted.too-much", "note" if found[1:] else "low")
    return found


def _leave_unpriced(
    candidate: CandidateFinding, remark: str | None, severity: Severity = "low"
) -> None:
    """An alarm is a share of the time, so a finding with no cost is never one."""
    candidate.in_ledger, candidate.saves_ns = False, None
    candidate.remark, candidate.max_severity = remark, severity


def untimed_candidates(case: Case) -> Iterator[CandidateFinding]:
    """Counters are of the device, so they give findings where its time is unknown, but no costs."""
    counters, theory = case.found.counters, case.theory
    if not (hardware := case.hardware):
        return
    for spills in _spills(case, hardware, [], counters, 1):
        least = case.rules["unpriced-spills"].thresholds["min_spills"]
        spills.facts = {name: spills.facts[name] for name in ("spills", "fills")}
        spills.rule, spills.facts["unhidden"] = "unpriced-spills", modelled(spills.saves_ns, "ns")
        _leave_unpriced(spills, None, "low" if (spills.metrics["spills"] or 0) >= least else "note")
        yield spills
    for traffic in _traffic(case, hardware):
        _leave_unpriced(traffic, "counted.unpriced")
        yield traffic
    if "MXU" in counters and theory.mxu_time_ns and theory.time_ns:
        facts = _mxu_shares(hardware, counters["MXU"], theory.mxu_time_ns / theory.time_ns)
        idle = CandidateFinding("idle-mxu", [], facts, confidence="low")
        _leave_unpriced(idle, "counted.unpriced")
        yield idle
    if case.time_ns and theory.min_time_ns:
        facts = {
            "time_over_ideal": measured(case.time_ns / theory.min_time_ns, "ratio"),
            "ideal_ns": modelled(theory.min_time_ns, "ns"),
        }
        yield CandidateFinding("unpriced-headroom", [], {**facts}, [], "low", in_ledger=False)


def _traffic(case: Case, hardware: Hardware) -> Iterator[CandidateFinding]:
    theory, moved_bytes = case.theory, case.found.counters.get("HBM traffic")
    if not moved_bytes or not theory.hbm_bytes or not theory.time_ns:
        return
    needed_bytes = max(theory.hbm_bytes, sum(op.hbm_bytes for op in case.program.ops))
    unfused_bytes = theory.hbm_bytes + (theory.fusion_saved_bytes or 0)
    is_fusion = unfused_bytes > needed_bytes and not case.program.ops
    named = [value for value in case.values if value.is_intermediate == is_fusion]
    tensors = [v.tensor.name for v in sorted(named, key=lambda v: -v.tensor.array.logical_bytes)]
    facts: Facts = {
        "moved": measured(moved_bytes, "bytes"),
        "needed": modelled(needed_bytes, "bytes"),
        "unfused": modelled(unfused_bytes, "bytes"),
        "bytes_ratio": measured(moved_bytes / needed_bytes, "ratio"),
        "tensor": listing(tensors, 2),
        "steps": listing((step.name for step in case.steps.steps) if case.steps else (), 4),
    }
    moving_ns = hardware.hbm_time_ns(moved_bytes)
    stretch = min(
        case.time_ns / moving_ns, case.rules["pricing"].thresholds["max_measured_stretch"]
    )
    gain_ns = stretch * (moving_ns - max(theory.time_ns, hardware.hbm_time_ns(needed_bytes)))
    rule = "unfused-traffic" if is_fusion else "extra-traffic"
    yield CandidateFinding(
        rule, [], facts, tensors[:2], "medium", saves_ns=gain_ns, from_counter=True
    )


def _spills(
    case: Case, hardware: Hardware, ops: list[Op], counters: dict[str, float], executions: int
) -> Iterator[CandidateFinding]:
    spilled, filled = counters.get("Vector Spills"), counters.get("Vector Fills")
    slots = case.rules["counted-spills"].thresholds
    # Stores and loads have slots of their own, and run side by side.
    cycles = max(
        (count or 0) / max(slots[f"{kind}_per_cycle"], 1) / executions
        for kind, count in (("spills", spilled), ("fills", filled))
    )
    facts: Facts = {
        "spills": measured(spilled),
        "fills": measured(filled),
        "executions": measured(executions),
        "cycles": modelled(cycles),
    }
    cost_ns = hardware.cycles_time_ns(cycles)
    yield CandidateFinding(
        "counted-spills", ops, facts, [], "low", saves_ns=cost_ns or 0, from_counter=True
    )


def _mxu_shares(hardware: Hardware, utilization_pct: float, theory_share: float) -> Facts:
    return {
        "utilization_pct": measured(utilization_pct, "%"),
        "theory_pct": modelled(100 * theory_share, "%"),
        "mxu_size": hardware.per_core.mxu_size or 128,
    }


def _mxu(
    hardware: Hardware,
    ops: list[Op],
    counters: dict[str, float],
    time_ns: float,
    needed_ns: float,
    ideal_ns: float,
) -> Iterator[CandidateFinding]:
    utilization_pct = counters.get("MXU")
    if utilization_pct is None or not needed_ns or not ideal_ns:
        return
    if ops and not is_plausible(utilization_pct, time_ns, needed_ns):
        return
    busy_ns, theory_pct = utilization_pct / 100 * time_ns, 100 * needed_ns / ideal_ns
    facts = _mxu_shares(hardware, utilization_pct, needed_ns / ideal_ns) | {
        "busy": measured(busy_ns, "ns"),
        "needed": modelled(needed_ns, "ns"),
        "busy_ratio": measured(busy_ns / needed_ns, "ratio"),
    }
    # At the utilization that the math allows, the same MXU time would fit in a shorter run.
    costs_ns = {"idle-mxu": time_ns - busy_ns * 100 / theory_pct, "busy-mxu": busy_ns - ideal_ns}
    for rule, cost_ns in costs_ns.items():
        if cost_ns > 0:
            yield CandidateFinding(rule, ops, facts, [], "low", saves_ns=cost_ns, from_counter=True)
