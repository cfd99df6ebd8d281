"""The main job's report. The answer comes first."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ..basics.terminal import shortened
from ..basics.units import (
    UNKNOWN,
    format_bytes,
    format_count,
    format_flops,
    format_percent,
    format_time,
    total,
)
from ..results import Analysis, Finding, OpResult
from ..texts import first_few, text
from .cells import device_label, file_and_line
from .dispatch import blocks_of
from .document import Block, Bullets, Item, Paragraph, Table, Title, folded
from .overview import overview_lines, priorities

_BAR_WIDTH, _MAX_OP_NAME = 20, 18
_FINDINGS_SHOWN, _ROWS_SHOWN = 5, 8
_NOTABLE_UNKNOWN_SHARE = 0.02
_STYLES = {"high": "bold red", "medium": "bold yellow", "low": "bold"}


@blocks_of.register
def analysis_blocks(analysis: Analysis, *, complete: bool) -> Iterator[Block]:
    """Unless `complete`, small rows are folded away so that it fits a screen."""
    yield Title(_title(analysis))
    if analysis.status == "failed":
        yield Paragraph([text("report.failed", error=analysis.error)], "bold red")
        return
    yield Paragraph([_headline(analysis)], "bold")
    if analysis.overview:
        yield from priorities(analysis)
    if analysis.ledger:
        yield _ledger(analysis)
    if analysis.overview and (
        lines := list(overview_lines(analysis.overview, is_partial=_lacks_work(analysis)))
    ):
        yield Paragraph(lines)
    yield from _findings(analysis, None if complete else _FINDINGS_SHOWN)
    if figures := list(_figures(analysis)):
        yield Paragraph(figures)
    most = None if complete else _ROWS_SHOWN
    if analysis.steps and analysis.steps_fit is not False:
        yield _steps(analysis, most)
        if analysis.unmatched_ops:
            yield Paragraph(
                [text("report.unmatched-ops", names=first_few(analysis.unmatched_ops, most))]
            )
    elif analysis.ops:
        yield _ops(analysis, most)
    if analysis.missing_inputs:
        yield Bullets(text("report.sharpen"), analysis.missing_inputs)


def _first(names: Sequence[str]) -> str:
    """Short enough for a table's cell."""
    if not names:
        return UNKNOWN
    name = shortened(names[0], _MAX_OP_NAME)
    return f"{name} +{len(names) - 1}" if names[1:] else name


def _title(analysis: Analysis) -> str:
    hardware = analysis.hardware
    device = (
        device_label(hardware, analysis.device_assumed) if hardware else text("report.no-device")
    )
    executions = analysis.measured.executions or 0
    parts = [
        analysis.name,
        analysis.module and analysis.module.partition("(")[0],
        analysis.scope
        and text("whole-model.scope", scope=analysis.scope, count=analysis.scope_repeats),
        device,
        analysis.shards > 1 and text("report.shards", count=analysis.shards),
        executions > 1 and text("report.executions", count=executions),
        analysis.partial and text("report.partial"),
    ]
    return " · ".join(str(part) for part in parts if part)


def _lacks_work(analysis: Analysis) -> bool:
    return (analysis.unknown_work_share or 0) >= _NOTABLE_UNKNOWN_SHARE


def _headline(analysis: Analysis) -> str:
    ideal_ns = analysis.ideal_ns
    on_host = analysis.measured.timing == "host"
    source = "host" if on_host else analysis.time_source or "no-time"
    time = format_time(analysis.time_ns)
    time = text("report.partial-time", time=time) if analysis.time_is_partial else time
    ideal = "ideal-from-hlo" if analysis.theory_from == "hlo" else "ideal"
    parts = [
        text(f"report.{source}", time=time),
        text(f"report.{ideal if ideal_ns else 'no-ideal'}", time=format_time(ideal_ns)),
    ]
    if ideal_ns and (attainable_ns := analysis.theory.attainable_time_ns):
        parts.insert(1, text("report.attainable", time=format_time(attainable_ns)))
    if ideal_ns and _lacks_work(analysis):
        share = format_percent(round(100 * (analysis.unknown_work_share or 0)))
        parts.append(text("report.lacks-work", share=share))
    elif ideal_ns and (share := analysis.steps_time_share) is not None and share < 0.5:
        parts.append(text("report.covered", share=format_percent(round(100 * share))))
    elif analysis.time_ns and ideal_ns and not on_host:
        parts.append(text("report.ratio", ratio=analysis.time_ns / ideal_ns))
    return "    ".join(parts)


def _ledger(analysis: Analysis) -> Table:
    rows: list[list[str]] = []
    for line in analysis.ledger:
        label, bound = line.cause, analysis.theory.min_time_bound
        if line.time_ns is None:
            rows.append([label, UNKNOWN, UNKNOWN, ""])
            continue
        share = line.time_ns / (analysis.time_ns or 1)
        label = text("report.ideal-line", bound=bound) if label == "ideal" and bound else label
        bar = "█" * round(share * _BAR_WIDTH)
        rows.append([label, format_time(line.time_ns), f"{100 * share:.0f} %", bar])
    return Table([*(text(f"report.{key}") for key in ("where", "time", "share")), ""], rows, {1, 2})


