"""What the tiling search proposes, for the fixes that are about blocks."""

from collections.abc import Iterable, Sequence

from ...basics.units import format_bytes, format_time
from ...model import Hardware
from ...model.tiling.core import core_of
from ...model.tiling.from_steps import Nests
from ...model.tiling.nest import Axis, Nest, Window, Work
from ...model.tiling.search import best_plan
from ...model.tiling.summary import tiling_of
from ...results.analysis import Action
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
_NEED_NO_BLOCKS = {"round-trip.fix-barrier", "busy-mxu.fix"}
_ABOUT_BLOCKS = {"change-blocks", "reduce-live-values", "reuse-data"}
_MAX_STEPS_IN_A_KERNEL = 32
_BLOCKS_SHOWN = 4


def block_label(dims: Sequence[int]) -> str:
    return "×".join(map(str, dims))


def blocks_listing(specs: Iterable[BlockSpec]) -> str:
    return listing((_label(spec.tensor, spec.block_shape) for spec in specs), _BLOCKS_SHOWN)


def _label(tensor: str, dims: Sequence[int]) -> str:
    return text("quote.block", block=block_label(dims), tensor=tensor)


def blocks_advice(case: Case, candidate: CandidateFinding, action: Action) -> tuple[str, Action]:
    """Sentences for the fix, and the action, with a kernel's present blocks and better ones."""
    op = candidate.ops[0] if candidate.ops else None
    sentences, present = "", op and op.is_users_kernel and _present(op)
    if present:
        action = action | {"present": present}
    if proposal := _for_the_steps(case, candidate):
        tiling, time_ns = proposal
        action = action | {"proposed": proposed(tiling.grid, tiling.block_specs, tiling)}
        sentences = text(
            "quote.blocks",
            blocks=blocks_listing(tiling.block_specs),
            grid=tuple(tiling.grid),
            time=format_time(time_ns),
            vmem=format_bytes(tiling.vmem_bytes),
        )
        sentences += text("quote.online") * tiling.online_softmax
    if present and action["kind"] in _ABOUT_BLOCKS:
        labels = (_label(block["tensor"], block["block_shape"]) for block in present["blocks"])
        blocks, grid = listing(labels, _BLOCKS_SHOWN), tuple(present["grid"])
        sentences += text("present.blocks", blocks=blocks, grid=grid)
    return sentences, action


def windowed(op: Op) -> list[Access]:
    """A kernel's inputs that come in blocks, then its results."""
    return sorted((a for a in op.accesses if a.window), key=lambda access: access.is_write)


def _present(op: Op) -> Action:
    """Empty for a kernel that makes its own copies."""
    assert op.kernel
    blocks = [
        {
            "tensor": access.buffer.name,
            "role": "output" if access.is_write else "input",
            "block_shape": list(access.window.block.dims),
        }
        for access in windowed(op)
        if access.window
    ]
    return {"grid": list(op.kernel.grid), "blocks": blocks} if blocks else {}


def proposed(grid: Sequence[int], specs: Iterable[BlockSpec], tiling: Tiling) -> Action:
    blocks = [
        spec.model_dump(include={"tensor", "role", "block_shape"})
        | ({"transpose_to": spec.shape} if spec.stated_shape else {})
        for spec in specs
    ]
    return {
        "grid": list(grid),
        "blocks": blocks,
        "vmem_limit_bytes": tiling.vmem_limit_bytes,
        "online_softmax": tiling.online_softmax,
    }


def _for_the_steps(case: Case, candidate: CandidateFinding) -> tuple[Tiling, float] | None:
    """The best blocks for its steps as one kernel, and their time, if that is shorter."""
    is_users = bool(candidate.ops) and all(op.is_users_kernel for op in candidate.ops)
    is_about_blocks = candidate.rule in _OF_THE_STEPS or (
        candidate.rule in _OF_A_KERNEL and is_users
    )
    core = case.hardware and core_of(case.hardware)
    if not (is_about_blocks and case.steps and case.hardware and core) or case.shards > 1:
        return None
    members = case.steps_of(candidate.ops) if candidate.ops else range(len(case.step_theories))
    if not 0 < len(members) <= _MAX_STEPS_IN_A_KERNEL or candidate.fix in _NEED_NO_BLOCKS:
        return None
    nest = Nests(case.steps, case.hardware).tiled(members)
    if not (nest and nest.is_exact and (plan := best_plan(nest, core)).fits):
        return None
    time_ns = plan.time_ns * case.step(members[0]).repeat
    if time_ns >= (sum(case.op_times_ns.get(op, 0) for op in candidate.ops) or case.time_ns):
        return None
    return tiling_of(plan), time_ns


def better_blocks(
    op: Op, hardware: Hardware
) -> tuple[list[int], dict[Access, BlockSpec], Tiling] | None:
    """The search on a Pallas call's own grid, whose axes it can shorten. It needs no steps."""
    accesses = windowed(op)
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
