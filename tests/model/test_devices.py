import importlib

import pytest
from samples import matmul_steps
from tpuperf_gap import api
from tpuperf_gap.model import built_in_devices, find_hardware, load_hardware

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
