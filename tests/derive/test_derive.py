import importlib.util
import json
import random
from pathlib import Path

import pytest
from deriving import derived, jax, kinds_and_theory, lowered
from samples import FIXTURES, ROOT, SHARED, needs_shared, shared
from tpuperf_gap import api
from tpuperf_gap.protos.hlo_pb2 import HloProto

REFERENCES = Path(__file__).parent / "references.py"
spec = importlib.util.spec_from_file_location("references", REFERENCES)
references = importlib.util.module_from_spec(spec)
spec.loader.exec_module(references)
QKV = [(4096, 128)] * 3


@pytest.mark.parametrize("function", [references.attention, references.attention_by_hand])
def test_attention(function):
    kinds, theory = kinds_and_theory(derived(function, *QKV).document)
    assert kinds == ["matmul", "elementwise", "softmax", "matmul"]
    assert (theory.mxu_flops, theory.min_hbm_bytes) == (8_589_934_592, 4_194_304)


@needs_shared
def test_the_command_gives_the_standard_example(cli, tmp_path):
    path = tmp_path / "steps.json"
    assert (
        cli("steps", f"{REFERENCES}:attention", "--args", *["bf16[4096,128]"] * 3, "-o", path)[0]
        == 0
    )
    standard = json.loads((SHARED / "attention.steps.json").read_text())
    standard[-1]["fusable_with_prev"] = True  # we declare flash attention
    assert api.model(path).theory == api.model(standard).theory
    assert len(path.read_text().splitlines()) < 20
    assert [t["name"] for t in json.loads(path.read_text())[0]["inputs"]] == ["q", "k"]


@pytest.mark.parametrize(
    ("function", "shapes", "kinds"),
    [
        (references.layer_norm, [(64, 256), (256,), (256,)], ["layer_norm"]),
        (references.layer_norm_as_in_flax, [(4, 64, 256), (256,), (256,)], ["layer_norm"]),
        (references.rms_norm, [(64, 256), (256,)], ["rms_norm"]),
        (references.gemma_norm, [(64, 256), (256,)], ["elementwise", "rms_norm"]),
        (references.column_softmax, [(64, 256)], ["softmax"]),
        (references.centred, [(64, 256)], ["reduce", "elementwise"]),
    ],
)
def test_norms_are_single_steps(function, shapes, kinds):
    found, theory = kinds_and_theory(derived(function, *shapes).document)
    sizes = [2 * jax.ShapeDtypeStruct(shape, "bfloat16").size for shape in shapes]
    assert found == kinds and theory.min_hbm_bytes == sum(sizes) + sizes[0]


def test_a_scan_is_a_repeat_and_its_carry_stays_on_chip():
    document = derived(references.layers, (512, 256), (12, 256, 256)).document
    assert [(step["name"], step["repeat"]) for step in document] == [("dense", 12), ("tanh", 12)]
    theory = kinds_and_theory(document)[1]
    assert theory.mxu_flops == 12 * 2 * 512 * 256 * 256
    assert theory.min_hbm_bytes == 2 * (2 * 512 * 256 + 12 * 256 * 256)


@pytest.mark.parametrize(
    ("function", "shapes", "flops"),
    [
        # Each layer: forward, the weights' gradient, and the gradient that the next turn takes.
        (references.layers_gradient, [(512, 256), (12, 256, 256)], 3 * 12 * 2 * 512 * 256**2),
        (references.powers, [(128, 128)], 10 * 2 * 128**3),
        (
            references.experts_gradient,
            [(512, 128), (8, 128, 256), jax.ShapeDtypeStruct((8,), "int32")],
            3 * 2 * 512 * 128 * 256,
        ),
    ],
)
def test_no_matmul_is_lost(function, shapes, flops):
    assert kinds_and_theory(derived(function, *shapes).document)[1].mxu_flops == flops


def test_a_scans_gradient_takes_one_layers_weights_in_each_turn():
    document = derived(references.layers_gradient, (512, 256), (12, 256, 256)).document
    weights = [t for step in document for t in step["inputs"] if t["name"].startswith("weights")]
    assert [t["shape"] for t in weights] == [[256, 256]] * 2


def test_every_result_is_written_and_only_the_rows_looked_up_are_read():
    theory = kinds_and_theory(derived(references.momentum, *[(64, 128)] * 3).document)[1]
    assert theory.min_hbm_bytes == theory.hbm_bytes == (3 + 2) * 2 * 64 * 128
    lookup = derived(lambda t, i: t[i], (50_000, 128), jax.ShapeDtypeStruct((64,), "int32"))
    assert kinds_and_theory(lookup.document)[1].min_hbm_bytes == 2 * 2 * 64 * 128


