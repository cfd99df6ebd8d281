"""What the tiling search proposes, for the fixes that are about blocks."""

from collections.abc import Iterable, Sequence

from ...basics.units import format_bytes, format_time
from ...model import Hardware
from ...model.tiling.core import core_of
from ...model.tiling.from_steps import Nests
from ...model.tiling.nest import Axis, Nest, Window, Work
from ...model.tiling.search import best_plan
from ...model.tiling.summary import tiling_of
from ...results.tiling import BlockSpec, Tiling
from ...texts import text
from ..case import CandidateFinding, Case, listing
from ..sources import Access, Op

_OF_A_KERNEL = {
    "part-empty-mxu",
    "tiny-blocks",
    "pipeline-wait",
    "repeated-reads",
}
_OF_THE_STEPS = {
    "round-trip",
    "boundary-round-trip",
    "unfused-traffic",
    "extra-traffic",
    "idle-mxu",
}
"""Not the rules on spills, whose cause is a loop that the steps do not show."""
_MAX_STEPS_IN_A_KERNEL = 32
_BLOCKS_SHOWN = 4


def block_label(dims: Sequence[int]) -> str:
    return "×".join(map(str, dims))


def blocks_listing(specs: Iterable[BlockSpec]) -> str:
    labels = (text("quote.block", block=block_label(s.block_shape), tensor=s.tensor) for s in specs)
    return listing(labels, _BLOCKS_SHOWN)


def quoted_blocks(case: Case, candidate: CandidateFinding) -> str:
    """A sentence for the fix: the best blocks for its steps as one kernel, if faster."""
    is_users = bool(candidate.ops) and all(op.is_users_kernel for op in candidate.ops)
    is_about_blocks = candidate.rule in _OF_THE_STEPS or (
        candidate.rule in _OF_A_KERNEL and is_users
    )
    core = case.hardware and core_of(case.hardware)
    if not (is_about_blocks and case.steps and case.hardware and core) or case.shards > 1:
        return ""
    members = case.steps_of(candidate.ops) if candidate.ops else range(len(case.step_theories))
    if not 0 < len(members) <= _MAX_STEPS_IN_A_KERNEL or candidate.fix == "round-trip.fix-barrier":
        return ""
    nest = Nests(case.steps, case.hardware).tiled(members)
    if not (nest and nest.is_exact and (plan := best_plan(nest, core)).fits):
        return ""
    time_ns = plan.time_ns * case.step(members[0]).repeat
    if time_ns >= (sum(case.op_times_ns.get(op, 0) for op in candidate.ops) or case.time_ns):
        return ""
    tiling = tiling_of(plan)
    return (
        text(
            "quote.blocks",
            blocks=blocks_listing(tiling.block_specs),
            grid=tuple(tiling.grid),
            time=format_time(time_ns),
            vmem=format_bytes(tiling.vmem_bytes),
        )
        + text("quote.online") * tiling.online_softmax
    )


def better_blocks(
    op: Op, hardware: Hardware
) -> tuple[list[int], dict[Access, BlockSpec], Tiling] | None:
    """The search on a Pallas call's own grid, whose axes it can shorten. It needs no steps."""
    accesses = sorted((a for a in op.accesses if a.window), key=lambda access: access.is_write)
    core, nest = core_of(hardware), _nest_of(op, accesses, hardware)
    if not (core and nest and (plan := best_plan(nest, core)).fits):
        return None
    tiling = tiling_of(plan)
    if tiling.hbm_bytes >= sum(access.hbm_bytes for access in accesses) / op.runs:
        return None
    grid = [axis.size // axis.block for axis in tiling.axes]
    return grid, dict(zip(accesses, tiling.block_specs, strict=True)), tiling


def _nest_of(op: Op, accesses: list[Access], hardware: Hardware) -> Nest | None:
    """None where a block's index mixes grid axes, or the call has no pipelined result."""
    assert op.kernel
    grid, windows = op.kernel.grid, list[Window]()
    for access in accesses:
        assert access.window
        block = access.window.block
        behind = (access.window.axes + [[]] * len(block.dims))[: len(block.dims)]
        if any(len(axes) > 1 for axes in behind):
            return None
        axes = tuple(axes[0] if axes else None for axes in behind)
        dims = tuple(
            n if at is None else n * grid[at] for n, at in zip(block.dims, axes, strict=True)
        )
        role = "output" if access.is_write else "input"
        windows.append(Window(access.buffer.name, block.dtype, dims, axes, role))
    reads, writes = (
        tuple(at for at, a in enumerate(accesses) if a.is_write == flag) for flag in (False, True)
    )
    if not writes:
        return None
    every = frozenset(range(len(grid)))
    summed = every.difference(*(windows[at].axes for at in writes))
    rate = hardware.mxu_flops_per_s(op.dots[0].dtypes, op.dots[0].precision) if op.dots else None
    flops = (op.mxu_flops if op.dots else op.vpu_flops) / op.runs
    work = Work(op.name, flops, every, reads, writes, rate, reduced=summed)
    axes = (Axis(str(at), size, at in summed, in_blocks=True) for at, size in enumerate(grid))
    return Nest(tuple(axes), tuple(windows), (work,))
