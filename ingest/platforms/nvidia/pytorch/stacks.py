"""From the spans around a launch: its operator, its scope, its pass and the user's line."""

import re
from bisect import bisect_right
from collections.abc import Hashable, Iterator, Mapping
from functools import cached_property
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from ....exports.ranges import marks_a_step

SpanKind = Literal["operator", "annotation", "module", "frame"]
_WHOLE = re.compile(
    r"aten::(_scaled_dot_product_(?!attention_math)\w+|_(flash|efficient|cudnn)_attention_\w+"
    r"|embedding(_dense_backward)?|_embedding_bag(_backward)?|index_select|_index_put_impl_"
    r"|nll_loss\w*_backward|sort|topk|_fft_\w+|(_cudnn|miopen)_rnn\w*"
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
_START_NS, _END_NS = attrgetter("start_ns"), attrgetter("end_ns")


class Context(NamedTuple):
    scope: str = ""
    phase: str | None = None
    source_line: str | None = None


class Site:
    """An operator with its arguments, an annotation, a module's call or a user's function."""

    def __init__(
        self,
        name: str,
        kind: SpanKind,
        source_line: str | None = None,
        arguments: dict[str, Any] | None = None,
    ) -> None:
        self.name, self.kind, self.source_line = name, kind, source_line
        self.arguments = arguments = arguments or {}
        self.is_numbered = "Sequence number" in arguments
        self.is_step = marks_a_step(name)
        self.is_operator = kind == "operator" and not _NO_OPERATOR.match(name)
        self.is_backward = bool(arguments.get("Fwd thread id")) or name.startswith(
            (_BACKWARD, GRADIENT)
        )


class Stack:
    """A site within others. All spans that are nested alike share it, and what follows from it."""

    def __init__(self, site: Site, outer: "Stack | None" = None) -> None:
        self.site, self.outer = site, outer
        self.inner: dict[Stack, Stack] = {}
        self.node: Stack | None = self if site.is_backward else outer and outer.node
        """The innermost node of the backward pass."""
        is_called = bool(outer and outer.has_operator)
        self.has_operator: bool = is_called or site.is_operator
        self.is_outermost = site.kind == "annotation" or (site.kind == "operator" and not is_called)
        """An operator that no other operator called, or an annotation."""

    def outward(self) -> "Iterator[Stack]":
        stack = self
        while stack:
            yield stack
            stack = stack.outer

    @cached_property
    def operator(self) -> "Stack | None":
        """The one that states the work: `aten::addmm` within `aten::linear`."""
        operators = [stack for stack in self.outward() if stack.site.is_operator]
        if whole := [stack for stack in operators if _WHOLE.match(stack.site.name)]:
            return whole[-1]
        if operators and _CONVOLUTION.match(operators[0].site.name):
            stating = (s for s in operators[::-1] if s.site.name in _STATES_A_CONVOLUTION)
            return next(stating, operators[0])
        return next(iter(operators), None)

    @cached_property
    def context(self) -> Context:
        sites = [stack.site for stack in self.outward()]
        if self.node:
            # Autograd numbers operators only while gradients are on, as they are in a checkpoint.
            within = sites[: sites.index(self.node.site)]
            phase = "recompute" if any(site.is_numbered for site in within) else "backward"
        elif any(_OPTIMIZER.match(site.name) for site in sites):
            phase = "other"
        else:
            phase = "forward" if self.has_operator else None
        names = [
            site.name.partition(", ")[0]
            for site in reversed(sites)
            if site.kind in ("module", "annotation") and not _NO_SCOPE.match(site.name)
        ]
        line = next(filter(None, (site.source_line for site in sites)), None)
        return Context("/".join(names), phase, line)


class Span(Struct, eq=False):
    """One stay of a host thread at a site."""

    start_ns: int
    end_ns: int
    stack: Stack
    sequence: Hashable = None
    """Autograd's number, which a backward node shares with its forward operator."""
    parent: "Span | None" = None

    def enclosing(self, stack: Stack) -> "Span":
        span = self
        while span.stack is not stack and span.parent:
            span = span.parent
        return span


class Threads:
    def __init__(self, spans: Mapping[str, list[Span]]) -> None:
        self.spans = {thread: _nested(own) for thread, own in spans.items()}
        # Operators share a number until one of them makes a node. Each thread counts its own.
        self._forward = {
            span.sequence: span.stack
            for own in self.spans.values()
            for span in own
            if span.sequence is not None and not span.stack.node
        }

    def innermost(self, thread: str, at_ns: int) -> Span | None:
        spans = self.spans[thread]
        before = bisect_right(spans, at_ns, key=_START_NS)
        span = spans[before - 1] if before else None
        while span and span.end_ns <= at_ns:
            span = span.parent
        return span

    def context(self, span: Span) -> Context:
        """In the backward pass, the scope and the line are those of the forward operator."""
        stack = span.stack
        if not stack.node or stack.context.phase != "backward":
            return stack.context
        forward = self._forward.get(span.enclosing(stack.node).sequence, stack).context
        return Context(forward.scope, "backward", forward.source_line)


def _nested(spans: list[Span]) -> list[Span]:
    """In order, each with its parent. A step is not nested, as it starts inside a call."""
    ordered = [span for span in spans if not span.stack.site.is_step]
    ordered.sort(key=_END_NS, reverse=True)
    ordered.sort(key=_START_NS)
    parent = None
    for span in ordered:
        while parent and parent.end_ns <= span.start_ns:
            parent = parent.parent
        if parent:
            alone, known = span.stack, parent.stack.inner
            if alone not in known:
                known[alone] = Stack(alone.site, parent.stack)
            span.parent, span.stack = parent, known[alone]
        parent = span
    return ordered
