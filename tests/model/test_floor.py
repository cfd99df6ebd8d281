import random
import re

import pytest
from random_steps import random_steps
from samples import ROOT, matmul_steps, step, tensor
from tpuperf_gap import api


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


def test_the_time_to_expect_heads_the_report(cli, write_json):
    lines = cli("model", write_json("steps.json", matmul_steps()))[1].splitlines()
    assert re.match(r"  attainable [\d.]+ µs +ideal 119.0 µs", lines[2])  # 2 × 4096³ / 1,155e12
    assert lines[3].startswith("  It fits in memory")


@pytest.mark.parametrize("seed", range(20))
def test_no_step_lies_above_its_roof_and_the_steps_add_up(seed):
    rng = random.Random(seed)
    steps = random_steps(rng, rng.randint(1, 8), (8, 200, 512, 8192))
    report = api.model(steps if seed else ROOT / "examples" / "attention.steps.json")
    for its in report.steps:
        mxu_ns = its.theory.mxu_time_ns
        assert min(its.theory.time_ns, its.theory.min_time_ns) >= mxu_ns
        assert its.roofline_time_ns >= max(mxu_ns, its.theory.vpu_time_ns, its.theory.hbm_time_ns)
    total = report.theory
    assert total.min_time_ns == pytest.approx(max(total.mxu_time_ns, total.min_hbm_time_ns))


def test_a_scope_has_a_floor_of_its_own():
    x, y = tensor("x", 4096, 4096), tensor("y", 4096, 4096)
    steps = [matmul_steps()[0] | {"name": "dense/product"}, step("vector/f", "elementwise", [x], y)]
    floors_ns = [scope.theory.min_time_ns for scope in api.model(steps).scopes]
    assert floors_ns == pytest.approx([2 * 4096**3 / 1155e3, 4 * 4096**2 / 3700])


@pytest.mark.parametrize(
    "flags", [[], ["--all"], ["--set=BATCH=8,64", "--set=SEQ=64,128", "--all"]]
)
def test_a_whole_models_report_keeps_to_80_columns(cli, write_json, monkeypatch, flags):
    monkeypatch.setenv("COLUMNS", "80")
    steps = api.derive_steps(ROOT / "examples" / "config.json", phase="train", mesh="fsdp=8")
    lines = cli("model", write_json("steps.json", steps.document), *flags)[1].splitlines()
    assert max(map(len, lines)) <= 80
    assert any(re.search(r"^  (scope|device) .* attainable .* ideal", line) for line in lines)
