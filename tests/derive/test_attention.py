"""Attention, masks and transpositions in a function, however they are spelt."""

import random

import numpy as np
import pytest
from deriving import derived, jax, kinds_and_theory
from tpuperf_gap import api

jnp = jax.numpy
SIZES = {"b": 2, "k": 4, "g": 3, "t": 512, "s": 512, "h": 64}
QKV = [(512, 64)] * 3
TRIANGLE = 512 * 513 // 2
BAND = TRIANGLE - (512 - 64) * (512 - 63) // 2


def without_names(document):
    shapes = [[t["shape"] for t in step["inputs"] + step["outputs"]] for step in document]
    return shapes, [(s["op_type"], s.get("einsum"), s.get("mask")) for s in document]


def gqa(q, k, scores, v, out):
    def function(queries, keys, values):
        product = jnp.einsum(f"{q},{k}->{scores}", queries, keys) * 0.1
        place = {
            x: jax.lax.broadcasted_iota(int, product.shape, scores.index(x)) for x in ("t", "s")
        }
        hidden = jnp.where(place["s"] > place["t"], -jnp.inf, product)
        weights = jax.nn.softmax(hidden, scores.index("s"))
        return jnp.einsum(f"{scores},{v}->{out}", weights, values)

    return derived(function, *(tuple(SIZES[x] for x in term) for term in (q, k, v))).document


@pytest.mark.parametrize("seed", range(8))
def test_any_order_of_the_axes_gives_the_same_steps(seed):
    terms = ("kgth", "ksh", "kgts", "ksh", "kgth")
    rng = random.Random(seed)
    shuffled = ["".join(rng.sample(term, len(term))) for term in terms]
    document = gqa(*shuffled)
    assert without_names(document) == without_names(gqa(*terms))
    assert kinds_and_theory(document)[1].mxu_flops == 2 * 2 * 4 * 3 * TRIANGLE * 64


def test_repeated_heads_are_read_once():
    def function(q, k, v):
        k, v = jnp.repeat(k, 3, 2), jnp.repeat(v, 3, 2)
        weights = jax.nn.softmax(jnp.einsum("btnh,bsnh->bnts", q, k))
        return jnp.einsum("bnts,bsnh->btnh", weights, v)

    shapes = (2, 512, 12, 64), (2, 512, 4, 64), (2, 512, 4, 64)
    result = derived(function, *shapes)
    assert [t["shape"] for t in result.document[0]["inputs"]] == [
        [2, 4, 3, 512, 64],
        [2, 4, 512, 64],
    ]
    theory = kinds_and_theory(result.document)[1]
    assert theory.hbm_bytes == theory.min_hbm_bytes == 2 * 2 * 512 * 64 * (2 * 12 + 2 * 4)
    assert "flash attention" in result.notes[0]


def masked(hide):
    return lambda q, k, v, *more: jax.nn.softmax(hide(q @ k.T, *more)) @ v


def distance():
    return jnp.arange(512)[:, None] - jnp.arange(512)


