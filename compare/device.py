"""Which hardware a run is held against."""

from dataclasses import dataclass, field
from typing import Any

from ..basics.units import format_quantity
from ..model import DEFAULT_DEVICE, Hardware, built_in_devices, find_hardware, load_hardware
from ..model.device_files import devices_called, vendor_devices
from ..store import Store
from ..texts import text

_PEAK_TOLERANCE = 0.1
"""One chip states peaks a few percent apart in different captures."""
_BANDWIDTH_TOLERANCE = 0.03


@dataclass
class DeviceChoice:
    hardware: Hardware | None
    assumed: bool = False
    comparable: bool = True
    """False where the profile is from another kind of processor than `hardware`."""
    warnings: list[str] = field(default_factory=list[str])


def choose_device(
    store: Store, run_id: str, given: Hardware | None, place: tuple[str, str] | None
) -> DeviceChoice:
    """The user's, else the profile's. Only a TPU, or what may be one, is ever assumed.

    `place` is the host and the device that the program was timed on.
    """
    rows = store.rows(
        "FROM _stored.devices WHERE run_id = ? ORDER BY chip IS NULL, platform, host, device",
        run_id,
    )
    telling = [row for row in rows if row["chip"] or row["platform"] != "tpu"]
    stated = next(
        iter([row for row in telling if (row["host"], row["device"]) == place] + rows), {}
    )
    platform, chip = stated.get("platform") or "tpu", stated.get("chip")
    found = _named_by(chip, stated) if chip else None
    if found and found.cores_per_device > 1 and stated["has_megacore"] is False:
        found = found.model_copy(update={"cores_per_device": 1})
    choice = DeviceChoice(given or found)
    if given and given.platform not in (None, platform) and rows:
        choice.comparable = False
        names = {"platform": platform.upper(), "device": given.name}
        choice.warnings.append(text("warning.device-foreign", **names))
    elif given and chip and _is_another_chip(given, chip, found):
        choice.warnings.append(text("warning.device-differs", chip=chip, device=given.name))
    elif choice.hardware is None and not stated.get("memory_bytes") and devices_called(chip or ""):
        names = ", ".join(its.name for its in devices_called(chip or ""))
        choice.warnings.append(text("measuring.which-device", chip=chip, names=names))
    elif choice.hardware is None and (chip or platform != "tpu"):
        choice.warnings.append(text("warning.device-unknown", chip=chip or platform.upper()))
    elif choice.hardware is None:
        choice.hardware, choice.assumed = _likeliest(store, run_id), True
        choice.warnings.append(text("warning.device-assumed", device=choice.hardware.name))

    if len({row["chip"] for row in rows} - {None}) > 1:
        choice.warnings.append(text("warning.mixed-chips", chip=chip))
    if choice.hardware and choice.comparable:
        choice.warnings += _differing_peaks(stated, choice.hardware, is_given=bool(given))
    if choice.hardware and choice.hardware.vpu_flops_per_s is None:
        choice.warnings.append(text("warning.no-vpu-peak", device=choice.hardware.name))
    return choice


def _named_by(chip: str, stated: dict[str, Any]) -> Hardware | None:
    """Many of NVIDIA's models share an architecture and a size of memory, but few a bandwidth."""
    memory_bytes, bytes_per_s = stated.get("memory_bytes"), stated.get("peak_hbm_bytes_per_s")
    if not chip.startswith("sm_"):
        return find_hardware(chip, memory_bytes)
    fitting = [
        its
        for its in devices_called(chip)
        if abs((bytes_per_s or 0) / its.hbm_bytes_per_s - 1) < _BANDWIDTH_TOLERANCE
    ]
    return max(
        fitting,
        key=lambda its: (its.has_memory_of(memory_bytes or 0), its.mxu_flops_per_s()),
        default=None,
    )


def _is_another_chip(given: Hardware, chip: str, found: Hardware | None) -> bool:
    """A user's own file may be any chip, and so may a name with no model number in it."""
    if not devices_called(given.name):
        return False
    if not (named := devices_called(chip)):
        return any(map(str.isdigit, chip))
    could_be = [
        its.name for its in named if not found or its.per_chip.hbm_bytes == found.per_chip.hbm_bytes
    ]
    return given.name not in could_be


def _differing_peaks(stated: dict[str, Any], hardware: Hardware, *, is_given: bool) -> list[str]:
    """A GPU's profile may state its bandwidth and no name."""
    peaks = {"flops/s": (stated.get("peak_flops_per_s"), hardware.mxu_flops_per_s())}
    if is_given and not stated.get("chip"):
        peaks["bytes/s"] = stated.get("peak_hbm_bytes_per_s"), hardware.hbm_bytes_per_s
    return [
        text(
            "warning.peak-differs",
            device=hardware.name,
            stated=format_quantity(peak, unit),
            known=format_quantity(known, unit),
        )
        for unit, (peak, known) in peaks.items()
        if peak and abs(peak / known - 1) > _PEAK_TOLERANCE
    ]


def devices_of_export(vendor: str, tool: str) -> list[str]:
    """The built-in devices that such a file can be from. PyTorch runs on two vendors' GPUs."""
    vendors = [vendor, "amd"] if "pytorch" in tool.lower() else [vendor]
    return [name for each in vendors for name in vendor_devices(each)]


def _likeliest(store: Store, run_id: str) -> Hardware:
    """The default, unless an LLO dump shows another number of MXUs and vector ALUs."""
    rows = store.rows("SELECT slot, capacity FROM _stored.bundle_slots WHERE run_id = ?", run_id)
    slots = {row["slot"]: row["capacity"] for row in rows}
    default = load_hardware(DEFAULT_DEVICE)
    fitting = (
        hardware
        for hardware in (default, *built_in_devices().values())
        if hardware.per_core.mxu_count == slots.get("MATMUL")
        and hardware.per_core.vector_alus == slots.get("VALU")
    )
    return next(fitting, default)
