"""One device, and the peaks that follow from its hardware file."""

from collections.abc import Iterable
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from ..basics.dtypes import BITS
from ..basics.units import NS_PER_S
from ..results import DeviceDescription, Peak
from ..texts import text
from .attainable_figures import PARTS, Attainable, Rates
from .device_figures import (
    RING_LINKS,
    Count,
    EstimatorSlack,
    Figure,
    KernelFigures,
    PerChip,
    PerCore,
    dtype_family,
)

_NEWER_CHIP_KEYS = {"network", "links", "cache_bytes", "cache_bytes_per_s"}
_MEMORY_TOLERANCE = 0.1
"""A driver states a little less memory than the chip has."""
_MEASURED_TPU, _MEASURED_GPU = "v7x", "h100"
"""They state every part of `[attainable]`, and lend it where a file names no nearer relative."""

Platform = Literal["tpu", "gpu", "npu", "cpu"]


def _lower_case(word: Any) -> Any:
    return word.lower() if isinstance(word, str) else word


class Hardware(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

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
        from .device_files import built_in_files

        left_out: dict[str, Any] = {"sources": True, "aliases": True, "kernels": True}
        left_out |= {"attainable": True, "per_chip": _NEWER_CHIP_KEYS}
        fields = self.model_dump(exclude=left_out)
        parts = {name: part for name in PARTS if (part := getattr(self.attainable, name))}
        own = {
            name: part for name, part in parts.items() if part.measured_on not in built_in_files()
        }
        return fields | {name: part.model_dump(exclude={"source"}) for name, part in own.items()}

    @model_validator(mode="after")
    def _device_is_within_a_chip(self) -> Self:
        if self.cores_per_device > self.cores_per_chip:
            raise ValueError("cores_per_device is above cores_per_chip")
        return self

    @cached_property
    def rates(self) -> Rates:
        """What good kernels reach: its own parts of `[attainable]`, and its relative's others."""
        from .device_files import built_in_device

        own = {name: part for name in PARTS if (part := getattr(self.attainable, name))}
        if len(own) == len(PARTS):
            return Rates(**own)
        is_tpu = self.platform == "tpu" or (self.platform is None and self.per_core.mxu_size)
        relative = self.attainable.like or (_MEASURED_TPU if is_tpu else _MEASURED_GPU)
        lent = built_in_device(relative).rates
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
        sentences = (
            text(
                "rates.measured" if lender == self.name else "rates.borrowed",
                parts=text(f"rates.list-of-{len(parts)}", **dict(zip("abc", parts, strict=False))),
                device=lender,
            )
            for lender, parts in parts_of.items()
        )
        return text("rates.between-sentences").join(sentences)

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
        peak = min(peaks.get(dtype_family(dtype), peaks["bf16"]) for dtype in dtypes)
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
            neighbours = max(((devices or 1) - 1).bit_length(), RING_LINKS)
            return min(neighbours, chip.links, RING_LINKS * (axes or chip.links))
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
                origin=origin if dtype_family(dtype) in listed else "runs as one bf16 pass",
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
            platform=self.platform or "tpu",
            cores=self.cores_per_device,
            peaks=peaks,
            ridge_flops_per_byte=self.mxu_flops_per_s() / self.hbm_bytes_per_s,
            attainable_note=self.rates_note,
            memory_bytes=self.hbm_capacity_bytes,
            cache_bytes_per_s=self.per_chip.cache_bytes_per_s,
        )
