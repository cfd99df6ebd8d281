"""Hardware files, and the peaks of one device that follow from them."""

import re
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self, cast

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    field_validator,
    model_serializer,
    model_validator,
)

from ..basics.dtypes import BITS, canonical_dtype
from ..basics.errors import InputError, suggestion
from ..basics.files import read_settings
from ..basics.units import NS_PER_S
from ..basics.validation import normalize_keys, validate
from ..results import DeviceDescription, Peak
from ..texts import text
from .attainable_figures import PARTS, Attainable, Rates
from .kernel_figures import KernelFigures

DEFAULT_DEVICE = "v7x"
_FOLDER = Path(__file__).parent / "hardware"
_RING_LINKS = 2
_NEWER_CHIP_KEYS = {"network", "links", "cache_bytes", "cache_bytes_per_s"}
_MEMORY_TOLERANCE = 0.1
"""A driver states a little less memory than the chip has."""
_MEASURED_TPU, _MEASURED_GPU = "v7x", "h100"
"""They state every part of `[attainable]`, and lend it where a file names no nearer relative."""


def _in_plain_units(rate: float) -> float:
    if rate < 1e7:
        raise ValueError(f"{rate:g} is too low; write it per second with no prefix, as in 1.64e12")
    return rate


Rate = Annotated[float, Field(le=1e30), AfterValidator(_in_plain_units)]
Figure = Annotated[float, Field(ge=1, le=1e30)]
Platform = Literal["tpu", "gpu", "npu", "cpu"]
Count = Annotated[int, Field(ge=1, le=1 << 40)]


def _lower_case(word: Any) -> Any:
    return word.lower() if isinstance(word, str) else word


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


@cache
def _family(dtype: str) -> str:
    """The MXU has one rate for all 8-bit floats, and one per integer width."""
    return "f8" if dtype.startswith("f8") else re.sub("^u", "s", dtype)


class PerChip(_Section):
    hbm_bytes_per_s: Rate
    mxu_flops_per_s: dict[str, Rate]
    hbm_bytes: Figure | None = None
    link_bytes_per_s: Rate | None = None
    """One link, in one direction."""
    host_bytes_per_s: Rate | None = None
    network: Literal["torus", "switch", "full-mesh"] = "torus"
    links: Count = _RING_LINKS
    cache_bytes: Figure | None = None
    """The last cache before HBM, where one kernel may leave its results for the next."""
    cache_bytes_per_s: Rate | None = None

    @field_validator("mxu_flops_per_s")
    @classmethod
    def _by_family(cls, peaks: dict[str, float]) -> dict[str, float]:
        named: dict[str, float] = {}
        for spelling, peak in peaks.items():
            if (dtype := canonical_dtype(spelling)) is None:
                raise ValueError(f"unknown dtype {spelling!r}")
            named[_family(dtype)] = peak
        if "bf16" not in named:
            raise ValueError("bf16 is missing; other dtypes fall back on it")
        return named


class PerCore(_Section):
    clock_hz: Rate | None = None
    vmem_bytes: Figure | None = None
    mxu_count: Count | None = None
    mxu_size: Count | None = None
    lanes: Count | None = None
    sublanes: Count | None = None
    vector_alus: Count | None = None


class EstimatorSlack(_Section):
    """The compiler's estimate for a healthy op over its roofline, by the unit that binds."""

    mxu: Figure
    hbm: Figure


