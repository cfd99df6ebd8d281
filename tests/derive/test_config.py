"""`steps config.json`, against published figures and arithmetic."""

import json

import decoder_configs as models
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import ROOT, SHARED, needs_shared
from tpuperf_gap import api
from tpuperf_gap.model import parse_steps
from tpuperf_gap.model.attention_steps import attentions_in
from tpuperf_gap.model.dataflow import Flow

EXAMPLE = ROOT / "examples" / "config.json"
WAYS = ("forward", "backward")
SMALL = models.decoder("llama", 4, 1024, 4096, 8, 2, 32768)
SMALL_MATRICES = 4 * (1024 * (8 + 2 + 2 + 8) * 128 + 3 * 1024 * 4096)


def report(config, phase, device="v6e", variables=None, **options):
    derived = api.derive_steps(config, phase=phase, variables=variables, **options)
    return api.model(derived.document, device=device)


def held(result, content):
    return sum(part.size_bytes for part in result.memory.parts if part.holds == content)


def scope(result, name):
    return next(scope.theory for scope in result.scopes if scope.name == name)


@pytest.mark.parametrize(
    ("config", "published"),
    [
        (models.LLAMA3_8B, 8.03e9),
        (models.LLAMA3_70B, 70.6e9),
        (models.MISTRAL_7B, 7.24e9),
        (models.MIXTRAL_8X7B, 46.7e9),
        (models.QWEN25_7B, 7.61e9),
        (models.QWEN15_MOE, 14.3e9),
        (models.QWEN3_8B, 8.2e9),
        (models.QWEN3_30B, 30.5e9),
        (models.GEMMA_7B, 8.54e9),
        (models.GEMMA2_9B, 9.24e9),
        (models.GEMMA3_27B, 27e9),
        (models.PHI3_MINI, 3.82e9),
        (models.DEEPSEEK_V2_LITE, 15.7e9),
        (models.DEEPSEEK_V3, 671e9),
        (models.GLM45_AIR, 106e9),
        (models.GPT_OSS_120B, 116.83e9),
        (models.GPT2, 124e6),
    ],
    ids=lambda value: value["model_type"] if isinstance(value, dict) else f"{value:.3g}",
)
def test_parameters_are_the_published_ones(config, published):
    result = report(config, "decode")
    assert result.throughput.parameters == pytest.approx(published, rel=0.01)
    assert held(result, "weights") == 2 * result.throughput.parameters
    assert result.warnings == []


@pytest.mark.parametrize(
    ("config", "published"), [(models.MIXTRAL_8X7B, 12.9e9), (models.DEEPSEEK_V3, 37e9)]
)
def test_active_parameters(config, published):
    active = report(config, "decode").throughput.active_parameters
    assert active == pytest.approx(published, rel=0.02)


def test_a_measured_llama_3_8b_step():
    """v6e-8, as in tpu_performance_autoresearch_wiki: 4,267 ms a step, at an MFU of 43.6 %."""
    result = report(models.LLAMA3_8B, "train", variables={"BATCH": 32, "SEQ": 8192}, mesh="fsdp=8")
    assert result.theory.attainable_time_ns == pytest.approx(4267e6, rel=0.2)
    assert result.theory.min_time_ns < 4267e6 and result.theory.fits
    assert result.throughput.model_flops / (8 * 918e12 * 4.267) == pytest.approx(0.436, rel=0.02)
    # Its HLO keeps one bf16[32,4,8192,4096] from the forward pass, and recomputes all but `down`.
    assert held(result, "activations") == pytest.approx(32 * 4 * 8192 * 4096 * 2, rel=0.07)
    again = {step.name for step in result.steps if step.op_type == "matmul"}
    assert "recompute/layers/mlp/up" in again and "recompute/layers/mlp/down" not in again


@needs_shared
def test_the_same_steps_hold_its_compiled_program_to_the_ideal():
    sizes = {"BATCH": 32, "SEQ": 8192}
    steps = api.derive_steps(models.LLAMA3_8B, phase="train", mesh="fsdp=8", variables=sizes)
    analysis = api.analyze(SHARED / "public" / "v6e-llama3-train-hlo", steps.document, device="v6e")
    assert "steps-mismatch" not in [finding.cause for finding in analysis.findings]
    # The steps are one device's already. That device's own matmuls and attention are the check.
    matmul_flops = 4 * 8192 * (32 * (8 * 218.1e6 - 2 * 58.72e6) + 6 * 525.3e6)
    attention_flops = 32 * (2 + 2 + 5) * 4 * 32 * 8192**2 * 128
    assert analysis.theory.mxu_flops == pytest.approx(matmul_flops + attention_flops, rel=0.001)


