"""What a reader must know to trust the result, and which input would sharpen it."""

from collections.abc import Iterator

from ..basics.units import format_percent
from ..results import Analysis
from ..texts import text
from .case import Case, listing
from .causes.counters import is_plausible
from .op_cost import load_of
from .sources import OpKind

_NOTABLE_UNCOVERED_SHARE = 0.1


def program_warnings(case: Case, analysis: Analysis) -> Iterator[str]:
    program = case.program
    if not program.is_optimized:
        yield text("warning.not-optimized")
    has_tiles = any(buffer.array.tiles for buffer in program.buffers)
    if program.is_whole and program.is_optimized and analysis.device_assumed and not has_tiles:
        yield text("warning.not-tpu-hlo")
    if not case.time_ns and analysis.status == "ok":
        yield text("warning.no-time")
    if program.unknown_trips:
        yield text("warning.unknown-trips", names=listing(program.unknown_trips))
    if inexact := [op.name for op in program.ops if not op.exact]:
        yield text("warning.inexact", names=listing(inexact))
    if program.buffers and (unknown := [op.name for op in program.ops if not op.cost_known]):
        yield text("warning.partial-cost", names=listing(unknown))
    if case.shards > 1:
        yield text("warning.sharded", shards=case.shards)
    if case.hardware and (counted := [op for op in program.ops if "MXU" in op.counters]):
        op = max(counted, key=lambda op: op.measured_ns or 0)
        time_ns, needed_ns = op.measured_ns or 0, load_of(op, case.hardware).mxu_ns
        if time_ns and not is_plausible(op.counters["MXU"], time_ns, needed_ns):
            shares = {"counter": op.counters["MXU"], "needed": 100 * needed_ns / time_ns}
            shown = {name: format_percent(share) for name, share in shares.items()}
            yield text("warning.counter-implausible", **shown)


def matching_warnings(case: Case, analysis: Analysis) -> Iterator[str]:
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
    if not case.steps:
        yield text("missing.steps" if analysis.theory_from else "missing.steps-and-hlo")
    if not case.program.is_whole:
        yield text("missing.hlo")
    if analysis.measured.time_ns is None:
        yield text("missing.timeline")
    if any(op.kind is OpKind.KERNEL and op.kernel and not op.schedule for op in ops):
        yield text("missing.llo")
