"""Steps against kernels and loops whose arrays are not the steps' tensors."""

import decoder_configs as models
import pytest
from samples import SHARED, array, hlo, matmul_steps, needs_shared, shared, step, tensor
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


@pytest.mark.parametrize(("widths", "joined"), [((512, 128, 128), True), ((512, 512), False)])
def test_unrolled_layers_whose_projections_are_joined_or_alike(tmp_path, widths, joined):
    """Three layers, each with several projections of one input."""
    shapes = [(1024, n) for n in ([sum(widths)] if joined else widths)] * 3
    lines = [f"%x = {array(256, 1024)} parameter(0)"]
    for at, (k, n) in enumerate(shapes):
        lines.append(f"%w{at} = {array(k, n)} parameter({at + 1})")
        lines.append(
            f"%d{at} = {array(256, n)} dot(%x, %w{at}), lhs_contracting_dims={{1}},"
            " rhs_contracting_dims={0}"
        )
    types = ", ".join(array(256, n) for _, n in shapes)
    names = ", ".join(f"%d{at}" for at in range(len(shapes)))
    (tmp_path / "m.txt").write_text(hlo("\n".join([*lines, f"ROOT %t = ({types}) tuple({names})"])))
    x = tensor("x", 256, 1024)
    steps = [
        step(f"p{at}", "matmul", [x, tensor(f"w{at}", 1024, n)], tensor(f"y{at}", 256, n), repeat=3)
        for at, n in enumerate(widths)
    ]
    found = [sorted(its.ops) for its in api.analyze(tmp_path, steps).steps]
    assert found == (
        [["d0", "d1", "d2"]] * 3 if joined else [["d0", "d2", "d4"], ["d1", "d3", "d5"]]
    )


@needs_shared
def test_a_config_matches_vllms_joined_matmuls_by_their_flops():
    config = models.decoder("qwen2", 64, 5120, 27648, 40, 8, 152064)
    sizes = {"BATCH": 1024, "SEQ": 256}
    steps = api.derive_steps(config, phase="decode", mesh="tensor=2", variables=sizes).document
    analysis = api.analyze(VLLM, steps)
    assert analysis.steps_time_share > 0.95
    for name in ("gate", "up"):
        assert len(kernels_of(analysis, f"layers/mlp/{name}", "convolution_bitcast_fusion")) == 64
    assert len(kernels_of(analysis, "layers/projections/k", "add_bitcast_fusion")) == 64
    assert "head/logits" in analysis.unmatched_steps  # another program computes them


@needs_shared
def test_a_config_matches_a_pytorch_training_step():
    """Its batch of 16 rounds up to its length of 1,024, as a padded length would."""
    sizes = {"BATCH": 16, "LAYERS": 6, "VOCAB": 50304}
    options = {"phase": "train", "remat": "none", "weights": "f32", "variables": sizes}
    steps = api.derive_steps(models.GPT2, **options).document
    analysis = api.analyze(SHARED / "h100" / "torch_gpt_5_compiled" / "profile", steps)
    for its in (its for its in analysis.steps if its.theory.mxu_flops):
        (kernel,) = its.ops
        way = "fprop" if its.name.startswith("forward") else "bprop"
        assert (f"flash_{way}" if "/attention/" in its.name else "nvjet") in kernel
    assert analysis.theory.attainable_time_ns == pytest.approx(analysis.time_ns, rel=0.25)


@needs_shared
def test_a_config_matches_a_jax_training_step():
    config = models.GPT2 | {"n_layer": 4, "n_embd": 1024, "n_head": 8, "n_positions": 2048}
    options = {"phase": "train", "remat": "none", "variables": {"BATCH": 8, "VOCAB": 32768}}
    steps = api.derive_steps(config, weights="f32", **options).document
    analysis = api.analyze(SHARED / "h100" / "jax_gpt" / "profile", steps)
    groups = {step.name: step.group for step in analysis.steps}
    q, k, v, out = (groups[f"forward/layers/projections/{name}"] for name in ("q", "k", "v", "out"))
    assert q == k == v != out and analysis.steps_time_share > 0.9
    assert analysis.theory.attainable_time_ns == pytest.approx(analysis.time_ns, rel=0.25)
