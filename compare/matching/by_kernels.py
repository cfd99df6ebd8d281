"""Which kernels do which steps, where there is no graph: names and counts are all there is."""

import re
from typing import NamedTuple

from ...basics.metrics import short_kernel_name
from ...basics.units import format_time
from ...basics.validation import keyword
from ...model import Step, Steps
from ...results import Confidence
from ...texts import first_few, text
from ..platform_tables import PlatformTable
from ..sources import Op, OpKind, Program
from ..sources.exports import is_named, keep_only
from ..sources.measurements import Measurements
from . import Matching

_MATRIX_METRICS = ("is_matmul", "tensor_pct", "matmul_pct")


class _Match(NamedTuple):
    ops: list[Op]
    method: str
    confidence: Confidence


def match_kernels(
    steps: Steps, program: Program, table: PlatformTable, limits: dict[str, float]
) -> tuple[Matching, int]:
    """Also returns how often the steps run in an execution."""
    ops = [op for op in program.ops if op.kind is not OpKind.OTHER]
    matches: dict[int, _Match] = {}
    for index, (step, flops) in enumerate(zip(steps.steps, steps.flops, strict=True)):
        stated_flops = flops / step.repeat if "flops" in table.modelled else None
        if match := _by_own_marks(step, stated_flops, ops):
            matches[index] = match
    taken = {op for match in matches.values() for op in match.ops}
    turns = _turns([op for op in ops if op in taken] or ops, limits["steady_share"])
    free = [op for op in ops if op not in taken and op.kind.computes and _recurs(op, turns)]
    waiting = [at for at, step in enumerate(steps.steps) if at not in matches and not step.match]
    if len(free) <= limits["kernels_per_step"] * len(waiting):
        matmuls = [op for op in free if _multiplies_matrices(op, table)]
        others = [op for op in free if op not in matmuls]
        has_both = len({steps.steps[index].on_mxu for index in waiting}) == 2
        for index in waiting:
            if steps.steps[index].on_mxu:
                found = matmuls or others
            else:
                found = others or (matmuls if has_both or not taken else [])
            if found:
                matches[index] = _Match(found, "structure", "low")
    for index in waiting:  # with no kernel of its own, it was fused into the one before
        if index not in matches and index - 1 in matches and not steps.steps[index].on_mxu:
            matches[index] = _Match(matches[index - 1].ops, "structure", "low")

    matching = Matching([[] for _ in steps.steps], [None] * len(steps.steps))
    for index, (its_ops, method, confidence) in sorted(matches.items()):
        for op in its_ops:
            matching.link(index, op, method, confidence)
    return matching, turns


def _multiplies_matrices(op: Op, table: PlatformTable) -> bool:
    metrics = op.launches[0].metrics | table.from_name(op.launches[0])
    return any(map(metrics.get, _MATRIX_METRICS))


def _by_own_marks(step: Step, flops: float | None, ops: list[Op]) -> _Match | None:
    if step.match:
        named = [
            op
            for op in ops
            if any(is_named(op, g) or short_kernel_name(op.name, 999) == g for g in step.match)
        ]
        return _Match(named, "explicit", "high") if named else None
    if scoped := [op for op in ops if step.name in (op.scope or "").split("/")]:
        return _Match(scoped, "scope", "high")
    # A count from the shapes is exact; a counter's also has the kernel's own arithmetic in it.
    equal = [op for op in ops if flops and op.launches[0].metrics.get("flops") == flops]
    if equal and step.on_mxu:
        return _Match(equal, "structure", "medium")
    words = _words(step.name)
    named = [
        op
        for op in ops
        if len(words) > 4 and words in _words(short_kernel_name(op.name, 999).partition("<")[0])
    ]
    return _Match(named, "scope", "medium") if named else None


def _words(name: str) -> str:
    """`SoftmaxKernel2` and `softmax_kernel2` have the same."""
    return f"_{keyword(re.sub('(?<=[a-z])(?=[A-Z])', ' ', name))}_"


def _recurs(op: Op, turns: int) -> bool:
    return turns == 1 or round(op.runs or 1) % turns == 0


def _turns(ops: list[Op], steady_share: float) -> int:
    """The most turns that nearly all of the time recurs in. The rest is setting up."""
    working = [op for op in ops if op.kind.computes]

    def recurring_ns(turns: int) -> float:
        return sum(op.measured_ns or 0 for op in working if _recurs(op, turns))

    least_ns = steady_share * recurring_ns(1)
    counts = {round(op.runs or 1) for op in working}
    fitting = (turns for turns in counts if turns and recurring_ns(turns) >= least_ns)
    return max(fitting, default=1) if least_ns else 1


def keep_one_turn(
    steps: Steps, program: Program, matching: Matching, turns: int, found: Measurements
) -> list[str]:
    """The steps are one turn of the capture's loop, or `repeat` turns if they say so.

    Cuts the program and its measurements down to that, and returns what the user must be told.
    """
    matched = {step for its_steps in matching.steps_of_op.values() for step in its_steps}
    repeat = max(steps.steps[index].repeat for index in matched)
    # Executions that were inferred are themselves turns of the loop.
    every_turn = turns * ((found.cost.executions or 0) + 1 if found.inferred else 1)
    scale = (1 if every_turn % repeat else repeat) / turns
    warnings = [text("export.turns", count=turns)] if turns > 1 else []
    unmatched = (op for op in program.ops if op not in matching.steps_of_op)
    setting_up = [op for op in unmatched if op.kind is not OpKind.OTHER and not _recurs(op, turns)]
    if setting_up:
        names = first_few([*dict.fromkeys(short_kernel_name(op.name) for op in setting_up)], 3)
        time = format_time(sum(op.measured_ns or 0 for op in setting_up))
        warnings.append(text("export.setting-up", names=names, time=time))
        left_out = set(setting_up)
        program.ops = [op for op in program.ops if op not in left_out]
        keep_only(program.ops, found)
    if scale != 1:
        for op in program.ops:
            op.take_one_of(1 / scale)
        found.cost.time_ns = found.cost.time_ns and found.cost.time_ns * scale
        if "idle_ns" in found.counters:
            found.counters["idle_ns"] *= scale
    return warnings
