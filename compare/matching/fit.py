"""Whether the steps can be this program at all, and over how many devices their work is split."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from ...basics.shapes import Array
from ...model import Steps, Tensor
from ...model.dataflow import values_of
from ...texts import text
from ..sources import Buffer, Program
from .by_attention import AttentionMatching
from .by_layers import joined_steps
from .other_sizes import OtherSize, other_sizes
from .sizes import ByArray

_SAME_SIZE = 1.1
"""Steps often leave out a bias, a mask or a seed."""


@dataclass(frozen=True)
class Fit:
    shards: int
    tensor_share: float
    """Of the elements that the steps take in and give out, the share that the program has too."""
    flops_share: float | None
    """The program's MXU FLOPs over the steps'. None where either is not known."""
    missing: list[str]
    inputs_ratio: float | None
    """The elements that the program takes in, over those that the steps do."""
    same_outputs: bool
    other_size: OtherSize | None = None
    """The costliest matmul that the program has with one size changed."""
    same_sizes_share: float = 1
    """Of the steps' matmul FLOPs, the share of the steps for which it has no such matmul."""

    @property
    def same_inputs(self) -> bool:
        """The program takes in nothing of size that the steps do not."""
        return self.inputs_ratio is not None and self.inputs_ratio <= _SAME_SIZE

    @property
    def metrics(self) -> dict[str, float | None]:
        flops_pct = None if self.flops_share is None else 100 * self.flops_share
        shares = {"tensors_pct": self.tensor_share, "sizes_pct": self.same_sizes_share}
        return {name: 100 * share for name, share in shares.items()} | {"flops_pct": flops_pct}

    def reason(self, **facts: object) -> str:
        """Why the steps are not this program, where they are not."""
        if self.other_size:
            return text("steps-mismatch.other-size", **self.other_size._asdict())
        return text("steps-mismatch.tensors" if self.missing else "steps-mismatch.flops", **facts)

    @property
    def distance(self) -> float:
        """0 for a program that is just the steps. Coarse, so that near ties go to the costlier."""
        ratios = (self.tensor_share, self.flops_share, self.inputs_ratio)
        return round(sum(abs(math.log(max(r, 1e-6))) for r in ratios if r is not None), 1)


def fit_of(steps: Steps, program: Program) -> Fit:
    outer = [value for value in values_of(steps.steps) if not value.is_intermediate]
    inputs = [value.tensor for value in outer if value.producer is None]
    tensors = [value.tensor for value in outer]
    outputs = [value.tensor for value in outer if value.producer is not None]
    taken = [buffer for buffer in program.buffers if buffer.is_input]
    given = [buffer for buffer in program.buffers if buffer.is_output]

    # Steps may give one device's shapes or the global ones. They are global if they fit only so.
    devices = program.devices or max((op.group_size or 1 for op in program.ops), default=1)
    devices = max(devices // math.prod(steps.mesh.values()), 1)  # a mesh has split them already
    sides = ((inputs, taken), (outputs, given))
    in_kernels = {count: _in_attention_kernels(steps, program, count) for count in {1, devices}}

    def absent(wanted: list[Tensor], buffers: list[Buffer], count: int) -> list[Tensor]:
        return [t for t in _missing(wanted, buffers, count) if t.name not in in_kernels[count]]

    is_global = any(len(absent(*side, devices)) < len(absent(*side, 1)) for side in sides)
    needed = sum(flops for step, flops in zip(steps.steps, steps.flops, strict=True) if step.on_mxu)
    countable = program.is_whole and not program.unknown_trips
    countable &= all(op.cost_known and op.exact for op in program.ops)
    done = sum(op.mxu_flops + op.vpu_flops for op in program.ops)  # a thin matmul runs on the VPU
    # Inputs may be replicated, and the work split all the same.
    is_global |= bool(countable and needed and done * math.sqrt(devices) < needed)
    shards = devices if is_global else 1
    missing = absent(tensors, program.buffers, shards)
    joined = (steps.steps[at] for at in (joined_steps(steps, program) if missing else ()))
    side_by_side = {tensor.name for step in joined for tensor in step.inputs + step.outputs}
    missing = [tensor for tensor in missing if tensor.name not in side_by_side]
    # A program that joins several steps' weights has other sizes, but the same work.
    is_same_work = math.isclose(sum(op.mxu_flops for op in program.ops), needed, rel_tol=0.01)
    changed = {} if shards > 1 or is_same_work else other_sizes(steps, program, missing)
    taken_elements = sum(buffer.array.elements for buffer in taken)
    return Fit(
        shards,
        1 - _elements(missing) / _elements(tensors),
        done * shards / needed if needed and countable else None,
        [f"{tensor.name} {tensor.array.label}" for tensor in missing],
        taken_elements / max(_elements(inputs), 1) if program.is_whole else None,
        sum(buffer.array.elements for buffer in given) <= _SAME_SIZE * _elements(outputs),
        changed[max(changed, key=steps.flops.__getitem__)] if changed else None,
        1 - sum(steps.flops[at] for at in changed) / (needed or 1),
    )


def _in_attention_kernels(steps: Steps, program: Program, shards: int) -> set[str]:
    """The tensors that a kernel holds in a form of its own."""
    matches = AttentionMatching(steps, program, shards).matches
    members = (steps.steps[at] for match in matches for at in match.steps)
    return {tensor.name for step in members for tensor in step.inputs + step.outputs}


def _elements(tensors: list[Tensor]) -> int:
    return sum(tensor.array.elements for tensor in tensors)


def _missing(tensors: list[Tensor], buffers: list[Buffer], shards: int) -> list[Tensor]:
    shapes = {dims for buffer in buffers for dims in _forms(buffer)}
    found = ByArray((Array("", dims), True) for dims in shapes)
    is_present = {
        wanted: any(found.parts_of(wanted, shards)) or any(found.padded_forms_of(wanted))
        for wanted in {tensor.array for tensor in tensors}
    }

    def is_split_otherwise(tensor: Tensor) -> bool:
        whole = Array(tensor.dtype, tensor.global_shape or tensor.shape)
        parts = whole.elements // tensor.array.elements
        return parts > 1 and any(found.parts_of(whole, parts))

    return [t for t in tensors if not is_present[t.array] and not is_split_otherwise(t)]


def _forms(buffer: Buffer) -> Iterator[tuple[int, ...]]:
    """The shapes that steps may give it. They may be one trip of its loop, or all of them."""
    dims, ops = buffer.array.dims, [access.op for access in buffer.reads + buffer.writes]
    yield dims
    if any(op.runs > 1 or op.is_one_turn for op in ops):
        yield dims[1:]  # a scan stacks its layers' tensors along a new first dimension
    for trips in {round(op.runs) for op in ops} - {0, 1}:
        yield (trips, *dims)
        for at in (at for at, size in enumerate(dims) if size % trips == 0):
            yield (*dims[:at], dims[at] // trips, *dims[at + 1 :])
