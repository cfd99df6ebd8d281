"""The work of PyTorch's operators, against arithmetic."""

import pytest
from torch_traces import F32, LONG, described, tensor, tensors
from tpuperf_gap.ingest.platforms.nvidia.pytorch.arguments import inputs_of
from tpuperf_gap.ingest.platforms.nvidia.pytorch.stacks import Site
from tpuperf_gap.model.costs import work_of
from tpuperf_gap.model.costs.pytorch_arguments import operator_call


def work(name, *arguments, kernel="kernel"):
    inputs = [
        each._asdict() for each in inputs_of(Site(name, "operator", None, described(*arguments)))
    ]
    name = name if "::" in name or name.startswith("triton") else f"aten::{name}"
    return work_of(operator_call(name, inputs, [kernel]))


IMAGE, FILTER = tensor(2, 8, 32, 32), tensor(16, 4, 3, 3)
CONVOLVED = 2 * (2 * 16 * 16) * 16 * (4 * 9)  # stride 2, padding 1, two groups
WINDOW = [2, 2], [1, 1], [1, 1]
Q, KV = tensor(2, 8, 128, 64), tensor(2, 2, 128, 64)
Q_BSHD, PACKED = tensor(2, 128, 8, 64), tensor(256, 8, 64)
DENSE = 2 * 2 * (2 * 8) * 128 * 128 * 64
CAUSAL = DENSE * 129 / 256
OFFSETS = tensor(3, dtype="int")
PRODUCTS = [
    ("baddbmm", [tensor(3, 4, 6), tensor(3, 4, 5), tensor(3, 5, 6), 1, 1], 720, "bf16[3,4,6]"),
    ("addbmm", [tensor(4, 6), tensor(3, 4, 5), tensor(3, 5, 6), 1, 1], 720, "bf16[4,6]"),
    ("cudnn_convolution_relu", [IMAGE, FILTER, None, *WINDOW, 2], CONVOLVED, "bf16[2,16,16,16]"),
    (
        "cudnn_convolution_add_relu",
        [IMAGE, FILTER, tensor(2, 16, 16, 16), 1, None, *WINDOW, 2],
        CONVOLVED,
        "bf16[2,16,16,16]",
    ),
    ("mv", [tensor(4, 5), tensor(5)], 40, "bf16[4,1]"),
    (
        "_int_mm",
        [tensor(4, 5, dtype="signed char"), tensor(5, 6, dtype="signed char")],
        240,
        "s32[4,6]",
    ),
    ("_grouped_mm", [tensor(64, 5), tensor(3, 5, 6), OFFSETS], 2 * 64 * 30, "bf16[64,6]"),
    ("_grouped_mm", [tensor(5, 64), tensor(64, 6), OFFSETS], 2 * 64 * 30, "bf16[3,5,6]"),
    (
        "_weight_int4pack_mm",
        [tensor(4, 64), tensor(6, 8, dtype="int"), 32],
        2 * 24 * 64,
        "bf16[4,6]",
    ),
    (
        "triton_tem_fused_addmm_0",
        [tensor(6), tensor(2, 2, 5), tensor(6, 5), tensor(4, 6)],
        240,
        "bf16[4,6]",
    ),
    (
        "convolution",
        [IMAGE, FILTER, None, *WINDOW, False, [0, 0], 2],
        CONVOLVED,
        "bf16[2,16,16,16]",
    ),
    (
        "convolution",
        [tensor(2, 16, 16, 16), FILTER, None, *WINDOW, True, [1, 1], 2],
        CONVOLVED,
        "bf16[2,8,32,32]",
    ),
    (
        "convolution_backward",
        [
            tensor(2, 16, 16, 16),
            IMAGE,
            FILTER,
            [0],
            *WINDOW,
            False,
            [0, 0],
            2,
            [False, True, False],
        ],
        CONVOLVED,
        "bf16[16,4,3,3]",
    ),
    (
        "_scaled_dot_product_flash_attention",
        [Q, KV, KV, 0.0, True, False, 0.125],
        CAUSAL,
        "bf16[2,8,128,64]",
    ),
    (
        "_scaled_dot_product_efficient_attention",
        [Q, Q, Q, None, True, 0.0, False],
        DENSE,
        "bf16[2,8,128,64]",
    ),
    (
        "_scaled_dot_product_flash_attention_backward",
        [Q, Q, KV, KV, Q, None, None, None, 128, 128, 0.1, True],
        2.5 * CAUSAL,
        "bf16[2,8,128,64]",
    ),
    # Each query sees itself and one key before it, but for the first.
    (
        "flash_attn::_flash_attn_forward",
        [*[Q_BSHD] * 3, 0.0, 0.125, True, 1, -1],
        DENSE * 255 / 128**2,
        "bf16[2,128,8,64]",
    ),
    (
        "flash_attn::_flash_attn_varlen_forward",
        [*[PACKED] * 3, OFFSETS, OFFSETS, 128, 128, 0.0, 0.125, True, -1, -1],
        CAUSAL,
        "bf16[256,8,64]",
    ),
    (
        "_cudnn_rnn",
        [tensor(7, 2, 5), tensors((12, 5), (12, 3), (12,))],
        2 * 14 * 12 * 8,
        "bf16[7,2,3]",
    ),
]


