"""The main job's findings: the numbered ones in full, and the small ones in a line each."""

from collections.abc import Iterator

from ..basics.units import format_time, ratio
from ..results import Analysis, Finding
from ..texts import first_few, text
from .cells import file_and_line, share
from .document import Block, Bullets, Item, Paragraph
from .first_screen import brief_place, listed_findings, prices_idle_time, title_of

_FINDINGS_SHOWN, _NOTES_SHOWN = 5, 3
_STYLES = {"high": "bold red", "medium": "bold yellow"}


def finding_blocks(analysis: Analysis, *, complete: bool) -> Iterator[Block]:
    listed = listed_findings(analysis)
    shown = [f for at, f in enumerate(listed) if complete or at < _FINDINGS_SHOWN or f.is_alarm]
    for number, finding in enumerate(shown, start=1):
        fix = finding.fix and text("report.fix", fix=finding.fix)
        body = filter(None, [_place(finding), finding.summary, fix])
        style = _STYLES.get(finding.severity, "bold")
        yield Item(number, _heading(analysis, finding), [*body], style, _labels(finding))
    notes = [f for f in analysis.findings if f.severity == "note" and f not in listed]
    if not complete:
        notes = [f for f in notes if f.recoverable_ns or not (f.is_harmless or analysis.overview)]
    lines = [
        _note(analysis, each, complete=complete)
        for each in notes[: None if complete else _NOTES_SHOWN]
    ]
    if (
        hidden := sum(complete or not f.is_harmless for f in analysis.findings)
        - len(shown)
        - len(lines)
    ):
        lines.append(text("report.more-findings", count=hidden))
    if notes:
        yield Bullets(text("report.notes"), lines)
    elif lines:
        yield Paragraph(lines, "dim")


def _place(finding: Finding) -> str:
    steps = first_few(finding.steps, 4) if finding.ops else ""
    site = finding.site if finding.site and finding.site not in finding.title else ""
    parts = (site, steps and text("report.in-steps", steps=steps))
    place = " · ".join(filter(None, (*parts, file_and_line(finding.source_line))))
    return place and text("report.at", place=place)


def _heading(analysis: Analysis, finding: Finding) -> str:
    title = title_of(finding)
    if finding.recoverable_ns:
        whole_ns = analysis.measured.period_ns if prices_idle_time(finding) else analysis.time_ns
        part = ratio(finding.recoverable_ns, whole_ns or analysis.time_ns, 100)
        return text(
            "gain.saves", title=title, time=format_time(finding.recoverable_ns), share=share(part)
        )
    if finding.cost_ns:
        return text("gain.costs", title=title, time=format_time(finding.cost_ns))
    return title


def _labels(finding: Finding) -> str:
    grades = {key: text(f"grade.{getattr(finding, key)}") for key in ("severity", "confidence")}
    return text("report.labels", cause=finding.cause, rule=finding.rule, **grades)


def _note(analysis: Analysis, finding: Finding, *, complete: bool) -> str:
    if not finding.recoverable_ns:
        return finding.summary
    heading = _heading(analysis, finding)
    heading += f" · {place}" if (place := brief_place(finding)) else ""
    return text("report.note", heading=heading, summary=finding.summary) if complete else heading
