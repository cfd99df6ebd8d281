"""Fits a device's `[attainable]` rates to the measured times of good kernels."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ..basics.dtypes import BITS
from .attainable import attainable_ns, matmul_kind
from .attainable_figures import PARTS, Attainable
from .costs.formulas import BACKWARD_MATMULS, FORWARD_MATMULS
from .costs.work import Attention, Dot
from .devices import Hardware

_OUTLIER = 0.05
"""Relative errors above this count linearly, so that one odd kernel does not bend the fit."""
_PULL = 0.02
"""Towards each figure's first guess. It settles only what the measurements leave open."""


@dataclass(frozen=True)
class Measurement:
    """One kernel's work, and its time on the device."""

    time_ns: float
    hbm_bytes: float
    dot: Dot | None = None
    attention: Attention | None = None

    def error_on(self, hardware: Hardware) -> float:
        """Of the attainable time, as a share of the measured one."""
        dots = [self.dot] if self.dot else []
        time_ns = attainable_ns(
            hardware, dots=dots, hbm_bytes=self.hbm_bytes, attention=self.attention
        )
        return time_ns / self.time_ns - 1


def measured_add(time_ns: float, elements: int, dtype: str = "bf16") -> Measurement:
    return Measurement(time_ns, 3 * elements * BITS[dtype] / 8)


def measured_matmul(
    time_ns: float, m: int, k: int, n: int, dtype: str = "bf16", precision: str = "default"
) -> Measurement:
    """A result is at least 16 bits wide."""
    bits = (m * k + k * n) * BITS[dtype] + m * n * max(BITS[dtype], 16)
    return Measurement(time_ns, bits / 8, Dot(2 * m * k * n, 1, m, n, k, (dtype, dtype), precision))


def measured_attention(
    time_ns: float, batch: int, heads: int, kv_heads: int, length: int, width: int, causal: bool
) -> Measurement:
    share = 0.5 if causal else 1
    sizes = Attention(batch, heads, kv_heads, length, length, width, width, visible_share=share)
    return Measurement(time_ns, 4 * batch * (heads + kv_heads) * length * width, attention=sizes)


def as_backward(measurement: Measurement) -> Measurement:
    """The same attention, where the time is that of its backward pass."""
    assert measurement.attention
    sizes = replace(measurement.attention, matmuls=BACKWARD_MATMULS)
    return replace(measurement, attention=sizes, hbm_bytes=2 * measurement.hbm_bytes)


class _Unknown(NamedTuple):
    guess: float
    low: float
    high: float


_SHARE, _LATENCY = _Unknown(0.85, 1e-4, 1), _Unknown(1000, 0, 1e7)
_ATTENTION = {
    "efficiency": _SHARE,
    "vector_flops_per_score": _Unknown(10, 0, 1e5),
    "row_passes": _Unknown(2, 0, 1e3),
    "mask_block": _Unknown(500, 0, 1e4),
    "mask_slowdown": _Unknown(1.05, 1, 10),
}
_Unknowns = dict[tuple[str, ...], _Unknown]


def fit_rates(hardware: Hardware, measurements: Sequence[Measurement], source: str) -> Attainable:
    """The parts that the measurements bear on. The others stay as `hardware` has them."""
    streams = [its for its in measurements if not its.attention]
    forward, backward = (
        [its for its in measurements if its.attention and its.attention.matmuls == matmuls]
        for matmuls in (FORWARD_MATMULS, BACKWARD_MATMULS)
    )
    stages = [
        (streams, _stream_unknowns(hardware, streams)),
        (forward, {("attention", name): its for name, its in _ATTENTION.items()}),
        (backward, {("attention", "backward_ratio"): _Unknown(1, 0.01, 100)}),
    ]
    for chosen, unknowns in stages:
        if chosen:
            hardware = _fitted(hardware, chosen, unknowns, source)
    return hardware.attainable


def _stream_unknowns(hardware: Hardware, streams: Sequence[Measurement]) -> _Unknowns:
    unknowns: _Unknowns = {("memory", "efficiency"): _SHARE}
    if any(not its.dot for its in streams):
        unknowns |= {("memory", "launch_ns"): _LATENCY, ("memory", "ramp_ns"): _LATENCY}
    ridge = hardware.mxu_flops_per_s() / hardware.hbm_bytes_per_s
    dense = [its.dot for its in streams if its.dot and its.dot.flops > ridge * its.hbm_bytes]
    if not dense:
        return unknowns
    for dot in dense:
        unknowns["matmul", "efficiency", matmul_kind(dot.dtypes, dot.precision)] = _SHARE
    unknowns |= {("matmul", "fill_ns"): _LATENCY, ("matmul", "overlap"): _Unknown(3, 1, 100)}
    if not hardware.per_core.mxu_size:  # many small cores, which a library has to keep busy
        unknowns |= {("matmul", "start_ns"): _LATENCY, ("matmul", "depth_ns"): _LATENCY}
        unknowns["matmul", "wave_loss"] = _Unknown(0.3, 0, 1)
    return unknowns


def _fitted(
    hardware: Hardware, measurements: Sequence[Measurement], unknowns: _Unknowns, source: str
) -> Hardware:
    from scipy.optimize import least_squares  # pyright: ignore[reportMissingTypeStubs]

    def with_values(values: Sequence[float]) -> Hardware:
        return _with_figures(hardware, dict(zip(unknowns, values, strict=True)), source)

    def residuals(values: Sequence[float]) -> list[float]:
        trial = with_values(values)
        pulls = (_PULL * math.log1p(abs(a / b - 1)) for a, b in zip(values, guesses, strict=True))
        return [*(math.log1p(its.error_on(trial)) for its in measurements), *pulls]

    guesses, lows, highs = zip(*unknowns.values(), strict=True)
    solve: Callable[..., Any] = least_squares
    found = solve(
        residuals, guesses, bounds=(lows, highs), x_scale=guesses, loss="soft_l1", f_scale=_OUTLIER
    )
    return with_values([float(f"{value:.3g}") for value in found.x])


def _with_figures(
    hardware: Hardware, figures: Mapping[tuple[str, ...], float], source: str
) -> Hardware:
    origin = {"source": source, "measured_on": hardware.name}
    parts = {name: getattr(hardware.rates, name).model_dump() | origin for name, *_ in figures}
    if "matmul" in parts:
        parts["matmul"]["efficiency"] = {}
    for (*path, key), value in figures.items():
        table: Any = parts
        for name in path:
            table = table[name]
        table[key] = value
    return hardware.with_attainable(Attainable(**hardware.attainable.model_dump() | parts))


def attainable_toml(hardware: Hardware, source: str) -> str:
    """The parts that were fitted with this source, as sections of a hardware file."""

    def spelt(value: Any) -> str:
        if isinstance(value, dict):
            return "{ " + ", ".join(f"{key} = {its:g}" for key, its in value.items()) + " }"
        return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else f"{value:g}"

    sections: list[str] = []
    for name in PARTS:
        if (part := getattr(hardware.attainable, name)) and part.source == source:
            figures = part.model_dump(exclude={"measured_on"})
            lines = [f"{key} = {spelt(value)}\n" for key, value in figures.items()]
            sections.append(f"[attainable.{name}]\n" + "".join(lines))
    return "\n".join(sections)
