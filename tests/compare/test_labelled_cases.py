"""The shared programs with a planted cause, and the real profiles."""

import json

import pytest
from samples import SHARED, ledger_of, needs_shared, shared
from tpuperf_gap import api


@pytest.mark.parametrize("path", shared("compiled/*/truth.json"))
def test_a_compiled_case(path):
    truth = json.loads(path.read_text())
    analysis = api.analyze(
        path.parent / "profile", path.parent / "steps.json", device=truth["device"]
    )
    assert {finding.cause for finding in analysis.alarms} == {truth["cause"]} - {None}
    if truth["cause"]:
        assert analysis.findings[0].cause == truth["cause"]
        assert set(analysis.findings[0].steps) == set(truth["steps"])
    assert analysis.unmatched_steps == []
    assert sum(ledger_of(analysis).values()) == pytest.approx(analysis.time_ns)
    figures = truth["evidence"]["case"]
    if truth["cause"] != "exposed-communication":  # the recorded figure counts slices in full
        recorded_bytes = figures.get("kernel_dma_bytes", figures["hbm_bytes"])
        assert analysis.compiled.hbm_bytes == pytest.approx(recorded_bytes, rel=0.06)


@needs_shared
def test_host_copies_open_the_report():
    analysis = api.analyze(SHARED / "xla" / "v6e-4chip-psum")
    first = analysis.findings[0]
    assert (analysis.device, analysis.device_assumed) == ("v6e", False)
    assert (first.rule, first.severity) == ("host-memory-wait", "high")
    assert first.recoverable_ns > 0.95 * analysis.time_ns


@needs_shared
def test_a_pallas_calls_flops_come_from_its_body_not_from_the_event():
    analysis = api.analyze(SHARED / "xla" / "v6e-pallas-matmul")
    assert analysis.compiled.mxu_flops == 2 * 2048 * 1024 * 2048
    assert analysis.measured.time_ns == pytest.approx(75_800, rel=0.002)
    assert [finding.cause for finding in analysis.alarms] == ["redundant-loads", "exposed-dma"]
    # Its MXU counter reads 0.26 %, where the FLOPs alone need 12 %.
    assert "mxu-underutilization" not in [finding.cause for finding in analysis.findings]


@needs_shared
def test_a_gpu_is_not_taken_for_a_tpu():
    analysis = api.analyze(SHARED / "xla" / "gpu-mi300-gemm")
    assert (analysis.device, analysis.module, analysis.alarms) == ("mi300x", "jit_dot(49)", [])
    assert ledger_of(analysis)["ideal"] == pytest.approx(549.8e9 / 1307.4e12 * 1e9, rel=1e-3)


@needs_shared
def test_one_attentions_steps_are_not_a_whole_models_decode():
    profile = SHARED / "xla" / "vllm-2core-decode-trace"
    analysis = api.analyze(profile, SHARED / "attention.steps.json")
    assert (analysis.steps_fit, analysis.alarms, ledger_of(analysis)["ideal"]) == (False, [], None)


@needs_shared
def test_matmuls_of_one_shape_are_told_apart_by_their_place():
    folder = SHARED / "compiled" / "mlp_gradient"
    ops = {s.name: s.ops for s in api.analyze(folder / "profile", folder / "steps.json").steps}
    assert (ops["grad_w1"][0], ops["grad_w2"][0]) == ("fusion.6", "fusion.12")  # fusion.6 reads x
