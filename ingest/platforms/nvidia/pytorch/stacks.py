"""From the spans around a launch: its operator, its scope, its pass and the user's line."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from ....exports.ranges import marks_a_step
from .events import DeviceEvent, Span, Trace

_WHOLE = re.compile(
    r"aten::(_scaled_dot_product_(?!attention_math)\w+|_(flash|efficient|cudnn)_attention_\w+"
    r"|embedding(_dense_backward)?|index_select|_index_put_impl_"
    r"|nll_loss\w*_backward|sort|topk|_fft_\w+|_cudnn_rnn\w*"
    r"|_?linalg_(\w+_ex|svd|eigh|qr|solve_triangular))$"
    r"|_?flash_attn\w*::"
)
"""Operators whose work is all that they launch, through whichever others."""
_CONVOLUTION = re.compile(r"aten::\w*conv(olution|_depthwise|_transpose|_dilated|\dd)")
_STATES_A_CONVOLUTION = ("aten::convolution", "aten::_convolution", "aten::convolution_backward")
_BACKWARD = "autograd::engine::evaluate_function"
_NO_OPERATOR = re.compile(
    rf"{_BACKWARD}|Torch-Compiled Region|CompiledFunction|Optimizer\.|record_param_comms"
    r"|ProfilerStep#"
)
_NO_SCOPE = re.compile(r"## Call CompiledFxGraph|(nccl|gloo):|<class ")
_OPTIMIZER = re.compile(r"Optimizer\.|aten::_(foreach|amp|fused_(ada|sgd))")
GRADIENT = "torch::autograd::AccumulateGrad"


class Context(NamedTuple):
    scope: str = ""
    phase: str | None = None
    source_line: str | None = None


def outward(span: Span | None) -> Iterator[Span]:
    while span:
        yield span
        span = span.parent


class Stacks:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._threads = {thread: _nested(spans) for thread, spans in trace.spans.items()}
        self._forward: dict[int, Span] = {}
        numbered = (s for spans in self._threads.values() for s in spans if s.sequence is not None)
        for span in numbered:
            # Operators share a number until one of them makes a node. Each thread counts its own.
            if not any(map(_is_backward, outward(span))):
                self._forward[span.sequence or 0] = span

    def outermost(self, thread: str) -> Iterator[Span]:
        """A thread's operators that no other operator called, and its annotations."""
        for span in self._threads.get(thread, ()):
            if span.kind == "annotation" or (
                span.kind == "operator" and not any(map(_is_operator, outward(span.parent)))
            ):
                yield span

    def around(self, event: DeviceEvent) -> Span | None:
        """The innermost span. Some versions repeat the correlation as the external id."""
        call = self._trace.calls.get(event.correlation)
        named = self._trace.by_external_id.get(event.external_id) if event.external_id else None
        spans = self._threads.get(call.thread) if call else None
        if not call or not spans:
            return named
        is_named = named and _is_operator(named) and event.external_id != event.correlation
        if named and is_named and named.start_ns <= call.start_ns <= named.end_ns:
            return named
        before = bisect_right(spans, call.start_ns, key=lambda span: span.start_ns)
        last = spans[before - 1] if before else None
        return next((span for span in outward(last) if span.end_ns > call.start_ns), None)

    def context(self, innermost: Span | None) -> Context:
        stack = list(outward(innermost))
        node = next((span for span in stack if _is_backward(span)), None)
        if not node:
            if any(_OPTIMIZER.match(span.name) for span in stack):
                return _context(stack, "other")
            return _context(stack, "forward" if any(map(_is_operator, stack)) else None)
        # Autograd numbers operators only while gradients are on, as they are in a checkpoint.
        if any(span.sequence is not None for span in stack[: stack.index(node)]):
            return _context(stack, "recompute")
        forward = self._forward.get(node.sequence) if node.sequence is not None else None
        return _context(list(outward(forward)) or stack, "backward")


def operator_of(innermost: Span | None) -> Span | None:
    """The operator that states the work: `aten::addmm` within `aten::linear`."""
    operators = [span for span in outward(innermost) if _is_operator(span)]
    if whole := [span for span in operators if _WHOLE.match(span.name)]:
        return whole[-1]
    if operators and _CONVOLUTION.match(operators[0].name):
        return next((s for s in operators[::-1] if s.name in _STATES_A_CONVOLUTION), operators[0])
    return next(iter(operators), None)


def _nested(spans: list[Span]) -> list[Span]:
    """In order, each with its parent. A step is not nested, as it starts inside a call."""
    ordered = [span for span in spans if not marks_a_step(span.name)]
    ordered.sort(key=lambda span: (span.start_ns, -span.end_ns))
    previous = None
    for span in ordered:
        span.parent = next((s for s in outward(previous) if s.end_ns > span.start_ns), None)
        previous = span
    return ordered


def _is_operator(span: Span) -> bool:
    return span.kind == "operator" and not _NO_OPERATOR.match(span.name)


def _is_backward(span: Span) -> bool:
    return span.is_backward_node or span.name.startswith((_BACKWARD, GRADIENT))


def _context(stack: list[Span], phase: str | None) -> Context:
    names = [
        span.name.partition(", ")[0]
        for span in reversed(stack)
        if span.kind in ("module", "annotation") and not _NO_SCOPE.match(span.name)
    ]
    lines = (span.name if span.kind == "frame" else span.source_line for span in stack)
    return Context("/".join(names), phase, next(filter(None, lines), None))
