"""From steps with global shapes on a mesh to one device's steps, and what a collective sends."""

import math
from typing import Any, cast

from ..basics.errors import InputError, suggestion
from ..texts import text
from .costs import ring_factor
from .indexing import indexing_of
from .step_format import Step, Tensor
from .variables import Variables, whole_number

Spec = tuple[tuple[str, ...], ...]


def link_bytes(step: Step) -> int:
    """What one device sends around a ring, in all repetitions."""
    if step.family != "collective":
        return 0
    tensors = step.outputs if step.op_type == "all_gather" else step.inputs
    size_bytes = step.repeat * sum(tensor.array.logical_bytes for tensor in tensors)
    return round(size_bytes * (ring_factor(step.op_type.replace("_", "-"), step.devices) or 0))


class Mesh:
    """Takes the steps in order, since a tensor keeps the sharding that it was made with."""

    def __init__(self, declared: Any, variables: Variables, name: str) -> None:
        if not isinstance(declared, dict):
            raise InputError(f'{name}: mesh should be an object, such as {{"x": 4, "y": 2}}')
        self.sizes: dict[str, int] = {
            axis: whole_number(str(size), variables, f"{name}: mesh axis {axis}:")
            for axis, size in cast(dict[str, Any], declared).items()
        }
        self._specs: dict[str, Spec] = {}
        self._partial_sums: dict[str, tuple[str, set[str]]] = {}

    def _devices(self, axes: tuple[str, ...] | set[str]) -> int:
        for axis in set(axes) - self.sizes.keys():
            hint = suggestion(axis, self.sizes) if self.sizes else 'the file has no "mesh"'
            raise ValueError(f"there is no mesh axis {axis}; {hint}")
        return math.prod(self.sizes[axis] for axis in axes)

    def localize(self, step: Step, place: str) -> int:
        """Gives the step one device's shapes. Returns how many devices share its work."""
        if step.family == "collective":
            step.devices = step.devices or self._group_size(step)
        if not self.sizes and not any(t.sharding for t in step.inputs + step.outputs):
            return 1
        tensors = step.inputs + step.outputs
        is_split = any(any(t.sharding or self._specs.get(t.name, ())) for t in tensors)
        if not is_split and any(tensor.global_shape for tensor in tensors):
            return 1  # its shapes are one device's already
        specs = [self._stated(t, self._specs.get(t.name, ())) for t in step.inputs]
        made, summed = self._propagated(step, specs)
        specs += [self._stated(t, spec) for t, spec in zip(step.outputs, made, strict=True)]
        for tensor, spec in zip(tensors, specs, strict=True):
            if tensor.sharding is not None or any(tensor is made for made in step.outputs):
                self._specs[tensor.name] = spec
            shards = [self._devices(axes) for axes in spec]
            for size, count in zip(tensor.shape, shards, strict=True):
                if size % count:
                    raise ValueError(f"{tensor.name}: {size} does not divide into {count} shards")
            tensor.global_shape = tensor.global_shape or tensor.shape
            tensor.shape = tuple(size // n for size, n in zip(tensor.shape, shards, strict=True))
        self._follow_partial_sums(step, summed, place)
        return self._devices({axis for spec in specs for axes in spec for axis in axes})

    def _group_size(self, step: Step) -> int | None:
        if step.mesh_axis or len(self.sizes) == 1:
            step.mesh_axis = step.mesh_axis or tuple(self.sizes)
            return self._devices(step.mesh_axis)
        sizes = [sum(t.array.elements for t in side) for side in (step.inputs, step.outputs)]
        if step.op_type in ("all_gather", "reduce_scatter") and 0 < min(sizes) < max(sizes):
            return max(sizes) // min(sizes)
        if self.sizes and step.op_type != "collective_permute":
            raise ValueError(f'an {step.op_type} needs "devices": N, or a "mesh_axis"')
        return None

    def _stated(self, tensor: Tensor, default: Spec) -> Spec:
        if tensor.sharding is not None and len(tensor.sharding) > len(tensor.shape):
            raise ValueError(f"{tensor.name}: its sharding has more entries than its shape")
        spec = default if tensor.sharding is None else tensor.sharding
        used = [axis for axes in spec for axis in axes]
        if twice := [axis for axis in used if used.count(axis) > 1]:
            raise ValueError(f"{tensor.name}: mesh axis {twice[0]} can split only one dimension")
        return (spec + ((),) * len(tensor.shape))[: len(tensor.shape)]

    def _propagated(self, step: Step, specs: list[Spec]) -> tuple[list[Spec], set[str]]:
        """The outputs' sharding where they state none, and the mesh axes that are summed over."""
        if step.family == "collective" or not (indexing := indexing_of(step)):
            firsts = specs + specs[:1] * len(step.outputs) or [()] * len(step.outputs)
            return [_after(step, spec) for spec in firsts[: len(step.outputs)]], set()
        by_label: dict[str | None, tuple[str, ...]] = {}
        for labels, spec in zip(indexing.inputs, specs, strict=True):
            by_label |= {x: axes for x, axes in zip(labels, spec, strict=True) if x and axes}
        # An operand that is whole on each device is read only where the others' shards are.
        for at, labels in enumerate(indexing.inputs):
            for label, axes in zip(labels, specs[at], strict=True):
                if label and axes and axes != by_label[label]:
                    raise ValueError(
                        f"{step.inputs[at].name} is split over {', '.join(axes)} where another"
                        f" input is split over {', '.join(by_label[label])}"
                        "; add a collective between"
                    )
            specs[at] = tuple(by_label.get(label, ()) for label in labels)
        made = [tuple(by_label.get(label, ()) for label in labels) for labels in indexing.outputs]
        return made, {axis for label in indexing.reduced for axis in by_label.get(label, ())}

    def _follow_partial_sums(self, step: Step, summed: set[str], place: str) -> None:
        pending = [
            self._partial_sums.pop(t.name) for t in step.inputs if t.name in self._partial_sums
        ]
        origin, axes = pending[0] if pending else (place, summed)
        if step.op_type in ("all_reduce", "reduce_scatter"):
            axes = axes.difference(step.mesh_axis or axes)
        if axes:
            self._partial_sums[step.outputs[0].name] = (origin, axes)

    def warnings(self) -> list[str]:
        return [
            f"{place}: " + text("steps.partial-sum", axes=", ".join(sorted(axes)))
            for place, axes in self._partial_sums.values()
        ]


def _after(step: Step, spec: Spec) -> Spec:
    if step.op_type == "all_gather":
        return tuple(tuple(a for a in axes if a not in step.mesh_axis) for axes in spec)
    if step.op_type == "reduce_scatter" and spec:
        return (spec[0] + step.mesh_axis, *spec[1:])
    return spec
