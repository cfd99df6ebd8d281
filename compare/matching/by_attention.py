"""Attention in the steps, matched to a library's kernel by its sizes and not by its operands.

Such kernels transpose, pack and page Q, K and V, so their arrays say little.
"""

import math
from collections import defaultdict, deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from ...model import Steps
from ...model.attention_steps import attentions_in
from ...model.costs import Attention
from ...model.costs.formulas import BACKWARD_MATMULS, FORWARD_MATMULS
from ...model.dataflow import Flow
from ..sources import Dot, Op, Program
from .sizes import rounds_up


@dataclass
class AttentionMatch:
    steps: list[int]
    ops: list[Op]


@dataclass
class _Kernels:
    """The ops that run one kernel at one size."""

    sizes: Attention
    is_paged: bool
    ops: deque[Op] = field(default_factory=deque[Op])
    """Those that have calls left, in running order."""
    calls_left: float = 0
    calls_taken: float = 0
    """Of the first op's."""
    matches: list[AttentionMatch] = field(default_factory=list[AttentionMatch])

    def take(self, calls: float, match: AttentionMatch) -> None:
        self.matches.append(match)
        self.calls_left -= calls
        self.calls_taken += calls
        while self.ops and self.calls_taken > 0:
            match.ops.append(self.ops[0])
            if self.calls_taken < self.ops[0].runs:
                break
            self.calls_taken -= self.ops.popleft().runs


class AttentionMatching:
    def __init__(
        self, steps: Steps, program: Program, shards: int, named: Collection[int | Op] = ()
    ) -> None:
        """`named` has the steps and the ops that are matched already."""
        self._steps, self._shards = steps, shards
        self._kernels: dict[Attention, _Kernels] = {}
        for op in program.ops:
            if op.attention and op.runs and op not in named:
                # Only a paged kernel may have as little as one key.
                is_paged = op.least_share * op.attention.keys < 2
                kernels = self._kernels.setdefault(op.attention, _Kernels(op.attention, is_paged))
                kernels.ops.append(op)
                kernels.calls_left += op.runs
        self.matches: list[AttentionMatch] = []
        for members, wanted in attentions_in(Flow(steps.steps)) if self._kernels else ():
            if not any(at in named for at in members if steps.steps[at].on_mxu):
                self.matches += self._match(members, wanted)
        self.spare_ops = list(self._spare_ops())

    def _match(self, members: list[int], wanted: Attention) -> Iterator[AttentionMatch]:
        """A function's gradient has both passes, which share their scores."""
        has_forward = wanted.matmuls not in (BACKWARD_MATMULS - 1, BACKWARD_MATMULS)
        has_backward = wanted.matmuls > FORWARD_MATMULS
        match = AttentionMatch(members, [])
        for sizes, kernels in self._kernels.items():
            is_forward = sizes.matmuls == FORWARD_MATMULS
            calls = self._calls(members, wanted, kernels)
            if (has_forward if is_forward else has_backward) and 0 < calls <= kernels.calls_left:
                kernels.take(calls, match)
                has_forward &= not is_forward
        if match.ops:
            yield match

    def _calls(self, members: list[int], wanted: Attention, kernels: _Kernels) -> int:
        """How many calls of the kernel do these steps. 0 where it is another attention."""
        first, found = self._steps.steps[members[0]], kernels.sizes
        if not rounds_up(wanted.head_dim, found.head_dim):
            return 0
        scores, heads = first.outputs[0], found.batch * found.heads * self._shards
        if kernels.is_paged:
            return first.repeat * self._is_within(members, wanted, found)
        # A small batch rounds up to the keys too, so the largest size goes first.
        for keys in sorted((n for n in scores.shape if rounds_up(n, found.keys)), reverse=True):
            rows = scores.array.elements // keys
            if rows % heads == 0 and rounds_up(rows // heads, found.queries):
                return first.repeat
            calls, rest = divmod(rows * first.repeat, heads * found.queries)
            if not rest:
                return calls
        return 0

    def _is_within(self, members: list[int], wanted: Attention, found: Attention) -> bool:
        """A paged kernel's sizes are the most that it takes. It packs query heads in pairs."""
        kv_heads, group = found.kv_heads * self._shards, found.heads // max(found.kv_heads, 1)
        for keys in self._steps.steps[members[0]].inputs[:2]:
            streams, rest = divmod(keys.array.elements, wanted.keys * wanted.head_dim)
            if rest or (kv_heads > 1 and kv_heads not in keys.shape):
                continue
            groups = {group, group - 1} if group % 2 == 0 else {group}
            if any(size > 0 and wanted.queries % (streams * size) == 0 for size in groups):
                is_short = wanted.keys <= found.keys
                return is_short and wanted.queries <= found.queries * found.heads * self._shards
        return False

    def _spare_ops(self) -> Iterator[Op]:
        """Calls of a matched kernel that the steps do not have. A recomputed one is no other."""
        for kernels in (kernels for kernels in self._kernels.values() if kernels.matches):
            spare = list(kernels.ops)[kernels.calls_taken > 0 :]
            again = [op for op in spare if op.phase == "recompute"]
            if len(again) > len(kernels.matches):
                again = []
            for op, match in zip(again, reversed(kernels.matches), strict=False):
                match.ops.append(op)
            yield from (op for op in spare if op not in again)

    def split_dots(self) -> dict[Dot, int]:
        """Gives each op one dot for each matmul step that it does, and returns their steps."""
        steps, flops = self._steps.steps, self._steps.flops
        matmuls: dict[Op, dict[int, bool]] = defaultdict(dict)
        for match in self.matches:
            scores = steps[match.steps[0]].outputs[0].array.elements
            for op in match.ops:
                for at in (at for at in match.steps if steps[at].on_mxu):
                    matmuls[op][at] = steps[at].outputs[0].array.elements == scores
        step_of_dot: dict[Dot, int] = {}
        for op, its in ((op, its) for op, its in matmuls.items() if op.dots):
            scale = op.mxu_flops / (math.fsum(flops[at] for at in its) or 1)
            op.dots = [
                replace(op.dots[0 if makes_scores else -1], flops=scale * flops[at])
                for at, makes_scores in its.items()
            ]
            step_of_dot |= dict(zip(op.dots, its, strict=True))
        return step_of_dot
