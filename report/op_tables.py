"""The main job's tables of steps and of ops."""

import re
from collections import defaultdict
from collections.abc import Sequence

from ..basics.metrics import short_kernel_name
from ..basics.terminal import shortened
from ..basics.units import UNKNOWN, format_bytes, format_count, format_flops, format_time, total
from ..results import Analysis, OpResult
from ..texts import first_few, text
from .cells import elided, known_columns
from .document import Table, folded

_MAX_OP_IN_A_STEP, _MAX_OP_NAME, _KIND_WIDTH = 18, 21, 13


def _first(names: Sequence[str]) -> str:
    """Short enough for a table's cell."""
    if not names:
        return UNKNOWN
    name = shortened(names[0], _MAX_OP_IN_A_STEP)
    return f"{name} +{len(names) - 1}" if names[1:] else name


def steps_table(analysis: Analysis, most: int | None) -> Table:
    """Steps that cannot be timed apart share a row."""
    is_measured = any(group.measured.time_ns is not None for group in analysis.groups)
    has_bytes = any(group.measured.hbm_bytes for group in analysis.groups)
    levels = [
        text("report.measured-word" if flag else "report.compiled")
        for flag in (has_bytes, is_measured)
    ]
    header = [
        *(text(f"report.{key}") for key in ("step", "ops")),
        text("report.bytes-pair", level=levels[0]),
        text("report.time-pair", level=levels[1]),
    ]
    names_shown = None if most is None else 3
    rows: list[tuple[float, list[str]]] = []
    for group in analysis.groups:
        size_bytes = (group.measured if has_bytes else group.compiled).hbm_bytes
        time_ns = (group.measured if is_measured else group.compiled).time_ns
        row = [
            first_few(group.steps, names_shown),
            _first(group.ops) if most else ", ".join(group.ops),
            f"{format_bytes(group.theory.min_hbm_bytes)} / {format_bytes(size_bytes)}",
            f"{format_time(group.theory.min_time_ns)} / {format_time(time_ns)}",
        ]
        rows.append((time_ns or 0, row))
    for step in (step for step in analysis.steps if step.group is None):
        ideal = format_bytes(step.theory.min_hbm_bytes), format_time(step.theory.min_time_ns)
        rows.append(
            (0, [step.name, text("report.unmatched"), *(f"{x} / {UNKNOWN}" for x in ideal)])
        )
    if most is not None and len(rows) > most + 1:
        rows.sort(key=lambda row: -row[0])
    return folded(Table(header, [row for _, row in rows], {2, 3}), most)


def ops_table(analysis: Analysis, most: int | None) -> Table:
    """Unless all are asked for, the same op in each of many layers is one row, with their sum."""
    is_measured = any(op.measured_time_ns is not None for op in analysis.ops)
    by_operator = analysis.theory_from == "operators"

    def name_of(op: OpResult) -> str:
        if by_operator:
            return op.operator or short_kernel_name(op.name, 80)
        return re.sub(r"\.\d+$", "", op.name)

    def time_ns(ops: list[OpResult]) -> float | None:
        return total(op.measured_time_ns if is_measured else op.compiled.time_ns for op in ops)

    def attainable_ns(ops: list[OpResult]) -> float | None:
        return total(op.attainable_time_ns for op in ops if not op.compiled.partial)

    def cost(ops: list[OpResult]) -> tuple[float, float]:
        return time_ns(ops) or attainable_ns(ops) or 0, total(op.compiled.flops for op in ops) or 0

    alike: dict[object, list[OpResult]] = defaultdict(list)
    for op in analysis.ops:
        size = None if by_operator else op.compiled.flops
        alike[(name_of(op), not by_operator and op.kind, size) if most else id(op)].append(op)
    rows: list[list[str]] = []
    by_time = sorted(alike.values(), key=cost, reverse=True)
    for ops in by_time:
        first, is_known = ops[0], not any(op.compiled.partial for op in ops)
        work = [
            format_flops(total(op.compiled.flops for op in ops if is_known)),
            format_bytes(total(op.compiled.hbm_bytes for op in ops if is_known)),
        ]
        name = name_of(first) if by_operator else first.name
        rows.append(
            [
                elided(name, most and _MAX_OP_NAME + _KIND_WIDTH * by_operator),
                "" if by_operator else text(f"op-kind.{first.kind}"),
                format_count(sum(op.occurrences for op in ops)),
                *([work[0 if first.compiled.mxu_flops else 1]] if most else work),
                format_time(time_ns(ops)),
                _at_best(time_ns(ops) if is_measured else None, attainable_ns(ops)),
            ]
        )
    level = "measured-word" if is_measured else "compiled"
    keys = ["op", "kind", "runs", *(["op-work"] if most else ["flops", "bytes"]), level]
    header = [*(text(f"report.{key}") for key in keys), text("report.good-kernel")]
    if most is not None and (hidden := len(rows) - most) > 1:
        rest_ns = total(map(time_ns, by_time[most:]))
        rows[most:] = [[text("report.more-ops", count=hidden), *[""] * 3, format_time(rest_ns), ""]]
    table = known_columns(header, rows, range(2, len(header)))
    table.title = text("report.ops-title")
    return table


def _at_best(time_ns: float | None, attainable_ns: float | None) -> str:
    """What a good kernel takes for the op as it is, with nothing fused into it."""
    is_reached = time_ns and attainable_ns and time_ns <= attainable_ns
    return text("report.at-limit") if is_reached else format_time(attainable_ns)
