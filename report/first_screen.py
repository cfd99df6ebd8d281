"""The first screen of the main job: how long it takes, how long it could, and what to do."""

from collections.abc import Iterator
from typing import NamedTuple

from ..basics.units import UNKNOWN, format_time
from ..results import Analysis, Finding
from ..texts import text
from .cells import cause_name, device_label, elided, file_and_line, share
from .document import Block, Paragraph, Table, Title

_FIRST_THINGS, _BAR_WIDTH, _ROW_WIDTH = 3, 12, 57
_NOTABLE_SHARE = 0.02


class Time(NamedTuple):
    kind: str
    name: str
    time_ns: float | None
    meaning: str


def first_screen(analysis: Analysis) -> Iterator[Block]:
    rows = [[row.name, format_time(row.time_ns), row.meaning] for row in times(analysis)]
    yield Table([], rows, {1})
    if lines := list(limits_of_the_times(analysis)):
        yield Paragraph(lines)
    if things := first_things(analysis):
        yield _things_to_do(things)
    if analysis.ledger:
        yield _ledger(analysis)


def title(analysis: Analysis) -> Title:
    hardware, executions = analysis.hardware, analysis.measured.executions or 0
    parts = [
        analysis.name,
        analysis.module and analysis.module.partition("(")[0],
        analysis.scope
        and text("whole-model.scope", scope=analysis.scope, count=analysis.scope_repeats),
        device_label(hardware, analysis.device_assumed) if hardware else text("report.no-device"),
        analysis.shards > 1 and text("report.shards", count=analysis.shards),
        executions > 1 and text(f"report.median-of-{_unit(analysis)}s", count=executions),
        analysis.partial and text("report.partial"),
    ]
    return Title(" · ".join(str(part) for part in parts if part))


def _unit(analysis: Analysis) -> str:
    return "step" if analysis.overview and not analysis.scope else "execution"


def lacks_work(analysis: Analysis) -> bool:
    return (analysis.unknown_work_share or 0) >= _NOTABLE_SHARE


def _covers_little(analysis: Analysis) -> bool:
    return analysis.steps_time_share is not None and analysis.steps_time_share < 0.5


def times(analysis: Analysis) -> Iterator[Time]:
    """From the longest to the shortest."""
    measured, time_ns, ideal_ns = analysis.measured, analysis.time_ns, analysis.ideal_ns
    unit = text(f"times.{_unit(analysis)}")

    def row(key: str, time_ns: float | None, meaning: str = "", **values: object) -> Time:
        explained = text(f"times.{meaning or key}-is", unit=unit, **values)
        return Time(key, text(f"times.{key}", unit=unit), time_ns, explained)

    idle_ns = measured.idle_ns or (measured.period_ns or 0) - (time_ns or 0)
    is_idle_priced = any(map(prices_idle_time, listed_findings(analysis)))
    if time_ns and is_idle_priced and idle_ns > _NOTABLE_SHARE * time_ns:
        yield row("period", measured.period_ns, idle=format_time(idle_ns))
    source = "host" if measured.timing == "host" else analysis.time_source or "no-time"
    own = row(source, time_ns, "partial" if analysis.time_is_partial else "")
    is_partial = analysis.time_is_partial or lacks_work(analysis) or _covers_little(analysis)
    if time_ns and ideal_ns and not is_partial and source != "host":
        own = own._replace(meaning=own.meaning + text("times.ratio", ratio=time_ns / ideal_ns))
    yield own
    if ideal_ns and analysis.attainable_ns:
        yield row("attainable", analysis.attainable_ns)
    yield row("ideal", ideal_ns or None, "" if ideal_ns else "no-ideal")


def prices_idle_time(finding: Finding) -> bool:
    is_beside_the_ledger = bool(finding.recoverable_ns) and finding.cost_ns is None
    return is_beside_the_ledger and finding.cause in ("host-bound", "exposed-dma")


def limits_of_the_times(analysis: Analysis) -> Iterator[str]:
    if not analysis.ideal_ns:
        return
    if lacks_work(analysis):
        unknown = (op for op in analysis.ops if op.compiled.partial)
        worst = max(unknown, key=lambda op: op.measured_time_ns or 0, default=None)
        name = worst and (worst.operator if analysis.theory_from == "operators" else worst.name)
        part = share(100 * (analysis.unknown_work_share or 0))
        yield text("times.lacks-work", name=elided(name or UNKNOWN, 40), share=part)
    elif _covers_little(analysis):
        yield text("times.covered", share=share(100 * (analysis.steps_time_share or 0)))
    if analysis.device_assumed:
        yield text("times.assumed", device=analysis.device)


def listed_findings(analysis: Analysis) -> list[Finding]:
    """Those that are numbered. In a whole model, a gain of a percent may be the best there is."""
    leading = analysis.findings[:_FIRST_THINGS] if analysis.overview else []
    return [
        finding
        for finding in analysis.findings
        if finding.severity != "note" or (finding.recoverable_ns and finding in leading)
    ]


def first_things(analysis: Analysis) -> list[Finding]:
    """The first of the numbered findings, as far as they promise a gain or raise an alarm."""
    listed = listed_findings(analysis)[:_FIRST_THINGS]
    worth = [at for at, finding in enumerate(listed) if finding.recoverable_ns or finding.is_alarm]
    return listed[: worth[-1] + 1] if worth else []


def title_of(finding: Finding) -> str:
    """A run that an earlier version stored has no titles."""
    return finding.title or cause_name(finding.cause)


def brief_place(finding: Finding) -> str:
    site = finding.site if finding.site and finding.site not in finding.title else ""
    return file_and_line(finding.source_line) or site


def _things_to_do(things: list[Finding]) -> Table:
    room = max(_ROW_WIDTH - max(len(title_of(finding)) for finding in things), 12)
    rows = [
        [
            str(number),
            title_of(finding),
            elided(brief_place(finding), room),
            format_time(finding.recoverable_ns) if finding.recoverable_ns else text("gain.unknown"),
        ]
        for number, finding in enumerate(things, start=1)
    ]
    where = text("report.place") if any(row[2] for row in rows) else ""
    return Table(["", text("report.first"), where, text("gain.header")], rows, {0, 3})


def bound_name(analysis: Analysis, bound: str) -> str:
    """Only a TPU's units go by their own names."""
    is_tpu = not analysis.hardware or analysis.hardware.platform == "tpu"
    return bound if is_tpu else text(f"export.{bound.lower()}")


def _ledger(analysis: Analysis) -> Table:
    rows: list[list[str]] = []
    for line in analysis.ledger:
        label, bound = line.cause, analysis.theory.min_time_bound
        if label == "ideal" and bound and line.time_ns is not None:
            label = text("report.ideal-line", bound=bound_name(analysis, bound))
        if (name := cause_name(line.cause)) != line.cause:
            label = text("report.named-cause", name=name, cause=label)
        if line.time_ns is None:
            rows.append([label, UNKNOWN, UNKNOWN, ""])
            continue
        part = line.time_ns / (analysis.time_ns or 1)
        bar = "█" * round(part * _BAR_WIDTH)
        rows.append([label, format_time(line.time_ns), f"{100 * part:.0f} %", bar])
    return Table([*(text(f"report.{key}") for key in ("where", "time", "share")), ""], rows, {1, 2})