def test_a_shard_map_has_one_devices_shapes():
    document = derived(references.tensor_parallel, (256, 128), (128, 1024), (1024, 128)).document
    kinds, theory = kinds_and_theory(document)
    assert kinds == ["matmul", "matmul", "all_reduce"]
    assert theory.min_hbm_bytes == 2 * (2 * 256 * 128 + 2 * 128 * 1024 // 4)
    assert theory.link_bytes == 2 * 3 * (2 * 256 * 128) // 4


def test_a_convolution_a_lookup_and_a_gradient():
    theory = kinds_and_theory(
        derived(references.convolution, (8, 33, 33, 16), (3, 3, 16, 32)).document
    )[1]
    assert theory.mxu_flops == 2 * 8 * 16 * 16 * 32 * 9 * 16
    ids = jax.ShapeDtypeStruct((64,), "int32")
    assert (
        kinds_and_theory(derived(references.embedding, (50_000, 128), ids).document)[
            1
        ].min_hbm_bytes
        == 4 * 64 * 128
    )
    assert (
        kinds_and_theory(derived(references.gradient, (128, 64), (32, 128)).document)[1].mxu_flops
        == 4 * 32 * 128 * 64
    )


@pytest.mark.parametrize("seed", range(15))
def test_random_einsums_have_the_compilers_flops(seed):
    rng = random.Random(seed)
    sizes = {letter: rng.choice([2, 3, 8, 8, 16]) for letter in "abcdef"}
    terms = [rng.sample(letters, len(letters)) for letters in ("abce", "abdf"[: rng.randint(3, 4)])]
    result = rng.sample(free := sorted({*terms[0], *terms[1]} - {"a"}), len(free))
    equation = f"{''.join(terms[0])},{''.join(terms[1])}->{''.join(result)}"
    shapes = [tuple(sizes[letter] for letter in term) for term in terms]

    def product(a, b):
        return jax.numpy.einsum(equation, a, b)

    arguments = [jax.ShapeDtypeStruct(shape, "float32") for shape in shapes]
    expected = jax.jit(product).lower(*arguments).cost_analysis()["flops"]
    assert kinds_and_theory(derived(product, *arguments).document)[1].mxu_flops == expected


def test_an_op_of_unknown_cost_is_flagged():
    assert "FLOPs of sort are unknown" in derived(references.sorted_rows, (8, 128)).warnings[0]
    with pytest.raises(api.InputError, match="computes nothing"):
        derived(references.identity, (8, 128))


@pytest.mark.parametrize("dialect", ["stablehlo", "hlo"])
def test_from_a_file_as_people_save_it(tmp_path, dialect):
    text = lowered(references.attention, *QKV).as_text(dialect)
    (path := tmp_path / "module.txt").write_text(
        f"My attention\n\n{text}", "utf-16", newline="\r\n"
    )
    kinds, theory = kinds_and_theory(api.derive_steps(path).document)
    assert kinds.count("softmax") == 1 and (theory.mxu_flops, theory.min_hbm_bytes) == (
        8_589_934_592,
        4_194_304,
    )


@pytest.mark.parametrize("folder", shared("compiled/m*/"))
def test_optimized_hlo_is_flagged_and_keeps_its_matmuls(folder):
    (path,) = folder.rglob("*.hlo.txt")
    try:
        result = api.derive_steps(path)
    except api.InputError as error:
        assert "is a Pallas kernel" in str(error)
        return
    assert "after optimisation" in result.warnings[0]
    assert api.model(result.document).theory.mxu_flops == api.analyze(path).compiled.mxu_flops


def test_templates():
    def theory(name, **variables):
        return kinds_and_theory(api.derive_steps(name, variables=variables).document)[1]

    assert (theory("attention").mxu_flops, theory("attention").min_hbm_bytes) == (
        8_589_934_592,
        4_194_304,
    )
    assert theory("matmul", M=8, N=16, K=32).mxu_flops == 2 * 8 * 16 * 32
    assert theory("GQA", SEQ=1, KV_SEQ=1024).min_hbm_bytes == 2 * 128 * (2 * 32 + 2 * 8 * 1024)
    assert theory("mlp", SEQ=8, MODEL=16).mxu_flops == 2 * 2 * 8 * 16 * 64
    assert theory("moe", SEQ=64).mxu_flops == 2 * 64 * 4096 * (8 + 2 * 2 * 2048)
    assert theory("layer norm", SEQ=8).flops == 7 * 8 * 4096


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["atention"], "did you mean attention"),
        (["mlp", "--set", "WIDTH=1"], "no variable WIDTH"),
        (["mlp", "--dtype", "f7"], "unknown dtype"),
        (["gqa", "--set", "KV_HEADS=5"], "where a whole number"),
        ([REFERENCES], "name a function in it"),
        ([ROOT / "README.md"], "neither StableHLO, nor HLO"),
        (["missing.mlir"], "no such file"),
        ([FIXTURES / "attention_fused" / "module.hlo_proto.pb"], "is a Pallas kernel"),
        ([f"{REFERENCES}:attention", "--args", "f32[8,8]"], r"takes (q, k, v), but got 1"),
        ([], "give one of"),
    ],
)
def test_bad_sources(cli, arguments, message):
    status, out, err = cli("steps", *arguments)
    assert (status, out) == (2, "") and message in err


def test_a_proto_past_a_limit_is_refused_by_that_limit(tmp_path):
    proto = HloProto.FromString((FIXTURES / "attention_slow" / "module.hlo_proto.pb").read_bytes())
    proto.hlo_module.computations[0].instructions[0].shape.dimensions[:] = [1] * 65
    (tmp_path / "deep.pb").write_bytes(proto.SerializeToString())
    with pytest.raises(api.InputError, match=r"deep\.pb: .*limit"):
        api.derive_steps(tmp_path / "deep.pb")
