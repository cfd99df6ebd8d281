"""Arguments as shapes: from strings such as `bf16[4096@x,128]{1,0}`, or from arrays."""

import math
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

from ..basics.dtypes import BITS, canonical_dtype
from ..basics.errors import InputError, suggestion

_NUMPY_KINDS = {"bf": "bfloat", "f": "float", "s": "int", "u": "uint", "c": "complex"}
_ARRAY = re.compile(
    r"(?P<dtype>[\w.]+)(?:\[(?P<dims>[^\]]*)\])?(?:\{(?P<layout>[\d,]*)(?::.*)?\})?"
)
_DIMENSION = re.compile(r"(?P<size>\d[\d_]*)(?:@(?:(?P<axis>\w+)|\((?P<axes>\w+(?:,\w+)*)\)))?")
_COMMA_OUTSIDE_PARENTHESES = re.compile(r",(?![^(]*\))")


@dataclass(frozen=True)
class ArraySpec:
    """An array with no data. The shape is global: that of all shards together."""

    dtype: str
    shape: tuple[int, ...]
    mesh_axes: tuple[tuple[str, ...], ...]  # for each dimension, the axes that split it
    minor_to_major: tuple[int, ...] | None = None

    def __str__(self) -> str:
        return f"{self.dtype}[{','.join(map(str, self.shape))}]"


def _numpy_name(dtype: str) -> str:
    """From XLA's: `s8` is `int8`, and `f8e5m2` is `float8_e5m2`."""
    if dtype == "pred":
        return "bool"
    kind, bits, form = re.split(r"(\d+)", dtype, maxsplit=1)
    return _NUMPY_KINDS[kind] + bits + f"_{form}" * bool(form)


def parse_array(text: str, place: str) -> ArraySpec:
    def mistake(cause: str) -> InputError:
        return InputError(f'{place} "{text}": {cause}')

    # Spaces between digits stay, so that [4096 128] is refused and not read as 4096128.
    parts = _ARRAY.fullmatch(re.sub(r"(?<!\w)\s+|\s+(?!\w)", "", text))
    if not parts:
        raise mistake("expected a type and a shape, such as bf16[4096,128]")
    if (dtype := canonical_dtype(parts["dtype"])) is None:
        raise mistake(f"unknown type {parts['dtype']} ({suggestion(parts['dtype'].lower(), BITS)})")

    shape: list[int] = []
    mesh_axes: list[tuple[str, ...]] = []
    dims = (parts["dims"] or "").removesuffix(",")
    for item in _COMMA_OUTSIDE_PARENTHESES.split(dims) if dims else ():
        dimension = _DIMENSION.fullmatch(item)
        if not dimension:
            raise mistake(f'"{item}" is not a size such as 128, or 128@x to shard over axis x')
        shape.append(int(dimension["size"].replace("_", "")))
        axes = dimension["axis"] or dimension["axes"]
        mesh_axes.append(tuple(axes.split(",")) if axes else ())

    layout = None
    if parts["layout"]:
        layout = tuple(int(index) for index in parts["layout"].split(",") if index)
        if sorted(layout) != list(range(len(shape))):
            raise mistake(f"the layout must list each of the {len(shape)} dimensions once, from 0")
    return ArraySpec(_numpy_name(dtype), tuple(shape), tuple(mesh_axes), layout)


class SpecReader:
    """Replaces the strings and arrays in pytrees by `ArraySpec`s that fit one mesh."""

    def __init__(self, mesh: Mapping[str, int]) -> None:
        # Where the caller names no mesh, the first sharded array brings its own.
        self.mesh = dict(mesh)

    def read(self, tree: Any, place: str) -> Any:
        if isinstance(tree, str):
            return self._checked(parse_array(tree, place), f'{place} "{tree}"')
        if hasattr(tree, "shape") and hasattr(tree, "dtype"):
            return self._checked(self._describe(tree), place)
        kind = cast(Any, type(tree))
        if kind is dict:
            return {key: self.read(value, f"{place}[{key!r}]") for key, value in tree.items()}
        if kind in (list, tuple) or hasattr(kind, "_make"):
            items = [self.read(value, f"{place}[{index}]") for index, value in enumerate(tree)]
            return cast(Any, getattr(kind, "_make", kind)(items))
        # Any other container is one that jax was told about, so jax is loaded already.
        jax: Any = sys.modules.get("jax")
        if jax is None or jax.tree_util.all_leaves([tree]):
            return tree
        leaves, structure = jax.tree.flatten(tree)
        return structure.unflatten([self.read(leaf, place) for leaf in leaves])

    def _describe(self, array: Any) -> ArraySpec:
        shape = tuple(map(int, array.shape))
        mesh_axes: list[tuple[str, ...]] = [()] * len(shape)
        sharding: Any = getattr(array, "sharding", None)
        if hasattr(sharding, "spec"):
            self.mesh = self.mesh or dict(sharding.mesh.shape)
            for index, axes in enumerate(sharding.spec):
                mesh_axes[index] = (axes,) if isinstance(axes, str) else tuple(axes or ())
        layout = None
        # A real array's layout is the CPU's choice; a ShapeDtypeStruct's is the user's.
        if type(array).__name__ == "ShapeDtypeStruct" and sharding is not None:
            order = getattr(array.format.layout, "major_to_minor", None)
            layout = tuple(reversed(order)) if order else None
        return ArraySpec(str(array.dtype), shape, tuple(mesh_axes), layout)

    def _checked(self, spec: ArraySpec, place: str) -> ArraySpec:
        used = [axis for axes in spec.mesh_axes for axis in axes]
        for axis in used:
            if not self.mesh:
                raise InputError(f'{place}: sharding needs a mesh, such as "{axis}=4"')
            if axis not in self.mesh:
                hint = suggestion(axis, self.mesh)
                raise InputError(f"{place}: the mesh has no axis {axis} ({hint})")
            if used.count(axis) > 1:
                raise InputError(f"{place}: axis {axis} can split only one dimension")
        for size, axes in zip(spec.shape, spec.mesh_axes, strict=True):
            if size % (shards := math.prod(self.mesh[axis] for axis in axes)):
                raise InputError(f"{place}: {size} does not divide into {shards} shards")
        return spec
