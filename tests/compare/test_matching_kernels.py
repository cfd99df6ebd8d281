"""Steps against kernels and loops whose arrays are not the steps' tensors."""

import pytest
from samples import SHARED, array, hlo, matmul_steps, needs_shared, shared
from tpuperf_gap import api

VLLM = SHARED / "xla" / "vllm-2core-decode-trace"
LLAMA = SHARED / "public" / "v6e-llama3-train-hlo"


def template(name, mask=None, phase=None, **sizes):
    return api.derive_steps(name, variables=sizes, mask=mask, phase=phase).document


def refusal(analysis):
    return next((f.summary for f in analysis.findings if f.cause == "steps-mismatch"), None)


def kernels_of(analysis, name, stem):
    (ops,) = (step.ops for step in analysis.steps if step.name == name)
    return [op for op in ops if op.startswith(stem)]


def matmul_program(tmp_path, m, k, n):
    (path := tmp_path / "m.txt").write_text(
        hlo(
            f"%a = {array(m, k)} parameter(0)\n%b = {array(k, n)} parameter(1)\n"
            f"ROOT %c = {array(m, n)} dot(%a, %b), lhs_contracting_dims={{1}},"
            " rhs_contracting_dims={0}"
        )
    )
    return path


@pytest.mark.parametrize(
    ("sizes", "words"),
    [
        ((2048, 512, 4096), "K = 512, and c has K = 1024"),
        ((1024, 1024, 4096), "M = 1024, and c has M = 2048"),
        ((2048, 1024, 3072), "N = 3072, and c has N = 4096"),
    ],
)
def test_a_matmul_with_one_size_changed(tmp_path, sizes, words):
    program = matmul_program(tmp_path, 2048, 1024, 4096)
    assert words in refusal(api.analyze(program, matmul_steps(*sizes)))


def test_a_padded_size_is_not_another(tmp_path):
    program = matmul_program(tmp_path, 2048, 1024, 4096)
    assert refusal(api.analyze(program, matmul_steps(2048, 1000, 4096))) is None


def test_a_loop_over_chunks_of_arrays_with_no_axis_for_its_trips(tmp_path):
    rows, chunk, weights = array(8 * 256, 512), array(256, 512), array(512, 512)
    state = f"(s32[], {rows}, {weights}, {rows})"
    loop = f"""
%fused (x: {rows}, w: {weights}, y: {rows}, i: s32[]) -> {rows} {{
  %x = {rows} parameter(0)
  %w = {weights} parameter(1)
  %y = {rows} parameter(2)
  %i = s32[] parameter(3)
  %part = {chunk} dynamic-slice(%x, %i, %i), dynamic_slice_sizes={{256,512}}
  %d = {chunk} dot(%part, %w), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}
  ROOT %put = {rows} dynamic-update-slice(%y, %d, %i, %i)
}}

%body (s: {state}) -> {state} {{
  %s = {state} parameter(0)
  %i = s32[] get-tuple-element(%s), index=0
  %x = {rows} get-tuple-element(%s), index=1
  %w = {weights} get-tuple-element(%s), index=2
  %y = {rows} get-tuple-element(%s), index=3
  %f = {rows} fusion(%x, %w, %y, %i), kind=kOutput, calls=%fused
  ROOT %t = {state} tuple(%i, %x, %w, %f)
}}

%more (s: {state}) -> pred[] {{
  %s = {state} parameter(0)
  ROOT %p = pred[] constant(true)
}}
"""
    entry = (
        f"%x = {rows} parameter(0)\n%w = {weights} parameter(1)\n%y = {rows} parameter(2)\n"
        f"%z = s32[] constant(0)\n%t = {state} tuple(%z, %x, %w, %y)\n"
        f"%l = {state} while(%t), condition=%more, body=%body,"
        ' backend_config={"known_trip_count":{"n":"8"}}\n'
        f"ROOT %r = {rows} get-tuple-element(%l), index=3"
    )
    (tmp_path / "m.txt").write_text(hlo(entry, loop))
    analysis = api.analyze(tmp_path, matmul_steps(256, 512, 512, repeat=8))
    assert (refusal(analysis), analysis.steps[0].ops) == (None, ["f"])


@needs_shared
def test_a_pallas_kernel_with_another_k():
    steps = SHARED / "faults" / "steps-slips" / "half_k.steps.json"
    summary = refusal(api.analyze(SHARED / "xla" / "v6e-pallas-matmul", steps))
    assert "K = 512" in summary and "K = 1024" in summary


@pytest.mark.parametrize("steps", shared("h100/jax_*/steps.json"))
def test_each_h100_case_is_its_steps(steps):
    analysis = api.analyze(steps.parent / "profile", steps)
    assert (refusal(analysis), analysis.unmatched_steps) == (None, [])
    assert analysis.steps_time_share == pytest.approx(1)


@needs_shared
def test_cudnn_does_twice_the_work_of_causal_steps_and_is_no_smaller_batch():
    profile = SHARED / "h100" / "jax_attention_flash" / "profile"
    causal = api.analyze(profile, template("attention", "causal", BATCH=4, HEADS=16))
    assert causal.findings[0].cause == "redundant-compute"
    assert "2 times as much" in causal.findings[0].summary
    assert refusal(api.analyze(profile, template("attention", BATCH=2, HEADS=16)))


@needs_shared
def test_ragged_paged_attention_packs_five_heads_as_six():
    """40 heads and 8 of keys on 2 cores, in each of 64 layers."""
    sizes = {"BATCH": 256, "KV_SEQ": 1024, "HEADS": 40, "KV_HEADS": 8}
    whole = api.analyze(VLLM, template("paged_attention", **sizes) | {"repeat": 64})
    assert len(kernels_of(whole, "scores", "RPA")) == 64
    assert whole.theory.mxu_flops == 64 * 2 * 2 * 256 * 20 * 1024 * 128
    one = api.analyze(VLLM, template("gqa", SEQ=1, **sizes))
    assert len(kernels_of(one, "mix", "RPA")) == 1
    assert any("more often than the steps do" in warning for warning in one.warnings)


@needs_shared
def test_llamas_config_matches_its_training_step():
    config = {
        "model_type": "llama",
        "hidden_size": 4096,
        "intermediate_size": 14336,
        "num_hidden_layers": 32,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "vocab_size": 128256,
    }
    sizes = {"BATCH": 32, "SEQ": 8192}
    steps = api.derive_steps(config, phase="train", mesh="fsdp=8", variables=sizes).document
    analysis = api.analyze(LLAMA, steps, device="v6e")
    assert analysis.steps_time_share > 0.95
    for phase, kernel in (
        ("forward", "splash_mha_fwd_residuals.2"),
        ("recompute", "splash_mha_fwd_residuals.3"),
        ("backward", "splash_mha_dkv_no_residuals.1"),
    ):
        assert kernels_of(analysis, f"{phase}/layers/attention/scores", "splash") == [kernel]
    # The ops whose weights are bf16[32,128,4096] and bf16[1,4096,14336].
    assert "fusion.314" in kernels_of(analysis, "forward/layers/projections/q", "fusion")
    assert "fusion.323" in kernels_of(analysis, "forward/layers/mlp/down", "fusion")
