"""The main job on programs of many layers."""

import pytest
from captures import all_reduce, matmul
from samples import (
    FIXTURES,
    PEAK_FLOPS_PER_NS,
    SHARED,
    ledger_of,
    matmul_steps,
    needs_shared,
    step,
    tensor,
)
from tpuperf_gap import api
from tpuperf_gap.report import render
from xplane_builder import Capture

FLOPS = 2 * 4096**3
ROOFLINE_US = FLOPS / PEAK_FLOPS_PER_NS / 1e3


def layers(tmp_path, *, attn_us=140, mlp_us=140, sums_us=(), gap_us=0, numbered=True, chip="TPU7x"):
    """20 layers of two matmuls. 140 µs is 85 % of the peak."""
    capture = Capture()
    tpu, now_us = capture.tpu(chip=chip), 0
    stats = {"hlo_category": "convolution fusion", "flops": FLOPS, "bytes_accessed": 6 * 4096**2}
    for _ in range(4):
        start_us = now_us
        for layer in range(20):
            ops = [
                (matmul(f"attn.{layer}"), attn_us, "attn"),
                (matmul(f"mlp.{layer}"), mlp_us, "mlp"),
            ]
            for groups, time_us in zip(("[4,2]<=[8]", "[2,4]<=[4,2]T(1,0)"), sums_us, strict=False):
                ops.append((all_reduce(f"sum{groups[1]}.{layer}", groups), time_us, "sum"))
            for line, time_us, name in ops:
                scope = f"jit(f)/layer{f'_{layer}' * numbered}/{name}/op"
                own = line.replace("%a", f"%a_{name}{layer}").replace("%b", f"%b_{name}{layer}")
                tpu.op(own, now_us, time_us, tf_op=scope, **(stats if name != "sum" else {}))
                now_us += time_us
        tpu.event("XLA Modules", "jit_f(1)", start_us, now_us - start_us)
        now_us += gap_us
    return capture.save(tmp_path / "a.xplane.pb")


def test_a_healthy_model_has_no_finding(tmp_path):
    analysis = api.analyze(layers(tmp_path))
    assert analysis.findings == []
    assert analysis.overview.mfu_pct == pytest.approx(100 * ROOFLINE_US / 140)


def test_one_ranked_list_folded_over_layers_and_axes(tmp_path):
    analysis = api.analyze(
        layers(tmp_path, attn_us=175, mlp_us=300, sums_us=(30, 100), gap_us=1000)
    )
    attainable_us = analysis.theory.attainable_time_ns / 40e3
    assert ROOFLINE_US < attainable_us < 175
    assert [(f.rule, f.site, round(f.recoverable_ns / 1e3)) for f in analysis.findings] == [
        ("slow-matmul", "layer_*/mlp", round(20 * (300 - attainable_us))),
        ("exposed-collective", "tensor parallelism: all-reduce over devices {0,2,4,6}", 2000),
        ("step-gap", None, 1000),
        ("exposed-collective", "tensor parallelism: all-reduce over devices {0,1}", 600),
    ]
    assert sum(ledger_of(analysis).values()) == pytest.approx(20 * 605e3)
    assert "layer_*/mlp" in "".join(render(analysis).splitlines()[:12])


def test_on_an_assumed_device_matmuls_are_held_only_against_each_other(tmp_path):
    (finding,) = api.analyze(layers(tmp_path, attn_us=400, mlp_us=700, chip="")).findings
    assert finding.recoverable_ns == pytest.approx(20 * (700 - 400) * 1e3)


@pytest.fixture(scope="module")
def slow_mlp(tmp_path_factory):
    """By whether the layers are numbered."""
    return {
        numbered: layers(tmp_path_factory.mktemp("layers"), mlp_us=300, numbered=numbered)
        for numbered in (True, False)
    }


@pytest.mark.parametrize(
    ("numbered", "scope", "repeats"),
    [(True, "layer_7/mlp", 1), (True, "layer_*/mlp", 20), (True, "mlp", 20), (False, "mlp", 20)],
)
def test_a_scope_selects_where_one_layers_steps_apply(slow_mlp, numbered, scope, repeats):
    analysis = api.analyze(slow_mlp[numbered], matmul_steps(), scope=scope)
    assert (analysis.time_ns, analysis.scope_repeats, analysis.steps_fit) == (300e3, repeats, True)
    assert analysis.ideal_ns == pytest.approx(ROOFLINE_US * 1e3)
    assert len(analysis.steps[0].ops) == 1


def test_a_scope_in_a_scan_is_one_trip_of_the_pass_that_the_steps_fit():
    x, hidden, y = tensor("x", 16384, 2048), tensor("h", 16384, 8192), tensor("y", 16384, 2048)
    steps = [
        step("up", "matmul", [x, tensor("w1", 2048, 8192)], hidden),
        step("down", "matmul", [hidden, tensor("w2", 8192, 2048)], y),
    ]
    analysis = api.analyze(FIXTURES / "synthetic_training", steps, scope="mlp")
    assert (analysis.scope_repeats, analysis.shards, analysis.steps_fit) == (4, 8, True)
    assert analysis.compiled.mxu_flops == 2 * 2 * 16384 * 2048 * 8192 / 8
    assert any("forward pass" in warning for warning in analysis.warnings)


def test_an_unknown_scope(slow_mlp):
    with pytest.raises(api.InputError, match="did you mean attn"):
        api.analyze(slow_mlp[True], scope="atn")


def test_the_straggler_and_memory_join_the_list(tmp_path):
    (tmp_path / "small.toml").write_text('base = "v7x"\n[per_chip]\nhbm_bytes = 5e9\n')
    analysis = api.analyze(FIXTURES / "synthetic_training", device=tmp_path / "small.toml")
    by_rule = {finding.rule: finding for finding in analysis.findings}
    assert by_rule["straggler"].site == "synthetic /device:TPU:5" and "hbm-nearly-full" in by_rule
    thresholds = {"undonated-arguments.min_share_pct": 0, "undonated-arguments.min_used_pct": 0}
    findings = api.analyze(FIXTURES / "sharded_training", thresholds=thresholds).findings
    (undonated,) = (f for f in findings if f.rule == "undonated-arguments")
    assert "50.3 MB" in undonated.summary  # 4 layers of 12 × 2048² bf16 weights, over 8 devices


def test_a_collective_step_matches_the_collective_of_its_kind():
    block = tensor("block", 1024, 1024, dtype="f32")
    steps = [
        step("shift", "collective_permute", [block], block | {"name": "shifted"}, devices=2),
        step("swap", "all_to_all", [block], block | {"name": "swapped"}, devices=2),
    ]
    shift, swap = api.analyze(FIXTURES / "collectives", steps).steps
    assert "collective-permute-done" in shift.ops and "all_to_all.4" in swap.ops


@needs_shared
def test_the_first_screen_of_a_real_decode_step():
    analysis = api.analyze(SHARED / "xla" / "vllm-2core-decode-trace")
    screen = "\n".join(render(analysis).splitlines()[:24])
    assert all(word in screen for word in ("Hide communication", "qwen2.py:228", "RPA-bq"))
    (ranged,) = (f for f in analysis.findings if f.rule == "data-dependent-kernel")
    assert (ranged.recoverable_ns, analysis.alarms) == (None, [])
    assert analysis.ledger[-1].time_ns - analysis.overview.unknown_cost_ns < 0.15 * analysis.time_ns
    assert "× the ideal" not in screen and "leave out" in screen
