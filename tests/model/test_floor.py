import re

import pytest
from samples import matmul_steps, step, tensor
from tpuperf_gap import api
from tpuperf_gap.model import load_hardware
from tpuperf_gap.report.html.analysis import _ideal_points


def all_reduce(mesh, axes):
    g, total = tensor("g", 16384, 16384), tensor("G", 16384, 16384)
    return {"mesh": mesh, "steps": [step("sum", "all_reduce", [g], total, mesh_axis=axes)]}


@pytest.mark.parametrize(
    ("device", "mesh", "axes", "declared_bytes_per_ns", "floor_bytes_per_ns"),
    [
        ("v5p", {"x": 4, "y": 4, "z": 4}, ["x", "y", "z"], 6 * 100, 6 * 100),
        ("v6e", {"x": 4, "y": 4, "z": 4}, ["x", "y", "z"], 4 * 100, 4 * 100),
        ("v5p", {"x": 64}, ["x"], 2 * 100, 6 * 100),
        ("v5p", {"x": 4}, ["x"], 2 * 100, 2 * 100),
        ("h100", {"x": 2}, ["x"], 450, 450),
        ("mi300x", {"x": 4}, ["x"], 3 * 64, 3 * 64),
    ],
)
def test_a_collective_uses_the_links_that_it_can(
    device, mesh, axes, declared_bytes_per_ns, floor_bytes_per_ns
):
    theory = api.model(all_reduce(mesh, axes), device=device).theory
    assert theory.time_ns == pytest.approx(theory.link_bytes / declared_bytes_per_ns)
    assert theory.min_time_ns == pytest.approx(theory.link_bytes / floor_bytes_per_ns)


def test_vector_flops_bound_the_time_to_expect_but_not_the_floor():
    x, y = tensor("x", 4096, 4096), tensor("y", 4096, 4096)
    theory = api.model([step("f", "elementwise", [x], y, flops_formula="1e10")]).theory
    assert theory.min_time_ns == pytest.approx(4 * 4096**2 / 3700)
    assert theory.attainable_time_ns >= theory.vpu_time_ns > 10 * theory.min_time_ns


def test_arrays_that_fit_in_a_gpus_cache_may_beat_hbm():
    def floor_bytes_per_ns(rows):
        x, y = tensor("x", rows, 4096), tensor("y", rows, 4096)
        theory = api.model([step("f", "elementwise", [x], y)], device="h100").theory
        return theory.min_hbm_bytes / theory.min_time_ns

    assert [*map(floor_bytes_per_ns, (1024, 16384))] == pytest.approx([16_700, 3350])


@pytest.mark.parametrize("template", ["attention", "mlp", "layer_norm"])
def test_no_ideal_lies_above_its_roof(template):
    theory, hardware = api.model(api.derive_steps(template).document).theory, load_hardware("v7x")
    peak = hardware.mxu_flops_per_s() if theory.mxu_flops else hardware.vpu_flops_per_s
    for point in _ideal_points(theory, theory.min_time_ns):
        intensity, rate = point.place
        assert rate <= 1.0001 * min(peak, intensity * hardware.hbm_bytes_per_s)


def test_the_time_to_expect_heads_the_report(cli, write_json):
    lines = cli("model", write_json("steps.json", matmul_steps()))[1].splitlines()
    assert re.match(r"  expect [\d.]+ µs", lines[2]) and lines[3].endswith("the ideal")
