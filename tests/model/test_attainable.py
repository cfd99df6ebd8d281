import csv
import json
import random
import runpy
from collections import defaultdict
from statistics import median

import pytest
from random_steps import random_steps
from samples import ROOT, matmul_steps, shared, step, tensor
from tpuperf_gap import api
from tpuperf_gap.model import load_hardware, model_steps, parse_steps, theory_of
from tpuperf_gap.model.attainable import (
    aligned_size,
    attainable_ns,
    host_bytes_per_s,
    is_aligned,
    misalignment_slowdown,
)
from tpuperf_gap.model.attainable_fit import fit_rates, measured_add, measured_matmul
from tpuperf_gap.model.costs.work import Attention, Dot

VARIABLES = {"b": "BATCH", "h": "HEADS", "kv_h": "KV_HEADS", "s": "SEQ", "d": "HEAD_DIM"}
TEMPLATES = {"matmul": "matmul", "attention": "gqa", "attention-cudnn": "attention"}


def theory(steps, device):
    return model_steps(parse_steps(steps), load_hardware(device)).theory


def dot(m, k, n, dtype="bf16", precision="default"):
    return Dot(2 * m * k * n, 1, m, n, k, (dtype, dtype), precision)


@pytest.mark.parametrize("table", shared("h100/ceilings.csv") + shared("tpu-times/times.csv"))
def test_against_measured_times(table):
    errors = defaultdict(list)
    for row in csv.DictReader(table.read_text().splitlines()):
        if row["op"] not in TEMPLATES or row["dtype"] != "bf16":
            continue
        sizes = dict(part.split("=") for part in row["shape"].split())
        mask = "causal" if sizes.pop("causal", "0") == "1" else None
        variables = {VARIABLES.get(key, key.upper()): int(size) for key, size in sizes.items()}
        steps = api.derive_steps(TEMPLATES[row["op"]], variables=variables, mask=mask).document
        device, time_ns = row.get("device", "h100"), float(row["time_ns"])
        found = theory(steps, device)
        assert 0 < found.min_time_ns <= time_ns
        errors[device, row["op"]].append(abs(found.attainable_time_ns / time_ns - 1))
    assert max(map(median, errors.values())) < 0.06


@pytest.mark.parametrize(
    ("dtype", "precision", "measured_ns"),
    [("bf16", "default", 702_095), ("f32", "high", 1_418_368), ("f32", "highest", 10_618_881)],
)
def test_matmuls_that_the_fit_did_not_see(dtype, precision, measured_ns):
    """XLA's 8192 x 4096 x 8192 on an H100. Precision high is one TF32 pass, like the default."""
    steps = matmul_steps(8192, 4096, 8192, dtype=dtype, precision=precision)
    assert theory(steps, "h100").attainable_time_ns == pytest.approx(measured_ns, rel=0.06)


def test_a_training_steps_splash_kernels():
    """Llama-3-8B on a v6e: 32 layers, each forward twice, took 25.5 % of 4,267 ms."""
    forward, backward = (
        attainable_ns(
            load_hardware("v6e"),
            attention=Attention(4, 32, 8, 8192, 8192, 128, 128, "bf16", 0.5, matmuls),
        )
        for matmuls in (2, 5)
    )
    assert 32 * (2 * forward + backward) == pytest.approx(0.255 * 4267e6, rel=0.1)


@pytest.mark.parametrize("seed", range(40))
def test_it_is_never_below_the_floor(seed):
    rng = random.Random(seed)
    steps = parse_steps(random_steps(rng, rng.randint(1, 8), (1, 8, 200, 512, 8192)))
    hardware = load_hardware(rng.choice(["v5p", "v7x", "v8t", "h100", "mi300x", "m4", "wormhole"]))
    for its in theory_of(steps, hardware, rng.choice([1, 2])):
        assert its.attainable_time_ns >= its.min_time_ns


def test_the_declared_fusion_of_attention_does_not_matter():
    steps = api.derive_steps("attention", variables={"HEADS": 8}).document
    apart, fused = (
        api.model(steps | {"steps": [its | flag for its in steps["steps"]]}, device="h100")
        for flag in ({"fusable_with_prev": False}, {"fusable_with_prev": True})
    )
    assert apart.theory.attainable_time_ns == pytest.approx(fused.theory.attainable_time_ns)
    assert (len(apart.attainable_notes), fused.attainable_notes) == (1, [])


def test_a_chain_is_one_pass_but_matmuls_go_through_hbm():
    x, h, a, y = (tensor(name, 1 << 20, 128) for name in "xhay")
    first = step("first", "matmul", [x, tensor("w1", 128, 128)], h)
    activation = step("activation", "elementwise", [h], a)
    second = step("second", "matmul", [a, tensor("w2", 128, 128)], y)
    one, with_epilogue, two = (
        theory(steps, "h100").attainable_time_ns
        for steps in ([first], [first, activation], [first, activation, second])
    )
    assert (with_epilogue, two) == (pytest.approx(one), pytest.approx(2 * one))


def test_odd_sizes_cost_in_the_model_but_not_in_a_ledgers_limit():
    """On an H100 the odd matmul took 1,808 µs, and the aligned one 344 µs."""
    steps, hardware = matmul_steps(8192, 4095, 4095), load_hardware("h100")
    report = api.model(steps, device=hardware)
    assert report.theory.attainable_time_ns == pytest.approx(1_808_000, rel=0.05)
    assert "to use is 4,096" in report.attainable_notes[0]
    (aligned,) = theory_of(parse_steps(steps), hardware)
    assert aligned.attainable_time_ns == pytest.approx(344_000, rel=0.05)


