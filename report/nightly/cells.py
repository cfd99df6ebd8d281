"""The small pieces that the reports of runs share."""

from ...basics.metrics import short_kernel_name
from ...basics.units import UNKNOWN, format_time, quantity
from ...results.nightly import OpChange, RunInfo
from ...texts import text
from ..cells import file_and_line

_MAX_NAME = 48


def signed_time(time_ns: float | None) -> str:
    if time_ns is None:
        return UNKNOWN
    sign = "+" if time_ns > 0 else "-"
    return quantity("0" if abs(time_ns) < 0.5 else sign + format_time(abs(time_ns)), time_ns)


def signed_percent(percent: float | None) -> str:
    return UNKNOWN if percent is None else quantity(f"{round(percent, 1) + 0:+,.1f} %", percent)


def percent_between(before: float | None, after: float | None) -> str:
    return signed_percent(100 * (after / before - 1) if before and after else None)


def day_of(run: RunInfo) -> str:
    return run.run_at[:16].replace("T", " ")


def run_label(run: RunInfo) -> str:
    return f"{run.name}@{run.mark}" if run.is_stored else run.mark


def op_label(op: OpChange, most: int | None = _MAX_NAME) -> str:
    name = short_kernel_name(op.name, most) if most else op.name
    if op.before and op.after:
        before = short_kernel_name(op.before, most) if most else op.before
        return name if op.before == op.after else text("diff.was", op=name, before=before)
    return text("diff.new-op" if op.after else "diff.gone-op", op=name)


def op_sentence(op: OpChange) -> str:
    where = " · ".join(
        filter(None, (op_label(op), ", ".join(op.steps[:3]), file_and_line(op.source_line)))
    )
    times = {"before": format_time(op.before_ns), "after": format_time(op.after_ns)}
    key = "diff.op-changed" if op.before and op.after else "diff.op-alone"
    return text(key, op=where, change=signed_time(op.change_ns), **times)