def test_learned_positions_in_training():
    assert report(models.GPT2, "train", variables={"BATCH": 16}).warnings == []


def test_master_weights_are_optimizer_state():
    plain, master = (report(SMALL, "train", weights=dtype) for dtype in (None, "f32"))
    matrices = SMALL_MATRICES + 2 * 1024 * 32768
    assert (held(plain, "optimizer"), held(master, "optimizer")) == (8 * matrices, 12 * matrices)


def test_the_scaling_books_training_example():
    """jax-ml/scaling-book, "Training LLaMA 3 on TPUs": 70B, and 4M tokens in a batch, on v5p."""
    result = report(models.LLAMA3_70B, "train", "v5p", {"BATCH": 976, "SEQ": 4096}, remat="none")
    tokens = result.throughput.tokens
    attention = sum(scope(result, f"{way}/layers/attention").mxu_flops for way in WAYS)
    per_token = (result.theory.mxu_flops - attention) / tokens  # the book leaves attention out
    assert per_token == pytest.approx(4.2e11, rel=0.01)
    chip_s_per_token = result.theory.mxu_time_ns / 1e9 * per_token / result.theory.mxu_flops
    assert 15e12 * chip_s_per_token / (8960 * 0.4) / 86400 == pytest.approx(44, rel=0.01)  # days

    result = report(models.LLAMA3_70B, "train", "v5p", {"BATCH": 976, "SEQ": 4096})
    assert held(result, "weights") == pytest.approx(140e9, rel=0.01)
    assert held(result, "optimizer") == pytest.approx(560e9, rel=0.01)
    # It keeps three checkpoints in a layer, and we keep one.
    assert held(result, "activations") == pytest.approx(15.8e12 / 3, rel=0.03)