def test_an_odd_size_that_costs_next_to_nothing_is_not_named():
    """A router has a column for each of 8 experts."""
    assert api.model(api.derive_steps("moe").document, device="v6e").attainable_notes == []


def test_a_gradient_with_both_passes_takes_as_long_as_the_two_kernels():
    steps = api.derive_steps("attention", phase="train", variables={"HEADS": 16}).document
    shared = [its for its in steps["steps"] if not its["name"].endswith("_again")]
    once = json.loads(json.dumps(steps | {"steps": shared}).replace("_again", ""))
    assert theory(once, "v6e").attainable_time_ns == pytest.approx(
        theory(steps, "v6e").attainable_time_ns, rel=0.01
    )


def test_alignment():
    h100, v6e, mi300x = map(load_hardware, ("h100", "v6e", "mi300x"))
    assert [is_aligned(h100, 1004, dtype) for dtype in ("f32", "bf16")] == [True, False]
    assert [aligned_size(h100, size, "bf16") for size in (3, 1000, 50257)] == [8, 1000, 50304]
    assert aligned_size(v6e, 1000, "bf16") == 1024
    assert misalignment_slowdown(v6e, dot(7, 128, 130)) == 256 / 130
    assert misalignment_slowdown(mi300x, dot(8, 4095, 4096)) == 4096 / 4095


def test_the_host_link():
    """On an H100, 134 MB took 2.44 ms from pinned memory, and 33.6 MB 4.44 ms from pageable."""
    rates = [host_bytes_per_s(load_hardware("h100"), pinned=flag) for flag in (True, False)]
    assert rates == pytest.approx([134.2e6 / 2.44e-3, 33.6e6 / 4.44e-3], rel=0.07)
    assert host_bytes_per_s(load_hardware("m4"), pinned=True) is None


def test_borrowed_rates_are_said_and_own_ones_change_a_runs_id(write_json):
    memory = {"launch_ns": 0, "ramp_ns": 0, "efficiency": 0.5}
    plain = load_hardware(write_json("a.json", {"base": "h100", "name": "mine"}))
    content = {"base": "h100", "name": "mine", "attainable": {"memory": memory}}
    own = load_hardware(write_json("b.json", content))
    assert "borrowed" not in load_hardware("h100").rates_note
    assert "attention are borrowed from h100" in plain.describe().attainable_note
    assert "bandwidth were measured on mine" in own.rates_note
    assert attainable_ns(own, hbm_bytes=3.35e9) == pytest.approx(2e6)
    assert own.identity() != plain.identity()


def test_a_released_files_identity_has_only_the_released_keys():
    identity = load_hardware("v6e").identity()
    assert list(identity) == [
        *("name", "platform", "cores_per_chip", "cores_per_device", "per_chip", "per_core"),
        *("matmul_passes", "estimator_slack"),
    ]
    assert list(identity["per_chip"]) == [
        *("hbm_bytes_per_s", "mxu_flops_per_s", "hbm_bytes", "link_bytes_per_s"),
        "host_bytes_per_s",
    ]


def test_the_fit_finds_the_rates_that_made_the_times():
    """An A100 at 70 % of its bandwidth and 60 % of its peak, with 3 µs for each launch."""
    pytest.importorskip("scipy")
    times = [measured_add(3000 + 6 * n / (0.7 * 2039), n) for n in (64, 256, 1 << 26, 1 << 28)]
    for n in (4096, 8192, 16384):
        times.append(measured_matmul(3000 + 2 * n**3 / (0.6 * 312e3), n, n, n))
    rates = fit_rates(load_hardware("a100"), times, "a test")
    assert (rates.memory.launch_ns, rates.memory.efficiency) == pytest.approx((3000, 0.7), rel=0.03)
    assert rates.matmul.efficiency == pytest.approx({"bf16": 0.6}, rel=0.03)


@pytest.mark.parametrize("table", shared("tpu-times/v6e-splash-blocks.csv"))
def test_the_proposed_blocks_of_causal_attention_measure_near_the_best(table):
    benchmark = runpy.run_path(str(ROOT / "benchmarks/tiling/against_splash.py"))
    for (length, batch), times_ns in benchmark["measured_ns"](table).items():
        sizes = {"SEQ": length, "BATCH": batch}
        report = api.model(
            api.derive_steps("gqa", variables=sizes, mask="causal").document, device="v6e"
        )
        (tiling,) = (kernel.best for kernel in report.tiling)
        blocks = {axis.name: axis.block for axis in tiling.axes}
        measured_ns = times_ns[blocks["q"], blocks["k"]]
        assert measured_ns <= 1.1 * min(times_ns.values())
        assert tiling.time_ns == pytest.approx(measured_ns, rel=0.1)


@pytest.mark.parametrize("path", shared("faults/gqa-transposed/token_major.steps.json"))
def test_the_order_of_axes_does_not_decide_the_tilings_time(path):
    by_token, by_head = (
        api.model(its, device="v6e") for its in (path, path.with_name("head_major.steps.json"))
    )
    times_ns = [sum(kernel.best.time_ns for kernel in its.tiling) for its in (by_token, by_head)]
    assert times_ns[0] == pytest.approx(times_ns[1], rel=0.1)
    assert "fusion-too-large" not in {advice.id for advice in by_token.advice}
