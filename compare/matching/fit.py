"""Whether the steps can be this program at all, and over how many devices their work is split."""

import math
from dataclasses import dataclass

from ...basics.shapes import Array
from ...model import Steps, Tensor
from ...model.dataflow import values_of
from ..sources import Buffer, Program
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

    @property
    def same_inputs(self) -> bool:
        """The program takes in nothing of size that the steps do not."""
        return self.inputs_ratio is not None and self.inputs_ratio <= _SAME_SIZE

    @property
    def metrics(self) -> dict[str, float | None]:
        flops_pct = None if self.flops_share is None else 100 * self.flops_share
        return {"tensors_pct": 100 * self.tensor_share, "flops_pct": flops_pct}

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
    is_global = any(len(_missing(*side, devices)) < len(_missing(*side, 1)) for side in sides)
    needed = sum(flops for step, flops in zip(steps.steps, steps.flops, strict=True) if step.on_mxu)
    countable = program.is_whole and not program.unknown_trips
    countable &= all(op.cost_known and op.exact for op in program.ops)
    done = sum(op.mxu_flops + op.vpu_flops for op in program.ops)  # a thin matmul runs on the VPU
    # Inputs may be replicated, and the work split all the same.
    is_global |= bool(countable and needed and done * math.sqrt(devices) < needed)
    shards = devices if is_global else 1
    missing = _missing(tensors, program.buffers, shards)
    taken_elements = sum(buffer.array.elements for buffer in taken)
    return Fit(
        shards,
        1 - _elements(missing) / _elements(tensors),
        done * shards / needed if needed and countable else None,
        [f"{tensor.name} {tensor.array.label}" for tensor in missing],
        taken_elements / max(_elements(inputs), 1) if program.is_whole else None,
        sum(buffer.array.elements for buffer in given) <= _SAME_SIZE * _elements(outputs),
    )


def _elements(tensors: list[Tensor]) -> int:
    return sum(tensor.array.elements for tensor in tensors)


def _missing(tensors: list[Tensor], buffers: list[Buffer], shards: int) -> list[Tensor]:
    # A scan takes its layers' tensors stacked along a new first dimension.
    shapes = {buffer.array.dims[skip:] for buffer in buffers for skip in _skips(buffer)}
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


def _skips(buffer: Buffer) -> tuple[int, ...]:
    is_in_a_loop = any(a.op.runs > 1 or a.op.is_one_turn for a in buffer.reads + buffer.writes)
    return (0, 1) if is_in_a_loop else (0,)
