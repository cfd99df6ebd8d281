"""Arrays whose sizes are formulas, and the mesh that splits them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from ...model.step_format import Content
from ..mesh_axes import axes_by_role
from ..steps_text import Entry

BATCH_AXES = ("DP", "FSDP", "EP")


class Dim(NamedTuple):
    letter: str
    """In an einsum."""
    whole: str
    local: str
    """On one device."""


def unsplit(letter: str, size: str) -> Dim:
    return Dim(letter, size, size)


def product(formulas: Iterable[str]) -> str:
    """No factor may be a bare sum."""
    return "*".join(formula for formula in formulas if formula != "1") or "1"


@dataclass(frozen=True)
class Array:
    name: str
    dims: tuple[Dim, ...]
    dtype: str
    holds: Content | None = None
    touched: str | None = None

    @property
    def letters(self) -> str:
        return "".join(dim.letter for dim in self.dims)

    @property
    def elements(self) -> str:
        return product(dim.local for dim in self.dims)

    def with_dim(self, old: Dim, new: Dim) -> "Array":
        return replace(self, dims=tuple(new if dim == old else dim for dim in self.dims))

    def entry(self) -> Entry:
        local, whole = [dim.local for dim in self.dims], [dim.whole for dim in self.dims]
        optional = {
            "global_shape": whole if whole != local else None,
            "holds": self.holds,
            "touched": self.touched,
        }
        stated = {key: value for key, value in optional.items() if value}
        return {"name": self.name, "shape": local, "dtype": self.dtype} | stated


class Layout:
    """A mesh whose axes say by their names what they split. Each axis's size is a variable."""

    def __init__(self, mesh: Mapping[str, int]) -> None:
        self.axes = axes_by_role(mesh)
        """The name of the axis, by its variable."""
        self.sizes = {variable: mesh[axis] for variable, axis in self.axes.items()}

    def present(self, *variables: str) -> list[str]:
        return [variable for variable in variables if variable in self.axes]

    @property
    def batch_shards(self) -> str | int:
        return "*".join(self.present(*BATCH_AXES)) or 1

    def split(self, dim: Dim, *variables: str, padded: bool = False) -> Dim:
        """A size that does not divide is padded, or else refused when the steps are read."""
        if not (present := self.present(*variables)):
            return dim
        local = "/".join([dim.local, *present])
        return dim._replace(local=f"ceil({local})" if padded else local)
