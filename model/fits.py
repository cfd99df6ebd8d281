"""Which arrays are in a device's memory at each step, and whether they fit.

An input is in memory throughout and whole, once for each `repeat` unless it is `shared`. An output
is there from its step on, once for each `repeat`; one that has the name of its step's input
replaces that input. An intermediate lives from the fused group that makes it to the last that reads
it, and repetitions share it unless it has `holds`.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate

from ..results.fits import MemoryFit, MemoryPart
from .dataflow import Value, declared_groups, values_of
from .devices import Hardware
from .steps import Step, Steps

_NAMES_KEPT = 3


@dataclass
class _Buffer:
    name: str
    holds: str
    size_bytes: int
    global_bytes: int
    first: int
    last: int
    """The steps between which it is in memory."""


def _buffers(checked: Steps) -> list[_Buffer]:
    steps, devices = checked.steps, math.prod(checked.mesh.values())
    groups = declared_groups(steps)
    last_of = {group: at for at, group in enumerate(groups)}
    first_of = {group: at for at, group in reversed(list(enumerate(groups)))}
    buffers: list[_Buffer] = []
    latest: dict[str, _Buffer] = {}
    for value in values_of(steps):
        name, made_by = value.tensor.name, value.producer
        is_kept = not value.is_intermediate
        if not is_kept and groups[value.readers[-1]] == groups[made_by or 0]:
            latest.pop(name, None)
            continue  # it stays on chip
        holds, copies = _content(value, steps)
        first = 0 if made_by is None else first_of[groups[made_by]]
        last = len(steps) - 1 if is_kept else last_of[groups[value.readers[-1]]]
        # A step may use only a part of what its device holds, as of a layer's experts.
        held_bytes = max(value.tensor.array.logical_bytes, value.tensor.global_bytes // devices)
        sizes = (copies * held_bytes, copies * value.tensor.global_bytes)
        buffer, earlier = _Buffer(name, holds, *sizes, first, last), latest.get(name)
        is_updated = made_by is not None and any(t.name == name for t in steps[made_by].inputs)
        if is_updated and earlier and earlier.size_bytes >= buffer.size_bytes:
            earlier.last = max(earlier.last, last)
        else:
            latest[name] = buffer
            buffers.append(buffer)
    return buffers


def _content(value: Value, steps: Sequence[Step]) -> tuple[str, int]:
    """What it holds, and how many there are of it. The repetitions share one temporary."""
    uses = [] if value.producer is None else [(value.tensor, steps[value.producer].repeat)]
    for step in (steps[at] for at in value.readers):
        uses += [(t, step.repeat) for t in step.inputs if t.name == value.tensor.name]
    labelled = [(tensor.holds, repeat) for tensor, repeat in uses if tensor.holds]
    if not labelled and value.is_intermediate:
        return "temporaries", 1
    side = "inputs" if value.producer is None else "outputs"
    holds, repeat = max(labelled or [(side, n) for _, n in uses], key=lambda use: use[1])
    return holds, 1 if value.tensor.shared else repeat


def _sum_at_each_step(
    buffers: Sequence[_Buffer], count: int, size_of: Callable[[_Buffer], int]
) -> list[int]:
    changes = [0] * (count + 1)
    for buffer in buffers:
        changes[buffer.first] += size_of(buffer)
        changes[buffer.last + 1] -= size_of(buffer)
    return list(accumulate(changes[:-1]))


def live_bytes(steps: Steps) -> list[int]:
    """What one device holds while each step runs."""
    return _sum_at_each_step(_buffers(steps), len(steps.steps), lambda buffer: buffer.size_bytes)


def memory_fit(checked: Steps, hardware: Hardware) -> MemoryFit:
    steps, buffers = checked.steps, _buffers(checked)
    sizes = _sum_at_each_step(buffers, len(steps), lambda buffer: buffer.size_bytes)
    total_bytes = max(_sum_at_each_step(buffers, len(steps), lambda buffer: buffer.global_bytes))
    peak = sizes.index(max(sizes))
    by_content: dict[str, list[_Buffer]] = defaultdict(list)
    for buffer in sorted(buffers, key=lambda buffer: -buffer.size_bytes):
        if buffer.first <= peak <= buffer.last:
            by_content[buffer.holds].append(buffer)
    parts = [
        MemoryPart(
            holds=holds,
            size_bytes=sum(buffer.size_bytes for buffer in its),
            largest=[buffer.name for buffer in its[:_NAMES_KEPT]],
        )
        for holds, its in by_content.items()
    ]

    def needed(capacity_bytes: float | None) -> int | None:
        return math.ceil(total_bytes / capacity_bytes) if capacity_bytes else None

    return MemoryFit(
        needed_bytes=sizes[peak],
        capacity_bytes=hardware.hbm_capacity_bytes,
        peak_step=steps[peak].name,
        parts=sorted(parts, key=lambda part: -part.size_bytes),
        total_bytes=total_bytes,
        least_chips=needed(hardware.per_chip.hbm_bytes),
        least_devices=needed(hardware.hbm_capacity_bytes),
    )