@pytest.mark.parametrize(
    ("hide", "pairs"),
    [
        (lambda s: jnp.where(jnp.tril(jnp.ones((512, 512), bool)), s, -1e30), TRIANGLE),
        (lambda s: jnp.where(np.tril(np.ones((512, 512))) == 0, -jnp.inf, s), TRIANGLE),
        (lambda s: jnp.where(jnp.tri(1024)[:512, :512] > 0, s, -1e9), TRIANGLE),
        (lambda s: s + jnp.triu(jnp.full((512, 512), -jnp.inf), 1), TRIANGLE),
        (lambda s: s + (1 - jnp.tri(512, dtype=s.dtype)) * -1e4, TRIANGLE),
        (lambda s: jnp.where((distance() >= 0) & (distance() < 64), s, -1e30), BAND),
        (lambda s: jnp.where(abs(distance()) < 64, s, -1e30), 2 * BAND - 512),
        (lambda s: jnp.where(jnp.arange(512) < 100, s, -1e30), 512 * 100),
        (
            lambda s: jnp.where(jnp.arange(512)[:, None] // 128 == jnp.arange(512) // 128, s, -1e9),
            4 * 128 * 128,
        ),
        (lambda s: s - 0.5 * abs(distance()), 512 * 512),
        (lambda s: jnp.where(distance() >= 0, s, 0), 512 * 512),
    ],
)
def test_masks_are_found(hide, pairs):
    result = derived(masked(hide), *QKV)
    assert result.warnings == []
    assert kinds_and_theory(result.document)[1].mxu_flops == 2 * 2 * pairs * 64


@pytest.mark.parametrize(
    ("options", "keys", "mask"),
    [
        ({"is_causal": True}, 512, "causal"),
        ({"is_causal": True}, 1024, {"causal": True, "offset": 0}),
        ({"local_window_size": (63, 0)}, 512, {"window": 64}),
        ({}, 512, None),
    ],
)
def test_the_masks_of_jaxs_own_attention(options, keys, mask):
    def function(q, k, v):
        return jax.nn.dot_product_attention(q, k, v, **options)

    document = derived(function, (2, 512, 8, 64), *[(2, keys, 2, 64)] * 2).document
    assert document[0].get("mask") == mask
    assert all(step["fusable_with_prev"] for step in document[1:])


def test_a_mask_that_is_an_argument():
    padding = jax.ShapeDtypeStruct((512,), bool)
    both = masked(lambda s, real: jnp.where((distance() >= 0) & real, s, -1e30))
    assert kinds_and_theory(derived(both, *QKV, padding).document)[1].mxu_flops == 256 * TRIANGLE
    alone = masked(lambda s, real: jnp.where(real, s, -1e30))
    assert "give --mask" in derived(alone, *QKV, padding).warnings[0]
    told = derived(alone, *QKV, padding, mask="causal")
    assert (told.warnings, kinds_and_theory(told.document)[1].mxu_flops) == ([], 256 * TRIANGLE)


def test_a_mask_from_outside_a_scan_holds_and_one_that_moves_with_it_does_not():
    def layers(x, moves):
        def layer(h, turn):
            shown = distance() + 128 * turn >= 0 if moves else causal
            return masked(lambda s: jnp.where(shown, s, -1e30))(h, h, h), None

        causal = distance() >= 0
        return jax.lax.scan(layer, x, jnp.arange(4))[0]

    for moves, pairs in ((False, TRIANGLE), (True, 512 * 512)):
        document = derived(lambda x, moves=moves: layers(x, moves), (512, 64)).document
        assert kinds_and_theory(document)[1].mxu_flops == 4 * 256 * pairs


def test_the_gradient_of_causal_attention_has_six_masked_matmuls():
    attend = masked(lambda s: jnp.where(distance() >= 0, s, -1e30))
    gradient = jax.grad(lambda *qkv: (attend(*qkv) ** 2).sum(), (0, 1, 2))
    assert kinds_and_theory(derived(gradient, *QKV).document)[1].mxu_flops == 6 * 128 * TRIANGLE


def test_a_transposed_result_lines_up_with_the_step_that_reads_it():
    document = derived(lambda a, b: jnp.tanh((a @ b).T), (256, 128), (128, 256)).document
    assert [t["name"] for t in document[0]["inputs"]] == ["b", "a"]
    assert document[0]["einsum"] == "kn,mk->nm"
    document = derived(lambda a, b: jnp.tanh((a @ b).T) @ (a @ b), (64, 128), (128, 256)).document
    assert document[0]["outputs"][0]["shape"] == document[1]["inputs"][0]["shape"] == [256, 64]


def test_a_decode_step_touches_few_experts_and_few_rows_of_its_cache():
    sizes = jax.ShapeDtypeStruct((256,), "int32")
    document = derived(jax.lax.ragged_dot, (8, 4096), (256, 4096, 2048), sizes).document
    assert api.model(document).theory.min_hbm_bytes == 2 * 8 * (4096 * 2048 + 4096 + 2048)
    rows = jax.ShapeDtypeStruct((8,), "int32")
    update = derived(lambda cache, new, at: cache.at[at].set(new), (4096, 128), (8, 128), rows)
    assert api.model(update.document).theory.min_hbm_bytes == 2 * 2 * 8 * 128
