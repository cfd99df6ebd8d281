"""The work of XLA's library calls and kernels, from HLO to ops."""

import base64
import json
import re

import pytest
from samples import SHARED, hlo, needs_shared
from tpuperf_gap import api
from tpuperf_gap.compare.sources.xla.walk import load_program
from tpuperf_gap.ingest.hlo.text import parse_module
from tpuperf_gap.model.costs import Family
from tpuperf_gap.store import Store


def program_of(path, folder, name=None):
    api.ingest(path, folder / "runs.duckdb")
    with Store(folder / "runs.duckdb", read_only=True) as store:
        modules = store.rows("FROM _stored.hlo_modules ORDER BY module_id")
        module = next(row for row in modules if name in (None, row["name"]))
        return load_program(store, module["run_id"], module, {})


def written(folder, text):
    (folder / "module.hlo.txt").write_text(text)
    return folder / "module.hlo.txt"


def gemm_config(**more):
    numbers = {"lhs_contracting_dimensions": ["1"], "rhs_contracting_dimensions": ["0"]}
    return json.dumps({"gemm_backend_config": {"dot_dimension_numbers": numbers, **more}})


def fmha_config(**more):
    scores = {"intermediate_tensor_shape": {"dimensions": ["2", "8", "256", "256"]}}
    return json.dumps({"cudnn_fmha_backend_config": scores | more})


GPU_COMPUTATIONS = f"""
sliced {{
  x = bf16[64,128] parameter(0)
  stack = bf16[4,128,32] parameter(1)
  i = s32[] parameter(2)
  layer = bf16[1,128,32] dynamic-slice(stack, i, i, i)
  w = bf16[128,32] bitcast(layer)
  call = (bf16[64,32], s8[4096]) custom-call(x, w), custom_call_target="__cublas$gemm", \
backend_config={gemm_config()}
  y = bf16[64,32] get-tuple-element(call), index=0
  space = s8[4096] get-tuple-element(call), index=1
  ROOT both = (bf16[64,32], s8[4096]) tuple(y, space)
}}
in_place {{
  cache = bf16[64,128] parameter(0)
  row = bf16[1,128] parameter(1)
  i = s32[] parameter(2)
  ROOT updated = bf16[64,128] dynamic-update-slice(cache, row, i, i)
}}
not_in_place {{
  cache = bf16[64,128] parameter(0)
  row = bf16[1,128] parameter(1)
  i = s32[] parameter(2)
  negated = bf16[64,128] negate(cache)
  ROOT updated = bf16[64,128] dynamic-update-slice(negated, row, i, i)
}}
times_vector {{
  matrix = bf16[64,128] parameter(0)
  row = bf16[1,128] parameter(1)
  rows = bf16[64,128] broadcast(row), dimensions={{0,1}}
  wide = f32[64,128] convert(matrix)
  products = f32[64,128] multiply(wide, rows), metadata={{op_name="jit(f)/dot_general"}}
  zero = f32[] constant(0)
  ROOT sums = f32[64] reduce(products, zero), dimensions={{1}}
}}
convolved {{
  image = f16[1,7,7,8] parameter(0)
  taps = f16[8,3,3,8] parameter(1)
  ROOT c = f16[1,7,7,8] convolution(image, taps), window={{size=3x3 pad=1_1x1_1}}, \
dim_labels=b01f_o01i->b01f
}}
"""
GPU_ENTRY = f"""
  x = bf16[64,128] parameter(0)
  w = bf16[128,32] parameter(1)
  stack = bf16[4,128,32] parameter(2)
  i = s32[] parameter(3)
  row = bf16[1,128] parameter(4)
  q = bf16[2,256,8,64] parameter(5)
  k = bf16[2,256,2,64] parameter(6)
  image = f16[1,7,7,8] parameter(7)
  taps = f16[8,3,3,8] parameter(8)
  gemm = (bf16[64,32], s8[4096]) custom-call(x, w), custom_call_target="__cublas$lt$matmul", \
backend_config={gemm_config(epilogue="GELU", precision_config={"operand_precision": ["HIGHEST"]})}, \
metadata={{op_name="jit(f)/transpose(jvp(mlp))/dot_general"}}
  scanned = (bf16[64,32], s8[4096]) fusion(x, stack, i), kind=kCustom, calls=sliced
  update = bf16[64,128] fusion(x, row, i), kind=kLoop, calls=in_place
  rewrite = bf16[64,128] fusion(x, row, i), kind=kLoop, calls=not_in_place
  gemv = f32[64] fusion(x, row), kind=kInput, calls=times_vector
  conv = f16[1,7,7,8] fusion(image, taps), kind=kCustom, calls=convolved, \
backend_config={{"fusion_backend_config":{{"kind":"__cudnn$fusion"}}}}
  local = (bf16[2,8,256,64], u8[16]) custom-call(q, k, k), custom_call_target="__cudnn$fmhaSoftmax", \
backend_config={fmha_config(mask_type="CAUSAL", sliding_window_length=16)}
  back = (bf16[2,8,256,64], u8[16]) custom-call(q, k, k), \
custom_call_target="__cudnn$fmhaSoftmaxBackward", backend_config={fmha_config(mask_type="PADDING")}
  flash = bf16[2,256,8,64] custom-call(q, k, k), custom_call_target="flash_mha_fwd", \
backend_config={{is_causal = true, softmax_scale = 1.25e-01 : f64, window_size_left = -1 : i64}}
  ROOT mine = bf16[64,128] custom-call(x), custom_call_target="my_kernel"
"""  # noqa: E501


