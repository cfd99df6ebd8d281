"""Phases, meshes and named sizes."""

from pathlib import Path

import pytest
from deriving import kinds_and_theory
from tpuperf_gap import api
from tpuperf_gap.derive.named_sizes import sizes_to_trace, with_sizes, with_variables

REFERENCES = Path(__file__).parent / "references.py"


def theory(source, *args, **options):
    derived = api.derive_steps(source, args, **options)
    assert derived.warnings == []
    return kinds_and_theory(derived.document)[1]


@pytest.mark.parametrize("template", ["matmul", "mlp", "moe", "layer_norm"])
def test_a_backward_pass_has_twice_the_matmuls(template):
    forward = theory(template).mxu_flops
    assert theory(template, phase="backward").mxu_flops == 2 * forward
    assert theory(template, phase="Train").mxu_flops == 3 * forward


def test_attentions_backward_pass_computes_the_scores_again():
    """FlashAttention-2 counts it so: 2.5 times the forward pass."""
    product = 2 * 32 * (4096 * 4097 // 2) * 128
    backward = theory("gqa", mask="causal", phase="backward")
    assert backward.mxu_flops == 5 * product
    # Q, dO and dQ have 32 heads. K, V, dK and dV have 8.
    assert backward.hbm_bytes == 2 * 4096 * 128 * (3 * 32 + 4 * 8)
    assert theory("gqa", mask="causal", phase="train").mxu_flops == 7 * product


def test_decoding_holds_whole_pages_and_reads_only_its_tokens():
    sizes = {"BATCH": 4, "KV_SEQ": 2000, "PAGE_SIZE": 256}
    ends = 2 * 4 * 32 * 128 * 2
    found = theory("paged_attention", variables=sizes)
    assert found.hbm_bytes == ends + 2 * 4 * 2000 * 8 * 128 * 2
    assert found.memory_bytes == ends + 2 * 4 * 2048 * 8 * 128 * 2
    windowed = theory("paged attention", variables=sizes, mask="window=256")
    assert windowed.min_hbm_bytes == ends + 2 * 4 * 256 * 8 * 128 * 2


def test_a_template_on_a_mesh():
    found = theory("mlp", mesh="data=2,model=4")
    assert found.mxu_flops == 2 * 2 * 4096 * 4096 * 16384 // 8
    assert found.link_bytes == 2 * 3 * (2048 * 4096 * 2) // 4
    gradients = theory("mlp", mesh="data=2", phase="backward")
    assert gradients.link_bytes == 2 * 4096 * 16384 * 2  # each weight's, around a ring of two
    assert theory("mlp", mesh="dp=2,tp=4") == found
    assert theory("gqa", mesh="tensor=8", mask="causal").link_bytes == 0


def test_a_function_on_a_mesh_with_named_sizes():
    args = "bf16[SEQ@data,MODEL]", "bf16[MODEL,4*MODEL@model]", "bf16[4*MODEL@model,MODEL]"
    document = api.derive_steps(
        f"{REFERENCES}:mlp", args, mesh="data=2,model=4", variables={"SEQ": 64, "MODEL": 32}
    ).document
    assert document["steps"][0]["inputs"][0]["shape"] == ["SEQ/2", "MODEL"]
    found = api.model(document, variables={"SEQ": 4096, "MODEL": 4096}).theory
    assert found.mxu_flops == 2 * 2 * 4096 * 4096 * 16384 // 8
    assert found.link_bytes == 2 * 3 * (2048 * 4096 * 2) // 4


def test_a_mesh_that_splits_no_argument_is_said():
    derived = api.derive_steps(f"{REFERENCES}:centred", ["f32[8,8]"], mesh="data=2")
    assert "no argument is split" in derived.warnings[0]


def test_experts_split_by_hand():
    document = api.derive_steps("moe").document
    whole = api.model(document).theory
    document["steps"][3]["inputs"][1]["sharding"] = ["expert"]
    document["steps"][5]["inputs"][1]["sharding"] = ["expert"]
    split = api.model(document | {"mesh": {"expert": 8}}).theory
    assert split.mxu_flops == pytest.approx(whole.mxu_flops / 8, rel=0.01)


def test_named_sizes_in_attention():
    args = "bf16[BATCH,SEQ,32,128]", *["bf16[BATCH,SEQ,8,128]"] * 2
    sizes = {"BATCH": 1, "SEQ": 512}
    document = api.derive_steps(f"{REFERENCES}:causal_gqa", args, variables=sizes).document
    found = api.model(document, variables={"BATCH": 3, "SEQ": 8192}).theory
    assert found.mxu_flops == 2 * 2 * 3 * 32 * (8192 * 8193 // 2) * 128


def test_a_size_that_is_a_sum_and_one_that_is_neither():
    def merged(size_of):
        traced = sizes_to_trace(["f32[A,B]"], sizes := {"A": 10, "B": 7})
        documents = [[{"name": "x", "shape": [size_of(**its)]}] for its in traced]
        return with_variables(documents, traced, sizes, "f")["steps"][0]["shape"]

    assert merged(lambda A, B: A + 2 * B - 1) == ["A+2*B-1"]
    assert merged(lambda A, B: 6 * A * A * B) == ["6*A*A*B"]
    with pytest.raises(api.InputError, match='step "x" are no product or sum of A, B'):
        merged(lambda A, B: -(-A // 3))
    assert with_sizes({"w": "f32[2*A@(X,Y),8@Z]"}, {"A": 3}, set()) == {"w": "f32[6@(X,Y),8@Z]"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["mlp", "--phase", "backwards"], "did you mean backward"),
        (["paged_attention", "--phase", "train"], "no backward pass"),
        (["mlp", "--mesh", "modle=2"], "did you mean model"),
        (["layer_norm", "--mesh", "model=2"], "nothing for the axis model"),
        (["gqa", "--mesh", "model=16"], "8 does not divide into 16"),
        (["mlp", "--mesh", "fsdp=2"], "fsdp is for a model's config.json"),
        (["moe", "--mesh", "data=2"], "cannot be split"),
        ([f"{REFERENCES}:centred", "--args", "f32[SEQ,8]"], "--set SEQ=128"),
        ([f"{REFERENCES}:centred", "--args", "f32[8,8]", "--set", "N=1"], "no size in --args"),
        ([f"{REFERENCES}:centred", "--args", "f32[8@x,8]", "--mesh", "y=2"], "no axis x"),
    ],
)
def test_bad_options(cli, arguments, message):
    status, out, err = cli("steps", *arguments)
    assert (status, out) == (2, "") and message in err
