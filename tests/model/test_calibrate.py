"""No accelerator is at hand, so a stand-in gives a GPU's times, and the kernels run on the CPU."""

import pytest
from tpuperf_gap import api
from tpuperf_gap.api import calibration
from tpuperf_gap.model import load_hardware
from tpuperf_gap.profilers.kernel_times import KernelTimer

pytest.importorskip("jax")


class SlowGpu:
    """It launches in 2 µs, and reaches 1,000 GB/s and 100 TFLOP/s. It has no attention kernel."""

    platform, chip, version = "gpu", "NVIDIA A100-SXM4-80GB", "0"

    def add_ns(self, elements):
        return 2000 + 6 * elements / 1000

    def matmul_ns(self, rows, side, dtype, precision):
        return 2000 + max(2 * rows * side**2 / 100e3, 2 * side * (2 * rows + side) / 1000)

    def attention_ns(self, *sizes):
        raise RuntimeError("cuDNN is not installed\nand more")


def test_the_file_has_the_devices_rates_and_borrows_what_did_not_run(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(calibration, "_timer", SlowGpu)
    status, _, err = cli("calibrate", "-o", tmp_path / "mine.toml")
    hardware = load_hardware(tmp_path / "mine.toml")
    assert status == 0 and "cuDNN is not installed" in err and "and more" not in err
    assert hardware.rates.memory.efficiency == pytest.approx(1000 / 2039, rel=0.03)
    assert hardware.rates.matmul.efficiency["bf16"] == pytest.approx(100 / 312, rel=0.03)
    assert "on a100-calibrated. The rates for attention are borrowed" in hardware.rates_note


def test_an_unknown_chip_takes_its_best_rates_for_peaks(tmp_path, monkeypatch):
    monkeypatch.setattr(calibration, "_timer", type("New", (SlowGpu,), {"chip": 'New "GPU" 1'}))
    warnings = api.calibrate(tmp_path / "mine.toml").warnings
    hardware = load_hardware(tmp_path / "mine.toml")
    assert hardware.name == "new-gpu-1-calibrated" and "no true floor" in warnings[-1]
    assert hardware.hbm_bytes_per_s == pytest.approx(1e12, rel=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"largest": 1000}, "a power of two"),
        ({"device": "v6e"}, "JAX runs on a GPU here"),
        ({"device": "mine.toml"}, "not a file"),
    ],
)
def test_bad_options(monkeypatch, options, message):
    monkeypatch.setattr(calibration, "_timer", SlowGpu)
    with pytest.raises(api.InputError, match=message):
        api.calibrate(**options)


def test_the_kernels_run_on_the_cpu():
    timer = KernelTimer()
    times_ns = (
        timer.matmul_ns(256, 256, "float32", "highest"),
        timer.attention_ns(1, 2, 256, 64, True),
    )
    assert min(times_ns) > 0


def test_the_tpus_attention_kernel_is_causal():
    """In Pallas's interpreter. With equal scores, a query gets the mean of the values up to it."""
    import jax.numpy as jnp

    values = jnp.broadcast_to(jnp.arange(128.0)[:, None], (1, 1, 128, 128))
    mixed = KernelTimer().splash(1, 128, causal=True)(0 * values, 0 * values, values)
    assert jnp.allclose(mixed, values / 2, rtol=0.01)
