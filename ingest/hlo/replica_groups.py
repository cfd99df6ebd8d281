"""Which devices take part in a collective together, from every spelling of `replica_groups`."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

MAX_DEVICES = 1 << 20

_IOTA = re.compile(r"\[([\d, ]*)\](?:T\(([\d, ]*)\))?")
_MESH_AXIS = re.compile(r"""['"]?([^'"=,\s\[]+)['"]?=(\d+)""")
_AXIS_REF = re.compile(r"""['"]?([^'":,\s]+)['"]?(?::\((\d+)\)(\d+))?""")


@dataclass(frozen=True)
class Groups:
    """Ids are positions in the device assignment. No members: all devices are one group."""

    members: tuple[tuple[int, ...], ...] = ()
    axis_names: tuple[str, ...] = ()
    """Only where the instruction has the user's own names for the mesh axes that vary."""

    def __hash__(self) -> int:
        return self._hash  # thousands of collectives share groups of thousands of devices

    @cached_property
    def _hash(self) -> int:
        return hash(self.members)

    @cached_property
    def size(self) -> int | None:
        return max(map(len, self.members), default=None)


def listed_groups(groups: Iterable[Iterable[int]], axis_names: Sequence[str] = ()) -> Groups:
    return Groups(tuple(sorted(filter(None, (tuple(sorted(g)) for g in groups)))), (*axis_names,))


def _transposed(dims: Sequence[int], order: Sequence[int]) -> list[int]:
    """0, 1, 2... reshaped to `dims`, transposed, and flattened again."""
    order = order or range(len(dims))
    is_possible = min(dims, default=1) > 0 and math.prod(dims) <= MAX_DEVICES
    if not is_possible or sorted(order) != list(range(len(dims))):
        raise ValueError("impossible replica groups")
    ids = [0]
    for axis in (axis for axis in order if dims[axis] > 1):
        stride = math.prod(dims[axis + 1 :])
        ids = [base + step * stride for base in ids for step in range(dims[axis])]
    return ids


def _rows(ids: Sequence[int], size: int) -> list[Sequence[int]]:
    if size < 1 or len(ids) % size:
        raise ValueError("impossible replica groups")
    return [ids[start : start + size] for start in range(0, len(ids), size)]


@lru_cache(maxsize=256)
def iota_groups(size: int, dims: tuple[int, ...], order: tuple[int, ...]) -> Groups:
    return listed_groups(_rows(_transposed(dims, order), size))


@lru_cache(maxsize=256)
def mesh_groups(
    axes: tuple[tuple[str, int], ...],
    varied: tuple[tuple[int, int, int], ...],
    ids: tuple[int, ...] = (),
    iota: tuple[tuple[int, ...], tuple[int, ...]] = ((), ()),
) -> Groups:
    """`varied` holds an axis's index, and the size before and of the part of it that varies."""
    dims: list[int] = []
    moving: list[int] = []
    for index, (_, size) in enumerate(axes):
        done = 1
        for _, before, part in sorted(ref for ref in varied if ref[0] == index):
            before, part = before or 1, part or size
            if before % done or size % (before * part):
                raise ValueError("impossible replica groups")
            dims += [before // done, part]
            moving.append(len(dims) - 1)
            done = before * part
        dims.append(size // done)
    places = _transposed(dims, [at for at in range(len(dims)) if at not in moving] + moving)
    held = ids or (_transposed(*iota) if iota[0] else range(len(places)))
    if len(held) != len(places):
        raise ValueError("impossible replica groups")
    names = [name for at, (name, _) in enumerate(axes) if any(ref[0] == at for ref in varied)]
    is_named = not any(re.fullmatch(r"axis_\d+", name) for name in names)
    rows = _rows([held[place] for place in places], math.prod(dims[at] for at in moving))
    return listed_groups(rows, names if is_named else ())


@lru_cache(maxsize=256)
def paired_groups(pairs: tuple[tuple[int, int], ...]) -> Groups:
    """A permute has no groups. The devices that its pairs connect stand in for them."""
    group_of: dict[int, list[int]] = {}
    for pair in pairs:
        small, large = sorted((group_of.setdefault(end, [end]) for end in pair), key=len)
        if small is not large:
            large += small
            group_of.update(dict.fromkeys(small, large))
    return listed_groups({id(group): group for group in group_of.values()}.values())


def _numbers(text: str | None) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text or "")))


@lru_cache(maxsize=256)
def parse_pairs(text: str) -> Groups:
    ends = _numbers(text)
    return paired_groups(tuple(zip(ends[::2], ends[1::2], strict=False)))


@lru_cache(maxsize=256)
def parse_groups(text: str) -> Groups:
    """Raises ValueError."""
    if text.startswith("{"):
        return listed_groups(map(_numbers, text.split("}")))
    shape, is_iota, rest = text.partition("<=")
    if is_iota and (iota := _IOTA.fullmatch(rest.strip())) and _numbers(shape):
        return iota_groups(_numbers(shape)[-1], _numbers(iota[1]), _numbers(iota[2]))
    mesh = re.fullmatch(r"mesh\[([^\]]*)\](.*)\{(.*)\}", text.strip())
    if not mesh:
        raise ValueError("unknown spelling of replica groups")
    axes = tuple((name, int(size)) for name, size in _MESH_AXIS.findall(mesh[1]))
    names = [name for name, _ in axes]
    varied = tuple(
        (names.index(name), int(before or 0), int(part or 0))
        for name, before, part in _AXIS_REF.findall(mesh[3])
    )
    if iota := _IOTA.search(mesh[2]):
        return mesh_groups(axes, varied, iota=(_numbers(iota[1]), _numbers(iota[2])))
    return mesh_groups(axes, varied, _numbers(mesh[2]))
