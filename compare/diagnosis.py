"""From a program and its ideal to the ledger and the findings, for every source."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..basics.units import total
from ..results import Analysis, Finding
from ..results.exports import ExportAnalysis
from ..store import Row, Store
from .breakdown import add_kernels, add_tables
from .case import CandidateFinding, Case
from .causes import find_candidates
from .causes.counters import untimed_candidates
from .causes.host import idle_time, knows_the_hosts_work
from .causes.memory import hbm_peak, memory_candidates
from .causes.signals import signals
from .causes.straggler import straggler_wait
from .caveats import matching_warnings
from .findings import findings_of, ranked
from .ideal import group_limits, ideal_or_refuse, match_or_refuse, refuse_if_barely_covered
from .ledger import Budget, Charge, Limits, attainable_after_fixes_ns, ledger_lines, price
from .op_cost import estimator_slack_ns
from .sources.selection import StoredProgram
from .timing import settle_times

if TYPE_CHECKING:
    from .causes.metering import MeteredRun
    from .causes.whole_model import WholeModel


class Diagnosis:
    """Fills in `analysis`. A stage that a small job does not need is imported only when it runs."""

    def __init__(
        self, store: Store, stored: StoredProgram | None, case: Case, analysis: Analysis
    ) -> None:
        self._store, self._stored, self._case, self._analysis = store, stored, case, analysis
        self._vendor = analysis.platform if isinstance(analysis, ExportAnalysis) else "nvidia"
        self._model: WholeModel | None = None
        self._metered: MeteredRun | None = None
        least_ops = case.rules["whole-model"].thresholds["min_ops"]
        ops = stored.whole_program.ops if stored and not case.program.is_kernel_list else []
        if stored and sum(op.kind.computes for op in ops) >= least_ops:
            from .causes import whole_model

            case.is_whole_model = True
            self._model = whole_model.WholeModel(store, analysis.run_id, stored, case, analysis)

    def run(self) -> None:
        case, analysis = self._case, self._analysis
        ideal_ns, refusal = self._settle_ideal()
        candidates: list[CandidateFinding] = []
        if refusal:
            case.hardware = None
            analysis.warnings.insert(0, refusal.summary)
        elif case.time_ns and case.found.cost.timing != "host" and case.program.is_optimized:
            candidates = find_candidates(case)
            if self._model:
                self._model.give_places(candidates)
        elif case.found.counters:
            candidates = list(filter(case.holds, untimed_candidates(case)))
        limits = Limits(ideal_ns, self._attainable_ns(candidates))
        if any(op.launches for op in case.program.ops):
            candidates += self._from_formulas(ideal_ns, candidates)
        candidates += [*straggler_wait(case, candidates), *idle_time(case)]
        charges = price(case, candidates, self._budgets(limits))
        findings, charges = findings_of(case, candidates, charges)
        if case.time_ns:
            analysis.ledger = ledger_lines(case, case.time_ns, limits, charges)
        if not refusal and not case.program.is_kernel_list:
            findings += findings_of(case, list(self._outside_the_ledger(charges)))[0]
        analysis.findings = ranked([refusal, *findings] if refusal else findings)
        if case.hardware and ideal_ns and analysis.time_source == "compiler":
            slack_ns = estimator_slack_ns(case.program, case.hardware, ideal_ns)
            unexplained_ns = analysis.ledger[-1].time_ns or 0
            analysis.estimator_slack_ns = slack_ns and min(slack_ns, unexplained_ns)
        add_tables(case, analysis, charges)
        case.charges, case.program_id = charges, self._stored and self._stored.row["program_id"]
        if self._metered and isinstance(analysis, ExportAnalysis):
            add_kernels(case, analysis, self._metered)
        if case.steps and case.program.ops and not refusal:
            analysis.warnings += matching_warnings(case, analysis)

    def _settle_ideal(self) -> tuple[float | None, Finding | None]:
        case, analysis = self._case, self._analysis
        fit = self._stored and self._stored.fit
        refusal = match_or_refuse(case, analysis, fit, self._vendor)
        settle_times(case, analysis)
        refusal = refusal or refuse_if_barely_covered(case, analysis)
        ideal_ns, refusal = (None, refusal) if refusal else ideal_or_refuse(case, analysis)
        if case.steps and (fit or refusal or (ideal_ns and case.program.is_kernel_list)):
            analysis.steps_fit = refusal is None
        return ideal_ns, refusal

    def _attainable_ns(self, candidates: list[CandidateFinding]) -> float | None:
        case, theory = self._case, self._case.theory
        if not case.steps and theory.min_time_ns is not None:
            after_ns = attainable_after_fixes_ns(case, candidates)
            theory.attainable_time_ns = after_ns and max(after_ns, theory.min_time_ns)
        if case.program.is_kernel_list:  # as for its ideal
            matched = (step for steps, _ in case.matching.groups() for step in steps)
            return total(case.step_theories[step].attainable_time_ns for step in matched)
        return theory.attainable_time_ns

    def _budgets(self, limits: Limits) -> list[Budget]:
        case = self._case
        budgets: list[Budget] = []
        for steps, ops in case.matching.groups():
            time_ns = sum(case.op_times_ns.get(op, 0) for op in ops)
            budgets.append(group_limits(case, steps, time_ns).budget(case, ops, time_ns))
        return [*budgets, limits.budget(case, case.program.ops, case.time_ns)]

    def _from_formulas(
        self, ideal_ns: float | None, detected: list[CandidateFinding]
    ) -> list[CandidateFinding]:
        from .causes.formulas import device_candidates, kernel_candidates
        from .causes.metering import meter

        case = self._case
        run = self._metered = meter(
            self._store, self._analysis.run_id, self._vendor, case, ideal_ns
        )
        # With shapes, the rules of the scopes `op` and `run` have figures of their own.
        scopes = ("kernel", "op", "device", "run")
        scopes = scopes if case.program.is_kernel_list else scopes[::2]
        explained = {op for c in detected if c.takes_ops_away for op in c.ops}
        found = list(kernel_candidates(run, {"kernel", "op"} & {*scopes}, explained))
        if isinstance(self._analysis, ExportAnalysis):
            of_device = device_candidates(run, {"device", "run"} & {*scopes}, found)
            is_named = knows_the_hosts_work(case)
            found += (c for c in of_device if not (is_named and c.rule == "gpu-idle"))
        return found

    def _outside_the_ledger(self, charges: list[Charge]) -> Iterator[CandidateFinding]:
        case, stored, analysis = self._case, self._stored, self._analysis
        peak: Row = {}
        if stored and not stored.scoped:
            peak = hbm_peak(self._store, analysis.run_id, stored.row["module_id"])
        raised = list(self._model.signals(charges, peak)) if self._model else []
        raised += [] if analysis.device_assumed else memory_candidates(case, peak)
        raised += signals(case, analysis, {op for found in raised for op in found.ops})
        for found in raised:
            found.in_ledger = False
            yield found
