import importlib

import pytest
from samples import matmul_steps
from tpuperf_gap import api
from tpuperf_gap.model import built_in_devices, find_hardware, load_hardware
from tpuperf_gap.model.device_files import vendor_devices
from xplane_builder import Capture

CHIPS = ["v2", "v3", "v4", "v5e", "v5p", "v6e", "v7x"]


@pytest.mark.parametrize("name", CHIPS)
def test_figures_equal_those_of_the_installed_jax(name):
    pytest.importorskip("jax")
    moved = importlib.util.find_spec("jax._src.tpu_info")
    info = importlib.import_module(f"jax._src.{'' if moved else 'pallas.mosaic.'}tpu_info")
    ours = load_hardware(name)
    chip = info.ChipVersion["TPU_7X" if name == "v7x" else f"TPU_{name.upper()}"]
    core = info.get_tpu_info_for_chip(chip, 1)
    cores = ours.cores_per_device
    assert ours.cores_per_chip == chip.num_physical_tensor_cores_per_chip
    assert ours.mxu_flops_per_s() == pytest.approx(core.bf16_ops_per_second * cores)
    higher_in_cloud_docs = {"v3": 900e9 / 2, "v5p": 2765e9}
    bandwidth = higher_in_cloud_docs.get(name, core.mem_bw_bytes_per_second * cores)
    assert ours.hbm_bytes_per_s == pytest.approx(bandwidth)
    for dtype, peak in (("s8", core.int8_ops_per_second), ("f8e5m2", core.fp8_ops_per_second)):
        assert ours.mxu_flops_per_s([dtype]) == pytest.approx(
            (peak or core.bf16_ops_per_second) * cores
        )
    assert ours.per_core.vmem_bytes == core.vmem_capacity_bytes
    assert ours.per_core.mxu_size == core.mxu_column_size


@pytest.mark.parametrize("name", CHIPS)
def test_the_clock_agrees_with_the_peak(name):
    hardware = built_in_devices()[name]
    core = hardware.per_core
    per_cell = 4 if core.mxu_size == 256 else 2
    per_cycle = core.mxu_count * core.mxu_size**2 * per_cell * hardware.cores_per_device
    assert per_cycle * core.clock_hz == pytest.approx(hardware.mxu_flops_per_s(), rel=0.005)


def test_the_skills_table_has_twice_the_true_ridge():
    ridges = {device.name: device.ridge_flops_per_byte for device in api.devices()}
    assert (round(ridges["v7x"]), round(ridges["v7x-skill"])) == (312, 625)


@pytest.mark.parametrize(
    ("spelling", "name"),
    [("TPU v6 Lite", "v6e"), ("TPU7x", "v7x"), ("TPU v5", "v5p"), ("V5E", "v5e"), ("TPU v4", "v4")],
)
def test_spellings(spelling, name):
    assert find_hardware(spelling).name == name


def test_a_users_own_file(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text("[per_chip]\nhbm_bytes_per_s = 1e12\nmxu_flops_per_s = { BF16 = 1e14 }\n")
    report = api.model(matmul_steps(), device=path)
    assert (report.device, report.theory.vpu_time_ns) == ("mine", None)
    assert report.theory.time_ns == pytest.approx(2 * 4096**3 / 1e5)


def test_a_file_over_a_built_in_device(write_json):
    changes = {"hbm_bytes_per_s": 1e12, "mxu_flops_per_s": {"fp8": 2e15}}
    content = {"base": "TPU v6e", "platform": "TPU", "per_chip": changes}
    hardware = load_hardware(write_json("slow.json", content))
    assert (hardware.hbm_bytes_per_s, hardware.platform) == (1e12, "tpu")
    assert (hardware.mxu_flops_per_s(), hardware.mxu_flops_per_s(["f8e5m2"])) == (9.2e14, 2e15)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"base": "v9"}, "unknown base"),
        (
            {"base": "v6e", "per_chip": {"hbm_bytes_per_s": 1640}},
            "per_chip.hbm_bytes_per_s: 1640 is too low",
        ),
        ({"base": "v6e", "per_chip": {"bandwidth": 5}}, "unknown key per_chip.bandwidth"),
        ({}, "per_chip is missing"),
    ],
)
def test_a_bad_file(write_json, content, message):
    with pytest.raises(api.InputError, match=f"mine.json: {message}"):
        load_hardware(write_json("mine.json", content))


@pytest.mark.parametrize(
    ("spelling", "memory_bytes", "name"),
    [
        ("AMD Instinct MI300X VF", None, "mi300x"),
        ("gfx942:sramecc+:xnack-", 205_571_227_648, "mi300x"),
        ("gfx942", 256 << 30, "mi325x"),
        ("gfx942", 128 << 30, None),  # an MI300A
        ("gfx942", None, None),
        ("gfx90a", None, "mi250x"),
        ("blackhole", None, "blackhole"),
        ("Tesla V100-DGXS-32GB", None, "v100"),
        ("TPU v4 lite", None, "v4i"),
        ("TPU8t", None, "v8t"),
    ],
)
def test_a_profiles_name_for_its_chip(spelling, memory_bytes, name):
    assert getattr(find_hardware(spelling, memory_bytes), "name", None) == name


def test_a_name_of_several_devices_is_refused():
    with pytest.raises(api.InputError, match="give one of mi300x, mi325x"):
        load_hardware("gfx942")


def test_every_data_center_gpu_has_its_memory_and_links():
    for hardware in (vendor_devices("nvidia") | vendor_devices("amd")).values():
        assert None not in hardware.per_chip.model_dump().values(), hardware.name


@pytest.mark.parametrize(
    ("chip", "device", "warns"),
    [
        ("NVIDIA H100 80GB HBM3", "h100", False),
        ("NVIDIA H100 80GB HBM3", "a100", True),
        ("NVIDIA RTX A6000", "a100", True),
        ("gfx90a", "mi250", False),
        ("gfx942", "mi325x", False),
        ("gfx942", "h100", True),
    ],
)
def test_a_device_that_contradicts_a_gpus_profile(tmp_path, chip, device, warns):
    capture = Capture()
    plane = capture.plane("/device:GPU:0", gpu_device_name=chip)
    plane.event("Stream #1", "fusion", 0, 99, {"hlo_op": "fusion", "hlo_module": "jit_f"})
    warnings = api.analyze(capture.save(tmp_path / "a.xplane.pb"), device=device).warnings
    assert (f"the profile is from {chip}, but the ideal is for {device}" in warnings) == warns
