"""Which collective a kernel is, and what one device sends for it."""

import re
from functools import cache, lru_cache

from ...basics.files import read_settings
from .library import TABLES, any_of
from .work import Family, Work

_POINT_TO_POINT = ("collective-permute", "collective-broadcast", "send", "recv")


@cache
def _kernels() -> list[tuple[re.Pattern[str], str]]:
    rows = read_settings(TABLES / "collectives.toml")["kernel"]
    return [(any_of(row["names"]), row["kind"]) for row in rows]


@lru_cache(maxsize=1 << 12)
def collective_kind(kernel_name: str) -> str | None:
    """Under XLA's name, such as all-reduce. None for a kernel that does not communicate."""
    # A template's arguments may name a collective that the kernel does not do.
    name = kernel_name.replace("(anonymous namespace)", "")
    name = re.split(r"[<(]", name, maxsplit=1)[0]
    return next((kind for names, kind in _kernels() if names.match(name)), None)


def ring_factor(kind: str, group_size: int | None) -> float | None:
    """What one device sends around a ring, over the size of the whole, unsharded array."""
    if kind in _POINT_TO_POINT:
        return 1
    if not group_size:
        return None
    return (2 if kind == "all-reduce" else 1) * (group_size - 1) / group_size


def collective(kind: str, input_bytes: float, group_size: int | None) -> Work:
    """`input_bytes` is what one device puts in: for an all-gather, its shard."""
    size_bytes = input_bytes * (group_size or 1) if kind == "all-gather" else input_bytes
    link_bytes = size_bytes * (ring_factor(kind, group_size) or 0)
    return Work(Family.COLLECTIVE, collective=kind, link_bytes=link_bytes, group_size=group_size)
