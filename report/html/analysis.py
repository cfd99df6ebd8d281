"""The page of the main job: the answer, what to fix, and then the explorer."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import accumulate

from ...basics.metrics import short_kernel_name
from ...basics.units import UNKNOWN, format_bytes, format_flops, format_time, quantity, ratio
from ...results import Analysis, Theory
from ...results.detail import FindingDetail, OpDetail, RunDetail, SourceLine
from ...results.search import SearchAnalysis
from ...texts import first_few, has_text, text
from ..analysis import analysis_blocks
from ..cells import share, source_of, table
from ..dispatch import blocks_of
from ..document import Block, Table
from ..search import next_step_blocks, ranking_blocks
from .bars import Bar, bars_markup
from .causes import cause_colors, cause_name
from .chart import INK, Chart, main_chart
from .explorer import Explorer, Selection
from .findings import card, panel, title_of
from .ladder import ladder_markup
from .markup import Markup, prose, tag
from .memory import is_flat, memory_chart
from .page import Part, markup_of, parts_of
from .roofline import Point, charted_flops, ideal_points, roofline_chart

_FIRST_FINDINGS, _FINDINGS_SHOWN = 3, 5
_OPS_NAMED = 12
_NOTABLE_SHARE, _MUCH_UNEXPLAINED = 0.02, 0.25


@parts_of.register
def search_parts(search: SearchAnalysis) -> Iterator[Part]:
    yield from ranking_blocks(search, complete=True)
    if search.status == "ok":
        yield from analysis_parts(search, analysis_blocks)
    yield from next_step_blocks(search, complete=True)


@parts_of.register
def analysis_parts(
    analysis: Analysis, in_words: Callable[..., Iterable[Block]] = blocks_of
) -> Iterator[Part]:
    """The terminal's report gives the title, and the remarks that are in no picture."""
    bare = analysis.model_copy(update={"findings": [], "ledger": [], "steps": [], "ops": []})
    title, headline, *remarks = in_words(bare, complete=True)
    yield title
    if analysis.status == "failed":
        yield from (headline, *remarks)
        return
    explorer = _explorer(analysis)
    details = explorer.runs[0].findings
    yield tag("section", _tiles(analysis), class_="tiles")
    attainable_ns = None if _gaps_in_the_ideal(analysis) else analysis.attainable_ns
    ladder = ladder_markup(analysis, details, attainable_ns)
    pictures = tag("div", _ledger(analysis, explorer.colors), ladder)
    yield tag("div", tag("section", _findings(analysis, details)), pictures, class_="answer")
    roofline = _roofline(analysis, explorer)
    if explorer.ops or analysis.findings or roofline:
        selections = [*_of_findings(analysis, details), *_of_ledger(analysis, explorer)]
        yield explorer.markup(selections, roofline, text("page.hint"))
    if analysis.steps and analysis.steps_fit is not False:
        yield replace(_steps(analysis), title=text("chart.steps"))
    if not is_flat(analysis.memory_timeline) and (chart := memory_chart(analysis.memory_timeline)):
        yield chart.markup()
    if remarks:
        yield tag("section", tag("h2", text("page.remarks")), map(markup_of, remarks))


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


def _gaps_in_the_ideal(analysis: Analysis) -> list[str]:
    """Why the ideal and the attainable time are not those of the whole step."""
    shares = {
        "lacks-work": (unknown := analysis.unknown_work_share or 0) >= _NOTABLE_SHARE and unknown,
        "covers-part": (covered := analysis.steps_time_share or 1) < 0.5 and covered,
    }
    return [text(f"page.{key}", share=share(100 * part)) for key, part in shares.items() if part]


def _tiles(analysis: Analysis) -> Iterator[Markup]:
    def tile(key: str, time_ns: float | None, *notes: str | None, doubt: str = "") -> Markup:
        shown = format_time(time_ns) if time_ns else text("page.unknown")
        return tag(
            "div",
            tag("h2", text(f"page.{key}")),
            tag("b", shown),
            tag("p", prose(" ".join(filter(None, notes)))),
            doubt and tag("p", doubt, class_="doubt"),
            class_=f"tile {key}",
        )

    time_ns, measured = analysis.time_ns, analysis.measured
    source = measured.timing if analysis.time_source == "measured" else analysis.time_source
    is_idle = time_ns and (measured.period_ns or 0) > (1 + _NOTABLE_SHARE) * time_ns
    period = text("page.period", time=format_time(measured.period_ns)) if is_idle else None
    doubt = text("page.time-is-partial") if analysis.time_is_partial else ""
    said = text(f"page.time-{source or 'device'}") if time_ns else None
    yield tile("takes", time_ns, said, period, doubt=doubt)
    if not (ideal_ns := analysis.ideal_ns):
        yield tile("could-take", None, text("page.no-ideal"))
        return
    said = _gaps_in_the_ideal(analysis)
    is_comparable = not said and source != "host"
    said += [text("page.device-assumed", device=analysis.device)] * analysis.device_assumed
    if attainable_ns := analysis.attainable_ns:
        times = (time_ns or 0) / attainable_ns
        faster = text("page.faster", ratio=times) if is_comparable and times >= 1.05 else None
        yield tile("could-take", attainable_ns, faster, text("page.by-fixes"), doubt=" ".join(said))
    doubt = text("page.same-doubt") if attainable_ns and said else " ".join(said)
    yield tile("ideal", ideal_ns, text("page.by-peaks"), doubt=doubt)


def _findings(analysis: Analysis, details: list[FindingDetail]) -> Iterator[Markup]:
    major = [finding for finding in analysis.findings if finding.severity != "note"]
    yield tag("h2", text("page.what-to-fix"))
    if not analysis.alarms:
        has_verdict = analysis.ledger and analysis.ledger[0].time_ns is not None
        key = ("no-alarm" if major else "nothing-found") if has_verdict else "no-verdict"
        rest = ratio(analysis.ledger[-1].time_ns, analysis.time_ns) if has_verdict else None
        key = "much-unexplained" if (rest or 0) > _MUCH_UNEXPLAINED else key
        yield tag("p", text(f"page.{key}", share=share(100 * (rest or 0))), class_="verdict")
    folded: list[Markup] = []
    for number, (finding, detail) in enumerate(zip(analysis.findings, details, strict=True), 1):
        is_first = finding.is_alarm or any(finding is each for each in major[:_FIRST_FINDINGS])
        made = card(number, finding, detail, analysis.time_ns, is_brief=not is_first)
        if number <= _FINDINGS_SHOWN or finding.severity != "note":
            yield made
        else:
            folded.append(made)
    if folded:
        yield tag("details", tag("summary", text("page.smaller", count=len(folded))), folded)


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
    return bars_markup(text("chart.ledger"), bars)


def _of_findings(analysis: Analysis, details: list[FindingDetail]) -> Iterator[Selection]:
    for number, (finding, detail) in enumerate(zip(analysis.findings, details, strict=True), 1):
        name, content = f"{number}. {title_of(finding)}", panel(number, finding, detail)
        yield Selection(f"finding-{number}", name, content, detail.ops or None, detail.is_idle_time)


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
