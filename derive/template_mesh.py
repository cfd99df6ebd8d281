"""A template on a mesh: data parallel over its batch, and tensor parallel over its width."""

from collections.abc import Mapping

from ..basics.errors import InputError, suggestion
from .steps_text import Entry

_SPLIT_BY = {
    "data": ("BATCH", "TOKENS", "M"),
    "model": ("KV_HEADS", "HEADS", "HIDDEN", "N"),
    "tensor": ("KV_HEADS", "HEADS", "HIDDEN", "N"),
}
"""For each name of a mesh axis, the sizes that it splits."""


def shard(document: Entry, mesh: Mapping[str, int], label: str) -> None:
    """Each sum over a size that is split is followed by an all-reduce."""
    for axis in mesh.keys() - _SPLIT_BY.keys():
        raise InputError(f"--mesh: {label} has no axis {axis}; {suggestion(axis, _SPLIT_BY)}")
    if any(step["op_type"] in ("gather", "scatter_add") for step in document["steps"]):
        raise InputError(
            f"--mesh: {label} cannot be split; give a function, or a model's config.json"
        )

    def axes_of(tensors: list[Entry]) -> set[str]:
        return {axis for tensor in tensors for axes in tensor["sharding"] for axis in axes}

    steps: list[Entry] = []
    for step in document["steps"]:
        for tensor in step["inputs"] + step["outputs"]:
            splits = ([axis for axis in mesh if n in _SPLIT_BY[axis]] for n in tensor["shape"])
            tensor["sharding"] = list(splits)
        steps.append(step)
        for result in step["outputs"]:
            if summed := axes_of(step["inputs"]) - axes_of([result]):
                total = {"name": f"{result['name']}_sum", "op_type": "all_reduce"}
                sides = {"inputs": [dict(result)], "outputs": [dict(result)]}
                steps.append(total | {"mesh_axis": sorted(summed)} | sides)
    for axis in mesh.keys() - axes_of([tensor for step in steps for tensor in step["inputs"]]):
        raise InputError(f"--mesh: {label} has nothing for the axis {axis} to split")
    document["mesh"], document["steps"] = dict(mesh), steps
