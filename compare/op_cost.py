"""How long an op keeps each unit busy, and how long the compiler expects it to take."""

from dataclasses import replace

from ..basics.units import NS_PER_S, ratio
from ..model import Hardware
from ..model.attainable import attainable_ns
from ..model.roofline import Load, link_time_ns
from ..model.tiling import core
from .sources import Dot, Loop, Op, OpKind, Program

SPILL_SLOTS = {"VSTORE": "VSTORE:SPILL", "VLOAD": "VLOAD:FILL"}
"""A slot, and the count of those among its uses that only save or restore a register."""
_ARITHMETIC_SLOTS = ("VALU", "EUP")


def mxu_fill(m: int, n: int, k: int, hardware: Hardware, *, can_swap: bool = False) -> float:
    """For [m,k]×[k,n]. XLA may swap the operands; Mosaic does as it is told."""
    size = hardware.per_core.mxu_size
    if not (size and m and n and k):
        return 1
    return max(core.mxu_fill(m, n, k, size), core.mxu_fill(n, m, k, size) if can_swap else 0)


def dot_fill(dot: Dot, op: Op, hardware: Hardware) -> float:
    return mxu_fill(dot.m, dot.n, dot.k, hardware, can_swap=op.kernel is None)


def dot_time_ns(dot: Dot, hardware: Hardware) -> float:
    """On a full MXU."""
    return dot.flops / hardware.mxu_flops_per_s(dot.dtypes, dot.precision) * NS_PER_S


def slot_bound(loop: Loop, *, with_spills: bool) -> float:
    """The fewest bundles that could hold the loop: its busiest slot's count."""

    def used(slot: str) -> int:
        return loop.used[slot] - (0 if with_spills else loop.used.get(SPILL_SLOTS.get(slot, ""), 0))

    slots = loop.capacity.keys() - SPILL_SLOTS.values()
    return max((used(slot) / loop.capacity[slot] for slot in slots), default=0)


def _kernel_cycles_ns(op: Op, cycles: float, hardware: Hardware) -> float:
    """A grid is shared among the cores of a device."""
    return hardware.cycles_time_ns(cycles * op.runs / hardware.cores_per_device) or 0


def load_of(op: Op, hardware: Hardware) -> Load:
    if op.known_load is None or op.known_load[0] is not hardware:
        op.known_load = hardware, _load(op, hardware)
    return op.known_load[1]


def _load(op: Op, hardware: Hardware) -> Load:
    mxu_ns = sum(dot_time_ns(dot, hardware) / dot_fill(dot, op, hardware) for dot in op.dots)
    vpu_ns = hardware.vpu_time_ns(op.vpu_flops + op.extra_vpu_slots) or 0
    if op.kernel and any(loop.capacity for loop in op.schedule):
        cycles = max(
            sum(
                loop.runs * loop.used[slot] / loop.capacity[slot]
                for loop in op.schedule
                if slot in loop.capacity
            )
            for slot in _ARITHMETIC_SLOTS
        )
        vpu_ns = _kernel_cycles_ns(op, cycles, hardware) or vpu_ns
    return Load(mxu_ns, vpu_ns, hardware.hbm_time_ns(op.hbm_bytes))


def attainable_op_ns(
    op: Op, hardware: Hardware, dots: list[Dot] | None = None, hbm_bytes: float | None = None
) -> float:
    """What a good kernel takes for all its runs. `dots` and `hbm_bytes` stand in for its own."""
    runs = op.runs or 1
    its_dots = op.dots if dots is None else dots
    attention = op.attention
    if attention and dots and dots[0].dtypes:
        attention = replace(attention, dtype=dots[0].dtypes[0])
    return runs * attainable_ns(
        hardware,
        dots=its_dots if runs == 1 else [replace(d, flops=d.flops / runs) for d in its_dots],
        vpu_flops=(op.vpu_flops + op.extra_vpu_slots) / runs,
        hbm_bytes=(op.hbm_bytes if hbm_bytes is None else hbm_bytes) / runs,
        attention=attention,
    )


def schedule_time_ns(op: Op, hardware: Hardware) -> float:
    """At one bundle a cycle."""
    return _kernel_cycles_ns(op, op.executed_bundles, hardware)


def _transfer_ns(op: Op, hardware: Hardware) -> float | None:
    if op.kind is OpKind.HOST_TRANSFER:
        return ratio(op.link_bytes, hardware.per_chip.host_bytes_per_s, NS_PER_S)
    return link_time_ns(op.link_bytes, hardware)


def has_compiler_estimate(op: Op) -> bool:
    return bool(op.estimated_cycles or (op.kernel and op.schedule))


def estimate_times(program: Program, hardware: Hardware) -> None:
    """Sets each op's `estimated_ns`. Ops run one after another; a transfer overlaps them."""
    elapsed_ns = link_free_ns = 0.0
    is_stated = any(map(has_compiler_estimate, program.ops))
    began_ns: dict[Op, float] = {}
    for op in program.ops:
        if op.kind in (OpKind.COLLECTIVE, OpKind.HOST_TRANSFER):
            start_ns = max(began_ns.get(op.started_at or op, elapsed_ns), link_free_ns)
            if transfer_ns := _transfer_ns(op, hardware):
                link_free_ns = start_ns + transfer_ns
                op.estimated_ns = max(0, link_free_ns - elapsed_ns)
            else:
                op.estimated_ns = None if op.link_bytes else 0
        elif op.kind is OpKind.TRANSFER:
            op.estimated_ns = 0
        elif (own_ns := _own_time_ns(op, hardware, is_stated=is_stated)) is not None:
            hidden_ns = elapsed_ns - began_ns.get(op.started_at or op, elapsed_ns)
            op.estimated_ns = max(0, own_ns - hidden_ns)
        began_ns[op] = elapsed_ns
        elapsed_ns += op.estimated_ns or 0


def _own_time_ns(op: Op, hardware: Hardware, *, is_stated: bool) -> float | None:
    """`is_stated` where the compiler gives estimates. With none, good kernels' rates serve."""
    load = load_of(op, hardware)
    if op.estimated_cycles and (stated_ns := hardware.cycles_time_ns(op.estimated_cycles)):
        # The estimate leaves out prefetches, and nothing beats the peaks.
        return max(stated_ns, load.hbm_ns, sum(dot_time_ns(dot, hardware) for dot in op.dots))
    if not op.cost_known:
        return max(op.steps_time_ns, load.hbm_ns) if op.steps_time_ns else None
    if not is_stated and any(load):
        return attainable_op_ns(op, hardware)
    return max(*load, schedule_time_ns(op, hardware) if op.kernel else 0)


def estimator_slack_ns(program: Program, hardware: Hardware, ideal_ns: float) -> float | None:
    """How far above this ideal the compiler's estimate would lie even for healthy ops."""
    slack = hardware.estimator_slack
    loads = [load_of(op, hardware) for op in program.ops if op.estimated_cycles]
    if not slack or not (roofline_ns := sum(map(max, loads))):
        return None
    healthy_ns = sum(
        max(slack.mxu * mxu_ns, vpu_ns, slack.hbm * hbm_ns) for mxu_ns, vpu_ns, hbm_ns in loads
    )
    return ideal_ns * (healthy_ns / roofline_ns - 1)
