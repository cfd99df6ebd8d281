"""The cost library's formulas, against arithmetic done here."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tpuperf_gap.basics.shapes import arrays_in, parse_shape
from tpuperf_gap.model.costs import Call, Family, collective_kind, formulas, library, work_of
from tpuperf_gap.model.costs.collectives import collective


def work(name, inputs, outputs, **attributes):
    sides = (tuple(arrays_in(parse_shape(f"({side})"))) for side in (inputs, outputs))
    return work_of(Call(name, *sides, attributes))


def mxu_flops(found):
    return sum(dot.flops for dot in found.dots)


def test_every_entry_names_a_formula():
    assert all(callable(entry.function()) for entry in library.entries())


def test_an_unknown_name_or_other_operands_give_no_cost():
    assert work("my_kernel", "f32[8,8]", "f32[8,8]") is None
    assert work("pallas:splash_mha_fwd", "f32[8,8]", "f32[8,8]") is None
    assert work("pallas:gmm", "f32[8,16], f32[4,5,6]", "f32[8,6]") is None


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.integers(1, 9),
    st.integers(1, 9),
    st.none() | st.integers(0, 10),
    st.none() | st.integers(0, 10),
    st.integers(-9, 9),
)
def test_the_visible_share_is_the_count_of_a_masks_ones(queries, keys, before, after, offset):
    ones = sum(
        (before is None or j >= i + offset - before) and (after is None or j <= i + offset + after)
        for i in range(queries)
        for j in range(keys)
    )
    share = formulas.visible_share(queries, keys, before=before, after=after, offset=offset)
    assert share == pytest.approx(ones / (queries * keys))


SHAPES = st.lists(st.integers(0, 5), max_size=5).map(lambda dims: f"bf16{dims}".replace(" ", ""))


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(SHAPES, max_size=4), st.lists(SHAPES, max_size=2))
def test_odd_operands_give_no_cost_or_a_possible_one(inputs, outputs):
    rows = library.read_settings(library.TABLES / "xla.toml")["op"]
    for name in (row["names"][0].replace("*", "").replace("?", "h") for row in rows):
        if found := work(name, ", ".join(inputs), ", ".join(outputs)):
            assert min(mxu_flops(found), found.vpu_flops) >= 0
            assert 0 <= found.least_share <= 1


@pytest.mark.parametrize(
    ("target", "inputs", "output"),
    [
        ("Forward", "f16[8,56,56,64], f16[128,3,3,16]", "f16[8,28,28,128]"),
        ("BackwardInput", "f16[8,28,28,128], f16[128,3,3,16]", "f16[8,56,56,64]"),
        ("BackwardFilter", "f16[8,56,56,64], f16[8,28,28,128]", "f16[128,3,3,16]"),
    ],
)
def test_a_convolutions_gradients_cost_what_it_does(target, inputs, output):
    stated = {"dim_labels": "b01f_o01i->b01f", "feature_group_count": 4}
    found = work(f"__cudnn$conv{target}", inputs, output, **stated)
    assert found.family is Family.CONVOLUTION
    assert mxu_flops(found) == 2 * 8 * 28 * 28 * 128 * 3 * 3 * 16


def test_a_ragged_dot_of_few_rows_reads_few_experts():
    stated = {"lhs_contracting_dims": [1], "rhs_group_dims": [0]}
    found = work("ragged-dot", "bf16[8,64], bf16[256,64,32], s32[256]", "bf16[8,32]", **stated)
    assert (mxu_flops(found), found.reads[1].share) == (2 * 8 * 64 * 32, 8 / 256)


@pytest.mark.parametrize(
    ("name", "inputs", "output", "least_share"),
    [
        ("gmm", "s32[9], bf16[512,64], bf16[8,64,32]", "bf16[512,32]", 1),
        ("gmm", "s32[9], bf16[512,64], bf16[8,32,64]", "bf16[512,32]", 1),
        ("tgmm", "s32[9], bf16[512,64], bf16[512,32]", "bf16[8,64,32]", 1),
        ("gmm_v2-g_8", "s32[32], bf16[512,64], bf16[8,64,32]", "bf16[512,32]", 1 / 512),
        ("quantized_matmul_kernel_8", "bf16[512,64], s8[32,64], f32[1,32]", "bf16[512,32]", 1),
    ],
)
def test_library_matmuls_from_their_shapes(name, inputs, output, least_share):
    found = work(f"pallas:{name}", inputs, output)
    assert (mxu_flops(found), found.least_share) == (2 * 512 * 64 * 32, least_share)


def test_a_fused_moe_is_a_range_up_to_all_devices_tokens():
    inputs = "bf16[16,2,64], bf16[4,2,128,32], bf16[4,32,128], bf16[16,128], bf16[8,16,2,64]"
    found = work("pallas:fused-moe-k_2-bt_16", inputs, "bf16[16,128]")
    rows = 16 * (8 // 4) * 2
    assert (mxu_flops(found), found.least_share) == (2 * rows * 3 * 128 * 32, 1 / rows)


def test_paged_attention_touches_no_more_of_its_cache_than_its_tables_name():
    cache = "bf16[1000,16,4,128]"
    inputs = f"s32[2], s32[2,10], s32[3], bf16[64,8,128], {cache}"
    found = work("pallas:ragged_paged_attention_kernel", inputs, "bf16[64,8,128]")
    assert (found.attention.heads, found.attention.kv_heads, found.attention.keys) == (8, 2, 160)
    assert (mxu_flops(found), found.reads[-1].share) == (4 * 8 * 64 * 160 * 128, 20 / 1000)
    assert found.least_share == 1 / 160


def test_a_cache_update_writes_its_new_rows():
    cache = "bf16[4096,4,128]"
    found = work("pallas:kv_cache_update", f"s32[3,8], bf16[64,4,128], {cache}", cache)
    assert (found.reads[-1].share, found.writes[0].share) == (0, 64 / 4096)


@pytest.mark.parametrize(
    ("name", "inputs", "output", "stated", "flops"),
    [
        ("fft", "c64[4,1024]", "c64[4,1024]", {"fft_length": [1024]}, 4 * 5 * 1024 * 10),
        ("fft", "c64[32,17]", "f32[32,32]", {"fft_length": [32, 32]}, 2.5 * 1024 * 10),
        ("sort", "f32[256,4]", "f32[256,4]", {"dimensions": [0]}, 1024 * math.log2(256)),
        ("cusolver_potrf_ffi", "f32[2,30,30]", "f32[2,30,30]", {}, 2 * 30**3 / 3),
        ("lapack_sgetrf_ffi", "f32[30,30]", "f32[30,30]", {}, 2 * 30**3 / 3),
        ("cusolver_geqrf_ffi", "f32[60,30]", "f32[60,30]", {}, 2 * 60 * 30**2 - 2 * 30**3 / 3),
        ("__cublas$triangularSolve", "f32[30,30], f32[30,7]", "f32[30,7]", {}, 7 * 30**2),
    ],
)
def test_textbook_counts(name, inputs, output, stated, flops):
    assert work(name, inputs, output, **stated).vpu_flops == pytest.approx(flops)


@pytest.mark.parametrize(
    ("kernel", "kind"),
    [
        ("ncclDevKernel_AllGather_RING_LL(ncclDevKernelArgsStorage<4096ul>)", "all-gather"),
        ("ncclKernel_ReduceScatter_RING_LL_Sum_float(ncclWorkElem)", "reduce-scatter"),
        ("ncclKernel_SendRecv_RING_SIMPLE_Sum_int8_t", "collective-permute"),
        ("ncclDevKernel_Generic_4(ncclDevKernelArgsStorage<4096ul>)", "collective"),
        ("void (anonymous namespace)::multimem_all_reduce_kernel<bf16, 16>(T*)", "all-reduce"),
        ("void vllm::cross_device_reduce_1stage<__half, 8>(RankData*)", "all-reduce"),
        ("void deep_ep::intranode::dispatch<8, 768>(int4*)", "all-to-all"),
        ("void deep_ep::layout::get_dispatch_layout<256>(long*)", None),
        ("void at::native::reduce_kernel<512, 1, AllReduceOp>(Op)", None),
    ],
)
def test_collective_kernels(kernel, kind):
    assert collective_kind(kernel) == kind


def test_an_all_reduce_sends_what_a_reduce_scatter_and_an_all_gather_do():
    parts = collective("reduce-scatter", 800, 8), collective("all-gather", 100, 8)
    assert [part.link_bytes for part in parts] == [700, 700]
    assert collective("all-reduce", 800, 8).link_bytes == 1400
