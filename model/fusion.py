"""Each step with the one before it: whether they can fuse, what that saves, and whether it pays."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from ..basics.units import format_bytes, format_time
from ..results import Theory
from ..results.tiling import Advice, FusionPair
from ..texts import first_few, text
from .dataflow import hbm_bytes_per_step, values_of
from .devices import Hardware
from .steps import Steps
from .table import limit, theory_table
from .tiling.kernels import Kernel, Planner
from .tiling.nest import Nest
from .tiling.summary import roofline_ns, tiling_of

_NAMES_SHOWN = 4


def fusion_pairs(
    steps: Steps, theories: Sequence[Theory], hardware: Hardware
) -> dict[int, FusionPair]:
    """By the second step. Neighbours that share no tensor are left out, unless declared fused."""
    values, count = values_of(steps.steps), len(steps.steps)
    alone_bytes = hbm_bytes_per_step(values, range(count), [step.repeat for step in steps.steps])
    saved_bytes: dict[int, int] = defaultdict(int)
    for value in values:
        for before, after in pairwise([value.producer, *value.readers]):
            if after and before == after - 1:
                size_bytes = value.read_bytes([after])
                if before != value.producer:
                    size_bytes = min(size_bytes, value.read_bytes([after - 1]))
                is_only_use = value.is_intermediate and len(value.readers) == 1
                never_written = before == value.producer and is_only_use
                saved_bytes[after] += size_bytes * (1 + never_written)

    def time_ns(members: Sequence[int], less_bytes: int = 0) -> float:
        return max(
            sum(theories[at].mxu_time_ns or 0 for at in members),
            sum(theories[at].vpu_time_ns or 0 for at in members),
            sum(theories[at].link_time_ns or 0 for at in members),
            hardware.hbm_time_ns(sum(alone_bytes[at] for at in members) - less_bytes),
        )

    pairs: dict[int, FusionPair] = {}
    for at, (first, second) in enumerate(pairwise(steps.steps), start=1):
        if not (second.fusable_with_prev or (at in saved_bytes and first.repeat == second.repeat)):
            continue
        row = theory_table()["fusion"].get(first.family, {})
        fusable, pressure = row.get(second.family, ("no", None))
        saved = saved_bytes[at] * second.repeat
        pairs[at] = FusionPair(
            first=first.name,
            second=second.name,
            declared=second.fusable_with_prev,
            fusable=fusable,
            register_pressure=pressure,
            saved_bytes=saved,
            saved_ns=max(time_ns([at - 1]) + time_ns([at]) - time_ns([at - 1, at], saved), 0),
        )
    return pairs


def against_the_table(pairs: dict[int, FusionPair], steps: Steps) -> Iterator[Advice]:
    for at, pair in pairs.items():
        made = {tensor.name for tensor in steps.steps[at - 1].outputs}
        is_chained = any(tensor.name in made for tensor in steps.steps[at].inputs)
        if pair.declared and is_chained and pair.fusable == "no" and pair.register_pressure:
            names = [pair.first, pair.second]
            yield _advice("fusion-against-table", names, first=pair.first, second=pair.second)


def judge_fusions(
    pairs: dict[int, FusionPair], kernels: Sequence[Kernel], planner: Planner
) -> Iterator[Advice]:
    """Fills in what the tiling search knows of each pair."""
    for kernel in kernels:
        for at in kernel.members[1:]:
            pairs[at].fits_vmem = True if kernel.plan.nest.is_exact else None
    for kernel in planner.too_large:
        for at in kernel.members[1:]:
            pairs[at].fits_vmem = pairs[at].fits_vmem or False
        nest = kernel.plan.nest
        yield _advice(
            "fusion-too-large",
            [work.name for work in nest.works],
            needed=format_bytes(kernel.plan.vmem_bytes),
            capacity=format_bytes(planner.core.vmem_bytes),
            why=_whole_axis(nest),
        )
    for first, second in pairwise(kernels):
        pair = pairs.get(second.members[0])
        is_adjacent = first.members[-1] + 1 == second.members[0]
        if not pair or pair.declared or not is_adjacent or planner.is_exhausted:
            continue
        plan = planner.plan([*first.members, *second.members])
        if not plan.nest.is_exact:
            continue
        pair.fits_vmem, repeat = plan.fits, planner.steps[second.members[0]].repeat
        if not plan.fits:
            continue
        apart_ns, fused_ns = (
            repeat * (first.plan.time_ns + second.plan.time_ns),
            repeat * plan.time_ns,
        )
        pair.gain_ns = apart_ns - fused_ns
        if pair.gain_ns > limit("fusion_min_gain") * apart_ns:
            pair.fused_tiling = tiling_of(plan)
            yield _advice(
                "fusion-would-pay",
                [work.name for work in plan.nest.works],
                second=pair.second,
                apart=format_time(apart_ns),
                fused=format_time(fused_ns),
                blocks=pair.fused_tiling.blocks_label,
                vmem=format_bytes(plan.vmem_bytes),
                how=text("advice.online")
                if plan.is_online
                else text("advice.by-hand")
                if pair.fusable != "yes"
                else "",
            )


def costly_fusions(kernels: Sequence[Kernel], planner: Planner) -> Iterator[Advice]:
    """Those that force such small blocks that two kernels are faster."""
    for kernel in kernels:
        plan, why = kernel.plan, _whole_axis(kernel.plan.nest)
        is_suspect = why and len(kernel.members) > 1 and plan.nest.is_exact
        if not is_suspect or plan.time_ns < 2 * roofline_ns(plan) or planner.is_exhausted:
            continue
        halves, repeat = planner.halves(kernel), planner.steps[kernel.members[0]].repeat
        apart_ns = sum(half.plan.time_ns for half in halves)
        is_faster = apart_ns < (1 - limit("fusion_min_gain")) * plan.time_ns
        if is_faster and all(half.plan.fits for half in halves):
            yield _advice(
                "fusion-costs",
                [work.name for work in plan.nest.works],
                second=halves[1].plan.nest.works[0].name,
                apart=format_time(repeat * apart_ns),
                fused=format_time(repeat * plan.time_ns),
                why=why,
            )


def _whole_axis(nest: Nest) -> str:
    """A sentence on the longest axis that cannot be cut, if there is one."""
    axis = max((a for a in nest.axes if a.whole_for), key=lambda a: a.size, default=None)
    if not axis:
        return ""
    return text("advice.whole-axis", step=axis.whole_for, axis=axis.name, size=axis.size)


def _advice(key: str, names: list[str], **values: object) -> Advice:
    wording = text(f"advice.{key}", steps=first_few(names, _NAMES_SHOWN), **values)
    return Advice(id=key, steps=names, text=wording)
