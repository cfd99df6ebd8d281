"""Shape strings, meshes and device names. None of this needs jax."""

import subprocess
import sys
from collections import namedtuple

import pytest
from tpuperf_gap.basics.errors import InputError
from tpuperf_gap.basics.mesh import parse_mesh
from tpuperf_gap.offline.arguments import ArraySpec, SpecReader, parse_array
from tpuperf_gap.offline.devices import find_target


@pytest.mark.parametrize(
    ("text", "dtype", "shape"),
    [
        ("bf16[4096,128]", "bfloat16", (4096, 128)),
        (" BFloat16 [4096, 128] ", "bfloat16", (4096, 128)),
        ("jnp.float32[8,]", "float32", (8,)),
        ("f32[]", "float32", ()),
        ("int8", "int8", ()),
        ("S32[1_024]", "int32", (1024,)),
        ("u4[2]", "uint4", (2,)),
        ("c64[2]", "complex64", (2,)),
        ("fp4[2]", "float4_e2m1fn", (2,)),
        ("f8e4m3[2]", "float8_e4m3", (2,)),
        ("pred[2]", "bool", (2,)),
        ("fp8[2]", "float8_e4m3fn", (2,)),
        ("fp8_e4m3[2]", "float8_e4m3fn", (2,)),
        ("f8E5M2[2]", "float8_e5m2", (2,)),
        ("float8_e4m3fn[2]", "float8_e4m3fn", (2,)),
    ],
)
def test_spellings(text, dtype, shape):
    spec = parse_array(text, "argument 1")
    assert (spec.dtype, spec.shape) == (dtype, shape)


def test_sharding_and_a_layout_pasted_from_hlo():
    spec = parse_array("bf16[64@(x, y),8,4@z]{0,2,1:T(8,128)(2,1)}", "argument 1")
    assert spec == ArraySpec("bfloat16", (64, 8, 4), (("x", "y"), (), ("z",)), (0, 2, 1))


@pytest.mark.parametrize(
    ("text", "mesh", "cause"),
    [
        ("bf61[8]", {}, "unknown type bf61"),
        ("bf16[8", {}, "expected a type and a shape"),
        ("bf16[4096 128]", {}, '"4096 128" is not a size'),
        ("bf16[-1]", {}, '"-1" is not a size'),
        ("bf16[8,8]{0,0}", {}, "each of the 2 dimensions once"),
        ("bf16[8@x]", {}, "needs a mesh"),
        ("bf16[8@y]", {"x": 2}, "no axis y"),
        ("bf16[8@x,8@x]", {"x": 2}, "only one dimension"),
        ("bf16[6@x]", {"x": 4}, "6 does not divide into 4 shards"),
    ],
)
def test_mistakes_name_the_argument(text, mesh, cause):
    with pytest.raises(InputError) as raised:
        SpecReader(mesh).read({"w": text}, "argument 2")
    assert str(raised.value).startswith(f"argument 2['w'] \"{text}\": ")
    assert cause in str(raised.value)


def test_pytrees_keep_their_structure():
    pair = namedtuple("pair", "weights scale")
    tree = SpecReader({}).read({"layers": [pair("f32[2]", 0.5)], "bias": None}, "argument 1")
    assert tree == {"layers": [pair(ArraySpec("float32", (2,), ((),)), 0.5)], "bias": None}


def test_mesh():
    assert parse_mesh("data=4, model=2") == parse_mesh({"data": 4, "model": 2})
    assert list(parse_mesh("y=2,x=4").items()) == [("y", 2), ("x", 4)]
    for text in ("4", "x=0", "x=2,x=2"):
        with pytest.raises(InputError, match="mesh"):
            parse_mesh(text)


def test_the_smallest_slice_that_fits_is_chosen():
    assert find_target("TPU v7x", 8).topology == "tpu7x:2x2x1"
    assert find_target("v6e", 8).topology == "v6e:2x4"
    assert [find_target(name, 1).device for name in ("Ironwood", "TPU v5 lite")] == ["v7x", "v5e"]
    with pytest.raises(InputError, match="limit for v5e is 256"):
        find_target("v5e", 512)
    with pytest.raises(InputError, match=r'"h100".*v6e'):
        find_target("h100", 1)


def test_importing_the_api_does_not_load_jax():
    code = "import sys, tpuperf_gap.offline; print('jax' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
