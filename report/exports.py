"""The main job's report on another vendor's export: the usual one, with a table of kernels."""

import shlex
from collections.abc import Iterator

from ..basics.metrics import short_kernel_name, unit_of_metric
from ..basics.units import UNKNOWN, format_count, format_percent, format_quantity, format_time
from ..results.capture import CaptureResult
from ..results.exports import ExportAnalysis, KernelResult
from ..texts import text
from .analysis import analysis_blocks
from .dispatch import blocks_of
from .document import Block, Bullets, Paragraph, Table, Title

_ROWS_SHOWN, _METRICS_SHOWN, _NAME_WIDTH = 8, 3, 24


@blocks_of.register
def export_blocks(analysis: ExportAnalysis, *, complete: bool) -> Iterator[Block]:
    for block in analysis_blocks(_in_general_words(analysis), complete=complete):
        yield Title(f"{block.text} · {analysis.tool}") if isinstance(block, Title) else block
    yield from kernel_blocks(analysis, complete=complete)
    if analysis.missing_inputs:
        yield Bullets(text("report.sharpen"), analysis.missing_inputs)


def kernel_blocks(analysis: ExportAnalysis, *, complete: bool) -> Iterator[Block]:
    if analysis.kernels and (complete or analysis.theory_from != "operators"):
        yield _kernels(analysis, complete=complete)
    busy_pct = None if analysis.overview else analysis.metrics.get("busy_pct")
    lines = (
        [] if busy_pct is None else [text("export.busy", share=format_percent(round(busy_pct, 1)))]
    )
    if lines := lines + [
        line
        for kernel in analysis.kernels[: None if complete else 1]
        if (line := _details(analysis, kernel))
    ]:
        yield Paragraph(lines)


@blocks_of.register
def capture_blocks(result: CaptureResult, *, complete: bool) -> Iterator[Block]:
    if result.analysis:
        yield from export_blocks(result.analysis, complete=complete)
        yield Bullets(text("profiler.files"), result.raw_output_files)
    else:
        yield Bullets(text("profiler.commands"), [*map(shlex.join, result.commands)])


def _in_general_words(analysis: ExportAnalysis) -> ExportAnalysis:
    """Without C++'s names for kernels, or what is shown below."""
    changes = {
        "groups": [
            group.model_copy(update={"ops": [*map(short_kernel_name, group.ops)]})
            for group in analysis.groups
        ],
        "unmatched_ops": [*map(short_kernel_name, analysis.unmatched_ops)],
        "ops": analysis.ops if analysis.theory_from == "operators" else [],
        "missing_inputs": [],
    }
    return analysis.model_copy(update=changes)


def _metric(kernel: KernelResult, name: str) -> str:
    value = kernel.metrics.get(name)
    return format_quantity(
        value and round(value, 1 if name.endswith("_pct") else 3), unit_of_metric(name)
    )


def _by_name(kernels: list[KernelResult]) -> list[KernelResult]:
    """A kernel's shapes as one row: their sum, with the counters of the costliest."""
    named: dict[str, KernelResult] = {}
    for kernel in kernels:
        if (first := named.get(kernel.name)) is None:
            named[kernel.name] = kernel.model_copy()
        for key in ("occurrences", "time_ns", "share_pct") if first else ():
            if (value := getattr(kernel, key)) is not None:
                setattr(first, key, (getattr(first, key) or 0) + value)
    return sorted(named.values(), key=lambda kernel: -(kernel.share_pct or 0))


def _kernels(analysis: ExportAnalysis, *, complete: bool) -> Table:
    """A column that is empty throughout is left out."""
    listed = analysis.kernels if complete else _by_name(analysis.kernels)
    kernels = listed[: None if complete else _ROWS_SHOWN]
    metrics = [name for name in analysis.key_metrics if any(name in k.metrics for k in kernels)]
    columns = {
        text("export.kernel"): [
            short_kernel_name(k.name, 80 if complete else _NAME_WIDTH) for k in kernels
        ],
        text("export.shape"): [(complete and k.shape) or UNKNOWN for k in kernels],
        text("export.launches"): [format_count(k.occurrences) for k in kernels],
        text("report.time"): [format_time(k.time_ns) for k in kernels],
        text("report.share"): [
            format_percent(k.share_pct and round(k.share_pct, 1)) for k in kernels
        ],
        **{
            text(f"metric.{name}"): [_metric(k, name) for k in kernels]
            for name in metrics[:_METRICS_SHOWN]
        },
        text("export.limiter"): [k.limiter or UNKNOWN for k in kernels],
    }
    columns = {title: cells for title, cells in columns.items() if set(cells) != {UNKNOWN}}
    if all(kernel.occurrences == 1 for kernel in kernels):
        del columns[text("export.launches")]
    rows = [[*cells] for cells in zip(*columns.values(), strict=True)]
    if hidden := len(listed) - len(kernels):
        rows.append([text("report.more-rows", count=hidden), *[""] * (len(columns) - 1)])
    words = [text(f"export.{key}") for key in ("kernel", "shape", "limiter")]
    numeric = {at for at, title in enumerate(columns) if title not in words}
    return Table([*columns], rows, numeric)


def _details(analysis: ExportAnalysis, kernel: KernelResult) -> str:
    names = [name for name in analysis.key_metrics if name in kernel.metrics]
    figures = ", ".join(f"{text(f'metric.{name}')} {_metric(kernel, name)}" for name in names)
    return f"{short_kernel_name(kernel.name)}: {figures}" if len(names) > _METRICS_SHOWN else ""
