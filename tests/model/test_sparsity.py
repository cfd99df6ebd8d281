"""Masks, grouped matmuls and tensors of which only a part is read."""

import random

import pytest
from tpuperf_gap import api
from tpuperf_gap.basics.errors import InputError
from tpuperf_gap.model import parse_steps
from tpuperf_gap.model.masks import Mask


def tensor(name, *shape, dtype="bf16", **keys):
    return {"name": name, "shape": list(shape), "dtype": dtype, **keys}


def step(name, op_type, inputs, output, **keys):
    return {"name": name, "op_type": op_type, "inputs": inputs, "outputs": [output], **keys}


def attention(mask=None, **sizes):
    return api.derive_steps("attention", variables=sizes, mask=mask).document


def theory(document):
    return api.model(document, device="v6e").theory


def test_a_masks_share_equals_a_count_of_its_pairs():
    rng = random.Random(0)
    for _ in range(300):
        queries, keys, offset = rng.randint(1, 12), rng.randint(1, 12), rng.randint(-3, 12)
        causal, window = rng.random() < 0.6, rng.choice([None, 1, 3, 20])
        visible = [
            (i, j)
            for i in range(queries)
            for j in range(keys)
            if not (causal and j > i + offset) and not (window and abs(i + offset - j) >= window)
        ]
        mask = Mask(causal=causal, window=window, queries=queries, keys=keys, offset=offset)
        assert mask.visible_share == pytest.approx(len(visible) / (queries * keys))
        if visible:
            assert mask.seen_key_share == pytest.approx(len({j for _, j in visible}) / keys)


def test_a_causal_mask_keeps_the_triangle_in_every_step():
    pairs = 4096 * 4097 // 2
    found = theory(attention("causal"))
    assert found.mxu_flops == 2 * 2 * pairs * 128
    assert found.vpu_flops == (1 + 5) * pairs
    assert found.min_hbm_bytes == 4 * 4096 * 128 * 2
    assert found.hbm_bytes == found.min_hbm_bytes  # a masked template is one kernel
    apart = attention("causal")
    apart["steps"][-1]["fusable_with_prev"] = False
    assert theory(apart).hbm_bytes == found.min_hbm_bytes + 2 * pairs * 2  # P is written, and read


@pytest.mark.parametrize("places", [[1], [2], [0, 1, 2, 3], [2, 3]])
def test_it_is_all_one_which_step_states_the_mask(places):
    document = attention()
    document["steps"][-1]["fusable_with_prev"] = True
    for at in places:
        document["steps"][at]["mask"] = {"Causal": True}
    assert theory(document) == theory(attention("causal"))


def test_a_window_in_decoding_reads_only_its_keys():
    found = theory(attention("window=1024", SEQ=1, KV_SEQ=32768))
    assert found.mxu_flops == 2 * 2 * 1024 * 128
    assert found.min_hbm_bytes == (2 * 1024 + 2) * 128 * 2
    assert theory(attention("causal", SEQ=1)).flops == theory(attention(SEQ=1)).flops


def test_a_formula_that_counts_the_mask_is_not_halved_again():
    document = attention("causal")
    document["steps"][0]["flops_formula"] = "SEQ*SEQ*HEAD_DIM"
    steps = parse_steps(document)
    assert (steps.flops[0], steps.warnings) == (4096 * 4096 * 128, [])


@pytest.mark.parametrize(
    ("template", "mask", "message"),
    [
        ("gqa", "casual", "did you mean causal"),
        ("gqa", "window", "needs a value"),
        ("gqa", "window=0", "greater than 0"),
        ("gqa", "density=2", "less than or equal to 1"),
        ("matmul", "causal", "is for attention"),
    ],
)
def test_a_bad_mask_is_refused(template, mask, message):
    with pytest.raises(InputError, match=message):
        api.derive_steps(template, mask=mask)


@pytest.mark.parametrize(
    "keys", [{"op_type": "ragged_dot"}, {"op_type": "einsum", "flops_formula": "134217728"}]
)
def test_eight_rows_touch_eight_experts(keys):
    inputs = [tensor("x", 8, 4096), tensor("w", 256, 4096, 2048)]
    found = theory([step("experts", "", inputs, tensor("y", 8, 2048)) | keys])
    assert found.mxu_flops == 2 * 8 * 4096 * 2048
    assert found.min_hbm_bytes == 2 * (8 * 4096 * 2048 + 8 * 4096 + 8 * 2048)


def test_a_grouped_matmuls_kernel_streams_only_those_experts():
    inputs = [tensor("x", 8, 4096), tensor("w", 256, 4096, 2048)]
    report = api.model([step("experts", "ragged_dot", inputs, tensor("y", 8, 2048))], device="v6e")
    (best,) = (kernel.best for kernel in report.tiling)
    assert best.bottleneck == "HBM_BW"
    assert best.time_ns == pytest.approx(2 * 8 * 4096 * 2048 / 1640, rel=0.05)


def test_a_table_is_read_whole_only_by_the_step_that_needs_it_all():
    table, rows = tensor("table", 32000, 512), tensor("rows", 16, 512)
    lookup = step("embed", "gather", [table], rows)
    assert theory([lookup]).min_hbm_bytes == 2 * 16 * 512 * 2
    logits = step("logits", "matmul", [rows, table], tensor("y", 16, 32000))
    assert theory([lookup, logits]).min_hbm_bytes == 2 * (32000 * 512 + 16 * 32000)
    # A stored run's id is made from this, so nothing that we infer may show in it.
    dumped = parse_steps([lookup]).steps[0].model_dump(exclude_defaults=True)
    assert set(dumped["inputs"][0]) == {"name", "shape", "dtype"}


def test_touched_may_be_a_formula():
    cache = tensor("cache", 1000, 128, touched="USED/1000")
    steps = [step("sum", "reduce", [cache], tensor("y", 128))]
    assert theory({"vars": {"USED": 10}, "steps": steps}).min_hbm_bytes == 11 * 128 * 2


@pytest.mark.parametrize(
    ("name", "is_slip"),
    [("scores ", True), ("Scores", True), ("socres", True), ("scores2", False), ("bias", False)],
)
def test_a_tensor_that_is_nearly_named_right(name, is_slip):
    first = step("a", "elementwise", [tensor("x", 8)], tensor("scores", 8))
    second = step("b", "elementwise", [tensor(name, 8)], tensor("y", 8))
    warnings = parse_steps([first, second]).warnings
    assert ["did you mean 'scores'?" in warning for warning in warnings] == [True] * is_slip


def test_a_top_level_key_that_is_nearly_right():
    steps = attention()
    (warning,) = parse_steps(steps | {"repeats": 24, "author": "me"}).warnings
    assert warning == "steps: repeats is ignored; did you mean repeat?"
    with pytest.raises(InputError, match="did you mean steps"):
        parse_steps({"step": steps["steps"]})


def test_a_top_level_slip_is_named_in_the_error_that_it_causes():
    document = attention()
    document["varz"] = document.pop("vars")
    with pytest.raises(api.InputError, match=r"varz is ignored; did you mean vars\?"):
        api.model(document)
