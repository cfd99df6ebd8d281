"""The model's answer: the time to expect beside the floor, and where that time goes."""

from collections.abc import Iterator

from ..basics.units import format_bytes, format_flops, format_time, ratio
from ..results import Theory, TheoryReport
from ..texts import text
from .cells import device_label, share
from .document import Block, Paragraph, Table, Title, folded
from .fits import fit_verdict, memory_blocks
from .workload import throughput_line, workload_paragraph

_STEPS_SHOWN, _SCOPES_SHOWN = 12, 60


def expected_blocks(report: TheoryReport, *, complete: bool) -> Iterator[Block]:
    total, throughput = report.theory, report.throughput
    yield Title(device_label(report.hardware, report.device_assumed))
    if throughput:
        yield workload_paragraph(throughput)
    headline = text(
        "expected.headline",
        time=format_time(total.attainable_time_ns),
        floor=format_time(total.min_time_ns),
        bound=text(f"expected.{total.min_time_bound}"),
        ratio=ratio(total.attainable_time_ns, total.min_time_ns) or 1,
    )
    rates = [throughput_line(throughput)] if throughput else []
    yield Paragraph([headline, *rates, *fit_verdict(report)], "bold")
    yield Paragraph(
        [text("expected.meaning"), *filter(None, [report.hardware.attainable_note])], "dim"
    )
    if report.attainable_notes:
        yield Paragraph(report.attainable_notes)
    if report.scopes:
        yield _by_scope(report, complete=complete)
        hints = [text("workload.hint")] if throughput and not complete else []
        yield Paragraph([text("expected.scope-floors"), *hints], "dim")
    elif len(report.steps) > 1:
        yield _by_step(report, complete=complete)
        if any(step.theory.min_time_ns == 0 for step in report.steps):
            yield Paragraph([text("expected.hidden")], "dim")
    if total.link_bytes:
        size, time = format_bytes(total.link_bytes), format_time(total.link_time_ns)
        yield Paragraph([text("expected.collectives", size=size, time=time)])
    if complete or throughput or total.fits is False:
        yield from memory_blocks(report)


def flops_cell(theory: Theory) -> str:
    return format_flops(theory.flops).removesuffix("FLOP").rstrip()


def _header(first: str, *others: str) -> list[str]:
    return [text(f"expected.{key}") for key in (first, "attainable", "share", "ideal", *others)]


def _times(part: Theory, total: Theory) -> list[str]:
    return [
        format_time(part.attainable_time_ns),
        share(ratio(part.attainable_time_ns, total.attainable_time_ns, 100)),
        format_time(part.min_time_ns),
    ]


def _by_step(report: TheoryReport, *, complete: bool) -> Table:
    """Where they are too many to show, the costliest come first."""
    steps = report.steps
    if len(steps) > _STEPS_SHOWN and not complete:
        steps = sorted(steps, key=lambda step: -(step.theory.attainable_time_ns or 0))
    rows = [[step.name, *_times(step.theory, report.theory)] for step in steps]
    return folded(Table(_header("step"), rows, {1, 2, 3}), None if complete else _STEPS_SHOWN)


def _by_scope(report: TheoryReport, *, complete: bool) -> Table:
    sends = ["sent"] * bool(report.theory.link_bytes)

    def row(path: str, theory: Theory) -> list[str]:
        return [
            "  " * path.count("/") + path.rpartition("/")[2],
            *_times(theory, report.theory),
            flops_cell(theory),
            format_bytes(theory.hbm_bytes),
            *(format_bytes(theory.link_bytes) if theory.link_bytes else "" for _ in sends),
        ]

    header = _header("scope", "flops", "hbm", *sends)
    rows = [row(scope.name, scope.theory) for scope in report.scopes]
    table = Table(header, rows, set(range(1, len(header))), totals=1)
    table.depths = [scope.name.count("/") for scope in report.scopes] if complete else []
    folded(table, None if complete else _SCOPES_SHOWN)
    table.rows.append(row(text("report.total"), report.theory))
    return table
