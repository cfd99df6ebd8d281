"""The main job, on a run that is in the store."""

import re
from typing import TYPE_CHECKING

from ..model import Hardware, Steps, theory_of
from ..model.roofline import add_theories, matrix_dtypes
from ..results import Analysis
from ..store import Row, Store
from ..texts import text
from .breakdown import add_tables, group_ideal_ns
from .case import Case
from .causes import find_suspects
from .causes.memory import hbm_peak, memory_suspects
from .causes.signals import signals
from .caveats import matching_warnings, missing_inputs, program_warnings
from .device import choose_device
from .findings import ledger_findings, ranked, to_finding
from .hlo_theory import theory_from_hlo
from .ideal import ideal_or_refuse, match_or_refuse, refuse_if_barely_covered
from .ledger import Budget, Charge, ledger_lines, price
from .matching.fit import Fit
from .op_cost import estimator_slack_ns
from .rules import Rules
from .sources import Program
from .sources.measurements import Measurements
from .sources.selection import Selection, select
from .timing import settle_times

if TYPE_CHECKING:
    from .causes.whole_model import WholeModel

_MAX_ERROR_LENGTH = 400


def analyze_xla(
    store: Store,
    run_id: str,
    steps: Steps | None,
    hardware: Hardware | None,
    module: str | None,
    rules: Rules,
    scope: str | None,
) -> Analysis:
    evaluation = next(iter(store.rows("FROM _stored.evaluations WHERE run_id = ?", run_id)), {})
    analysis = Analysis(run_id=run_id, warnings=list(steps.warnings) if steps else [])
    if evaluation.get("error") is None:
        chosen = select(store, run_id, steps, module, rules, evaluation, scope)
    else:
        chosen = Selection(None, Measurements(), [])
        analysis.status, analysis.error = "failed", _exception_in(evaluation["error"])
        names = {"variant": evaluation["variant"] or "the variant", "status": evaluation["status"]}
        analysis.warnings.insert(0, text("warning.failed", error=analysis.error, **names))
    candidate, found = chosen.candidate, chosen.measurements
    device = choose_device(store, run_id, hardware, found.place)
    analysis.device = device.hardware and device.hardware.name
    analysis.device_assumed = device.assumed
    program, fit = (candidate.program, candidate.fit) if candidate else (Program("", []), None)
    analysis.warnings += device.warnings + chosen.notes + found.warnings
    analysis.module, analysis.measured = candidate and candidate.label, found.cost
    if candidate and (scoped := candidate.scoped):
        analysis.scope, analysis.scope_repeats = scoped.path, scoped.repeats
        if scoped.forward_only:
            analysis.warnings.append(text("whole-model.forward-only", scope=scoped.path))
    analysis.shards = fit.shards if fit else 1

    step_theories = theory_of(steps, device.hardware, analysis.shards) if steps else []
    if steps:
        analysis.theory, analysis.theory_from = add_theories(step_theories), "steps"
    elif program.buffers:
        analysis.theory, analysis.theory_from = theory_from_hlo(program, device.hardware), "hlo"
    if device.hardware:
        used = {dtype for op in program.ops for dot in op.dots for dtype in dot.dtypes}
        analysis.hardware = device.hardware.describe(matrix_dtypes(steps) if steps else used)

    case = Case(
        program=program,
        rules=rules,
        hardware=device.hardware if device.comparable and program.is_optimized else None,
        theory=analysis.theory,
        steps=steps,
        step_theories=step_theories,
        shards=analysis.shards,
        same_inputs=bool(fit and fit.same_inputs),
        same_outputs=bool(fit and fit.same_outputs),
        counters=found.counters,
        counted_executions=found.cost.counted_executions,
    )
    model, peak = None, {}
    if candidate and not candidate.scoped:
        peak = hbm_peak(store, run_id, candidate.row["module_id"])
    least_ops = rules["whole-model"].thresholds["min_ops"]
    if candidate and sum(op.kind.computes for op in candidate.whole_program.ops) >= least_ops:
        from .causes.whole_model import (
            WholeModel,  # a kernel's diagnosis need not wait for this import
        )

        case.is_whole_model, model = True, WholeModel(store, run_id, candidate, case, analysis)
    _diagnose(case, analysis, found, fit, model, peak)
    analysis.warnings += program_warnings(case, analysis)
    if analysis.status == "ok":
        analysis.missing_inputs = list(missing_inputs(case, analysis))
    return analysis


def _exception_in(error: str) -> str:
    """Of a traceback, the line that says what went wrong."""
    raised = re.findall(r"^[\w.]*(?:Error|Exception|Exit)\b.*", error, re.M)
    return (raised[-1] if raised else error.strip().partition("\n")[0])[:_MAX_ERROR_LENGTH]


def _diagnose(
    case: Case,
    analysis: Analysis,
    found: Measurements,
    fit: Fit | None,
    model: "WholeModel | None",
    peak: Row,
) -> None:
    refusal = match_or_refuse(case, fit)
    settle_times(case, analysis)
    refusal = refusal or refuse_if_barely_covered(case, analysis)
    ideal_ns, refusal = (None, refusal) if refusal else ideal_or_refuse(case, analysis)
    if case.steps and (fit or refusal):
        analysis.steps_fit = refusal is None
    charges: list[Charge] = []
    if refusal:
        case.hardware, analysis.findings = None, [refusal]
        analysis.warnings.insert(0, refusal.summary)
    elif case.time_ns and found.cost.timing != "host" and case.program.is_optimized:
        suspects = find_suspects(case)
        suspects += model.suspects(suspects) if model else []
        charges = price(case, suspects, _budgets(case, ideal_ns))
        analysis.findings, charges = ledger_findings(case, suspects, charges)
    if case.time_ns:
        analysis.ledger = ledger_lines(case, case.time_ns, ideal_ns, charges)
    if not refusal:
        raised = list(model.signals(charges, peak)) if model else []
        raised += [] if analysis.device_assumed else memory_suspects(case, peak)
        named = {op for suspect in raised for op in suspect.ops}
        raised += signals(case, analysis, found, named)
        others = [to_finding(case, [suspect]) for suspect in raised]
        analysis.findings = ranked(analysis.findings + others)
    if case.hardware and ideal_ns and analysis.time_source == "compiler":
        slack_ns = estimator_slack_ns(case.program, case.hardware, ideal_ns)
        analysis.estimator_slack_ns = slack_ns and min(slack_ns, analysis.ledger[-1].time_ns or 0)
    add_tables(case, analysis, charges)
    if case.steps and case.program.ops and not refusal:
        analysis.warnings += matching_warnings(case, analysis)


def _budgets(case: Case, ideal_ns: float | None) -> list[Budget]:
    budgets: list[Budget] = []
    for steps, ops in case.matching.groups():
        time_ns = sum(case.op_times_ns.get(op, 0) for op in ops)
        own_ns = group_ideal_ns(case, steps, time_ns) or 0
        budgets.append(Budget(set(ops), time_ns - own_ns))
    return [*budgets, Budget(set(case.program.ops), case.time_ns - (ideal_ns or 0))]
