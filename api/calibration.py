"""Measuring the attainable rates of the user's own device.

Each kernel runs in a chain within one program, and the time of a single call is subtracted, which
leaves out the host's dispatch. Attention is cuDNN's on a GPU and splash on a TPU, and only its
forward pass is timed. A kernel that does not run is named in a warning.
"""

import json
import re
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING

from ..basics.errors import InputError
from ..basics.units import NS_PER_S
from ..basics.validation import validate
from ..model import Hardware, find_hardware, load_hardware
from ..texts import text

if TYPE_CHECKING:
    from ..model.attainable_fit import Measurement
    from ..profilers.kernel_times import KernelTimer

_SMALLEST_SIDE, _LARGEST_SIDE, _LARGEST_ON_A_CPU = 128, 8192, 1024
_HEADS = 8
_DTYPES = {"bf16": "bfloat16", "f32": "float32"}


@dataclass(frozen=True)
class Calibration:
    hardware: Hardware
    toml: str
    """The hardware file."""
    median_errors: dict[str, float]
    """Of the fitted model against the times, for each kind of kernel that ran."""
    warnings: list[str]


def calibrate(
    output: str | Path | None = None, *, device: str | None = None, largest: int | None = None
) -> Calibration:
    """Times kernels on JAX's first device, fits the rates, and writes the file to `output`.

    `device` names the built-in device that has the peaks, where JAX's name for it is unknown.
    `largest` is the side of the largest matrix, a power of two.
    """
    from ..model.attainable_fit import attainable_toml, fit_rates

    if largest is not None and largest not in (_SMALLEST_SIDE << n for n in range(8)):
        raise InputError(f"--largest {largest}: give a power of two from 128 to 16384")
    base = None if device is None else _built_in(device)
    timer = _timer()
    base = base or find_hardware(timer.chip)
    if base and base.platform != timer.platform:
        raise InputError(
            f"--device {base.name}: JAX runs on a {timer.platform.upper()} here ({timer.chip})"
        )
    side = largest or (_LARGEST_ON_A_CPU if timer.platform == "cpu" else _LARGEST_SIDE)
    measured, warnings = _measure(timer, side)
    hardware, head = _from_base(base) if base else _from_best_times(timer, measured)
    if not base:
        warnings.append(text("calibrate.no-peaks", chip=timer.chip))
    every = [its for kernels in measured.values() for its in kernels]
    source = f"tpuperf-gap calibrate on {timer.chip}, with jax {timer.version}"
    hardware = hardware.with_attainable(fit_rates(hardware, every, source))
    toml = f"{head}\n{attainable_toml(hardware, source)}"
    if output is not None:
        Path(output).write_text(toml, encoding="utf-8")
    errors = {
        kind: median(abs(its.error_on(hardware)) for its in kernels)
        for kind, kernels in measured.items()
    }
    return Calibration(hardware, toml, errors, warnings)


def _built_in(device: str) -> Hardware:
    if Path(device).suffix:
        raise InputError(f"--device {device}: calibrate takes a built-in device's name, not a file")
    return load_hardware(device)


def _timer() -> "KernelTimer":
    from ..profilers.kernel_times import KernelTimer

    try:
        return KernelTimer()
    except ImportError:
        raise InputError("calibrate needs jax, installed for your accelerator") from None
    except RuntimeError as error:
        raise InputError(f"JAX cannot use the device: {error}") from None


def _kernels(timer: "KernelTimer", side: int) -> Iterator[tuple[str, Callable[[], "Measurement"]]]:
    """Adds are tiny or huge, since a chain of middling ones would stay in a cache."""
    from ..model.attainable_fit import measured_add, measured_attention, measured_matmul

    def add(elements: int) -> "Measurement":
        return measured_add(timer.add_ns(elements), elements)

    def matmul(m: int, n: int, dtype: str = "bf16", precision: str = "default") -> "Measurement":
        time_ns = timer.matmul_ns(m, n, _DTYPES[dtype], precision)
        return measured_matmul(time_ns, m, n, n, dtype, precision)

    def attention(length: int, width: int, causal: bool) -> "Measurement":
        batch = side // length
        time_ns = timer.attention_ns(batch, _HEADS, length, width, causal)
        return measured_attention(time_ns, batch, _HEADS, _HEADS, length, width, causal)

    for elements in (4096, 65536, side * side, 2 * side * side):
        yield "add", partial(add, elements)
    for rows, columns in product((8, side // 16, side), (side // 16, side // 2, side)):
        yield "matmul", partial(matmul, rows, columns)
    for precision in ("default", "highest"):
        yield "matmul", partial(matmul, side // 2, side // 2, "f32", precision)
    for sizes in product(sorted({max(side // 8, _SMALLEST_SIDE), side}), (64, 128), (False, True)):
        yield "attention", partial(attention, *sizes)


def _measure(timer: "KernelTimer", side: int) -> tuple[dict[str, list["Measurement"]], list[str]]:
    measured: dict[str, list[Measurement]] = {}
    failures: dict[str, str] = {}
    for kind, run in _kernels(timer, side):
        try:
            if (measurement := run()).time_ns > 0:  # the host's jitter can outweigh a tiny kernel
                measured.setdefault(kind, []).append(measurement)
        except Exception as error:  # each backend has its own errors for a kernel that it lacks
            failures.setdefault(kind, str(error).partition("\n")[0])
    for kind in ("add", "matmul"):
        if kind not in measured:
            raise InputError(f"no {kind} could be timed on {timer.chip}: {failures.get(kind, '')}")
    return measured, [text("calibrate.failed", kind=k, error=why) for k, why in failures.items()]


def _from_base(base: Hardware) -> tuple[Hardware, str]:
    name = f"{base.name}-calibrated"
    return base.model_copy(update={"name": name}), f'base = "{base.name}"\nname = "{name}"\n'


def _from_best_times(
    timer: "KernelTimer", measured: dict[str, list["Measurement"]]
) -> tuple[Hardware, str]:
    """With no published peaks, the best rates that were seen stand in for them."""
    stream = max(measured["add"], key=lambda its: its.hbm_bytes)
    rates: dict[str, float] = {}
    for its in measured["matmul"]:
        assert its.dot
        rate = its.dot.flops / its.time_ns * NS_PER_S
        rates[its.dot.dtypes[0]] = max(rates.get(its.dot.dtypes[0], 0), rate)
    name = re.sub(r"[^a-z0-9]+", "-", timer.chip.lower()).strip("-") + "-calibrated"
    peaks = ", ".join(f"{dtype} = {rate:.4g}" for dtype, rate in rates.items())
    head = (
        f'name = "{name}"\nplatform = {json.dumps(timer.platform)}\n\n[per_chip]\n'
        f"hbm_bytes_per_s = {stream.hbm_bytes / stream.time_ns * NS_PER_S:.4g}\n"
        f"mxu_flops_per_s = {{ {peaks} }}\n\n"
        '[sources]\npeaks = "the best rates that tpuperf-gap calibrate measured"\n'
    )
    return validate(Hardware, tomllib.loads(head), timer.chip), head
