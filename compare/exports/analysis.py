"""The main job, on an export that is in the store."""

from collections.abc import Iterator

from ...model import Hardware, Steps
from ...model.devices import vendor_devices
from ...model.roofline import matrix_dtypes
from ...results.exports import ExportAnalysis
from ...store import Store
from ...texts import first_few, text
from ..device import choose_device
from ..findings import ranked
from ..ledger import ledger_of
from ..rules import Rules
from ..sources.measurements import from_timeline
from .breakdown import add_kernels, add_steps
from .diagnosis import detected_signs, device_signs, kernel_signs, price
from .findings import findings_of
from .ideal import Needs, dram_bytes_of, hold_against, time_of
from .loading import (
    choose_program,
    complete_metrics,
    hardware_metrics,
    load_device_metrics,
    load_kernels,
    within,
)
from .table import rules_in_force, table_of
from .work import Metrics, Sign, Work

_FIRST_DEVICE = """
    SELECT arg_min(device, task_id) AS device FROM _stored.tasks WHERE run_id = ? AND program_id = ?
"""
_INFERRED = """
    FROM _stored.executions WHERE run_id = ? AND program_id = ? AND device = ? AND inferred LIMIT 1
"""


def analyze_export(
    store: Store,
    run_id: str,
    steps: Steps | None,
    given: Hardware | None,
    module: str | None,
    rules: Rules,
    scope: str | None,
) -> ExportAnalysis:
    (export,) = store.rows("FROM _stored.exports WHERE run_id = ?", run_id)
    table = table_of(export["platform"])
    program = choose_program(store, run_id, module, export["program_id"])
    timing = from_timeline(store, run_id, program)
    device = (
        timing.place[1] if timing.place else store.rows(_FIRST_DEVICE, run_id, program)[0]["device"]
    )
    analysis = ExportAnalysis(run_id=run_id, platform=export["platform"], tool=export["tool"])
    analysis.module, analysis.measured = program or None, timing.cost
    analysis.warnings = [*(steps.warnings if steps else ())]
    analysis.warnings += [each for each in timing.warnings if each != text("warning.one-execution")]
    hardware = _choose_hardware(store, analysis, given, device, has_steps=bool(steps))
    if hardware:
        analysis.hardware = hardware.describe(matrix_dtypes(steps) if steps else ())

    place = run_id, program, device
    of_device = hardware_metrics(hardware) | load_device_metrics(store, place)
    if (turns := round(of_device["mean_of"] or 1)) > 1:
        analysis.warnings.append(text("export.summary", count=turns))
    elif timing.cost.executions == 1 and (of_device["capture_launches"] or 0) > 2 and not steps:
        analysis.warnings.append(text("export.one-execution"))
    kernels, time_ns = load_kernels(store, place, table), timing.cost.time_ns
    # The tasks' medians need not add up to the executions' median.
    scale = min(1, (time_ns or 0) / (time_of(kernels) or 1))
    for kernel in kernels:
        kernel.time_ns = kernel.time_ns and kernel.time_ns * scale
    if scope and len(chosen := within(kernels, scope)) < len(kernels):
        kernels, time_ns = chosen, time_of(chosen)
        of_device |= dict.fromkeys(("idle_ns", "longest_gap_ns", "stated_busy_pct"))
    in_force = rules_in_force(table, rules)
    work = Work(
        store, run_id, device, program, in_force, kernels, Metrics(table, of_device), time_ns
    )
    needs = Needs()
    if steps:
        needs = hold_against(
            work, steps, hardware, analysis, inferred=bool(store.rows(_INFERRED, *place))
        )
    signs = _diagnose(work, needs, analysis)
    add_kernels(analysis, work)
    if steps:
        unfused = next(
            (sign.rule.cause for sign in signs if sign.cost_ns and not sign.kernels), None
        )
        add_steps(analysis, steps, needs, signs, unfused)
    analysis.missing_inputs = list(_missing_inputs(analysis, has_steps=bool(steps)))
    return analysis


def _choose_hardware(
    store: Store, analysis: ExportAnalysis, given: Hardware | None, device: str, *, has_steps: bool
) -> Hardware | None:
    """No chip is ever assumed."""
    query = "FROM _stored.devices WHERE run_id = ? AND device = ?"
    (stated,) = store.rows(query, analysis.run_id, device)
    choice = choose_device(store, analysis.run_id, given, ("", device))
    analysis.chip, analysis.device = stated["chip"], choice.hardware and choice.hardware.name
    if choice.hardware:
        about_steps = text("warning.no-vpu-peak", device=choice.hardware.name)
        analysis.warnings += [each for each in choice.warnings if has_steps or each != about_steps]
    elif stated["platform"] != "cpu":
        known = first_few([*vendor_devices(analysis.platform)], None)
        key = "export.unknown-chip" if stated["chip"] else "export.unnamed-chip"
        analysis.warnings.append(text(key, chip=stated["chip"], known=known))
    return choice.hardware if choice.comparable else None


def _diagnose(work: Work, needs: Needs, analysis: ExportAnalysis) -> list[Sign]:
    ideal_ns = sum(needs.ideals_ns) if needs.ideals_ns else None
    is_whole = (analysis.steps_time_share or 0) >= 0.5
    work.metrics.values |= {
        "ideal_ns": ideal_ns,
        "time_over_ideal": work.time_ns / ideal_ns
        if work.time_ns and ideal_ns and is_whole
        else None,
        "unfused_ns": sum(needs.unfused_ns) if needs.ideals_ns else None,
    }
    complete_metrics(work)
    signs = [*kernel_signs(work), *detected_signs(work, analysis.platform)]
    price(signs)
    if work.time_ns:
        explained_ns = (
            (ideal_ns or 0) + sum(needs.unfused_ns) + sum(sign.cost_ns or 0 for sign in signs)
        )
        work.metrics.values["unexplained_share"] = max(1 - explained_ns / work.time_ns, 0)
    of_device = list(device_signs(work))
    price(of_device)
    signs += of_device
    analysis.findings = ranked(findings_of(work, signs))

    measured, moved_bytes = analysis.measured, dram_bytes_of(work.kernels)
    measured.time_ns = analysis.time_ns = work.time_ns
    measured.hbm_bytes = None if moved_bytes is None else round(moved_bytes)
    idle_ns = work.metrics.values.get("idle_ns")
    measured.period_ns = None if idle_ns is None else (work.time_ns or 0) + idle_ns
    if work.time_ns:
        analysis.time_source = "measured"
        analysis.ledger = ledger_of(
            work.time_ns, ideal_ns, ((s.rule.cause, s.cost_ns) for s in signs)
        )
    return signs


def _missing_inputs(analysis: ExportAnalysis, *, has_steps: bool) -> Iterator[str]:
    if not has_steps:
        yield text("export.missing-steps")
    if analysis.time_ns is None:
        yield text(f"{analysis.platform}.missing-time")
    elif not any(
        name in kernel.metrics for kernel in analysis.kernels for name in analysis.key_metrics[:3]
    ):
        yield text(f"{analysis.platform}.missing-counters")
