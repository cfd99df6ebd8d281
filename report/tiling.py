"""The fusion table, each kernel's blocks, and the advice that follows from them."""

import keyword
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ..basics.units import UNKNOWN, format_bytes, format_count, format_percent, format_time
from ..results import TheoryReport
from ..results.tiling import BlockSpec, FusionPair, KernelTiling, Tiling
from ..texts import first_few, text
from .document import Block, Bullets, Code, Paragraph, Table, Title, folded

_KERNELS_SHOWN, _ROWS_SHOWN, _NAMES_SHOWN = 4, 8, 3


def _in_scope(steps: Sequence[str]) -> list[str]:
    """A step in the scope of the one before it goes by its own name."""
    scopes = ["", *(name[: name.rfind("/") + 1] for name in steps)]
    return [name.removeprefix(scope) for name, scope in zip(steps, scopes, strict=False)]


def kernel_name(steps: Sequence[str], runs: int = 1) -> str:
    return first_few(_in_scope(steps), _NAMES_SHOWN) + (f" ×{runs:,}" if runs > 1 else "")


def shown_kernels(report: TheoryReport, *, complete: bool) -> list[int]:
    """The costliest, and any with the user's blocks, in their order."""
    kernels = report.tiling
    ranked = sorted(
        range(len(kernels)),
        key=lambda at: (not kernels[at].pinned, -kernels[at].runs * kernels[at].best.time_ns),
    )
    return sorted(ranked if complete else ranked[:_KERNELS_SHOWN])


def kernel_blocks(report: TheoryReport, *, complete: bool) -> Iterator[Block]:
    if report.fusion:
        yield Title(text("fusion.title"))
        yield _fusion_table(report.fusion, complete=complete)
        yield Paragraph([text("fusion.legend")], "dim")
    if report.tiling:
        yield Title(text("tiling.kernels-title"))
        yield _kernels_table(report.tiling, complete=complete)
    if report.tiling and not report.show_tiling:
        yield Paragraph([text("tiling.hint")], "dim")


def _fusion_table(pairs: Sequence[FusionPair], *, complete: bool) -> Table:
    def answer(flag: bool | None) -> str:
        return UNKNOWN if flag is None else text("fusion.yes" if flag else "fusion.no")

    if not complete and len(pairs) > _ROWS_SHOWN + 1:
        pairs = sorted(pairs, key=lambda pair: -pair.saved_bytes)
    rows = [
        [
            " → ".join(_in_scope([pair.first, pair.second])),
            answer(pair.declared),
            text(f"fusion.{pair.fusable}"),
            text(f"fusion.{pair.register_pressure.replace(' ', '-')}")
            if pair.register_pressure
            else UNKNOWN,
            format_bytes(pair.saved_bytes),
            format_time(pair.saved_ns),
            answer(pair.fits_vmem),
        ]
        for pair in pairs
    ]
    header = [
        text(f"fusion.{key}")
        for key in ("pair", "declared", "fusable", "pressure", "saves", "time", "fits")
    ]
    return folded(Table(header, rows, {4, 5}), None if complete else _ROWS_SHOWN)


def _kernels_table(kernels: Sequence[KernelTiling], *, complete: bool) -> Table:
    if not complete and len(kernels) > _ROWS_SHOWN + 1:
        kernels = sorted(kernels, key=lambda kernel: -kernel.runs * kernel.best.time_ns)
    rows = [
        [
            kernel_name(kernel.steps, kernel.runs),
            kernel.best.blocks_label if kernel.structure_known else text("tiling.streamed"),
            format_count(kernel.best.tiles),
            format_time(kernel.best.time_ns),
            kernel.best.bottleneck,
        ]
        for kernel in kernels
    ]
    header = [
        text(f"tiling.{key}") for key in ("kernel", "best-blocks", "tiles", "time", "bottleneck")
    ]
    return folded(Table(header, rows, {2, 3}), None if complete else _ROWS_SHOWN)


def advice_blocks(report: TheoryReport, *, complete: bool) -> Iterator[Block]:
    """What concerns the fusion comes first, since it changes the kernels."""
    kernels = {tuple(kernel.steps) for kernel in report.tiling}
    of_kernel: dict[tuple[str, ...], list[str]] = defaultdict(list)
    of_fusion: list[str] = []
    for advice in report.advice:
        is_of_kernel = advice.id == "fusion-saves" or not advice.id.startswith("fusion")
        steps = tuple(advice.steps)
        (of_kernel[steps] if is_of_kernel and steps in kernels else of_fusion).append(advice.text)
    shown = of_fusion if complete else of_fusion[:_KERNELS_SHOWN]
    hidden = len(of_fusion) - len(shown)
    if shown:
        yield Bullets(text("fusion.heading"), shown)
    for at in shown_kernels(report, complete=complete):
        kernel = report.tiling[at]
        if lines := of_kernel.pop(tuple(kernel.steps), None):
            yield Bullets(text("tiling.advice-for", kernel=kernel_name(kernel.steps)), lines)
    if hidden := hidden + sum(map(len, of_kernel.values())):
        yield Paragraph([text("tiling.more-advice", count=hidden)], "dim")


