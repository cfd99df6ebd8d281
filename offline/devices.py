"""From a device's name and a mesh to the slice that libtpu is asked to describe."""

import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from ..basics.errors import InputError, suggestion
from ..basics.files import read_settings


@dataclass(frozen=True)
class Target:
    device: str
    device_count: int
    topology: str
    chip_config: str | None


@cache
def _table() -> dict[str, dict[str, Any]]:
    return read_settings(Path(__file__).with_name("topologies.toml"))


def device_names() -> tuple[str, ...]:
    """The TPUs that can be compiled for, newest first."""
    return tuple(_table())


def find_target(device: str, device_count: int) -> Target:
    """The smallest slice that holds this many JAX devices."""
    from ..model import find_hardware  # late, since the child process loads this module too

    name = found.name if (found := find_hardware(device)) else device.lower()
    if name not in _table():
        raise InputError(f'cannot compile for device "{device}" ({suggestion(name, _table())})')
    row = _table()[name]
    capacity = 0
    for chips in row["slices"]:
        capacity = row["devices_per_chip"] * math.prod(map(int, chips.split("x")))
        if capacity >= device_count:
            return Target(name, device_count, f"{row['prefix']}:{chips}", row.get("chip_config"))
    raise InputError(f"the mesh has {device_count} devices; the limit for {name} is {capacity}")
