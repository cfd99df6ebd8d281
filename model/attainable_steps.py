"""The attainable time of steps: the kernels that known libraries would make of them, priced."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..results import Theory
from ..texts import text
from .attainable import aligned_size, attainable_ns, misalignment_slowdown
from .costs.work import Attention, Dot
from .dataflow import Value, hbm_bytes_per_step, values_of
from .devices import Hardware
from .flops import contraction_sizes
from .indexing import indexing_of
from .op_types import CONVOLUTIONS, NORMALIZATIONS
from .step_format import Step

_MAX_HEAD_DIM = 576
"""Multi-head latent attention's, the widest that known kernels take."""
_MAX_ATTENTION_MATMULS = 7
_NOTED_SLOWDOWN, _ODD_SIZES_NOTED = 1.1, 3


class _Flow:
    """For each step, the values that it reads from other steps, and those that it makes."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps, self.values = steps, values_of(steps)
        self.reads: dict[int, list[Value]] = defaultdict(list)
        self.makes: dict[int, list[Value]] = defaultdict(list)
        for value in self.values:
            if value.producer is not None:
                self.makes[value.producer].append(value)
                for reader in value.readers:
                    self.reads[reader].append(value)

    def producers(self, at: int) -> list[int]:
        return [value.producer for value in self.reads[at] if value.producer is not None]

    def sharing_arrays_of(self, elements: int, start: int) -> list[int]:
        """The steps that such arrays join to `start`. A matmul passes none on."""
        found, pending = {start}, [start]
        while pending:
            at = pending.pop()
            is_end = at != start and self.steps[at].on_mxu
            for value in [] if is_end else self.makes[at] + (self.reads[at] if at != start else []):
                if value.tensor.array.elements == elements and value.producer is not None:
                    pending += {value.producer, *value.readers} - found
                    found.update(pending)
        return sorted(found)


def attentions_in(steps: Sequence[Step]) -> list[tuple[list[int], Attention]]:
    """The steps of each attention, and its sizes. `queries` counts the rows of all heads."""
    return list(_attentions(_Flow(steps)))


def _attentions(flow: _Flow) -> Iterator[tuple[list[int], Attention]]:
    """Scores, a softmax of them, and the matmuls that use them, forward or backward."""
    seen: set[tuple[int, int]] = set()
    for start, step in enumerate(flow.steps):
        scores = step.outputs[0].array.elements
        if not step.on_mxu or (start, scores) in seen:
            continue
        members = flow.sharing_arrays_of(scores, start)
        seen.update((at, scores) for at in members)
        if attention := _as_attention([flow.steps[at] for at in members], scores):
            yield members, attention


def _as_attention(steps: list[Step], scores: int) -> Attention | None:
    matmuls = [step for step in steps if step.on_mxu]
    mixes = [step for step in matmuls if step.outputs[0].array.elements != scores] or matmuls[1:]
    reductions = {step.op_type for step in steps if step.family == "reduce"}
    has_softmax = "softmax" in reductions or (reductions and not reductions & NORMALIZATIONS.keys())
    if not (has_softmax and mixes and 2 <= len(matmuls) <= _MAX_ATTENTION_MATMULS):
        return None
    if any(step.family == "collective" or step.repeat != steps[0].repeat for step in steps):
        return None
    # The gradients of K and V sum over the queries of a whole group of heads.
    mix = min(mixes, key=lambda step: _dot(step, 0).k)
    head_dim, keys = _dot(matmuls[0], 0).k, _dot(mix, 0).k
    if not (0 < head_dim <= _MAX_HEAD_DIM and keys) or scores % keys:
        return None
    rows = scores // keys
    value_dim = mix.outputs[0].array.elements // rows
    if not 0 < value_dim <= _MAX_HEAD_DIM:
        return None
    share = min(step.visible_share for step in matmuls)
    dtype = matmuls[0].operand_dtypes[0]
    return Attention(1, 1, 1, rows, keys, head_dim, value_dim, dtype, share, len(matmuls))


def _dot(step: Step, flops: float) -> Dot:
    dot = Dot(flops, dtypes=tuple(step.operand_dtypes), precision=step.precision)
    if step.op_type in CONVOLUTIONS:
        return dot
    indexing = indexing_of(step)
    if not indexing or len(indexing.inputs) < 2:
        return replace(dot, k=next(iter(contraction_sizes(step)), 0))
    sizes, result = indexing.sizes(step), set(indexing.outputs[0])
    left, right = set(indexing.inputs[0]), set(indexing.inputs[1])
    roles = (left & right & result, left - right, right - left, (left & right) - result)
    batch, m, n, k = (math.prod(sizes[label] for label in role if label) for role in roles)
    return replace(dot, batch=batch, m=m, n=n, k=k)


def _kernel_numbers(flow: _Flow, attentions: Sequence[list[int]]) -> list[int]:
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
    flow = _Flow(steps)
    attentions = list(_attentions(flow))
    kernels = _kernel_numbers(flow, [members for members, _ in attentions])
    traffic = hbm_bytes_per_step(flow.values, kernels, [step.repeat for step in steps])
    in_attention = {at for members, _ in attentions for at in members}
    attention_from = {members[0]: attention for members, attention in attentions}
    members_of: dict[int, list[int]] = defaultdict(list)
    for at, kernel in enumerate(kernels):
        members_of[kernel].append(at)

    def kernel_ns(members: list[int]) -> float:
        repeat = steps[members[0]].repeat
        plain = [at for at in members if at not in in_attention]
        dots = [
            _dot(steps[at], (theories[at].mxu_flops or 0) / repeat)
            for at in plain
            if steps[at].on_mxu
        ]
        for dot in dots if with_misalignment else ():
            dot.flops *= misalignment_slowdown(hardware, dot)
        fused = [attention_from[at] for at in members if at in attention_from]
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


def attainable_notes(steps: Sequence[Step], hardware: Hardware) -> list[str]:
    """What the attainable time of these steps assumes, and the odd sizes that it pays for."""
    attentions = [members for members, _ in _attentions(_Flow(steps))]
    notes = [
        text("rates.as-attention", first=steps[members[0]].name, last=steps[members[-1]].name)
        for members in attentions
        if not all(steps[at].fusable_with_prev for at in members[1:])
    ][:1]
    in_attention = {at for members in attentions for at in members}
    odd_sizes: dict[int, str] = {}
    for at, step in enumerate(steps):
        if not step.on_mxu or at in in_attention:
            continue
        if (slowdown := misalignment_slowdown(hardware, dot := _dot(step, 0))) < _NOTED_SLOWDOWN:
            continue
        for size in (dot.n, dot.k):
            aligned = aligned_size(hardware, size, step.operand_dtypes[0])
            figures = {"size": size, "aligned": aligned, "slowdown": slowdown}
            if size > 1 and aligned != size:
                odd_sizes.setdefault(size, text("rates.odd-size", step=step.name, **figures))
    return notes + [*odd_sizes.values()][:_ODD_SIZES_NOTED]
