"""The attainable time of steps: the kernels that known libraries would make of them, priced.

Beyond the fusion that the steps declare:

- An elementwise step joins the kernel that makes its input. So does a reduction, unless that kernel
  is a matmul.
- A cast, a transpose or another elementwise kernel with only one reader joins that reader.
- Scores, their softmax and the matmuls that use them are one attention kernel, forward or backward,
  for heads of up to 576.
- Any other matmul passes its result through HBM.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..basics.units import format_time
from ..results import Theory
from ..texts import text
from .attainable import aligned_size, attainable_ns, misalignment_slowdown
from .attention_steps import attentions_in, passes_of
from .dataflow import Flow, hbm_bytes_per_step
from .devices import Hardware
from .flops import dot_of
from .step_format import Step
from .table import limit

_ODD_SIZES_NOTED = 3


def _kernel_numbers(flow: Flow, attentions: Sequence[list[int]]) -> list[int]:
    """For each step, a step that stands for its kernel."""
    steps = flow.steps
    first_of = {at: members[0] for members in attentions for at in members}
    kernels: list[int] = []
    families: dict[int, set[str]] = defaultdict(set)
    for at, step in enumerate(steps):
        latest = max((kernels[producer] for producer in flow.producers(at)), default=None)
        joins = {"elementwise": {"collective"}, "reduce": {"collective", "matmul"}}
        if first_of.get(at, at) != at:
            kernel = kernels[first_of[at]]
        elif at and step.fusable_with_prev:
            kernel = kernels[-1]
        elif latest is not None and step.family in joins and steps[latest].repeat == step.repeat:
            kernel = at if families[latest] & joins[step.family] else latest
        else:
            kernel = at
        kernels.append(kernel)
        families[kernel].add(step.family)

    # A cast, a transpose or a dequantisation is done as its only reader loads its operand.
    readers: dict[int, set[int]] = defaultdict(set)
    for value in flow.values:
        if value.producer is not None:
            readers[kernels[value.producer]].update(kernels[at] for at in value.readers)
    merged: dict[int, int] = {}
    for kernel in sorted(readers, reverse=True):
        others = readers[kernel] - {kernel}
        if families[kernel] == {"elementwise"} and len(others) == 1:
            (reader,) = others
            if (
                steps[reader].repeat == steps[kernel].repeat
                and steps[reader].family != "collective"
            ):
                merged[kernel] = merged.get(reader, reader)
    return [merged.get(kernel, kernel) for kernel in kernels]


def attainable_times_ns(
    steps: Sequence[Step],
    theories: Sequence[Theory],
    hardware: Hardware,
    shards: int = 1,
    *,
    with_misalignment: bool = False,
) -> list[float]:
    """Each step's share of its kernel's time, which is never below its share of the floor."""
    flow = Flow(steps)
    attentions = list(attentions_in(flow))
    kernels = _kernel_numbers(flow, [members for members, _ in attentions])
    traffic = hbm_bytes_per_step(flow.values, kernels, [step.repeat for step in steps])
    in_attention = {at for members, _ in attentions for at in members}
    passes_from = {members[0]: passes_of(attention) for members, attention in attentions}
    members_of: dict[int, list[int]] = defaultdict(list)
    for at, kernel in enumerate(kernels):
        members_of[kernel].append(at)

    def kernel_ns(members: list[int]) -> float:
        repeat = steps[members[0]].repeat
        plain = [at for at in members if at not in in_attention]
        dots = [
            dot_of(steps[at], (theories[at].mxu_flops or 0) / repeat)
            for at in plain
            if steps[at].on_mxu
        ]
        for dot in dots if with_misalignment else ():
            dot.flops *= misalignment_slowdown(hardware, dot)
        fused = [its for at in members for its in passes_from.get(at, ())]
        fused = [replace(its, queries=max(its.queries // shards, 1)) for its in fused]
        vpu_flops = sum(theories[at].vpu_flops or 0 for at in plain) / repeat
        hbm_bytes = sum(traffic[at] for at in members) / shards / repeat
        # An attention does not overlap other matmuls, so what shares its kernel comes on top.
        time_ns = attainable_ns(
            hardware,
            dots=dots,
            vpu_flops=vpu_flops,
            hbm_bytes=hbm_bytes,
            attention=fused[0] if fused else None,
        )
        time_ns += sum(attainable_ns(hardware, attention=its, launches=0) for its in fused[1:])
        time_ns += attainable_ns(hardware, dots=dots, launches=0) if fused else 0
        link_ns = sum(theories[at].min_link_time_ns or 0 for at in members)
        return max(repeat * time_ns, link_ns / hardware.rates.memory.efficiency)

    times_ns = [theory.min_time_ns or 0 for theory in theories]
    for members in members_of.values():
        above_floor_ns = max(kernel_ns(members) - sum(times_ns[at] for at in members), 0)
        weights = [_weight(theories[at], traffic[at] / shards, hardware) for at in members]
        total = sum(weights)
        for at, weight in zip(members, weights, strict=True):
            times_ns[at] += above_floor_ns * (weight / total if total else 1 / len(members))
    return times_ns


def _weight(theory: Theory, hbm_bytes: float, hardware: Hardware) -> float:
    units_ns = (theory.mxu_time_ns, theory.vpu_time_ns, theory.min_link_time_ns)
    return max(hardware.hbm_time_ns(hbm_bytes), *(time_ns or 0 for time_ns in units_ns))


def attainable_notes(
    steps: Sequence[Step], theories: Sequence[Theory], hardware: Hardware
) -> list[str]:
    """What the attainable time of these steps assumes, and the odd sizes that it pays for."""
    attentions = [members for members, _ in attentions_in(Flow(steps))]
    notes = [
        text("rates.as-attention", first=steps[members[0]].name, last=steps[members[-1]].name)
        for members in attentions
        if not all(steps[at].fusable_with_prev for at in members[1:])
    ]
    in_attention = {at for members in attentions for at in members}
    odd = {
        at: sizes
        for at, step in enumerate(steps)
        if step.on_mxu and at not in in_attention and (sizes := [*_odd_sizes(step, hardware)])
    }
    return notes[:1] + (_odd_size_notes(steps, theories, hardware, odd) if odd else [])


def _odd_sizes(step: Step, hardware: Hardware) -> Iterator[tuple[int, int]]:
    """Each with the size to use."""
    dot = dot_of(step)
    for size in sorted({dot.n, dot.k} - {0, 1}):
        if (aligned := aligned_size(hardware, size, step.operand_dtypes[0])) != size:
            yield size, aligned


def _odd_size_notes(
    steps: Sequence[Step],
    theories: Sequence[Theory],
    hardware: Hardware,
    odd: dict[int, list[tuple[int, int]]],
) -> list[str]:
    """Only of those that matter. A router's few columns cost next to nothing."""
    times_ns = [theory.attainable_time_ns or 0 for theory in theories]
    aligned_ns = attainable_times_ns(steps, theories, hardware)
    steps_with: dict[tuple[int, int], list[int]] = defaultdict(list)
    for at, sizes in odd.items():
        for pair in sizes:
            steps_with[pair].append(at)
    costs_ns = {
        pair: sum(times_ns[at] - aligned_ns[at] for at in its) for pair, its in steps_with.items()
    }
    return [
        text(
            "rates.odd-size",
            step=steps[steps_with[size, aligned][0]].name,
            size=size,
            aligned=aligned,
            time=format_time(cost_ns),
        )
        for (size, aligned), cost_ns in sorted(costs_ns.items(), key=lambda its: -its[1])
        if cost_ns > limit("misalignment_share") * sum(times_ns)
    ][:_ODD_SIZES_NOTED]