@pytest.mark.parametrize(("name", "arguments", "flops", "result"), PRODUCTS)
def test_products(name, arguments, flops, result):
    found = work(name, *arguments)
    assert sum(dot.flops for dot in found.dots) == pytest.approx(flops)
    assert (found.writes[0].array.label, found.least_share) == (result, 1)


X, TABLE, IDS = tensor(4, 8), tensor(1000, 8), tensor(4, dtype=LONG)
TRAFFIC = [
    ("add", [X, tensor(8, dtype=F32), 1], 64 + 32, ["f32[4,8]"]),
    ("add_", [X, tensor(8, dtype=F32), 1], 64 + 32, ["bf16[4,8]"]),
    ("mul", [X, tensor(dtype="double")], 64 + 8, ["bf16[4,8]"]),
    ("mul", [tensor(4, 1), tensor(8), X], 8 + 16, ["bf16[4,8]"]),
    ("gt", [X, 0], 64, ["pred[4,8]"]),
    ("copy_", [tensor(4, 8, dtype=F32), X, False], 64, ["f32[4,8]"]),
    ("fill_", [X, 0], 0, ["bf16[4,8]"]),
    ("sum", [X, [-1], True, None], 64, ["bf16[4,1]"]),
    ("linalg_vector_norm", [X, 2, [0], False], 64, ["bf16[8]"]),
    ("_softmax", [X, -1, True], 64, ["f32[4,8]"]),
    ("cat", [tensors((4, 8), (4, 2)), 1], 160, ["f32[4,10]"]),
    ("embedding", [TABLE, IDS, -1], 64 + 32, ["bf16[4,8]"]),
    ("_embedding_bag", [TABLE, IDS, tensor(2, dtype=LONG)], 64 + 32 + 16, ["bf16[2,8]"]),
    ("index_add_", [TABLE, 0, IDS, X, 1], 64 + 32 + 64, ["bf16[1000,8]"]),
    ("nll_loss_forward", [X, IDS, None, 1, -100], 8 + 32, []),
    ("topk", [X, 2, -1, True, True], 64, ["bf16[4,2]", "s64[4,2]"]),
    ("avg_pool2d", [IMAGE, [3, 3], [2, 2], [1, 1]], 2 * 16384, ["bf16[2,8,16,16]"]),
    ("_fft_r2c", [tensor(4, 8, dtype=F32), [1], 0, True], 128, ["c64[4,5]"]),
    ("triton_poi_fused_embedding_0", [IDS, TABLE, X, 32], 32 + 64, ["bf16[4,8]"]),
]


@pytest.mark.parametrize(("name", "arguments", "read_bytes", "results"), TRAFFIC)
def test_traffic(name, arguments, read_bytes, results):
    found = work(name, *arguments)
    assert sum(a.logical_bytes * share for a, share in found.reads) == pytest.approx(read_bytes)
    assert [array.label for array, _ in found.writes] == results


@pytest.mark.parametrize(
    ("kernel", "precision"),
    [
        ("sm80_xmma_gemm_f32f32_f32f32_f32_tn_n_tilesize128x128x8_stage3_ffma", "highest"),
        ("ampere_sgemm_128x64_nn", "highest"),
        ("sm90_xmma_gemm_f32f32_tf32f32_f32_tn_n_tilesize128x128x32", "default"),
        ("void cutlass::Kernel2<cutlass_80_tensorop_s1688gemm_128x128_16x5_nn_align4>", "default"),
    ],
)
def test_the_kernel_tells_tf32_from_fp32(kernel, precision):
    square = tensor(8, 8, dtype=F32)
    assert work("mm", square, square, kernel=kernel).dots[0].precision == precision


def test_an_operator_with_no_entry_goes_by_the_kind_of_its_kernel():
    kernel = "void at::native::vectorized_elementwise_kernel<4, Functor>"
    assert work("logaddexp", X, tensor(8), kernel=kernel).writes[0].array.label == "bf16[4,8]"
    assert work("trace", X, kernel="void at::native::reduce_kernel<512, 1>").vpu_flops == 32
    assert work("take", TABLE, IDS, kernel="void at::native::index_elementwise_kernel<128>") is None


def test_a_solver_has_lapacks_count():
    assert work("linalg_cholesky_ex", tensor(2, 30, 30, dtype=F32)).vpu_flops == 2 * 30**3 / 3


def test_what_is_not_stated_is_unknown_or_a_range():
    assert work("my::kernel", X) is None and work("cat", tensors(), 0) is None
    assert work("mm", X, X) is None
    assert work("_scaled_dot_product_flash_attention", Q, Q, Q).least_share == 129 / 256
