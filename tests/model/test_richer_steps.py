import json
import re

import jsonschema
import pytest
from samples import ATTENTION_STEPS, matmul_steps, shared, step, tensor
from tpuperf_gap import api
from tpuperf_gap.model import Step, Tensor

SCHEMA = json.loads(api.steps_schema())
TEMPLATES = ("matmul", "attention", "gqa", "mlp", "moe", "layer_norm", "paged_attention")


def theory(steps, **options):
    report = api.model(steps, **options)
    assert report.warnings == []
    return report.theory


def test_variables_reach_shapes_and_formulas():
    scale = step("scale", "elementwise", [tensor("x", "SEQ", "WIDE")], tensor("y", "SEQ", "WIDE"))
    document = {
        "vars": {"WIDE": "2*SEQ", "SEQ": 128},
        "steps": [scale | {"flops_formula": "3*N*WIDE", "flops_vars": {"N": "SEQ"}}],
    }
    assert theory(document).flops == 3 * 128 * 256
    assert theory(document, variables={"SEQ": 1000}).hbm_bytes == 2 * 2 * 1000 * 2000


@pytest.mark.parametrize(
    ("variables", "shape", "message"),
    [
        ({"seq": 1}, "SEQ", "no variable seq to set; did you mean SEQ"),
        ({}, "SEQ/3", "the shape of x: SEQ/3 is 42.6667, where a whole number"),
        ({}, "LENGTH", r"uses LENGTH, which vars does not define \(it has SEQ\)"),
        ({}, "__import__('os')", "may not contain"),
        ({"SEQ": "2*SEQ"}, "SEQ", "go in a circle: SEQ → SEQ"),
        ({"SEQ": float("nan")}, "SEQ", "variable SEQ"),
    ],
)
def test_bad_variables(variables, shape, message):
    document = {
        "vars": {"SEQ": 128},
        "steps": [step("s", "copy", [tensor("x", shape)], tensor("y", 1))],
    }
    with pytest.raises(api.InputError, match=message):
        api.model(document, variables=variables)


@pytest.mark.parametrize(
    ("op_type", "left", "right", "out", "more", "flops"),
    [
        ("matmul", (8, 4, 64, 32), (8, 4, 32, 16), (8, 4, 64, 16), {}, 2 * 32 * 64 * 32 * 16),
        ("matmul", (6, 6, 6), (6, 6, 6), (6, 6), {"einsum": "abm,abn->mn"}, 2 * 6**4),
        (
            "convolution",
            (8, 56, 56, 64),
            (3, 3, 64, 128),
            (8, 28, 28, 128),
            {},
            2 * 8 * 28**2 * 128 * 9 * 64,
        ),
        (
            "conv2d",
            (8, 64, 56, 56),
            (128, 64, 3, 3),
            (8, 128, 56, 56),
            {},
            2 * 8 * 56**2 * 128 * 9 * 64,
        ),
        (
            "convolution",
            (8, 56, 56, 64),
            (3, 3, 1, 64),
            (8, 56, 56, 64),
            {},
            2 * 8 * 56**2 * 64 * 9,
        ),
    ],
)
def test_flops_from_shapes(op_type, left, right, out, more, flops):
    product = step(
        "p", op_type, [tensor("a", *left), tensor("b", *right)], tensor("c", *out), **more
    )
    assert theory([product]).mxu_flops == flops


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"einsum": "mk,nk->mn"}, r"einsum's k is 64 in A bf16\[32,64\], 16 in B bf16\[64,16\]"),
        ({"einsum": "mk,kn"}, "should have the form"),
        ({"op_type": "softmax", "axis": 2}, "axis 2 is outside its 2 dimensions"),
        ({"axis": "rows", "devices": [0, 1]}, "read without axis, devices"),
        ({"repeat": 0}, "repeat"),
    ],
)
def test_an_unusable_optional_key_is_a_note_unless_there_is_a_mesh(change, message):
    (product,) = matmul_steps(32, 64, 16)
    report = api.model([product | change])
    assert re.search(message, report.warnings[0])
    assert report.theory.hbm_bytes == 2 * (32 * 64 + 64 * 16 + 32 * 16)
    with pytest.raises(api.InputError):
        api.model({"mesh": {"x": 1}, "steps": [product | change]})


def test_a_note_does_not_take_other_keys_with_it():
    report = api.model({"variables": {"B": "batch size"}, "steps": matmul_steps(8, 8, 8, repeat=3)})
    assert report.theory.flops == 3 * 2 * 8**3 and "without variables" in report.warnings[0]


def test_shapes_that_do_not_contract():
    product = matmul_steps(32, 64, 16)[0] | {"inputs": [tensor("A", 32, 64), tensor("B", 48, 16)]}
    with pytest.raises(api.InputError, match=r"bf16\[32,64\], bf16\[48,16\] to bf16\[32,16\]"):
        api.model([product])