def tiling_blocks(report: TheoryReport, *, complete: bool) -> Iterator[Block]:
    for at in shown_kernels(report, complete=complete):
        kernel = report.tiling[at]
        yield Title(text("tiling.title", kernel=kernel_name(kernel.steps, kernel.runs)))
        if not kernel.structure_known:
            yield Paragraph([text("tiling.unknown-structure")])
        yield _figures([kernel.best, *kernel.pinned])
        if kernel.structure_known:
            yield _pallas(kernel.best)
    proposed = [(pair, pair.fused_tiling) for pair in report.fusion if pair.fused_tiling]
    proposed.sort(key=lambda its: -(its[0].gain_ns or 0))
    for pair, tiling in proposed if complete else proposed[:1]:
        yield Title(text("tiling.if-fused", first=pair.first, second=pair.second))
        yield _figures([tiling])
        yield _pallas(tiling)


def _figures(tilings: Sequence[Tiling]) -> Table:
    def column(tiling: Tiling) -> dict[str, str]:
        reread = ", ".join(
            f"{s.tensor} {s.passes:.3g}×" for s in tiling.block_specs if s.passes > 1.05
        )
        return {
            "blocks": tiling.blocks_label,
            "tiles": format_count(tiling.tiles),
            "vmem": format_bytes(tiling.vmem_bytes),
            "traffic": format_bytes(tiling.hbm_bytes),
            "rereads": reread or text("tiling.none"),
            "dma-per-tile": format_time(tiling.dma_per_tile_ns),
            "compute-per-tile": format_time(tiling.compute_per_tile_ns),
            "balance": f"{tiling.pipeline_balance:.2f}",
            "registers": f"{tiling.peak_vector_registers:,} / {tiling.vector_registers}",
            "spills": format_count(tiling.spills_per_tile),
            "mxu": format_percent(round(tiling.mxu_utilization_pct)),
            "time": format_time(tiling.time_ns),
            "efficiency": format_percent(round(tiling.efficiency_pct)),
        }

    columns = [*map(column, tilings)]
    sizes = ",".join(f"{axis.name}={axis.size}" for axis in tilings[0].long_axes)
    rows = [[text(f"tiling.{key}"), *(its[key] for its in columns)] for key in columns[0]]
    return Table([sizes, text("tiling.best"), *[text("tiling.yours")] * (len(tilings) - 1)], rows)


def _pallas(tiling: Tiling) -> Code:
    names = {name: f"{name}_" if keyword.iskeyword(name) else name for name in tiling.grid_axes}

    def as_tuple(items: Sequence[object]) -> str:
        return f"({', '.join(map(str, items))}{',' * (len(items) == 1)})"

    def line(spec: BlockSpec) -> str:
        indices = as_tuple([names[axis] if axis else 0 for axis in spec.index_map])
        index_map = f"lambda {', '.join(names.values())}".rstrip() + f": {indices}"
        remark = spec.tensor
        if spec.stated_shape:
            remark = text("rates.transposed", tensor=spec.tensor, shape=as_tuple(spec.shape))
        return f"    pl.BlockSpec({as_tuple(spec.block_shape)}, {index_map}),  # {remark}"

    lines = [f"grid={as_tuple(tiling.grid)},"]
    for role, key in (("input", "in_specs"), ("output", "out_specs")):
        lines += [f"{key}=[", *(line(s) for s in tiling.block_specs if s.role == role), "],"]
    if shapes := tiling.accumulator_shapes:
        buffers = ", ".join(f"pltpu.VMEM({as_tuple(shape)}, jnp.float32)" for shape in shapes)
        remark = f"  # {text('tiling.statistics')}" if tiling.online_softmax else ""
        lines.append(f"scratch_shapes=[{buffers}],{remark}")
    limit_mib = tiling.vmem_limit_bytes >> 20
    lines.append(f"compiler_params=pltpu.CompilerParams(vmem_limit_bytes={limit_mib} << 20),")
    return Code(lines, "python")
