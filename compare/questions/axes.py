"""Which mesh axis a collective runs along, and the most that the axis can carry."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

from ...model import Hardware, load_hardware
from ...store import Row, Store
from ...texts import text
from .mesh_spec import MeshSpec

_CORE = "core"
Members = Sequence[Sequence[int]]


@dataclass(frozen=True)
class FoundAxis:
    name: str
    source: Literal["mesh", "placement", "size", "groups"]
    peak_bytes_per_s: float | None = None


def stored_mesh(store: Store, run_id: str, module_id: int | None) -> dict[str, int]:
    """The module's own, else that of the compile."""
    rows = store.rows("FROM _stored.mesh_axes WHERE run_id = ? ORDER BY position", run_id)
    own = [row for row in rows if row["module_id"] == module_id]
    return {
        row["name"]: row["size"] for row in own or rows if row["module_id"] in (module_id, None)
    }


def _varying(members: Members, sizes: dict[str, int]) -> list[str]:
    """The axes along which any group varies, with ids laid out in row-major order."""
    names: list[str] = []
    stride = math.prod(sizes.values())
    for name, size in sizes.items():
        stride //= size
        if any(len({member // stride % size for member in group}) > 1 for group in members):
            names.append(name)
    return names


def _pattern(members: Members) -> str:
    """The first group, in brief."""
    group = max(members, key=len)
    if len(group) <= 4:
        return "{" + ",".join(map(str, group)) + "}"
    is_even = len({after - before for before, after in pairwise(group)}) == 1
    return "{" + ",".join(map(str, [*group[: 2 if is_even else 3], "…", group[-1]])) + "}"


@dataclass
class Axes:
    """For the collectives of one module."""

    mesh: dict[str, int]
    devices: int | None
    spec: MeshSpec = field(default_factory=MeshSpec)
    hardware: Hardware | None = None
    warnings: list[str] = field(default_factory=list[str])

    def __post_init__(self) -> None:
        spec = self.spec
        if spec.tpu_version:
            self.hardware = load_hardware(spec.tpu_version)
        if self.mesh and math.prod(self.mesh.values()) != self.devices:
            sizes = {"size": math.prod(self.mesh.values()), "devices": self.devices}
            self.warnings += [text("comm.mesh-differs", **sizes)] * bool(self.devices)
            self.mesh = {}
        self._torus: dict[str, int] = {}
        if spec.topology and spec.chips and self.devices:
            per_chip = (
                self.hardware.cores_per_chip // self.hardware.cores_per_device
                if self.hardware
                else 2
            )
            if self.devices in (spec.chips, spec.chips * per_chip):
                self._torus = dict(zip("XYZ", spec.topology, strict=False))
                self._torus[_CORE] = self.devices // spec.chips
            else:
                self.warnings.append(
                    text("comm.topology-differs", chips=spec.chips, devices=self.devices)
                )

    def of(self, groups: Row) -> FoundAxis | None:
        """`groups` is a row of `replica_groups`."""
        members: Members = groups["members"] or [range(self.devices or 0)]
        if not members[0]:
            return None
        placed = [dim for dim in _varying(members, self._torus) if dim != _CORE]
        size = max(map(len, members))
        names = _varying(members, self.mesh) or groups["axis_names"]
        if names:
            is_part = self.mesh and size < math.prod(self.mesh.get(name, 1) for name in names)
            label = "+".join(names) + f" ({size} of it)" * bool(is_part)
            return FoundAxis(label, "mesh", self._peak(self._dims_of(names, placed)))
        self._assumes_placement()
        if names := self._placed_names(placed, size) or self._names_by_order(members, size):
            return FoundAxis("+".join(names), "placement", self._peak(self._dims_of(names, placed)))
        if self._torus and size > 1:
            return FoundAxis("".join(placed) or _CORE, "placement", self._peak(placed))
        return FoundAxis(_pattern(members), "groups")

    def of_size(self, size: int | None) -> FoundAxis | None:
        """For a collective whose groups are unknown: the only axis of their size."""
        sizes = self.mesh or {name: axis.size for name, axis in self.spec.axes.items()}
        names = [name for name in sizes if size and sizes[name] == size]
        if len(names) != 1:
            return None
        return FoundAxis(names[0], "size", self._peak(self._dims_of(names, [])))

    def _placed_names(self, placed: list[str], size: int) -> list[str]:
        """The axis, or else the axes, that lie on just these dimensions."""
        if not self._torus:
            return []
        axes = {n: a for n, a in self.spec.axes.items() if a.dims is not None and a.size != 1}
        within = [name for name, axis in axes.items() if self._spanned(axis.dims) <= set(placed)]
        on_links = [name for name in within if self._spanned(axes[name].dims)]
        for names in (*([name] for name in within), on_links, within):
            sizes = [axes[name].size for name in names]
            covers = {d for name in names for d in self._spanned(axes[name].dims)} == set(placed)
            if names and covers and (None in sizes or math.prod(filter(None, sizes)) == size):
                return names
        return []

    def _names_by_order(self, members: Members, size: int) -> list[str]:
        """With every size given, the spec's axes may be the JAX mesh's, in its order."""
        sizes = {name: axis.size or 0 for name, axis in self.spec.axes.items()}
        if math.prod(sizes.values()) != self.devices:
            return []
        names = _varying(members, sizes)
        if math.prod(sizes[name] for name in names) == size:
            return names
        alike = [name for name in sizes if sizes[name] == size]
        return alike if len(alike) == 1 else []

    def _spanned(self, dims: Sequence[str] | None) -> set[str]:
        return {dim for dim in dims or () if self._torus.get(dim, 2) > 1}

    def _dims_of(self, names: list[str], placed: list[str]) -> list[str]:
        stated = [axis.dims if (axis := self.spec.axes.get(name)) else None for name in names]
        if None in stated:
            self._assumes_placement()
            return placed
        return sorted({dim for dims in stated for dim in self._spanned(dims)})

    def _assumes_placement(self) -> None:
        if self._torus or self.spec.axes:
            self.warnings.append(text("comm.placement"))

    def _peak(self, dims: list[str]) -> float | None:
        link = self.hardware and self.hardware.per_chip.link_bytes_per_s
        link = self.spec.peak_link_gbps * 1e9 if self.spec.peak_link_gbps else link
        return (
            link * len(dims) * self.spec.links_per_axis if link and dims and self._torus else None
        )