@pytest.mark.parametrize("columns", [8, 48])
def test_a_result_that_the_operands_cannot_give(columns):
    product = matmul_steps(32, 64, 16)[0] | {"outputs": [tensor("C", 32, columns)]}
    (warning,) = api.model([product | {"flops_formula": "2*32*64*16"}]).warnings
    assert f"bf16[32,64] by bf16[64,16] does not give bf16[32,{columns}]" in warning


def test_a_sum_over_another_mesh_axis_leaves_a_partial_sum():
    total = step("sum", "psum", [tensor("y", 1024, 512)], tensor("z", 1024, 512), mesh_axis="data")
    (warning,) = api.model(sharded_mlp(total)).warnings
    assert "split over model" in warning


def test_a_collective_among_unknown_devices():
    (warning,) = api.model([step("s", "all_reduce", [tensor("x", 8)], tensor("y", 8))]).warnings
    assert "time on the links is unknown" in warning


def test_a_returned_tensor_is_written_though_it_is_read():
    x, m, y = (tensor(name, 512, 512) for name in "xmy")
    first = step("a", "elementwise", [x], m | {"returned": True})
    report = api.model([first, step("b", "elementwise", [m], y, fusable_with_prev=True)])
    size = 2 * 512 * 512
    assert report.theory.min_hbm_bytes == report.tiling[0].best.hbm_bytes == 3 * size
    assert report.fusion[0].saved_bytes == size


def test_narrow_dtypes_on_v6e():
    times_ns = [
        theory(matmul_steps(dtype=d), device="v6e").mxu_time_ns for d in ("bf16", "int8", "int4")
    ]
    assert times_ns == pytest.approx([2 * 4096**3 / peak for peak in (920e3, 1840e3, 3680e3)])
    assert theory(matmul_steps(dtype="int4")).hbm_bytes == 3 * 4096**2 // 2


def test_repeat_multiplies_all_but_what_is_shared():
    steps = matmul_steps(128, 256, 512, repeat=6)
    steps[0]["inputs"][1]["shared"] = True
    total = theory({"repeat": 2, "steps": steps})
    a, b, c = 2 * 128 * 256, 2 * 256 * 512, 2 * 128 * 512
    assert (total.flops, total.hbm_bytes) == (12 * 2 * 128 * 256 * 512, 12 * (a + b + c))
    assert total.min_hbm_bytes == 12 * (a + c) + b


def test_the_published_reduce_scatter():
    """134 MB at 1.2e11 B/s is 1.1 ms (jax-ml/scaling-book), which takes (N-1)/N for 1."""
    scatter = step("s", "reduce-scatter", [tensor("x", 8192, 8192)], tensor("y", 32, 8192))
    total = theory([scatter], device="v2")
    assert total.bound == "ICI" and total.time_ns == pytest.approx(1.1e6, rel=0.02)


def sharded_mlp(*more):
    x, w1, w2 = tensor("x", 1024, 512), tensor("w1", 512, 2048), tensor("w2", 2048, 512)
    h, y = tensor("h", 1024, 2048), tensor("y", 1024, 512)
    up = step("up", "matmul", [x | {"sharding": ["data"]}, w1 | {"sharding": [None, "model"]}], h)
    down = step("down", "matmul", [h, w2 | {"sharding": ["model"]}], y)
    return {"mesh": {"data": 2, "model": 4}, "steps": [up, down, *more]}


def test_a_mesh_gives_one_devices_work():
    total = theory(
        sharded_mlp(
            step("sum", "psum", [tensor("y", 1024, 512)], tensor("z", 1024, 512), mesh_axis="model")
        )
    )
    assert total.flops == 2 * 2 * 1024 * 512 * 2048 // 8
    assert total.min_hbm_bytes == 2 * 4 * 512 * 512
    assert total.link_bytes == 2 * 3 * (2 * 512 * 512) // 4
    (warning,) = api.model(sharded_mlp()).warnings
    assert '"down"' in warning and "split over model" in warning


@pytest.mark.parametrize(
    ("mesh", "message"),
    [
        ({"data": 3, "model": 4}, "x: 1024 does not divide into 3 shards"),
        ({"model": 4}, "no mesh axis data"),
    ],
)
def test_a_mesh_that_does_not_fit(mesh, message):
    with pytest.raises(api.InputError, match=message):
        api.model(sharded_mlp() | {"mesh": mesh})


def test_the_schema_has_every_key_and_takes_our_files():
    assert SCHEMA["$defs"]["step"]["properties"].keys() == Step.model_fields.keys()
    assert SCHEMA["$defs"]["tensor"]["properties"].keys() == Tensor.model_fields.keys()
    templates = [json.loads(api.derive_steps(name).text()) for name in TEMPLATES]
    for document in [json.loads(ATTENTION_STEPS.read_text()), sharded_mlp(), *templates]:
        jsonschema.validate(document, SCHEMA)
    with pytest.raises(jsonschema.ValidationError, match=re.escape("'outputs' is a required")):
        jsonschema.validate([{"name": "s", "op_type": "copy", "inputs": []}], SCHEMA)


@pytest.mark.parametrize("path", shared("**/*steps.json"))
def test_the_schema_takes_the_shared_files(path):
    jsonschema.validate(json.loads(path.read_text()), SCHEMA)
