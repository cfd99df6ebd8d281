"""A whole model: its throughput, and its time by scope."""

from collections.abc import Iterator

from ..basics.units import format_bytes, format_count, format_flops, format_time, ratio
from ..results import Theory, TheoryReport
from ..results.workload import Throughput
from ..texts import text
from .cells import share
from .document import Block, Paragraph, Table, folded

_SCOPES_SHOWN = 60


def throughput_blocks(throughput: Throughput) -> Iterator[Block]:
    rates = text(
        "workload.rates",
        tokens=format_count(throughput.tokens_per_s),
        per_chip=format_count(ratio(throughput.tokens_per_s, throughput.chips)),
        most=format_count(throughput.max_tokens_per_s),
    )
    mfu = [text("workload.mfu", mfu=share(throughput.mfu_pct))] if throughput.mfu_pct else []
    yield Paragraph([" · ".join([rates, *mfu])], "bold")

    model = [throughput.name, throughput.phase and text(f"workload.{throughput.phase}")]
    if throughput.parameters:
        model.append(text("workload.parameters", count=_billions(throughput.parameters)))
    if throughput.active_parameters and throughput.active_parameters != throughput.parameters:
        model.append(text("workload.active", count=_billions(throughput.active_parameters)))
    step = [text("workload.tokens", tokens=throughput.tokens)]
    if throughput.sequences:
        step.append(text("workload.batch", sequences=throughput.sequences))
    if throughput.mesh:
        mesh = ",".join(f"{axis}={size}" for axis, size in throughput.mesh.items())
        step.append(text("workload.mesh", mesh=mesh, chips=throughput.chips))
    yield Paragraph([" · ".join(filter(None, words)) for words in (model, step) if any(words)])


def _billions(count: int) -> str:
    return f"{count / 1e9:,.2f} B" if count >= 1e9 else f"{count / 1e6:.1f} M"


def scopes_table(report: TheoryReport, *, complete: bool) -> Table:
    def row(label: str, theory: Theory) -> list[str]:
        return [
            label,
            format_time(theory.attainable_time_ns),
            share(ratio(theory.attainable_time_ns, report.theory.attainable_time_ns, 100)),
            format_flops(theory.flops).removesuffix("FLOP").rstrip(),
            format_bytes(theory.hbm_bytes),
            format_bytes(theory.link_bytes) if theory.link_bytes else "",
            theory.bound or "",
        ]

    def indented(name: str) -> str:
        return "  " * name.count("/") + name.rpartition("/")[2]

    columns = ("scope", "attainable", "share", "flops", "hbm", "sent", "bound")
    header = [text(f"workload.{column}") for column in columns]
    rows = [row(indented(scope.name), scope.theory) for scope in report.scopes]
    table = folded(Table(header, rows, set(range(1, 6))), None if complete else _SCOPES_SHOWN)
    table.rows.append(row(text("report.total"), report.theory))
    table.totals = 1
    table.depths = [scope.name.count("/") for scope in report.scopes] if complete else []
    return table
