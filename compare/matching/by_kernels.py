"""Which kernels do which steps. An export has no graph, so names and counts are all there is."""

import re
from dataclasses import dataclass

from ...basics.metrics import short_kernel_name
from ...basics.validation import keyword
from ...model import Step, Steps
from ...results import Confidence
from ..exports.loading import is_named
from ..exports.work import Kernel


@dataclass
class Match:
    kernels: list[Kernel]
    method: str
    confidence: Confidence


@dataclass
class Group:
    steps: list[int]
    kernels: list[Kernel]


def match_steps(
    steps: Steps, kernels: list[Kernel], limits: dict[str, float]
) -> tuple[dict[int, Match], int]:
    """By the number of each step that has kernels; and how often the steps run in an execution."""
    matches: dict[int, Match] = {}
    for index, (step, flops) in enumerate(zip(steps.steps, steps.flops, strict=True)):
        if match := _by_own_marks(step, flops / step.repeat, kernels):
            matches[index] = match
    taken = {kernel for match in matches.values() for kernel in match.kernels}
    turns = _turns([k for k in kernels if k in taken] or kernels, limits["steady_share"])
    free = [k for k in kernels if k not in taken and k.kind == "kernel" and recurs(k, turns)]
    waiting = [
        index for index, step in enumerate(steps.steps) if index not in matches and not step.match
    ]
    if len(free) <= limits["kernels_per_step"] * len(waiting):
        matmuls = [
            k for k in free if k.get("is_matmul") or k.get("tensor_pct") or k.get("matmul_pct")
        ]
        others = [kernel for kernel in free if kernel not in matmuls]
        has_both = len({steps.steps[index].on_mxu for index in waiting}) == 2
        for index in waiting:
            if steps.steps[index].on_mxu:
                found = matmuls or others
            else:
                found = others or (matmuls if has_both or not taken else [])
            if found:
                matches[index] = Match(found, "structure", "low")
    for index in waiting:  # with no kernel of its own, it was fused into the one before
        if index not in matches and index - 1 in matches and not steps.steps[index].on_mxu:
            matches[index] = Match(matches[index - 1].kernels, "structure", "low")
    return matches, turns


def _by_own_marks(step: Step, flops: float, kernels: list[Kernel]) -> Match | None:
    if step.match:
        named = [
            k
            for k in kernels
            if any(is_named(k, g) or short_kernel_name(k.name, 999) == g for g in step.match)
        ]
        return Match(named, "explicit", "high") if named else None
    if scoped := [kernel for kernel in kernels if step.name in (kernel.scope or "").split("/")]:
        return Match(scoped, "scope", "high")
    # A count from the shapes is exact; a counter's also has the kernel's own arithmetic in it.
    equal = [
        k
        for k in kernels
        if step.on_mxu and "flops" in k.metrics.table.modelled and k.get("flops") == flops
    ]
    if equal:
        return Match(equal, "structure", "medium")
    words = _words(step.name)
    named = [
        k
        for k in kernels
        if len(words) > 4 and words in _words(short_kernel_name(k.name, 999).partition("<")[0])
    ]
    return Match(named, "scope", "medium") if named else None


def _words(name: str) -> str:
    """`SoftmaxKernel2` and `softmax_kernel2` have the same."""
    return f"_{keyword(re.sub('(?<=[a-z])(?=[A-Z])', ' ', name))}_"


def recurs(kernel: Kernel, turns: int) -> bool:
    return turns == 1 or round(kernel.occurrences or 1) % turns == 0


def _turns(kernels: list[Kernel], steady_share: float) -> int:
    """The most turns that nearly all of the time recurs in. The rest is setting up."""
    working = [kernel for kernel in kernels if kernel.kind == "kernel"]
    least_ns = steady_share * sum(kernel.time_ns or 0 for kernel in working)
    counts = {round(kernel.occurrences or 1) for kernel in working}
    fitting = (
        n for n in counts if n and sum(k.time_ns or 0 for k in working if recurs(k, n)) >= least_ns
    )
    return max(fitting, default=1) if least_ns else 1


def groups_of(matches: dict[int, Match]) -> list[Group]:
    """Steps that share a kernel cannot be timed apart."""
    groups: list[Group] = []
    for index, match in sorted(matches.items()):
        joined = [group for group in groups if not set(group.kernels).isdisjoint(match.kernels)]
        groups = [group for group in groups if group not in joined]
        kernels = dict.fromkeys([*(k for group in joined for k in group.kernels), *match.kernels])
        groups.append(
            Group(sorted([*(s for group in joined for s in group.steps), index]), [*kernels])
        )
    return sorted(groups, key=lambda group: group.steps)