class Hardware(_Section):
    name: str
    platform: Annotated[Platform | None, BeforeValidator(_lower_case)] = None
    aliases: list[str] = []
    cores_per_chip: Count = 1
    cores_per_device: Count = 1
    per_chip: PerChip
    per_core: PerCore = PerCore()
    matmul_passes: dict[Literal["default", "high", "highest"], Figure] = {}
    estimator_slack: EstimatorSlack | None = None
    kernels: KernelFigures | None = None
    attainable: Attainable = Attainable()
    figures: dict[str, Annotated[float, Field(ge=0, le=1e30)]] = {}
    """Of one device, for its platform's rules. `vector_flops_per_s` is its vector peak."""
    sources: dict[str, str] = {}

    @model_serializer(mode="wrap")
    def _without_empty_figures(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A run's id is a hash of this, and stays what it was before there were `figures`."""
        return {key: value for key, value in dump(self).items() if key != "figures" or value}

    def identity(self) -> dict[str, Any]:
        """What a run's id is a hash of. Newer figures are left out, so an upgrade keeps the id."""
        left_out: dict[str, Any] = {"sources": True, "aliases": True, "kernels": True}
        left_out |= {"attainable": True, "per_chip": _NEWER_CHIP_KEYS}
        fields = self.model_dump(exclude=left_out)
        parts = {name: part for name in PARTS if (part := getattr(self.attainable, name))}
        own = {name: part for name, part in parts.items() if part.measured_on not in _files()}
        return fields | {name: part.model_dump(exclude={"source"}) for name, part in own.items()}

    @model_validator(mode="after")
    def _device_is_within_a_chip(self) -> Self:
        if self.cores_per_device > self.cores_per_chip:
            raise ValueError("cores_per_device is above cores_per_chip")
        return self

    @cached_property
    def rates(self) -> Rates:
        """What good kernels reach: its own parts of `[attainable]`, and its relative's others."""
        own = {name: part for name in PARTS if (part := getattr(self.attainable, name))}
        if len(own) == len(PARTS):
            return Rates(**own)
        is_tpu = self.platform == "tpu" or (self.platform is None and self.per_core.mxu_size)
        relative = self.attainable.like or (_MEASURED_TPU if is_tpu else _MEASURED_GPU)
        lent = _built_in(relative).rates
        if not self.attainable.like:  # another vendor's library has other fallbacks
            own.setdefault("alignment", lent.alignment.model_copy(update={"slowdown": 1}))
        return lent.model_copy(update=own)

    def with_attainable(self, attainable: Attainable) -> Self:
        changed = self.model_copy(update={"attainable": attainable})
        vars(changed).pop("rates", None)
        return changed

    @property
    def rates_note(self) -> str:
        """Says which rates were measured on this device, and whose the others are."""
        parts_of: dict[str, list[str]] = {}
        for name in ("memory", "matmul", "attention"):
            lender = getattr(self.rates, name).measured_on or self.name
            parts_of.setdefault(lender, []).append(text(f"rates.{name}"))
        return text(
            "rates.note",
            origins=text("rates.between-origins").join(
                text(
                    "rates.measured" if lender == self.name else "rates.borrowed",
                    parts=text("rates.between-parts").join(parts),
                    device=lender,
                )
                for lender, parts in parts_of.items()
            ),
        )

    @property
    def _share_of_chip(self) -> float:
        return self.cores_per_device / self.cores_per_chip

    @property
    def hbm_bytes_per_s(self) -> float:
        return self.per_chip.hbm_bytes_per_s * self._share_of_chip

    @property
    def hbm_capacity_bytes(self) -> int | None:
        size_bytes = self.per_chip.hbm_bytes
        return round(size_bytes * self._share_of_chip) if size_bytes else None

    def has_memory_of(self, stated_bytes: float) -> bool:
        return abs(stated_bytes / (self.hbm_capacity_bytes or 1) - 1) < _MEMORY_TOLERANCE

    @property
    def vpu_flops_per_s(self) -> float | None:
        core = self.per_core
        if not (core.lanes and core.sublanes and core.vector_alus and core.clock_hz):
            return self.figures.get("vector_flops_per_s")
        return core.lanes * core.sublanes * core.vector_alus * core.clock_hz * self.cores_per_device

    def passes(self, dtypes: Iterable[str], precision: str) -> float:
        """Only f32 operands are split into several bf16 passes."""
        wide = any(BITS.get(dtype, 0) > 16 for dtype in dtypes)
        return next(
            (n for level, n in self.matmul_passes.items() if wide and level == precision), 1
        )

    def mxu_flops_per_s(self, dtypes: Iterable[str] = (), precision: str = "default") -> float:
        """The slower operand sets the rate. A dtype with no rate of its own runs as bf16."""
        dtypes = list(dtypes) or ["bf16"]
        peaks = self.per_chip.mxu_flops_per_s
        peak = min(peaks.get(_family(dtype), peaks["bf16"]) for dtype in dtypes)
        return peak * self._share_of_chip / self.passes(dtypes, precision)

    def hbm_time_ns(self, hbm_bytes: float) -> float:
        return hbm_bytes / self.hbm_bytes_per_s * NS_PER_S

    def min_memory_time_ns(self, size_bytes: float) -> float:
        """Arrays that all fit in the cache may never go to HBM."""
        chip = self.per_chip
        if chip.cache_bytes_per_s and size_bytes <= (chip.cache_bytes or 0) * self._share_of_chip:
            rate = max(chip.cache_bytes_per_s * self._share_of_chip, self.hbm_bytes_per_s)
            return size_bytes / rate * NS_PER_S
        return self.hbm_time_ns(size_bytes)

    def usable_links(self, devices: int | None, axes: int | None = None) -> int:
        """Those that a collective among so many devices can send on at once, at best."""
        chip = self.per_chip
        if chip.network == "torus":  # each doubling of a slice gives a chip one more neighbour
            neighbours = max(((devices or 1) - 1).bit_length(), _RING_LINKS)
            return min(neighbours, chip.links, _RING_LINKS * (axes or chip.links))
        if chip.network == "full-mesh" and devices:
            return min(max(devices - 1, 1), chip.links)
        return chip.links

    def vpu_time_ns(self, flops: float) -> float | None:
        peak = self.vpu_flops_per_s
        return flops / peak * NS_PER_S if peak else None

    def cycles_time_ns(self, cycles: float) -> float | None:
        clock_hz = self.per_core.clock_hz
        return cycles / clock_hz * NS_PER_S if clock_hz else None

    def describe(self, dtypes: Iterable[str] | None = None) -> DeviceDescription:
        """The peaks in use, with their origin. By default, for every dtype that has its own."""
        listed = self.per_chip.mxu_flops_per_s
        origin = self.sources.get("peaks", "the hardware file")
        peaks = [
            Peak(
                name=f"MXU {dtype}",
                value=self.mxu_flops_per_s([dtype]),
                unit="flops/s",
                origin=origin if _family(dtype) in listed else "runs as one bf16 pass",
            )
            for dtype in (listed if dtypes is None else sorted(set(dtypes)))
        ]
        vpu_origin = self.sources.get("vector_flops_per_s", "lanes × sublanes × ALUs × clock")
        peaks.append(
            Peak(name="VPU", value=self.vpu_flops_per_s, unit="flops/s", origin=vpu_origin)
        )
        peaks.append(Peak(name="HBM", value=self.hbm_bytes_per_s, unit="bytes/s", origin=origin))
        return DeviceDescription(
            name=self.name,
            cores=self.cores_per_device,
            peaks=peaks,
            ridge_flops_per_byte=self.mxu_flops_per_s() / self.hbm_bytes_per_s,
            attainable_note=self.rates_note,
            memory_bytes=self.hbm_capacity_bytes,
            cache_bytes_per_s=self.per_chip.cache_bytes_per_s,
        )


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merged(base[key], normalize_keys(value)) if both_tables else value
    return merged


@cache
def _files() -> dict[str, Path]:
    paths = sorted(_FOLDER.rglob("*.toml"), key=lambda path: (path.parent, path.stem))
    return {path.stem: path for path in paths}


@cache
def _built_in(name: str) -> Hardware:
    return _read_hardware(_files()[name])


def _built_in_name(spelling: object, place: str) -> str:
    """The built-in files are read through here too, so a plain name must not look them up."""
    if (name := str(spelling)) in _files():
        return name
    if found := find_hardware(name):
        return found.name
    raise InputError(f"{place} {spelling!r}; {suggestion(name, _files())}")


def _read_hardware(path: Path) -> Hardware:
    content = normalize_keys(read_settings(path))
    if not isinstance(content, dict):
        raise InputError(f"{path}: a hardware file is a TOML table or a JSON object")
    fields: dict[str, Any] = {"name": path.stem} | cast(dict[str, Any], content)
    if isinstance(fields.get("attainable"), dict):
        fields["attainable"] = _with_origins(normalize_keys(fields["attainable"]), fields, path)
    if (base_name := fields.pop("base", None)) is not None:
        base_name = _built_in_name(base_name, f"{path}: unknown base")
        base = _built_in(base_name).model_dump(exclude={"aliases"})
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
    return {name: _built_in(name) for name, path in _files().items() if path in paths}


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
