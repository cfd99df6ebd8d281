"""Attention among the steps: scores, a softmax of them, and the matmuls that use them."""

from collections.abc import Iterator
from dataclasses import replace

from .costs.formulas import BACKWARD_MATMULS, FORWARD_MATMULS
from .costs.work import Attention
from .dataflow import Flow
from .flops import dot_of
from .op_types import NORMALIZATIONS
from .step_format import Step

_MAX_HEAD_DIM = 576
"""Multi-head latent attention's, the widest that known kernels take."""


def attentions_in(flow: Flow) -> Iterator[tuple[list[int], Attention]]:
    """The steps of each attention, and its sizes. `queries` counts the rows of all heads."""
    seen: set[tuple[int, int]] = set()
    for start, step in enumerate(flow.steps):
        scores = step.outputs[0].array.elements
        if not step.on_mxu or (start, scores) in seen:
            continue
        members = _sharing_arrays_of(flow, scores, start)
        seen.update((at, scores) for at in members)
        if attention := _as_attention([flow.steps[at] for at in members], scores):
            yield members, attention


def passes_of(attention: Attention) -> list[Attention]:
    """The kernels that run it. A function's gradient has both passes, which share their scores."""
    if attention.matmuls <= BACKWARD_MATMULS:
        return [attention]
    return [replace(attention, matmuls=count) for count in (FORWARD_MATMULS, BACKWARD_MATMULS)]


def _sharing_arrays_of(flow: Flow, elements: int, start: int) -> list[int]:
    """The steps that such arrays join to `start`. A matmul passes on only those it adds to."""
    found, pending = {start}, [start]
    while pending:
        at = pending.pop()
        step = flow.steps[at]
        if at != start and step.on_mxu and not _adds_to(step, flow.steps[start]):
            continue
        for value in flow.outputs_of(at) + (flow.inputs_of(at) if at != start else []):
            if value.tensor.array.elements == elements and value.producer is not None:
                pending += {value.producer, *value.readers} - found
                found.update(pending)
    return sorted(found)


def _adds_to(step: Step, first: Step) -> bool:
    return any(tensor.name == first.outputs[0].name for tensor in step.inputs[2:])


def _as_attention(steps: list[Step], scores: int) -> Attention | None:
    matmuls = [step for step in steps if step.on_mxu]
    # Latent attention adds a second product to its scores, which only makes the head wider.
    added = [step for step in matmuls[1:] if _adds_to(step, matmuls[0])]
    matmuls = [step for step in matmuls if not any(step is other for other in added)]
    mixes = [step for step in matmuls if step.outputs[0].array.elements != scores] or matmuls[1:]
    reductions = {step.op_type for step in steps if step.family == "reduce"}
    has_softmax = "softmax" in reductions or (reductions and not reductions & NORMALIZATIONS.keys())
    if not (has_softmax and mixes and 2 <= len(matmuls) <= FORWARD_MATMULS + BACKWARD_MATMULS):
        return None
    if any(step.family == "collective" or step.repeat != steps[0].repeat for step in steps):
        return None
    # The gradients of K and V sum over the queries of a whole group of heads.
    mix = min(mixes, key=lambda step: dot_of(step).k)
    head_dim, keys = sum(dot_of(step).k for step in (matmuls[0], *added)), dot_of(mix).k
    if not (0 < head_dim <= _MAX_HEAD_DIM and keys) or scores % keys:
        return None
    rows = scores // keys
    value_dim = mix.outputs[0].array.elements // rows
    if not 0 < value_dim <= _MAX_HEAD_DIM:
        return None
    share = min(step.visible_share for step in matmuls)
    dtype = matmuls[0].operand_dtypes[0]
    return Attention(1, 1, 1, rows, keys, head_dim, value_dim, dtype, share, len(matmuls))
