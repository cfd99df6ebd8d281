"""The main job, on a run that is in the store: source, matching, ideal, causes and ledger."""

import re
from collections.abc import Callable

from ..model import Hardware, Steps, theory_of
from ..model.roofline import add_theories, matrix_dtypes
from ..results import Analysis
from ..results.exports import ExportAnalysis
from ..store import Row, Store
from ..texts import text
from .case import Case
from .caveats import device_warnings, missing_inputs, program_warnings
from .device import choose_device
from .diagnosis import Diagnosis
from .ideal import theory_of_program
from .rules import Rules, load_rules
from .sources import Program
from .sources.measurements import Measurements, Places
from .sources.selection import Selection, select
from .sources.stragglers import find_straggler

_MAX_ERROR_LENGTH = 400
_PLATFORM = """
    SELECT platform FROM _stored.devices WHERE run_id = ? AND platform IS NOT NULL
    ORDER BY platform = 'cpu' LIMIT 1
"""


def analyze(
    store: Store,
    run_id: str,
    steps: Steps | None = None,
    *,
    hardware: Hardware | None = None,
    module: str | None = None,
    rules: Rules | None = None,
    scope: str | None = None,
    on_diagnosed: Callable[[Case], None] | None = None,
) -> Analysis:
    """`tpuperf_gap.api.analyze` does the same from a folder and a file name."""
    rules = rules or load_rules()
    analysis, chosen = read_source(store, run_id, steps, module, rules, scope)
    case = case_of(store, analysis, chosen, steps, hardware, rules)
    Diagnosis(store, chosen.candidate, case, analysis).run()
    if on_diagnosed:
        on_diagnosed(case)
    analysis.warnings += program_warnings(case, analysis)
    if analysis.status == "ok":
        analysis.missing_inputs = list(missing_inputs(case, analysis))
    return analysis


def case_of(
    store: Store,
    analysis: Analysis,
    chosen: Selection,
    steps: Steps | None,
    hardware: Hardware | None,
    rules: Rules,
) -> Case:
    """Settles the device and the ideal, and notes them in `analysis`."""
    run_id, stored, found = analysis.run_id, chosen.candidate, chosen.measurements
    program, fit = (stored.program, stored.fit) if stored else (Program("", []), None)
    program.platform = next((row["platform"] for row in store.rows(_PLATFORM, run_id)), "tpu")
    device = choose_device(store, run_id, hardware, found.place)
    analysis.device = device.hardware and device.hardware.name
    analysis.device_assumed = device.assumed
    analysis.module, analysis.measured = (stored and stored.label) or None, found.cost
    analysis.shards = fit.shards if fit else 1
    analysis.warnings += steps.warnings if steps else []
    analysis.warnings += device_warnings(store, analysis, device, found, has_steps=bool(steps))
    analysis.warnings += chosen.notes + found.warnings
    if stored and (scoped := stored.scoped):
        analysis.scope, analysis.scope_repeats = scoped.path, scoped.repeats
        if scoped.forward_only:
            analysis.warnings.append(text("whole-model.forward-only", scope=scoped.path))

    step_theories = theory_of(steps, device.hardware, analysis.shards) if steps else []
    if steps:
        analysis.theory, analysis.theory_from = add_theories(step_theories), "steps"
    elif program.buffers:
        analysis.theory = theory_of_program(program, device.hardware)
        analysis.theory_from = "hlo" if program.is_xla else "operators"
    if device.hardware:
        used = {dtype for op in program.ops for dot in op.dots for dtype in dot.dtypes}
        analysis.hardware = device.hardware.describe(matrix_dtypes(steps) if steps else used)

    return Case(
        program=program,
        rules=rules,
        hardware=device.hardware if device.comparable and program.is_optimized else None,
        theory=analysis.theory,
        steps=steps,
        step_theories=step_theories,
        shards=analysis.shards,
        same_inputs=bool(fit and fit.same_inputs),
        same_outputs=bool(fit and fit.same_outputs),
        found=found,
        device_assumed=device.assumed,
    )


def read_source(
    store: Store,
    run_id: str,
    steps: Steps | None,
    module: str | None,
    rules: Rules,
    scope: str | None = None,
    places: Places = None,
) -> tuple[Analysis, Selection]:
    """An empty result of the source's kind, and the program to analyse.

    It is timed on a typical one of `places`, which a straggler is not.
    """
    analysis, chosen = _read_source(store, run_id, steps, module, rules, scope, places)
    found, straggler = chosen.measurements, None
    if chosen.candidate and found.place and len(found.places) > 1 and scope is None:
        straggler = find_straggler(store, run_id, chosen.candidate.row["program_id"], rules)
    if straggler:
        waiting = [p for p in found.places if p != (straggler.host, straggler.device or p[1])]
        if waiting and found.place not in waiting:
            analysis, chosen = _read_source(store, run_id, steps, module, rules, scope, waiting)
        chosen.measurements.straggler = straggler
    return analysis, chosen


def _read_source(
    store: Store,
    run_id: str,
    steps: Steps | None,
    module: str | None,
    rules: Rules,
    scope: str | None,
    places: Places,
) -> tuple[Analysis, Selection]:
    def row_of(table: str) -> Row:
        return next(iter(store.rows(f"FROM _stored.{table} WHERE run_id = ?", run_id)), {})

    if export := row_of("exports"):
        from .sources.exports import select_export

        result = ExportAnalysis(run_id=run_id, platform=export["platform"], tool=export["tool"])
        return result, select_export(store, export, steps, module, rules, scope, places)
    analysis, evaluation = Analysis(run_id=run_id), row_of("evaluations")
    if evaluation.get("error") is None:
        return analysis, select(store, run_id, steps, module, rules, evaluation, scope, places)
    analysis.status, analysis.error = "failed", exception_in(evaluation["error"])
    names = {"variant": evaluation["variant"] or "the variant", "status": evaluation["status"]}
    analysis.warnings.append(text("warning.failed", error=analysis.error, **names))
    return analysis, Selection(None, Measurements(), [])


def exception_in(error: str) -> str:
    """Of a traceback, the line that says what went wrong."""
    raised = re.findall(r"^[\w.]*(?:Error|Exception|Exit)\b.*", error, re.M)
    return (raised[-1] if raised else error.strip().partition("\n")[0])[:_MAX_ERROR_LENGTH]
