"""Gives an op the work that its Mosaic body, its LLO schedule or the timeline states.

Where no branch or loop of the body depends on data, the body's count stands.
Otherwise a declared `CostEstimate` replaces the count, unless it only repeats the top of a library
kernel's range or exceeds it. Splash attention gets the blocks that its mask keeps, where an HLO
proto holds that mask or its operands list the blocks. Its declared cost is used even if it counts
no mask, with a warning, unless the mask is known to hide more than half. Its attainable time counts
only the blocks kept.
"""

import math
from collections import defaultdict
from dataclasses import replace

from ....basics.shapes import HBM, Array
from ....basics.units import format_quantity
from ....model.costs import Dot
from ....model.costs.formulas import matmul
from ....store import Row
from ....texts import text
from ..program import Kernel, Loop, Op, Operand, OpKind, Window
from ..scopes import stem_of

_PIPELINE_STAGES = 2
"""The grid loop runs this many extra turns, to fill and drain its pipeline."""
_SAME_WITHIN, _WORTH_SAYING = 0.05, 1.5
"""Of a kernel's declared FLOPs, over those that were counted."""
_CAUSAL_SHARE = 0.5


def add_kernel_work(op: Op, row: Row, inputs: list[Operand], outputs: list[Operand]) -> None:
    """The pipeline moves a block whenever its index changes, which the HLO does not show."""
    steps = math.prod(row["grid"])
    windows = [
        Window(Array(w["dtype"], tuple(w["block"])), w["pipelined"], w["transfers"], w["axes"])
        for w in row["windows"]
    ]
    mean_trips = row["vector_flops"] / steps / (row["written_vector_flops"] or math.inf)
    op.kernel = Kernel(row["grid"], max(mean_trips, 1), row["generated"])
    if row["exact"] or op.family is None:
        _take_arithmetic(op, row)
    # Scalars that are prefetched come first among the operands, and have no window.
    operands = [(*operand, False) for operand in inputs] + [(*out, True) for out in outputs]
    described = list(zip(windows, row["windows"], strict=True))
    for (window, stated), (buffer, array, is_write) in zip(
        described, operands[-len(described) :], strict=False
    ):
        if array.memory_space != HBM or array.elements <= 1:
            continue
        if window.pipelined:
            passes = (window.transfers or steps) * window.block.elements / array.elements
            if window.transfers is None:  # the index depends on data, so repeats cannot be counted
                passes, op.exact = min(passes, 1), False
            op.add_access(buffer, array, passes * op.runs, is_write=is_write).window = window
        for key, is_written in (("dma_read_bytes", False), ("dma_written_bytes", True)):
            if stated[key] and array.logical_bytes:
                passes = stated[key] / array.logical_bytes
                op.add_access(buffer, array, passes * op.runs, is_write=is_written)


def _take_arithmetic(op: Op, row: Row) -> None:
    """The body's own count replaces what the cost library gave for the kernel's name."""
    dots: list[Dot] = []
    for stated in row["matmuls"]:
        batch, m, n, k = (stated[key] for key in ("batch", "m", "n", "k"))
        dtypes = stated["lhs_dtype"], stated["rhs_dtype"]
        dots.append(matmul(batch, m, n, k, dtypes, stated["precision"]))
        dots[-1].flops *= stated["count"] * op.runs
    _narrow_mask(op, sum(dot.flops for dot in dots) / (op.mxu_flops or 1))
    op.dots, op.vpu_flops = dots, row["vector_flops"] * op.runs
    op.exact, op.least_share = row["exact"], 1


def apply_block_mask(op: Op, row: Row, live_share: float) -> None:
    """The body was counted as if no step of its grid were skipped."""
    _take_arithmetic(op, row)
    _scale_arithmetic(op, live_share)


def apply_block_list(op: Op, row: Row, blocks: int, declared: float | None) -> list[str]:
    """For attention whose grid is as long as a list of blocks. Returns what must be said.

    Published MFUs count a causal mask's hidden half, so an author's figure that does so stands.
    """
    if not (sizes := op.attention) or len(row["windows"]) < 2:
        return []
    queries, keys = (math.prod(window["block"]) / sizes.head_dim for window in row["windows"][:2])
    share = min(blocks * queries * keys / (sizes.queries * sizes.keys), 1)
    if share == 1:  # a mask that is made at run time has room for every block
        return check_declared_flops(op, declared) if declared else []
    is_unmasked = abs((declared or 0) * op.runs / (op.mxu_flops or 1) - 1) < _SAME_WITHIN
    if not is_unmasked or share < _CAUSAL_SHARE:
        _scale_arithmetic(op, share)
        return []
    op.least_share = 1
    _narrow_mask(op, share)
    return [text("costs.declared-dense", op=stem_of(op.name), share=f"{100 * share:.3g} %")]