def test_the_scaling_books_decoding_example():
    """jax-ml/scaling-book, "Serving LLaMA 3-70B on TPUs": int8 weights and KV caches, on v5e."""
    int8 = {"weights": "int8", "kv_cache": "int8"}
    one = report(models.LLAMA3_70B, "decode", "v5e", {"SEQ": 32768}, **int8)
    assert held(one, "kv_cache") == 160 * 1024 * 32768  # 5.3 GB a sequence
    many = report(models.LLAMA3_70B, "decode", "v5e", {"SEQ": 32768, "BATCH": 240}, **int8)
    assert many.memory.total_bytes / 16e9 == pytest.approx(86, rel=0.02)  # its chips have 16 GB
    # A batch that fills 16 GB on each of 8 chips takes 19 ms a step.
    variables = {"SEQ": 8192, "BATCH": (8 * 16e9 - 70e9) // (162e3 * 8192)}
    full = report(models.LLAMA3_70B, "decode", "v5e", variables, mesh="tensor=8", **int8)
    assert full.theory.min_time_ns == pytest.approx(19e6, rel=0.04)
    assert full.theory.min_time_bound == "HBM" and full.theory.fits


def test_training_flops_are_three_forward_passes_and_what_is_recomputed():
    tokens, pairs = 2 * 512, 2 * 512 * 513 // 2
    attention = 4 * 2 * 2 * pairs * 8 * 128
    forward = 2 * tokens * (SMALL_MATRICES + 1024 * 32768) + attention
    kept, again = (
        report(SMALL, "train", variables={"BATCH": 2, "SEQ": 512}, remat=remat)
        for remat in ("none", "full")
    )
    assert kept.throughput.model_flops == again.throughput.model_flops == 3 * forward
    assert kept.theory.mxu_flops == 3 * forward + attention // 2  # flash remakes the scores
    recomputed = 2 * tokens * (SMALL_MATRICES - 4 * 1024 * 4096) + attention
    assert again.theory.mxu_flops - kept.theory.mxu_flops == recomputed
    assert held(kept, "activations") > 10 * held(again, "activations")


@pytest.mark.parametrize(
    ("phase", "mesh", "sent_bytes"),
    [
        # Each matrix is gathered for either pass, and its gradient is scattered.
        ("train", "fsdp=4", 3 * 2 * SMALL_MATRICES * 3 / 4),
        ("train", "data=4", 2 * 2 * SMALL_MATRICES * 3 / 4),
        # Two all-reduces of the residual stream in each of 4 layers.
        ("prefill", "tensor=2", 4 * 2 * (4 * 512 * 1024 * 2) * 2 * 1 / 2),
        ("decode", "data=4", 0),
    ],
)
def test_what_the_layers_send(phase, mesh, sent_bytes):
    result = report(SMALL, phase, variables={"BATCH": 4, "SEQ": 512}, mesh=mesh)
    layers = [step for step in result.steps if "layers/" in step.name]
    assert sum(step.theory.link_bytes for step in layers) == sent_bytes


def test_experts_are_split_and_tokens_travel_to_them():
    result = report(models.MIXTRAL_8X7B, "prefill", variables={"BATCH": 8}, mesh="expert=8")
    expert_bytes = 32 * 3 * 4096 * 14336 * 2
    assert held(result, "weights") == 2 * result.throughput.parameters - 7 * expert_bytes
    assert result.theory.link_bytes == 32 * 2 * (4096 * 2 * 4096 * 2) * 7 / 8


def test_one_token_reads_only_its_experts():
    result = report(models.MIXTRAL_8X7B, "decode", variables={"SEQ": 16})
    assert result.theory.min_hbm_bytes == pytest.approx(2 * (12.9e9 - 32000 * 4096), rel=0.01)


@pytest.mark.parametrize(
    ("config", "elements"),
    [
        (models.DEEPSEEK_V3, 61 * 32768 * (512 + 64)),
        (models.MISTRAL_7B, 32 * 4096 * 2 * 8 * 128),
        (models.MISTRAL_7B | {"sliding_window": None}, 32 * 32768 * 2 * 8 * 128),
        (models.GEMMA3_27B, (10 * 32768 + 52 * 1024) * 2 * 16 * 128),
        (
            SMALL
            | {
                "model_type": "qwen3",
                "layer_types": ["sliding_attention"] + 3 * ["full_attention"],
            },
            (4096 + 3 * 32768) * 2 * 2 * 128,
        ),
    ],
)
@pytest.mark.parametrize("phase", ["prefill", "decode"])
def test_the_kv_cache(config, elements, phase):
    steps = parse_steps(api.derive_steps(config, phase=phase, variables={"SEQ": 32768}).document)
    tensors = ((s.repeat, t) for s in steps.steps for t in s.inputs + s.outputs)
    sizes = {t.name: n * t.array.elements for n, t in tensors if t.holds == "kv_cache"}
    assert sum(sizes.values()) == elements


def test_latent_attention_decodes_in_one_forward_kernel():
    steps = parse_steps(api.derive_steps(models.DEEPSEEK_V3, phase="decode").document)
    found = {
        (its.head_dim, its.value_dim, its.matmuls) for _, its in attentions_in(Flow(steps.steps))
    }
    assert found == {(512 + 64, 512, 2)}


def test_a_tied_embedding_is_read_for_the_logits_only():
    result = report(SMALL | {"tie_word_embeddings": True}, "decode")
    table_ns = 32768 * 1024 * 2 / 1640
    assert scope(result, "head").min_time_ns == pytest.approx(table_ns, rel=0.01)
    assert scope(result, "embedding").attainable_time_ns < table_ns / 10


def test_devices_past_the_kv_heads_hold_copies():
    two, eight = (report(SMALL, "decode", mesh=f"tensor={size}") for size in (2, 8))
    assert held(two, "kv_cache") == held(eight, "kv_cache") == 4 * 4096 * 2 * 128 * 2


@pytest.mark.parametrize(
    ("stated", "bits", "speedup"),
    [
        ({"quant_method": "awq", "bits": 4, "group_size": 128}, 4 + 16 / 128, 1),
        ({"quant_method": "gptq", "bits": 8, "group_size": -1}, 8, 1),
        ({"quant_method": "bitsandbytes", "load_in_4bit": True}, 4, 1),
        ({"quant_method": "mxfp4"}, 4.25, 1),
        ({"quant_method": "fp8", "weight_block_size": [128, 128]}, 8 + 32 / 128**2, 2),
        (
            {
                "quant_method": "compressed-tensors",
                "config_groups": {
                    "group_0": {
                        "weights": {"num_bits": 8, "type": "float"},
                        "input_activations": {"num_bits": 8, "type": "float"},
                    }
                },
            },
            8,
            2,
        ),
    ],
)
def test_quantised_weights(stated, bits, speedup):
    plain, packed = (
        report(SMALL | more, "prefill", "v7x") for more in ({}, {"quantization_config": stated})
    )
    assert held(plain, "weights") - held(packed, "weights") == SMALL_MATRICES * (16 - bits) / 8
    times_ns = [scope(result, "layers/mlp").mxu_time_ns for result in (plain, packed)]
    assert times_ns[0] / times_ns[1] == pytest.approx(speedup, rel=0.01)


def test_gpt_oss_quantises_only_its_experts():
    """Its model card gives a checkpoint of 60.8 GiB."""
    stated = {"quant_method": "mxfp4", "modules_to_not_convert": ["model.layers.*.self_attn"]}
    result = report(models.GPT_OSS_120B | {"quantization_config": stated}, "decode")
    assert held(result, "weights") == pytest.approx(60.8 * 2**30, rel=0.005)


@settings(max_examples=15)
@given(
    st.sampled_from([models.GEMMA2_9B, models.DEEPSEEK_V2_LITE, models.GPT_OSS_120B, models.GPT2]),
    st.sampled_from(["train", "prefill", "decode"]),
    st.dictionaries(st.sampled_from(["data", "fsdp", "tp", "ep"]), st.sampled_from([1, 2, 4])),
)
def test_a_mesh_shares_the_work_and_loses_none(config, phase, mesh):
    has_experts = "num_experts_per_tok" in config
    mesh = {axis: size for axis, size in mesh.items() if has_experts or axis != "ep"}
    variables = {"BATCH": 64, "SEQ": 256}
    alone, split = (report(config, phase, variables=variables, mesh=m) for m in (None, mesh))
    assert split.warnings == alone.warnings == []
    assert split.throughput.model_flops == alone.throughput.model_flops
    all_flops = split.theory.mxu_flops * split.throughput.devices
    assert alone.theory.mxu_flops * 0.999 <= all_flops < alone.theory.mxu_flops * 1.1
    assert split.theory.memory_bytes <= alone.theory.memory_bytes * 1.1
    assert split.theory.min_time_ns <= split.theory.attainable_time_ns


def test_a_batch_that_does_not_divide_is_padded_and_said():
    derived = api.derive_steps(SMALL, phase="train", mesh="fsdp=8", variables={"BATCH": 4})
    assert "batch of 4 is global" in derived.warnings[0]
    half, full = (api.model(derived.document, variables={"BATCH": n}) for n in (4, 8))
    assert half.throughput.tokens_per_s == pytest.approx(full.throughput.tokens_per_s / 2)


@pytest.mark.parametrize(
    ("changes", "flags", "message"),
    [
        ({"model_type": "mamba"}, "--phase train", "unknown architecture 'mamba'; known: "),
        ({"text_config": {"model_type": "llama4_text"}}, "--phase train", "'llama4_text'"),
        ({"model_type": None}, "--phase train", "no model_type"),
        ({"hidden_size": None}, "--phase train", "hidden_size is missing"),
        ({"hidden_size": "big"}, "--phase train", "hidden_size should be a number"),
        ({"hidden_size": float("nan")}, "--phase train", "hidden_size should be a number"),
        ({"vocab_size": 0}, "--phase train", "vocab_size is 0"),
        ({"num_hidden_layers": 10**9}, "--phase train", "above the limit"),
        ({"layer_types": ["mamba"] * 4}, "--phase train", "unknown layer type 'mamba'"),
        ({"quantization_config": {"quant_method": "hqq"}}, "--phase decode", "give --weights"),
        ({}, "", "--phase train, prefill or decode"),
        ({}, "--phase training", "did you mean train?"),
        ({}, "--phase decode --remat none", "--remat is for --phase train"),
        ({}, "--phase train --weights int8", "prefill or decode"),
        ({}, "--phase decode --weights int5", "--weights int5: unknown dtype"),
        ({}, "--phase train --mesh x=8", "x does not say what it splits"),
        ({}, "--phase train --mesh tp=2,model=2", "split the same thing"),
        ({}, "--phase train --mesh expert=8", "no experts"),
        ({}, "--phase train --mesh tensor=16", "whole number"),
        ({}, "--phase train --set BATCHES=8", "did you mean BATCH?"),
    ],
)
def test_refusals(cli, write_json, changes, flags, message):
    status, out, err = cli("steps", write_json("config.json", SMALL | changes), *flags.split())
    assert status == 2 and not out and message in err


def test_the_command_takes_a_folder_and_its_file_serves_model(cli, tmp_path):
    steps = tmp_path / "steps.json"
    flags = ["--phase", "train", "--mesh", "fsdp=8", "--set", "BATCH=16", "-o", steps]
    assert cli("steps", EXAMPLE.parent, *flags) == (0, "", "")
    shown = cli("model", steps, "--device", "v6e")[1]
    assert "global batch: 16" in shown and "MFU" in shown and "    attention " in shown
    result = json.loads(cli("model", steps, "--device", "v6e", "-f", "json")[1])
    seconds = result["theory"]["attainable_time_ns"] / 1e9
    assert result["throughput"]["tokens_per_s"] == pytest.approx(16 * 4096 / seconds)
    flops_per_s = result["throughput"]["model_flops"] / seconds
    assert result["throughput"]["mfu_pct"] == pytest.approx(flops_per_s / (8 * 9.2e12), rel=0.01)
    outermost = [scope["theory"] for scope in result["scopes"] if "/" not in scope["name"]]
    assert sum(its["attainable_time_ns"] for its in outermost) == pytest.approx(seconds * 1e9)
    assert "`tpuperf-gap steps config.json" in cli("model", EXAMPLE)[2]
