"""A finding as a card that says what to do, and as a panel that says why."""

from collections.abc import Iterator

from ...basics.units import format_quantity, format_time
from ...results import Analysis, Finding
from ...results.detail import FindingDetail, SourceLine
from ...texts import text
from ..cells import share
from ..first_screen import prices_idle_time, title_of
from .markup import Content, Markup, path, prose, tag

_MOST_LINES = 6
_FOLDERS_SHOWN = 2


def card(
    number: int, finding: Finding, detail: FindingDetail, analysis: Analysis, *, is_brief: bool
) -> Markup:
    """All of it can be clicked; its button is for the keyboard."""
    count = len(detail.ops)
    key = ("show-gaps" if prices_idle_time(finding) else "show-why", "show-op", "show-ops")[
        min(count, 2)
    ]
    return tag(
        "article",
        tag("span", str(number), class_="rank"),
        tag("h3", title_of(finding)),
        _price(finding, detail, None if is_brief else analysis),
        tag("p", path(_place(finding, detail)), class_="place"),
        None if finding.recoverable_ns else tag("p", prose(finding.summary), class_="fix"),
        None if is_brief or not finding.fix else tag("p", prose(finding.fix), class_="fix"),
        tag(
            "footer",
            tag("button", text(f"page.{key}", count=count), data_selects=f"finding-{number}"),
            None if is_brief else _labels(finding),
        ),
        class_=f"finding is-{finding.severity}" + " brief" * is_brief,
    )


def _price(finding: Finding, detail: FindingDetail, analysis: Analysis | None) -> Markup | None:
    """With `analysis`, a gain is also given as a share of its time."""
    if not (price_ns := finding.recoverable_ns or finding.cost_ns or detail.ops_ns):
        return None
    key, remark = "costs" if finding.cost_ns else "ops-take", text("page.no-gain")
    if finding.recoverable_ns:
        key, remark, is_idle = "saves", "", prices_idle_time(finding)
        if whole_ns := analysis and (analysis.measured.period_ns if is_idle else analysis.time_ns):
            part = share(100 * price_ns / whole_ns)
            remark = text("page.of-the-period" if is_idle else "page.of-the-time", share=part)
    figures = tag("small", text(f"page.{key}")), tag("b", format_time(price_ns))
    return tag("p", figures, tag("small", remark), class_="gain")


def _place(finding: Finding, detail: FindingDetail) -> str:
    places = [line.place for line in detail.source_lines if line.place]
    line = _short(places[0]) if places else ""
    line = text("page.more-lines", line=line, count=len(places) - 1) if places[1:] else line
    return " · ".join(filter(None, (finding.site or ", ".join(finding.steps[:4]), line)))


def _short(place: str) -> str:
    """A library's file keeps its package's name, which tells it from the user's own."""
    _, is_installed, inside = place.rpartition("-packages/")
    return inside if is_installed else "/".join(place.split("/")[-1 - _FOLDERS_SHOWN :])


def _labels(finding: Finding) -> Markup:
    severity = tag("span", text(f"page.severity-{finding.severity}"), class_="severity")
    confidence = tag("span", text(f"page.confidence-{finding.confidence}"))
    return tag("span", severity, confidence, tag("code", finding.cause), class_="labels")


def panel(number: int, finding: Finding, detail: FindingDetail) -> Iterator[Content]:
    yield tag("h3", f"{number}. {title_of(finding)}")
    yield _labels(finding), tag("p", prose(finding.summary))
    if finding.fix:
        yield tag("h4", text("page.fix")), tag("p", prose(finding.fix))
    if lines := detail.source_lines:
        yield tag("h4", text("page.source-lines"))
        yield tag("ul", map(_source_line, lines[:_MOST_LINES]), class_="source-lines")
        if rest := lines[_MOST_LINES:]:
            rest_pct = share(100 * sum(line.share for line in rest))
            yield tag("p", text("page.other-lines", count=len(rest), share=rest_pct), class_="note")
    if figures := [each for each in finding.evidence if each.value is not None]:
        rows = (
            tag(
                "tr",
                tag("td", tag("code", each.label)),
                tag("td", format_quantity(each.value, each.unit), class_="number"),
                tag("td", text(f"page.from-{each.source}"), class_="dim"),
            )
            for each in figures
        )
        yield tag("h4", text("page.figures")), tag("table", rows, class_="evidence")


def _source_line(line: SourceLine) -> Markup:
    file, _, number = (line.place or "").rpartition(":")
    place = f"{line.file}:{number}" if line.file else line.place and _short(line.place)
    code = [
        tag("mark" if str(at) == number else "span", tag("i", str(at)), written)
        for at, written in _dedented(line.text)
    ]
    return tag(
        "li",
        tag("code", path(place), title=file)
        if place
        else tag("span", text("page.no-line"), class_="dim"),
        tag("b", share(100 * line.share), class_="number"),
        tag("pre", code, tabindex=0) if code else None,
    )


def _dedented(lines: list[tuple[int, str]]) -> list[tuple[int, str]]:
    indent = min((len(x) - len(x.lstrip()) for _, x in lines if x.strip()), default=0)
    return [(number, written[indent:]) for number, written in lines]
