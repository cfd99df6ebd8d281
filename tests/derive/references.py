"""Plain JAX functions to derive steps from."""

import jax
import jax.numpy as jnp
from jax import lax


def attention(q, k, v):
    return jax.nn.softmax(q @ k.T / q.shape[-1] ** 0.5) @ v


def attention_by_hand(q, k, v):
    scores = jnp.einsum("qd,kd->qk", q, k, preferred_element_type=jnp.float32) * 0.1
    weights = jnp.exp(scores - scores.max(axis=1, keepdims=True))
    return (weights / weights.sum(axis=1, keepdims=True)).astype(v.dtype) @ v


def layer_norm(x, scale, shift):
    centred = x - x.mean(-1, keepdims=True)
    return centred / jnp.sqrt(x.var(-1, keepdims=True) + 1e-5) * scale + shift


def layer_norm_as_in_flax(x, scale, shift):
    wide = x.astype(jnp.float32)
    mean = wide.mean(-1)
    variance = jnp.maximum(0, (wide * wide).mean(-1) - mean * mean)
    factor = lax.rsqrt(variance[..., None] + 1e-6) * scale
    return ((wide - mean[..., None]) * factor + shift).astype(x.dtype)


def rms_norm(x, scale):
    return x * lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6) * scale


def column_softmax(x):
    return jax.nn.log_softmax(x, axis=0)


def centred(x):
    return x - x.mean(-1, keepdims=True)


def layers(x, weights):
    def layer(h, w):
        with jax.named_scope("dense"):
            product = h @ w
        return jnp.tanh(product), None

    return lax.scan(layer, x, weights)[0]


def convolution(x, w):
    return lax.conv_general_dilated(
        x, w, (2, 2), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


def embedding(table, ids):
    return table[ids] * 2


def gradient(w, x):
    return jax.grad(lambda w: jnp.tanh(x @ w).sum())(w)


def sorted_rows(x):
    return jnp.sort(x) + 1


def identity(x):
    return x


def gemma_norm(x, scale):
    return x * lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6) * (1 + scale)


def momentum(weights, gradient, velocity):
    velocity = 0.9 * velocity + gradient
    return weights - 0.1 * velocity, velocity


def layers_gradient(x, weights):
    return jax.grad(lambda weights: layers(x, weights).sum())(weights)


def powers(x):
    return lax.fori_loop(0, 10, lambda _, carry: carry @ carry + x, jnp.ones_like(x))


def experts_gradient(x, weights, sizes):
    return jax.grad(lambda *a: (lax.ragged_dot(*a, sizes) ** 2).sum(), (0, 1))(x, weights)


def tensor_parallel(x, up, down):
    spec = jax.sharding.PartitionSpec
    return jax.shard_map(
        lambda x, up, down: lax.psum(x @ up @ down, "model"),
        mesh=jax.sharding.AbstractMesh((4,), ("model",)),
        in_specs=(spec(), spec(None, "model"), spec("model")),
        out_specs=spec(),
    )(x, up, down)


def causal_gqa(q, k, v):
    return jax.nn.dot_product_attention(q, k, v, is_causal=True)


def mlp(x, up, down):
    return jnp.tanh(x @ up) @ down
