"""A template on a mesh: data parallel over its batch, and tensor parallel over its width."""

from collections.abc import Mapping

from ..basics.errors import InputError
from .mesh_axes import axes_by_role
from .steps_text import Entry

_SPLIT_BY = {"DP": ("BATCH", "TOKENS", "M"), "TP": ("KV_HEADS", "HEADS", "HIDDEN", "N")}
"""The sizes that an axis splits."""


def shard(document: Entry, mesh: Mapping[str, int], label: str) -> None:
    """Each sum over a size that is split is followed by an all-reduce."""
    axes = axes_by_role(mesh)
    for role in axes.keys() - _SPLIT_BY.keys():
        raise InputError(
            f"--mesh: {label} can be split by data and tensor axes only; {axes[role]} is for a"
            " model's config.json"
        )
    if any(step["op_type"] in ("gather", "scatter_add") for step in document["steps"]):
        raise InputError(
            f"--mesh: {label} cannot be split; give a function, or a model's config.json"
        )

    def axes_of(tensors: list[Entry]) -> set[str]:
        return {axis for tensor in tensors for its in tensor["sharding"] for axis in its}

    steps: list[Entry] = []
    for step in document["steps"]:
        for tensor in step["inputs"] + step["outputs"]:
            tensor["sharding"] = [
                [axis for role, axis in axes.items() if size in _SPLIT_BY[role]]
                for size in tensor["shape"]
            ]
        steps.append(step)
        for result in step["outputs"]:
            if summed := axes_of(step["inputs"]) - axes_of([result]):
                total = {"name": f"{result['name']}_sum", "op_type": "all_reduce"}
                sides = {"inputs": [dict(result)], "outputs": [dict(result)]}
                steps.append(total | {"mesh_axis": sorted(summed)} | sides)
    for axis in mesh.keys() - axes_of([tensor for step in steps for tensor in step["inputs"]]):
        raise InputError(f"--mesh: {label} has nothing for the axis {axis} to split")
    document["mesh"], document["steps"] = dict(mesh), steps
