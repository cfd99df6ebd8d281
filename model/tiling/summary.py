"""A plan as a result."""

import math

from ...basics.shapes import Array, round_up
from ...basics.units import NS_PER_S
from ...results.tiling import AxisTiling, BlockSpec, Tiling
from ..table import limit
from .plan import Plan

_MIB = 1 << 20


def _mxu_ns(plan: Plan) -> float:
    """At the peak, and with no block computed twice."""
    return sum(w.flops / w.mxu_flops_per_s for w in plan.nest.works if w.mxu_flops_per_s) * NS_PER_S


def tensor_bytes(plan: Plan) -> int:
    """Each input and output once."""
    windows = (plan.nest.windows[at] for at in plan.copied)
    sizes = {(w.name, w.role): Array(w.dtype, w.dims).logical_bytes * w.share for w in windows}
    return math.ceil(sum(sizes.values()))


def roofline_ns(plan: Plan) -> float:
    core = plan.core
    vector_flops = sum(work.flops for work in plan.nest.works if not work.mxu_flops_per_s)
    vpu_ns = vector_flops / (core.lanes * core.sublanes * core.vector_alus * core.cycles_per_ns)
    return max(_mxu_ns(plan), max(vpu_ns, tensor_bytes(plan) / core.hbm_bytes_per_ns) / core.count)


def tiling_of(plan: Plan) -> Tiling:
    nest, core = plan.nest, plan.core
    specs: list[BlockSpec] = []
    hbm_bytes = 0
    for at in sorted(plan.copied, key=lambda at: nest.windows[at].role):
        window, level = nest.windows[at], plan.window_levels[at]
        transfers = math.prod(plan.grid[: level + 1]) if level >= 0 else plan.cores_used
        hbm_bytes += transfers * plan.block_bytes[at]
        specs.append(
            BlockSpec(
                tensor=window.name,
                role="input" if window.role == "input" else "output",
                dtype=window.dtype,
                shape=list(window.dims),
                block_shape=list(plan.window_blocks[at]),
                index_map=[
                    nest.axes[a].name if a is not None and a in plan.order else None
                    for a in window.axes
                ],
                transfers=transfers,
                passes=transfers * math.prod(plan.window_blocks[at]) / math.prod(window.dims),
                stated_shape=list(window.stated_dims) if window.stated_dims else None,
            )
        )
    wanted_bytes = round_up(math.ceil(plan.vmem_bytes * limit("vmem_limit_margin")) + _MIB, _MIB)
    return Tiling(
        axes=[
            AxisTiling(
                name=a.name,
                size=a.size,
                block=n,
                is_reduction=a.is_reduction,
                whole_for=a.whole_for,
            )
            for a, n in zip(nest.axes, plan.blocks, strict=True)
        ],
        grid=list(plan.grid),
        grid_axes=[nest.axes[at].name for at in plan.order],
        tiles=math.prod(plan.grid),
        block_specs=specs,
        accumulator_shapes=[list(plan.window_blocks[at]) for at in plan.accumulators],
        online_softmax=plan.is_online,
        vmem_bytes=plan.vmem_bytes,
        vmem_limit_bytes=min(wanted_bytes, core.vmem_bytes),
        hbm_bytes=hbm_bytes,
        reread_factor=hbm_bytes / tensor_bytes(plan),
        dma_per_tile_ns=plan.dma_ns / plan.tiles,
        compute_per_tile_ns=plan.compute_ns / plan.tiles,
        pipeline_balance=plan.dma_ns / (plan.compute_ns or math.inf),
        bottleneck="HBM_BW" if plan.dma_ns > plan.compute_ns else "COMPUTE",
        bundles_per_tile=round(sum(plan.bundles_by_level.values())),
        peak_vector_registers=plan.peak_registers,
        vector_registers=core.figures.vector_registers,
        spills_per_tile=plan.spills,
        time_ns=plan.time_ns,
        efficiency_pct=100 * roofline_ns(plan) / plan.time_ns,
        mxu_utilization_pct=100 * _mxu_ns(plan) / plan.time_ns,
    )