def _scale_arithmetic(op: Op, factor: float) -> None:
    for dot in op.dots:
        dot.flops *= factor
    op.vpu_flops *= factor
    op.least_share = 1
    _narrow_mask(op, factor)


def _narrow_mask(op: Op, share: float) -> None:
    if op.attention and 0 < share < 1:
        op.attention = replace(op.attention, visible_share=op.attention.visible_share * share)


def check_declared_flops(op: Op, declared: float) -> list[str]:
    """Holds the author's figure against the body's or the library's. Returns what must be said.

    A count that is exact stands. One that depends on data gives way to the author's.
    """
    if not op.mxu_flops:
        return []
    counted = op.mxu_flops / op.runs
    with_vector = counted + op.vpu_flops / op.runs  # authors may or may not include this
    ratio = declared / min(max(declared, counted), with_vector)
    if abs(ratio - 1) < _SAME_WITHIN:
        if op.attention and op.least_share < _CAUSAL_SHARE:
            op.least_share = 1  # such a floor would leave nearly all of the attention out
            return [text("costs.declared-unmasked", op=stem_of(op.name))]
        return []
    is_range = op.least_share < 1
    if op.exact:
        note = "costs.declared-differs" if op.kernel else None
    elif is_range and ratio > 1:
        note = "costs.declared-impossible"
    else:
        note = None if is_range else "costs.declared-used"
        _scale_arithmetic(op, declared / counted)
    if note is None or 1 / _WORTH_SAYING < ratio < _WORTH_SAYING:
        return []
    figures = {"declared": declared, "counted": counted}
    shown = {name: format_quantity(flops, "flops") for name, flops in figures.items()}
    return [text(note, op=stem_of(op.name), **shown)]


def add_stated_work(op: Op, flops: float | None, bytes_accessed: float | None) -> None:
    """For an op that we cannot see into: the cost that its author or the profile states."""
    op.cost_known = flops is not None
    op.exact = not (op.is_opaque and op.cost_known)  # what an author declares is often wrong
    if op.kind in (OpKind.MATMUL, OpKind.KERNEL) and flops:
        op.dots = [Dot(flops * op.runs, dtypes=tuple(b.array.dtype for b in op.inputs[:2]))]
    elif op.kind is OpKind.VECTOR:
        op.vpu_flops = (flops or 0) * op.runs
    # Where less is accessed than the operands hold, the op reads or writes parts of them.
    held_bytes = sum(buffer.array.logical_bytes for buffer in op.inputs + op.outputs)
    if bytes_accessed and bytes_accessed < held_bytes:
        op.scale_traffic(bytes_accessed / held_bytes)


def add_schedule(op: Op, rows: list[Row]) -> None:
    """Weights each loop by its trips, as if every `pl.when` were taken."""
    steps = math.prod(op.kernel.grid) if op.kernel else 1
    inner_trips = op.kernel.mean_trips if op.kernel else 1
    by_loop: dict[int, list[Row]] = defaultdict(list)
    for row in rows:
        by_loop[row["loop"]].append(row)
    for slots in by_loop.values():
        trips: list[int | None] | None = slots[0]["trips"]
        if trips is None:
            runs = steps * (inner_trips if slots[0]["loop"] else 1)
            op.exact &= inner_trips == 1
        elif trips and steps > 1 and (trips[0] or steps) - steps in range(_PIPELINE_STAGES + 1):
            runs = steps * math.prod(inner or inner_trips for inner in trips[1:])
        else:
            runs = math.prod(count or inner_trips for count in trips)
        used = {row["slot"]: row["used"] for row in slots}
        capacity = {row["slot"]: row["capacity"] for row in slots if row["capacity"]}
        op.schedule.append(Loop(runs, slots[0]["bundles"], used, capacity))
