"""The time that is left after each fix, in order."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...basics.units import format_time
from ...results import Analysis
from ...results.detail import FindingDetail
from ...texts import text
from ..first_screen import title_of
from .bars import Bar, bars_markup
from .chart import BLUE, INK, PALE_BLUE
from .markup import Markup, tag

_MOST_RUNGS = 5


@dataclass
class Rung:
    numbers: list[int]
    """Of its findings, from 1."""
    left_ns: float


def _gains_ns(analysis: Analysis, details: Sequence[FindingDetail]) -> list[float]:
    """The ledger gives each moment to one finding. A gain from outside it may overlap others."""
    paired = zip(analysis.findings, details, strict=True)
    return [min(detail.own_ns, finding.recoverable_ns or 0) for finding, detail in paired]


def _rungs(time_ns: float, gains_ns: Sequence[float]) -> list[Rung]:
    """The smallest fixes share the last one."""
    left_ns, rungs = time_ns, list[Rung]()
    for number, gain_ns in enumerate(gains_ns, start=1):
        if gain_ns:
            left_ns -= gain_ns
            shared = rungs.pop().numbers if len(rungs) == _MOST_RUNGS else []
            rungs.append(Rung([*shared, number], left_ns))
    return rungs


def ladder_markup(
    analysis: Analysis, details: Sequence[FindingDetail], attainable_ns: float | None
) -> Markup | None:
    gains_ns = _gains_ns(analysis, details)
    if not (time_ns := analysis.time_ns) or not any(gains_ns):
        return None
    bars = [Bar(text("page.now"), 0, time_ns, INK, format_time(time_ns))]
    for rung in _rungs(time_ns, gains_ns):
        first, *others = rung.numbers
        name = text("page.after-fix", number=first, title=title_of(analysis.findings[first - 1]))
        name = text("page.after-others", count=len(rung.numbers)) if others else name
        selection = None if others else f"finding-{first}"
        bars.append(Bar(name, 0, rung.left_ns, PALE_BLUE, format_time(rung.left_ns), selection))
    if attainable_ns:
        bars.append(
            Bar(text("page.attainable"), 0, attainable_ns, BLUE, format_time(attainable_ns))
        )
    beside = [
        text("page.beside-one", number=number, time=format_time(finding.recoverable_ns))
        for number, finding in enumerate(analysis.findings, start=1)
        if finding.recoverable_ns and not gains_ns[number - 1] and finding.severity != "note"
    ]
    note = tag("p", text("page.beside", findings=", ".join(beside)), class_="note")
    return bars_markup(text("page.ladder"), bars, note if beside else None)
