"""Cuts a program down to one instance of a scope, to hold one layer's steps against it."""

import math
from collections import Counter
from dataclasses import dataclass, replace

from ...model import Steps
from ..matching.sizes import divisors
from .program import Op, Program
from .scopes import ScopePattern, layer_of, phase_of, stem_of


@dataclass
class Scoped:
    program: Program
    path: str
    repeats: int
    """How many like it run in one execution."""
    forward_only: bool


def restrict(program: Program, pattern: ScopePattern, steps: Steps | None) -> Scoped | None:
    """None where no op is under the scope. It changes the ops, so `program` is spent."""
    instances: dict[str, list[Op]] = {}
    for op in program.ops:
        if op.runs and (path := pattern.instance(op.scope)):
            instances.setdefault(path, []).append(op)
    if not instances:
        return None
    # Forward and backward loops, or rematerialisation, give one layer several paths.
    by_layer: dict[str, list[Op]] = {}
    for path, ops in instances.items():
        by_layer.setdefault(
            "/".join(p for p in path.split("/") if any(map(str.isdigit, p))), []
        ).extend(ops)
    layers = sorted(by_layer.values(), key=lambda ops: sum(map(_weight, ops)))
    costliest = _paths(layers[-1])
    alike = [ops for ops in layers if _paths(ops) == costliest]
    positions = {op: position for position, op in enumerate(program.ops)}
    ops = sorted(alike[len(alike) // 2], key=positions.__getitem__)

    forward = [op for op in ops if phase_of(op.scope) not in ("backward", "recompute")]
    choices = [(part, count) for part in (forward, ops) if part for count in _counts(part)]
    needed = (
        sum(f for s, f in zip(steps.steps, steps.flops, strict=True) if s.on_mxu) if steps else 0
    )
    part, count = (
        _closest(choices, needed, program.devices or 1) if needed else (ops, _counts(ops)[0])
    )
    kept = _with_helpers(program, _one_of(part, count, program))
    path = pattern.instance(part[0].scope) or pattern.spelling
    return Scoped(_cut(program, kept), path, count * len(alike), len(part) < len(ops))


def _weight(op: Op) -> float:
    return op.mxu_flops if op.measured_ns is None else op.measured_ns


def _paths(ops: list[Op]) -> set[str]:
    return {layer_of(op.scope) for op in ops if op.dots} or {layer_of(op.scope) for op in ops}


def _kind(op: Op) -> object:
    dots = tuple(dot.label if dot.m else f"{dot.flops / op.runs:.2g}" for dot in op.dots)
    return layer_of(op.scope), dots or stem_of(op.name)


def _anchors(ops: list[Op]) -> list[Op]:
    """XLA fuses the first and the last layer differently, but every layer has its matmuls."""
    return [op for op in ops if op.dots] or [op for op in ops if op.kind.computes] or ops


def _counts(ops: list[Op]) -> list[int]:
    """How many instances the ops may be, most first: a loop's trips, or layers of one name."""
    runs: Counter[object] = Counter()
    for op in _anchors(ops):
        runs[_kind(op)] += round(op.runs)
    return divisors(math.gcd(*runs.values()) or 1)[::-1]


def _closest(
    choices: list[tuple[list[Op], int]], needed_flops: float, devices: int
) -> tuple[list[Op], int]:
    """The first whose FLOPs are near the steps', with global or local shapes; else the nearest."""

    def distance(choice: tuple[list[Op], int]) -> float:
        done = sum(op.mxu_flops for op in choice[0]) / choice[1]
        ratios = (max(done * shards / needed_flops, 1e-9) for shards in (1, devices))
        return round(min(abs(math.log(ratio)) for ratio in ratios) * 2)

    return min(choices, key=distance)


def _one_of(ops: list[Op], count: int, program: Program) -> list[Op]:
    trips = math.gcd(count, *(round(op.runs) for op in _anchors(ops)))
    if (unrolled := count // trips) > 1:
        anchors = _anchors(ops)
        firsts = [op for op in anchors if _kind(op) == _kind(anchors[0])]
        leading = set(firsts[:: max(len(firsts) // unrolled, 1)])
        starts = [at for at, op in enumerate(ops) if op in leading] + [len(ops)]
        middle = (len(starts) - 2) // 2
        ops = ops[starts[middle] : starts[middle + 1]]
    for op in _with_helpers(program, ops) if trips > 1 else ():
        op.take_one_of(trips)
    return ops


def _with_helpers(program: Program, ops: list[Op]) -> list[Op]:
    """The compiler's copies and waits have no scope. They go with the ops that they join."""
    inside = set(ops)
    made = {buffer for op in ops for buffer in op.outputs}
    read = {buffer for op in ops for buffer in op.inputs}
    starts = {op.started_at for op in ops}
    return [
        op
        for op in program.ops
        if op in inside
        or op in starts
        or (not op.scope and made & set(op.inputs) and read & set(op.outputs or op.inputs))
    ]


def _cut(program: Program, ops: list[Op]) -> Program:
    """What crosses the scope's edge becomes its input or its output."""
    inside = set(ops)
    used_outside = {b for op in program.ops if op not in inside for b in op.inputs}
    touched = (
        buffer
        for op in ops
        for buffer in (*op.inputs, *op.outputs, *(access.buffer for access in op.accesses))
    )
    buffers = list(dict.fromkeys(touched))
    read = {buffer for op in ops for buffer in op.inputs}
    for buffer in buffers:
        buffer.is_input = buffer.producer not in inside
        leaves = (
            buffer.is_output or buffer.is_loop_state or buffer in used_outside or buffer not in read
        )
        buffer.is_output, buffer.is_loop_state = leaves and not buffer.is_input, False
        buffer.producer = None if buffer.is_input else buffer.producer
        buffer.reads = [access for access in buffer.reads if access.op in inside]
        buffer.writes = [access for access in buffer.writes if access.op in inside]
    return replace(program, ops=ops, buffers=buffers)
