"""What a reader must know to trust the result, and which input would sharpen it."""

from collections.abc import Iterator

from ..basics.units import format_percent
from ..model.device_files import vendor_devices
from ..results import Analysis
from ..results.exports import ExportAnalysis
from ..store import Store
from ..texts import Aside, aside, text
from .case import Case, listing
from .causes.counters import is_plausible
from .device import DeviceChoice, devices_of_export
from .op_cost import load_of
from .sources import Op, OpKind
from .sources.measurements import Measurements

_NOTABLE_UNCOVERED_SHARE = 0.1


def device_warnings(
    store: Store, analysis: Analysis, choice: DeviceChoice, found: Measurements, *, has_steps: bool
) -> list[str]:
    """An export's chip is never assumed, so the user is told which files there are."""
    if not isinstance(analysis, ExportAnalysis):
        assumed = choice.hardware and text("warning.device-assumed", device=choice.hardware.name)
        return [Aside(each) if each == assumed else each for each in choice.warnings]
    query = "FROM _stored.devices WHERE run_id = ? AND device = ?"
    stated = store.rows(query, analysis.run_id, found.place and found.place[1])[0]
    analysis.chip = stated["chip"]
    possible = devices_of_export(analysis.platform, analysis.tool)
    if choice.hardware:
        name = choice.hardware.name
        about_steps = text("warning.no-vpu-peak", device=name)
        warnings = [each for each in choice.warnings if has_steps or each != about_steps]
        if choice.comparable and not stated["chip"] and name in vendor_devices().keys() - possible:
            warnings.append(text("warning.device-differs", chip=analysis.tool, device=name))
        return warnings
    if stated["platform"] == "cpu":
        return []
    key = "export.unknown-chip" if stated["chip"] else "export.unnamed-chip"
    return [text(key, chip=stated["chip"], known=", ".join(possible))]


def program_warnings(case: Case, analysis: Analysis) -> Iterator[str]:
    program = case.program
    if program.is_kernel_list:
        return
    yield from program.warnings
    if not program.is_optimized:
        yield text("warning.not-optimized")
    has_tiles = any(buffer.array.tiles for buffer in program.buffers)
    if program.is_whole and program.is_optimized and analysis.device_assumed and not has_tiles:
        yield text("warning.not-tpu-hlo")
    if not case.time_ns and analysis.status == "ok":
        yield text("warning.no-time")
    if program.unknown_trips:
        yield text("warning.unknown-trips", names=listing(program.unknown_trips))
    least_ns = case.rules["severity"].thresholds["min_share"] * case.time_ns

    def names(ops: list[Op]) -> list[str]:
        """Ops that were measured to take next to no time change no figure."""
        is_trifling = case.ops_are_measured and (case.time_of(*ops).value or 0) < least_ns
        return [] if is_trifling else [op.label for op in ops]

    if inexact := names([op for op in program.ops if not op.exact]):
        yield aside("warning.inexact", names=listing(inexact))
    if program.buffers and (unknown := names([op for op in program.ops if not op.cost_known])):
        yield text("warning.partial-cost", names=listing(unknown))
    if case.shards > 1:
        yield aside("warning.sharded", shards=case.shards)
    if case.hardware and (counted := [op for op in program.ops if "MXU" in op.counters]):
        op = max(counted, key=lambda op: op.measured_ns or 0)
        time_ns, needed_ns = op.measured_ns or 0, load_of(op, case.hardware).mxu_ns
        if time_ns and not is_plausible(op.counters["MXU"], time_ns, needed_ns):
            shares = {"counter": op.counters["MXU"], "needed": 100 * needed_ns / time_ns}
            shown = {name: format_percent(share) for name, share in shares.items()}
            analysis.measured.mxu_utilization_is_doubted = True
            yield aside("warning.counter-implausible", **shown)


def matching_warnings(case: Case, analysis: Analysis) -> Iterator[str]:
    if case.program.is_kernel_list:
        methods = enumerate(case.matching.methods)
        if guessed := [case.step(at).name for at, method in methods if method and "low" in method]:
            yield text("export.guessed", names=listing(guessed))
        elif not any(case.matching.methods):
            yield text("export.no-match")
            return
    for index, method in enumerate(case.matching.methods):
        step = case.step(index)
        if step.match and (not method or method[0] != "explicit"):
            yield text("warning.no-match", step=step.name, globs=", ".join(step.match))
    if analysis.unmatched_steps:
        yield text("warning.unmatched-steps", names=listing(analysis.unmatched_steps))
    uncovered = case.uncovered_ops()
    share = sum(case.op_times_ns[op] for op in uncovered) / (case.time_ns or 1)
    if share > _NOTABLE_UNCOVERED_SHARE:
        names = listing(op.name for op in uncovered)
        yield text("warning.uncovered", share=format_percent(round(100 * share)), names=names)


def missing_inputs(case: Case, analysis: Analysis) -> Iterator[str]:
    ops = case.program.ops
    if isinstance(analysis, ExportAnalysis):
        yield from _missing_from_export(case, analysis)
        return
    if not case.steps:
        yield text("missing.steps" if analysis.theory_from else "missing.steps-and-hlo")
    if not case.program.is_whole:
        yield text("missing.hlo")
    if analysis.measured.time_ns is None:
        yield text("missing.timeline")
    lacks_llo = any(op.kind is OpKind.KERNEL and op.kernel and not op.schedule for op in ops)
    if lacks_llo and case.program.platform == "tpu":
        yield text("missing.llo")


def _missing_from_export(case: Case, analysis: ExportAnalysis) -> Iterator[str]:
    if not case.steps and case.program.is_kernel_list:
        yield text("export.missing-steps")
    if case.program.framework == "pytorch" and not any(op.source_line for op in case.program.ops):
        yield text("missing.stacks")
    counters = analysis.key_metrics[:3]
    if analysis.time_ns is None:
        yield text(f"{analysis.platform}.missing-time")
    elif not any(name in kernel.metrics for kernel in analysis.kernels for name in counters):
        yield text(f"{analysis.platform}.missing-counters")