@pytest.fixture(scope="module")
def gpu_ops(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpu")
    program = program_of(written(folder, hlo(GPU_ENTRY, GPU_COMPUTATIONS)), folder)
    return {op.name: op for op in program.ops}


@pytest.mark.parametrize("name", ["gemm", "scanned"])
def test_a_gemm_moves_its_matrices_and_not_its_workspace(gpu_ops, name):
    op = gpu_ops[name]
    assert (op.family, op.mxu_flops) == (Family.MATMUL, 2 * 64 * 128 * 32)
    assert op.hbm_bytes == 2 * (64 * 128 + 128 * 32 + 64 * 32)
    assert op.operator.startswith("__cublas$")


def test_a_gemms_settings(gpu_ops):
    op = gpu_ops["gemm"]
    assert (op.dots[0].precision, op.vpu_flops, op.phase) == ("highest", 64 * 32, "backward")


def test_only_an_update_of_an_operand_is_in_place(gpu_ops):
    assert gpu_ops["update"].hbm_bytes == 2 * 2 * 128
    assert gpu_ops["rewrite"].hbm_bytes == 2 * (2 * 64 * 128 + 128)


def test_products_that_are_fusions(gpu_ops):
    (dot,) = gpu_ops["gemv"].dots
    assert (dot.flops, dot.dtypes) == (2 * 64 * 128, ("bf16", "bf16"))
    conv = gpu_ops["conv"]
    assert (conv.family, conv.mxu_flops) == (Family.CONVOLUTION, 2 * 7 * 7 * 8 * 9 * 8)


def test_attention_counts_what_its_mask_keeps(gpu_ops):
    per_score = 2 * 2 * 8 * 64
    in_window = sum(min(query + 1, 16) for query in range(256))
    assert gpu_ops["local"].mxu_flops == pytest.approx(2 * per_score * in_window)
    assert gpu_ops["local"].attention.kv_heads == gpu_ops["flash"].attention.kv_heads == 2
    assert gpu_ops["flash"].mxu_flops == pytest.approx(2 * per_score * 256 * 257 / 2)
    back = gpu_ops["back"]
    assert (back.mxu_flops, back.least_share) == (5 * per_score * 256 * 256, 1 / 256)


def test_an_unknown_call_stays_unknown(gpu_ops):
    assert [name for name, op in gpu_ops.items() if not op.cost_known] == ["mine"]
    assert gpu_ops["mine"].family is None


def test_gpu_hlo_is_not_priced_as_a_tpus(tmp_path):
    analysis = api.analyze(written(tmp_path, hlo(GPU_ENTRY, GPU_COMPUTATIONS)))
    assert not (analysis.device or "").startswith("v")
    plain = tmp_path / "module_0001.jit_f.sm_8.0_gpu_after_optimizations.txt"
    plain.write_text(hlo("x = f32[8] parameter(0)\nROOT y = f32[8] negate(x)"))
    assert api.query(plain, "SELECT platform, chip FROM devices").lists() == [["gpu", "sm_8.0"]]
    for device, said in ((None, "a100, a100-40gb"), ("h100", "is from sm_8.0"), ("a100-40gb", "")):
        warnings = [w for w in api.analyze(plain, device=device).warnings if "sm_8.0" in w]
        assert [said in warning for warning in warnings] == [True] * bool(said)


MATMUL = (
    "tpu.matmul %x, %x, %x : vector<8x8xf32>, vector<8x8xf32>, vector<8x8xf32> -> vector<8x8xf32>"
)
KERNEL = f"""module {{
  func.func @main(%arg0: i32, %arg1: memref<8x8xf32, #tpu.memory_space<vmem>>, \
%arg2: memref<8x8xf32, #tpu.memory_space<vmem>>) attributes {{iteration_bounds = array<i64: 10>}} {{
    %c0 = arith.constant 0 : i32
    %true = arith.constant true
    %x = vector.load %arg1[%c0, %c0] : memref<8x8xf32, #tpu.memory_space<vmem>>, vector<8x8xf32>
    %loaded = memref.load %arg1[%c0] : i32
    %masked = arith.cmpi sgt, STEERS, %c0 : i32
    %plain = arith.xori %masked, %true : i1
    scf.if %masked {{
      %1 = {MATMUL}
    }}
    scf.if %plain {{
      %2 = {MATMUL}
    }}
    return
  }}
}}"""
KERNEL_FLOPS = 10 * 2 * 8**3


@pytest.mark.parametrize(
    ("steers", "declared", "expected", "said"),
    [
        ("%loaded", 0, KERNEL_FLOPS, None),
        ("%loaded", KERNEL_FLOPS // 4, KERNEL_FLOPS // 4, "declared figure is used"),
        ("%arg0", KERNEL_FLOPS * 3, KERNEL_FLOPS, "body's count is used"),
    ],
)
def test_a_declared_cost_is_held_against_the_body(tmp_path, steers, declared, expected, said):
    body = base64.b64encode(KERNEL.replace("STEERS", steers).encode()).decode()
    config = {"custom_call_config": {"body": body, "cost_estimate": {"flops": str(declared)}}}
    call = f'custom_call_target="tpu_custom_call", backend_config={json.dumps(config)}'
    text = hlo(f"x = f32[8,8] parameter(0)\nROOT k = f32[8,8] custom-call(x), {call}")
    program = program_of(written(tmp_path, text), tmp_path)
    assert program.ops[0].mxu_flops == expected
    assert [said in warning for warning in program.warnings] == ([True] if said else [])


@pytest.mark.parametrize("excess", [0, 1])
def test_the_source_line_is_the_users_own(excess):
    files = ["/app/train.py", "/app/model.py", "/env/site-packages/flax/linen/linear.py"]
    tables = "\n".join(
        [
            "FileNames",
            *(f'{at + 1} "{name}"' for at, name in enumerate(files)),
            "FileLocations",
            *(f"{at} {{file_name_id={at} line={at}0}}" for at in (1, 2, 3)),
            "StackFrames",
            *(f"{n} {{file_location_id={n} parent_frame_id={n - 1 + excess}}}" for n in (1, 2, 3)),
        ]
    )
    module = parse_module(hlo("ROOT x = f32[8] iota(), metadata={stack_frame_id=3}", tables))
    assert module.instructions[0].source_line == "/app/model.py:20"


@needs_shared
@pytest.mark.parametrize(
    ("path", "line", "library"),
    [
        (
            "xla/vllm-2core-decode-trace",
            "/home/user/vllm/vllm/model_executor/models/qwen2.py:228",
            "/torch",
        ),
        # Its files have no folders. Line 144 calls Optax's loss.
        ("h100/jax_gpt/profile", "jax_cases.py:144", "^(?!jax_cases)"),
    ],
)
def test_real_source_lines_are_the_users_own(path, line, library):
    lines = {op.source_line for op in api.analyze(SHARED / path).ops if op.measured_time_ns}
    assert line in lines
    assert not [each for each in lines if each and re.search(library, each)]


@needs_shared
@pytest.mark.parametrize(
    ("folder", "device"),
    [
        ("gpu-mi300-conv", "mi300x"),
        ("gpu-mi300-fused-attention", "mi355x"),
        ("gpu-tensorflow", "v100"),
    ],
)
def test_a_gpu_with_no_name_is_known_by_its_architecture(folder, device):
    assert api.analyze(SHARED / "public" / folder).device == device


@needs_shared
def test_precision_high_is_one_tf32_pass_on_a_gpu():
    folder = SHARED / "faults/tensorfloat32"
    analysis = api.analyze(folder / "profile", folder / "steps.json")
    assert analysis.theory.time_ns == pytest.approx(2.2e6, rel=0.02)
    assert analysis.ledger


@needs_shared
@pytest.mark.parametrize(
    ("path", "options", "flops"),
    [
        ("faults/cublaslt-fp8", {}, 2 * 4096 * 4096 * 8192),
        ("faults/ragged-dot/moe.hlo.txt", {"device": "v6e"}, 2 * 8192 * 2048 * 4096),
        (
            "xla/vllm-2core-decode-trace",
            {"module": "jit_compute_logits_func"},
            2 * 8 * 5120 * 76032,
        ),
        ("public/gpu-mi300-conv", {}, 2 * 5120 * 34 * 31 * 53 * 16 * 2 * 2),
    ],
)
def test_real_files(path, options, flops):
    assert api.analyze(SHARED / path, **options).theory.mxu_flops == flops


@needs_shared
def test_an_older_compilers_llo_header_is_read():
    found = api.query(SHARED / "faults/old-llo-header", "SELECT slot, capacity FROM bundle_slots")
    assert ["VALU", 4] in found.lists()


@needs_shared
def test_transformer_engines_causal_attention(tmp_path):
    program = program_of(SHARED / "public/gpu-mi300-fused-attention", tmp_path, "jit_loss_fn")
    flops = {op.operator: op.mxu_flops for op in program.ops}
    forward = 4 * 2 * 16 * 128 * 2048 * 2049 / 2
    assert flops["te_fused_attn_forward_ffi"] == pytest.approx(forward)
    assert flops["te_fused_attn_backward_ffi"] == pytest.approx(2.5 * forward)
    assert flops["__cublas$gemm"] == pytest.approx(103.1e9, rel=1e-3)


@needs_shared
def test_splash_attentions_backward_pass_costs_what_it_declares(tmp_path):
    program = program_of(SHARED / "public/v6e-llama3-train-hlo", tmp_path)
    (op,) = (op for op in program.ops if op.name.startswith("splash_mha_dkv"))
    assert op.mxu_flops == pytest.approx(219.9e12, rel=1e-3)
    assert op.attention.visible_share == pytest.approx(219.9 / 351.8, rel=1e-3)
    forward = [op for op in program.ops if op.name.startswith("splash_mha_fwd")]
    assert [op.least_share * op.mxu_flops for op in forward] == [32 * 4398046511104] * 2
    # Blocks of 2,048 queries see 2, 4, 6 and 8 of the 8 blocks of 1,024 keys.
    assert {op.attention.visible_share for op in forward} == {20 / 32}
    assert ["keeps 62.5 %" in warning for warning in program.warnings] == [True]


def test_splash_attention_counts_the_blocks_that_its_mask_keeps(tmp_path):
    jax = pytest.importorskip("jax")
    from jax.experimental.pallas.ops.tpu import splash_attention as splash

    mask = splash.MultiHeadMask([splash.CausalMask((512, 512))] * 2)
    attend = splash.make_splash_mha_single_device(mask)
    x = jax.ShapeDtypeStruct((2, 512, 128), "bfloat16")
    lowered = jax.jit(lambda *qkv: attend(*qkv)).trace(x, x, x).lower(lowering_platforms=("tpu",))
    path = tmp_path / "module.hlo.pb"
    path.write_bytes(lowered.compiler_ir("hlo").as_serialized_hlo_module_proto())
    (op,) = (op for op in program_of(path, tmp_path).ops if op.attention)
    blocks = 4 + 3 + 2 + 1  # of 128 × 128 scores
    assert op.mxu_flops == pytest.approx(2 * blocks * 4 * 128**3)
    assert (op.least_share, op.attention.visible_share) == (1, pytest.approx(blocks / 16))


def test_a_quoted_slice_in_flight_is_a_transfer(tmp_path):
    flight = "((s8[4096]{0}), s8[1024]{0:S(1)}, s32[])"
    texts = {
        "slice-start": f"{flight} async-start(s8[4096]{{0}} %x), calls=%wrapped",
        "slice-done": f"s8[1024]{{0:S(1)}} async-done({flight} %slice-start)",
    }
    events = [
        {"ph": "M", "pid": 1, "name": "process_name", "args": {"name": "/device:TPU:0"}},
        {"ph": "M", "pid": 1, "tid": 1, "name": "thread_name", "args": {"name": "XLA Modules"}},
        {"ph": "M", "pid": 1, "tid": 2, "name": "thread_name", "args": {"name": "XLA Ops"}},
        {"ph": "X", "pid": 1, "tid": 1, "ts": 0, "dur": 2, "name": "jit_f(1)"},
    ]
    for at, (name, text) in enumerate(texts.items()):
        event = {"ph": "X", "pid": 1, "tid": 2, "ts": at, "dur": 1, "name": name}
        events.append(event | {"args": {"long_name": f"%{name} = {text}"}})
    (tmp_path / "host.trace.json").write_text(json.dumps({"traceEvents": events}))
    program = program_of(tmp_path / "host.trace.json", tmp_path)
    assert [(op.kind, op.vpu_flops, op.hbm_bytes) for op in program.ops] == [("transfer", 0, 0)] * 2