def _findings(analysis: Analysis, most: int | None) -> Iterator[Block]:
    unexplained_ns = (analysis.ledger[-1].time_ns or 0) if analysis.ledger else 0
    slack_ns = analysis.estimator_slack_ns or 0
    share = (unexplained_ns - slack_ns) / (analysis.time_ns or 1)
    lines: list[str] = []
    has_verdict = analysis.ledger and analysis.ledger[0].time_ns is not None
    if has_verdict and not analysis.alarms:
        key = "report.no-alarm-unexplained" if share > 0.25 else "report.no-alarm"
        whole_share = unexplained_ns / (analysis.time_ns or 1)
        lines.append(text(key, share=format_percent(round(100 * whole_share))))
        if any(
            f.severity == "low" and f.cost_ns and not f.recoverable_ns for f in analysis.findings
        ):
            lines.append(text("report.advisory"))
    if slack_ns > 0.1 * (analysis.time_ns or 0):
        lines.append(text("report.slack", time=format_time(slack_ns)))
    if lines:
        yield Paragraph(lines)
    major = [finding for finding in analysis.findings if finding.severity != "note"]
    shown = [
        finding for at, finding in enumerate(major) if most is None or at < most or finding.is_alarm
    ]
    for number, finding in enumerate(shown, start=1):
        body = [
            _place(finding),
            finding.summary,
            finding.fix and text("report.fix", fix=finding.fix),
        ]
        yield Item(
            number, _heading(finding), [line for line in body if line], _STYLES[finding.severity]
        )
    notes = [f"{f.cause}: {f.summary}" for f in analysis.findings if f.severity == "note"]
    if notes:
        yield Bullets(text("report.notes"), notes[:most])
    if hidden := len(analysis.findings) - len(shown) - len(notes[:most]):
        yield Paragraph([text("report.more-findings", count=hidden)], "dim")


def _place(finding: Finding) -> str:
    steps = first_few(finding.steps, 4) if finding.ops else ""
    line = file_and_line(finding.source_line)
    return " · ".join(
        filter(None, (finding.site, steps and text("report.in-steps", steps=steps), line))
    )


def _heading(finding: Finding) -> str:
    if finding.recoverable_ns:
        price = text("report.up-to", time=format_time(finding.recoverable_ns))
    else:
        price = finding.cost_ns and text("report.costs", time=format_time(finding.cost_ns))
    parts = [
        finding.cause,
        finding.severity,
        price,
        text("report.confidence", confidence=finding.confidence),
    ]
    return " · ".join(part for part in parts if isinstance(part, str) and part)


def _figures(analysis: Analysis) -> Iterator[str]:
    theory, measured = analysis.theory, analysis.measured
    declared_bytes = theory.hbm_bytes if theory.hbm_bytes != theory.min_hbm_bytes else None
    sizes = {
        "floor": theory.min_hbm_bytes,
        "declared": declared_bytes,
        "compiled": analysis.compiled.hbm_bytes,
        "measured": measured.hbm_bytes,
    }
    traffic = [text(f"report.traffic-{key}", size=format_bytes(s)) for key, s in sizes.items() if s]
    if traffic:
        yield text("report.traffic", figures=", ".join(traffic))
    counters: list[str] = []
    if measured.mxu_utilization_pct is not None:
        counters.append(text("report.mxu", share=format_percent(measured.mxu_utilization_pct)))
    if measured.vector_spills is not None:
        counts = {"spills": measured.vector_spills, "fills": measured.vector_fills}
        spills = text("report.spills", **{key: format_count(n) for key, n in counts.items()})
        if (executions := measured.counted_executions or 0) > 1:
            spills = text("report.over-executions", figures=spills, count=executions)
        counters.append(spills)
    if counters:
        yield text("report.counters", figures="; ".join(counters))


def _steps(analysis: Analysis, most: int | None) -> Table:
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


def _ops(analysis: Analysis, most: int | None) -> Table:
    """Unless all are asked for, the same op in each of many layers is one row, with their sum."""
    is_measured = any(op.measured_time_ns is not None for op in analysis.ops)
    alike: dict[object, list[OpResult]] = defaultdict(list)
    for op in analysis.ops:
        stem = re.sub(r"\.\d+$", "", op.name)
        alike[(stem, op.kind, op.compiled.flops) if most else op.name].append(op)

    def time_ns(ops: list[OpResult]) -> float | None:
        return total(op.measured_time_ns if is_measured else op.compiled.time_ns for op in ops)

    rows = [
        [
            ops[0].name + (f" +{len(ops) - 1}" if ops[1:] else ""),
            ops[0].kind,
            format_flops(total(op.compiled.flops for op in ops)),
            format_bytes(total(op.compiled.hbm_bytes for op in ops)),
            format_time(time_ns(ops)),
        ]
        for ops in sorted(alike.values(), key=lambda ops: -(time_ns(ops) or 0))
    ]
    header = [text(f"report.{key}") for key in ("op", "kind", "flops", "bytes")]
    level = text("report.measured-word" if is_measured else "report.compiled")
    return folded(Table([*header, level], rows, {2, 3, 4}), most)
