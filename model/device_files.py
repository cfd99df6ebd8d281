"""Finds a device by its name, and reads hardware files: the built-in ones and the user's."""

import re
from functools import cache
from pathlib import Path
from typing import Any, cast

from ..basics.errors import InputError, suggestion
from ..basics.files import read_settings
from ..basics.validation import normalize_keys, validate
from .devices import Hardware

DEFAULT_DEVICE = "v7x"
_FOLDER = Path(__file__).parent / "hardware"


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merged(base[key], normalize_keys(value)) if both_tables else value
    return merged


@cache
def built_in_files() -> dict[str, Path]:
    paths = sorted(_FOLDER.rglob("*.toml"), key=lambda path: (path.parent, path.stem))
    return {path.stem: path for path in paths}


@cache
def built_in_device(name: str) -> Hardware:
    return _read_hardware(built_in_files()[name])


def _built_in_name(spelling: object, place: str) -> str:
    """The built-in files are read through here too, so a plain name must not look them up."""
    if (name := str(spelling)) in built_in_files():
        return name
    if found := find_hardware(name):
        return found.name
    raise InputError(f"{place} {spelling!r}; {suggestion(name, built_in_files())}")


def _read_hardware(path: Path) -> Hardware:
    content = normalize_keys(read_settings(path))
    if not isinstance(content, dict):
        raise InputError(f"{path}: a hardware file is a TOML table or a JSON object")
    fields: dict[str, Any] = {"name": path.stem} | cast(dict[str, Any], content)
    if isinstance(fields.get("attainable"), dict):
        fields["attainable"] = _with_origins(normalize_keys(fields["attainable"]), fields, path)
    if (base_name := fields.pop("base", None)) is not None:
        base_name = _built_in_name(base_name, f"{path}: unknown base")
        base = built_in_device(base_name).model_dump(exclude={"aliases"})
        if "per_chip" in fields:
            base["sources"]["peaks"] = f"{path.name}, over {base_name}"
        fields = _merged(base, fields)
    return validate(Hardware, fields, str(path))


def _with_origins(stated: dict[str, Any], fields: dict[str, Any], path: Path) -> dict[str, Any]:
    """Each part says whose it is, so that a file with this one as its base is seen to borrow it."""
    if "like" in stated:
        stated["like"] = _built_in_name(stated["like"], f"{path}: [attainable] is like the unknown")
    origin = {"source": path.name, "measured_on": str(fields["name"])}
    return {key: origin | part if isinstance(part, dict) else part for key, part in stated.items()}


@cache
def _devices_in(pattern: str) -> dict[str, Hardware]:
    paths = set(_FOLDER.glob(pattern))
    return {name: built_in_device(name) for name, path in built_in_files().items() if path in paths}


def built_in_devices() -> dict[str, Hardware]:
    """The TPUs."""
    return _devices_in("*.toml")


def vendor_devices(vendor: str = "*") -> dict[str, Hardware]:
    """The other accelerators: those in the folder hardware/VENDOR, or by default in all."""
    return _devices_in(f"{vendor}/*.toml")


def _key(spelling: str) -> str:
    """XLA adds features to an AMD architecture, as in gfx942:sramecc+:xnack-."""
    plain = re.sub(r"\((r|tm)\)|:(sramecc|xnack)|[\W_]", "", spelling.lower())
    return re.sub(r"^(tpu)?v?(?=\d[a-z]|\d$)", "", plain)


def devices_called(name: str) -> list[Hardware]:
    """The built-in devices of this name, as a user or a profile spells it."""
    for devices in (built_in_devices, vendor_devices):  # a TPU is found without reading the rest
        if found := [
            device
            for device in devices().values()
            if _key(name) in map(_key, [device.name, *device.aliases])
        ]:
            return found
    return []


def find_hardware(name: str, memory_bytes: float | None = None) -> Hardware | None:
    """Where chips share a name, such as an architecture's, the stated memory tells them apart.

    Of those that it cannot tell apart, the fastest gives a floor for all.
    """
    found = devices_called(name)
    found = [device for device in found if _key(device.name) == _key(name)] or found
    if len({device.per_chip.hbm_bytes for device in found}) > 1:
        found = [device for device in found if device.has_memory_of(memory_bytes or 0)]
    return max(found, key=Hardware.mxu_flops_per_s, default=None)


def load_hardware(device: str | Path | Hardware) -> Hardware:
    """A built-in device by name, or the user's own file."""
    if isinstance(device, Hardware):
        return device
    if isinstance(device, str) and (built_in := find_hardware(device)):
        return built_in
    path = Path(device)
    if path.suffix or len(path.parts) > 1 or path.is_file():
        return _read_hardware(path)
    if sharing := devices_called(str(device)):
        names = ", ".join(its.name for its in sharing)
        raise InputError(f"several devices are called {str(device)!r}; give one of {names}")
    hint = suggestion(str(device), built_in_devices() | vendor_devices())
    raise InputError(f"unknown device {str(device)!r}, and no file has that name; {hint}")
