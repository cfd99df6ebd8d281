"""A JAX mesh's shape, as people type it."""

import re
from collections.abc import Mapping

from .errors import InputError


def parse_mesh(mesh: str | Mapping[str, int]) -> dict[str, int]:
    """`data=4,model=2`, in the order of the JAX mesh."""
    parts = (
        re.findall(r"[^\s,;{}]+", re.sub(r"""['"]?\s*[=:]\s*""", "=", mesh))
        if isinstance(mesh, str)
        else [f"{k}={v}" for k, v in mesh.items()]
    )
    found = [re.fullmatch(r"""['"]?([^=\s]+)=([1-9]\d{0,6})""", part) for part in parts]
    sizes = {axis[1]: int(axis[2]) for axis in found if axis}
    if not sizes or len(sizes) < len(parts):
        raise InputError(f"--mesh {mesh}: expected each axis once with its size, as data=4,model=2")
    return sizes
