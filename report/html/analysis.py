"""The page of the main job: the answer, what to fix, and then the explorer."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate

from ...basics.metrics import short_kernel_name
from ...basics.units import UNKNOWN, format_bytes, format_flops, format_time, quantity, ratio
from ...results import Analysis, Theory
from ...results.detail import FindingDetail, OpDetail, RunDetail, SourceLine
from ...results.exports import ExportAnalysis
from ...results.search import SearchAnalysis
from ...texts import first_few, has_text, text
from ..analysis import other_figures, verdict
from ..cells import cause_name, share, source_of, table
from ..document import Bullets, Paragraph, Table, Title
from ..exports import kernel_blocks
from ..first_screen import (
    first_things,
    lacks_work,
    limits_of_the_times,
    listed_findings,
    prices_idle_time,
    times,
    title,
    title_of,
)
from ..search import next_step_blocks, ranking_blocks
from .bars import Bar, bars_markup
from .causes import cause_colors
from .chart import INK, Chart, main_chart
from .explorer import Explorer, Selection
from .findings import card, panel
from .ladder import ladder_markup
from .markup import Markup, prose, tag
from .memory import is_flat, memory_chart
from .page import Part, parts_of
from .roofline import Point, charted_flops, ideal_points, roofline_chart

_FINDINGS_SHOWN = 5
_OPS_NAMED = 12


@parts_of.register
def search_parts(search: SearchAnalysis) -> Iterator[Part]:
    yield from ranking_blocks(search, complete=True)
    if search.status == "ok":
        yield from analysis_parts(search)
    yield from next_step_blocks(search, complete=True)


@parts_of.register
def analysis_parts(analysis: Analysis) -> Iterator[Part]:
    tool = [analysis.tool] if isinstance(analysis, ExportAnalysis) else []
    yield Title(" · ".join([title(analysis).text, *tool]))
    if analysis.status == "failed":
        yield Paragraph([text("report.failed", error=analysis.error)], "bold red")
        return
    analysis = _numbered_as_in_the_terminal(analysis)
    explorer = _explorer(analysis)
    details = explorer.runs[0].findings
    yield tag("section", _tiles(analysis), class_="tiles")
    if limits := list(limits_of_the_times(analysis)):
        yield tag("p", "* ", prose(" ".join(limits)), class_="doubt")
    attainable_ns = None if lacks_work(analysis) else analysis.attainable_ns
    ladder = ladder_markup(analysis, details, attainable_ns)
    pictures = tag("div", _ledger(analysis, explorer.colors), ladder)
    yield tag("div", tag("section", _findings(analysis, details)), pictures, class_="answer")
    roofline = _roofline(analysis, explorer)
    if explorer.ops or analysis.findings or roofline:
        selections = [*_of_findings(analysis, details), *_of_ledger(analysis, explorer)]
        yield explorer.markup(
            selections, roofline, text("page.hint" if explorer.ops else "page.hint-no-ops")
        )
    if analysis.steps and analysis.steps_fit is not False:
        yield replace(_steps(analysis), title=text("chart.steps"))
    if not is_flat(analysis.memory_timeline) and (chart := memory_chart(analysis.memory_timeline)):
        yield chart.markup()
    if isinstance(analysis, ExportAnalysis):
        for block in kernel_blocks(analysis, complete=True):
            yield replace(block, title=text("page.kernels")) if isinstance(block, Table) else block
    remarks = {"other-figures": list(other_figures(analysis)), "sharpen": analysis.missing_inputs}
    yield from (Bullets(text(f"report.{key}"), lines) for key, lines in remarks.items() if lines)


def _numbered_as_in_the_terminal(analysis: Analysis) -> Analysis:
    """It numbers no notes, so here they come last."""
    listed = {*map(id, listed_findings(analysis))}
    order = sorted(
        range(len(analysis.findings)), key=lambda at: id(analysis.findings[at]) not in listed
    )
    detail = analysis.detail
    detail = detail and replace(detail, findings=[detail.findings[at] for at in order])
    findings = [analysis.findings[at] for at in order]
    return analysis.model_copy(update={"findings": findings, "detail": detail})


@main_chart.register
def analysis_roofline(analysis: Analysis) -> Chart | None:
    return None if analysis.status == "failed" else _roofline(analysis, _explorer(analysis))


def _explorer(analysis: Analysis) -> Explorer:
    colors = cause_colors(line.cause for line in analysis.ledger)
    return Explorer([analysis.detail or _plain_detail(analysis)], colors)


def _plain_detail(analysis: Analysis) -> RunDetail:
    """What the result itself says of its ops, where no detail was asked for."""
    ops = [
        OpDetail(
            op.name,
            short_kernel_name(op.name),
            op.kind if has_text(f"page-kind.{op.kind}") else "other",
            tuple((op.scope or "").split("/")[:-1]),
            op.scope,
            op.source_line,
            op.occurrences,
            op.compiled.time_ns if op.measured_time_ns is None else op.measured_time_ns,
            op.compiled.mxu_flops or op.compiled.flops,
            op.compiled.hbm_bytes,
            attainable_ns=op.attainable_time_ns,
        )
        for op in analysis.ops
    ]
    named: dict[str, list[int]] = defaultdict(list)
    for at, op in enumerate(ops):
        named[op.name].append(at)
    findings = [
        FindingDetail(
            [at for name in finding.ops for at in named[name]],
            [SourceLine(finding.source_line, 1, len(finding.ops))] * bool(finding.source_line),
            own_ns=finding.cost_ns or 0,
        )
        for finding in analysis.findings
    ]
    return RunDetail(analysis.hardware, ops, findings)


def _source(analysis: Analysis) -> str:
    is_measured = analysis.time_source == "measured"
    return source_of(
        (analysis.measured.timing or "device") if is_measured else analysis.time_source
    )


def _tiles(analysis: Analysis) -> Iterator[Markup]:
    is_doubted = any(limits_of_the_times(analysis))
    for kind, name, time_ns, meaning in times(analysis):
        is_marked = is_doubted and kind in ("attainable", "ideal")
        mark = tag("span", "*", class_="doubt") if is_marked else None
        figure = tag("b", format_time(time_ns) if time_ns else text("page.unknown"), mark)
        yield tag(
            "div",
            tag("h2", name),
            figure,
            tag("p", prose(meaning) if time_ns else text("page.see-below")),
            class_=f"tile {kind}",
        )


def _findings(analysis: Analysis, details: list[FindingDetail]) -> Iterator[Markup]:
    first, listed = len(first_things(analysis)), len(listed_findings(analysis))
    cards = [
        card(
            at + 1,
            finding,
            detail,
            analysis,
            is_brief=at >= (first or min(listed, 1)) and not finding.is_alarm,
        )
        for at, (finding, detail) in enumerate(zip(analysis.findings, details, strict=True))
    ]
    shown = max(listed, _FINDINGS_SHOWN)
    yield tag("h2", text("page.what-to-fix" if first else "page.findings"))
    yield from cards[:shown]
    if folded := cards[shown:]:
        yield tag("details", tag("summary", text("page.smaller", count=len(folded))), folded)
    if not cards:
        has_verdict = analysis.ledger and analysis.ledger[0].time_ns is not None
        key = "nothing-found" if has_verdict else "no-verdict"
        yield tag("p", text(f"page.{key}"), class_="verdict")


def _ledger(analysis: Analysis, colors: dict[str, str]) -> Markup | None:
    lines = [(line.cause, line.time_ns) for line in analysis.ledger if line.time_ns is not None]
    if len(lines) < 2 or not (total_ns := analysis.time_ns):
        return None
    starts_ns = accumulate((time_ns for _, time_ns in lines), initial=0.0)
    bars = [
        Bar(
            cause_name(cause),
            start_ns,
            time_ns,
            colors[cause],
            f"{format_time(time_ns)} · {share(100 * time_ns / total_ns)}",
            f"cause-{cause}",
        )
        for (cause, time_ns), start_ns in zip(lines, starts_ns, strict=False)
    ]
    notes = (tag("p", prose(line), class_="note") for line in verdict(analysis))
    return bars_markup(text("chart.ledger"), bars, *notes)


def _of_findings(analysis: Analysis, details: list[FindingDetail]) -> Iterator[Selection]:
    for number, (finding, detail) in enumerate(zip(analysis.findings, details, strict=True), 1):
        name, content = f"{number}. {title_of(finding)}", panel(number, finding, detail)
        is_idle = prices_idle_time(finding) and not detail.ops
        yield Selection(f"finding-{number}", name, content, detail.ops or None, is_idle)


def _of_ledger(analysis: Analysis, explorer: Explorer) -> Iterator[Selection]:
    def has_rest(op: OpDetail) -> bool:
        rest_ns = (op.time_ns or 0) - sum(op.costs_ns.values()) - (op.attainable_ns or 0)
        return rest_ns > 0.1 * (op.time_ns or 0)

    for line in (line for line in analysis.ledger if line.time_ns is not None):
        cause, name = line.cause, cause_name(line.cause)
        own = [(n, f) for n, f in enumerate(analysis.findings, 1) if f.cause == cause and f.cost_ns]
        if cause in ("ideal", "practical-limit"):
            ops = explorer.where(lambda op: op.flops)
        elif cause == "unexplained":
            ops = explorer.where(has_rest)
        else:
            ops = sorted({at for n, _ in own for at in explorer.runs[0].findings[n - 1].ops})
        parts = [
            Bar(
                f"{n}. {title_of(f)}",
                0,
                f.cost_ns or 0,
                explorer.colors[cause],
                format_time(f.cost_ns),
                f"finding-{n}",
            )
            for n, f in own
        ]
        content = (
            tag("h3", f"{name}: {format_time(line.time_ns)}"),
            bars_markup(text("page.made-of"), parts) if parts else _arithmetic(analysis, cause),
        )
        yield Selection(f"cause-{cause}", name, content, ops or None)


def _arithmetic(analysis: Analysis, cause: str) -> Iterator[Markup]:
    theory = analysis.theory
    times_ns = {
        "time": analysis.time_ns,
        "ideal": analysis.ideal_ns,
        "attainable": analysis.attainable_ns,
        "others": sum(line.time_ns or 0 for line in analysis.ledger if line.cause != cause),
        "matmuls": theory.mxu_time_ns,
        "memory": theory.min_hbm_time_ns,
        "links": theory.min_link_time_ns,
    }
    figures = {name: format_time(time_ns) for name, time_ns in times_ns.items()}
    figures |= {"flops": format_flops(theory.mxu_flops), "size": format_bytes(theory.min_hbm_bytes)}
    keys = [cause, "links"] if cause == "ideal" and theory.min_link_time_ns else [cause]
    for key in filter(has_text, (f"page.why-{key}" for key in keys)):
        yield tag("p", prose(text(key, **figures)))


def _roofline(analysis: Analysis, explorer: Explorer) -> Chart | None:
    """The whole is drawn at the FLOPs that the math needs, so that wasted work is no gain."""
    if not analysis.hardware:
        return None
    theory = analysis.theory if analysis.steps_fit is not False else Theory()
    wholes = ideal_points(theory, analysis.ideal_ns)
    flops = charted_flops(theory) or analysis.compiled.flops
    known_bytes = analysis.measured.hbm_bytes or analysis.compiled.hbm_bytes
    if flops and analysis.time_ns and (size_bytes := known_bytes or theory.min_hbm_bytes):
        name = _source(analysis) if known_bytes else text("chart.no-bytes", name=_source(analysis))
        wholes.append(Point(name, flops, size_bytes, analysis.time_ns, INK, "square"))
    title, ops = text("chart.roofline", device=analysis.device), [*explorer.points()]
    return roofline_chart(title, analysis.hardware, theory, wholes, ops if ops[1:] else [])


def _steps(analysis: Analysis) -> Table:
    rows: list[list[str]] = []
    for group in analysis.groups:
        time_ns = group.measured.time_ns or group.compiled.time_ns
        times_ns = group.measured.time_ns, group.theory.min_time_ns, group.compiled.time_ns
        over = ratio(time_ns, group.theory.min_time_ns)
        rows.append(
            [
                ", ".join(group.steps),
                *map(format_time, times_ns),
                quantity(f"{over:,.1f}×", over) if over else UNKNOWN,
                *map(format_bytes, (group.theory.min_hbm_bytes, group.compiled.hbm_bytes)),
                first_few([*map(short_kernel_name, group.ops)], _OPS_NAMED),
            ]
        )
    for step in (step for step in analysis.steps if step.group is None):
        time, size = format_time(step.theory.min_time_ns), format_bytes(step.theory.min_hbm_bytes)
        no_op = text("report.unmatched")
        rows.append([step.name, UNKNOWN, time, UNKNOWN, UNKNOWN, size, UNKNOWN, no_op])
    columns = ("step", "measured", "ideal", "compiled", "ratio", "bytes-needed", "bytes", "ops")
    return table(columns, rows, range(1, 7))
