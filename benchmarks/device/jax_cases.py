"""JAX programs with one planted cause each, and their fixes.

Usage: python jax_cases.py OUT [NAME ...]
"""

import gc
import itertools
import time
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
from record import Cases, elementwise, step, tensor, trace_jax

jax.config.update("jax_hlo_source_file_canonicalization_regex", ".*/")
BF16, F32 = jnp.bfloat16, jnp.float32
barrier = jax.lax.optimization_barrier
seeds = itertools.count()


def tidy():
    jax.clear_caches()
    gc.collect()


def normal(*shape, dtype=BF16, scale=1.0):
    return (scale * jax.random.normal(jax.random.key(next(seeds)), shape, F32)).astype(dtype)


def calling(function, *args):
    jitted = jax.jit(function)
    return lambda: jax.block_until_ready(jitted(*args))


def matmul(m, k, n, dtype=BF16, precision=None):
    def project(x, w):
        return jnp.matmul(x, w, precision=precision)

    steps = [step("project", "matmul", [tensor("x", m, k), tensor("w", k, n)], tensor("y", m, n))]
    return calling(project, normal(m, k, dtype=dtype), normal(k, n, dtype=dtype)), {
        "steps": steps,
        "matmul_flops": 2 * m * k * n,
    }


def attention(implementation, b=4, s=4096, h=16, d=128):
    def attend(q, k, v):
        return jax.nn.dot_product_attention(q, k, v, implementation=implementation)

    q, k, v, out = (tensor(name, b, h, s, d) for name in ("q", "k", "v", "out"))
    scores, weights = tensor("scores", b, h, s, s), tensor("weights", b, h, s, s)
    steps = [
        step("scores", "matmul", [q, k], scores, einsum="bhqd,bhkd->bhqk"),
        step("softmax", "softmax", [scores], weights, fusable_with_prev=True),
        step("mix", "matmul", [weights, v], out, einsum="bhqk,bhkd->bhqd"),
    ]
    return calling(attend, *(normal(b, s, h, d) for _ in range(3))), {
        "steps": steps,
        "matmul_flops": 4 * b * h * s * s * d,
    }


def chain(split, shape=(16384, 8192)):
    cut = barrier if split else lambda x: x

    def gate(x, y):
        scaled = cut(x * 1.5)
        shifted = cut(scaled + y)
        return cut(jnp.maximum(shifted, 0)) * y

    x, y, a, b, c, out = (
        tensor(name, *shape) for name in ("x", "y", "scaled", "shifted", "active", "out")
    )
    steps = [
        elementwise("scale", [x], a),
        elementwise("shift", [a, y], b, fusable_with_prev=True),
        elementwise("relu", [b], c, fusable_with_prev=True),
        elementwise("gate", [c, y], out, fusable_with_prev=True),
    ]
    return calling(gate, normal(*shape), normal(*shape)), {"steps": steps, "matmul_flops": 0}


def add(transposed, n=16384):
    def plus(x, y):
        return x + (barrier(y.T) if transposed else y)

    steps = [elementwise("plus", [tensor("x", n, n), tensor("y", n, n)], tensor("out", n, n))]
    return calling(plus, normal(n, n), normal(n, n)), {"steps": steps, "matmul_flops": 0}


def row_softmax(rows=32768, columns=4096):
    steps = [step("softmax", "softmax", [tensor("x", rows, columns)], tensor("y", rows, columns))]
    return calling(lambda x: jax.nn.softmax(x, -1), normal(rows, columns)), {
        "steps": steps,
        "matmul_flops": 0,
    }


def small_matmuls(batched, count=256, n=256):
    xs, ws = normal(count, n, n), normal(count, n, n)
    steps = [
        step(
            "project",
            "matmul",
            [tensor("x", count, n, n), tensor("w", count, n, n)],
            tensor("y", count, n, n),
        )
    ]
    extras = {"steps": steps, "matmul_flops": 2 * count * n**3}
    if batched:
        return calling(jnp.matmul, xs, ws), extras
    one, pairs = jax.jit(jnp.matmul), list(zip(list(xs), list(ws), strict=True))
    return lambda: jax.block_until_ready([one(x, w) for x, w in pairs]), extras


def scaled_sum(on_host, shape=(8192, 8192)):
    def total(x, w):
        return x @ w

    x = normal(*shape)
    steps = [
        step(
            "total",
            "matmul",
            [tensor("x", *shape), tensor("w", shape[1], 4096)],
            tensor("y", shape[0], 4096),
        )
    ]
    return calling(total, np.asarray(x) if on_host else x, normal(shape[1], 4096)), {
        "steps": steps,
        "matmul_flops": 2 * shape[0] * shape[1] * 4096,
    }


def decode_attention(donate, b=32, s=8192, h=8, d=128):
    def decode(keys, values, new, query, position):
        keys = jax.lax.dynamic_update_slice(keys, new, (0, 0, position, 0))
        values = jax.lax.dynamic_update_slice(values, new, (0, 0, position, 0))
        weights = jax.nn.softmax(jnp.einsum("bhgd,bhsd->bhgs", query, keys) / d**0.5, -1)
        return keys, values, jnp.einsum("bhgs,bhsd->bhgd", weights, values)

    jitted = jax.jit(decode, donate_argnums=(0, 1) if donate else ())
    cache, rest = (
        [normal(b, h, s, d), normal(b, h, s, d)],
        (normal(b, h, 1, d), normal(b, h, 8, d), jnp.int32(77)),
    )

    def call():
        *cache[:], _ = jax.block_until_ready(jitted(*cache, *rest))

    return call, {"matmul_flops": 4 * b * h * 8 * s * d}


def embedding(rows=262144, width=4096, tokens=16384):
    ids = jax.random.randint(jax.random.key(1), (tokens,), 0, rows)
    return calling(lambda table, ids: table[ids], normal(rows, width), ids), {
        "matmul_flops": 0,
        "min_bytes": 4 * tokens * width,
    }


def gpt(
    flash=True,
    dtype=BF16,
    remat=False,
    stall_s=0.0,
    layers=4,
    b=8,
    s=2048,
    d=1024,
    h=8,
    vocab=32768,
):
    """A training step: f32 parameters, AdamW, causal attention, unrolled layers."""

    def norm(x, gain):
        wide = x.astype(F32)
        return (
            wide * jax.lax.rsqrt(jnp.mean(wide * wide, -1, keepdims=True) + 1e-6) * gain
        ).astype(x.dtype)

    def block(x, p):
        with jax.named_scope("attention"):
            q, k, v = (
                part.reshape(b, s, h, -1)
                for part in jnp.split(norm(x, p["gain1"]) @ p["qkv"].astype(dtype), 3, -1)
            )
            q, k, v = (part.astype(BF16) for part in (q, k, v))
            mixed = jax.nn.dot_product_attention(
                q, k, v, is_causal=True, implementation="cudnn" if flash else "xla"
            )
            x = x + mixed.reshape(b, s, d).astype(dtype) @ p["out"].astype(dtype)
        with jax.named_scope("mlp"):
            return x + jax.nn.gelu(norm(x, p["gain2"]) @ p["up"].astype(dtype)) @ p["down"].astype(
                dtype
            )

    def loss(params, tokens):
        x = params["embed"][tokens].astype(dtype)
        for number, layer in enumerate(params["layers"]):
            with jax.named_scope(f"layer_{number}"):
                x = (jax.checkpoint(block) if remat else block)(x, layer)
        with jax.named_scope("head"):
            logits = (x @ params["head"].astype(dtype)).astype(F32)
            return optax.softmax_cross_entropy_with_integer_labels(
                logits, jnp.roll(tokens, -1, 1)
            ).mean()

    weight = partial(normal, dtype=F32, scale=0.02)
    params = {
        "embed": weight(vocab, d),
        "head": weight(d, vocab),
        "layers": [
            {
                "qkv": weight(d, 3 * d),
                "out": weight(d, d),
                "up": weight(d, 4 * d),
                "down": weight(4 * d, d),
                "gain1": jnp.ones(d),
                "gain2": jnp.ones(d),
            }
            for _ in range(layers)
        ],
    }
    optimizer = optax.adamw(1e-4)

    @partial(jax.jit, donate_argnums=(0, 1))
    def train_step(params, state, tokens):
        value, grads = jax.value_and_grad(loss)(params, tokens)
        with jax.named_scope("optimizer"):
            updates, state = optimizer.update(grads, state, params)
            return optax.apply_updates(params, updates), state, value

    carry, random = [params, optimizer.init(params)], np.random.default_rng(0)

    def call():
        with jax.profiler.TraceAnnotation("load_batch"):
            if stall_s:
                time.sleep(stall_s)
            tokens = random.integers(0, vocab, (b, s), dtype=np.int32)
        *carry[:], value = train_step(*carry, tokens)
        value.block_until_ready()

    return call, {
        "weight_matmul_flops": 6 * b * s * (layers * 12 * d * d + d * vocab),
        "dense_attention_flops": 12 * layers * b * s * s * d,
    }


cases = Cases(trace_jax, tidy)
cases.add(
    "jax_matmul", partial(matmul, 8192, 4096, 8192), "A large aligned bf16 matmul.", healthy=True
)
cases.add(
    "jax_matmul_f32",
    partial(matmul, 8192, 4096, 8192, F32),
    "f32 operands where the steps say bf16.",
    "precision",
    "jax_matmul",
)
cases.add(
    "jax_matmul_highest",
    partial(matmul, 8192, 4096, 8192, F32, "highest"),
    "f32 at the highest precision leaves the tensor cores idle.",
    "precision",
    "jax_matmul",
)
cases.add(
    "jax_head_aligned",
    partial(matmul, 8192, 1024, 50304),
    "A vocabulary that is a multiple of 128.",
    healthy=True,
)
cases.add(
    "jax_head_odd",
    partial(matmul, 8192, 1024, 50257),
    "An odd vocabulary is padded and sliced, or gets a slow kernel.",
    "padding",
    "jax_head_aligned",
)
cases.add(
    "jax_decode_matmul",
    partial(matmul, 16, 8192, 57344),
    "A decoy: 16 rows stream the weights at full bandwidth, with idle tensor cores.",
    healthy=True,
)
cases.add(
    "jax_attention_flash", partial(attention, "cudnn"), "cuDNN's fused attention.", healthy=True
)
cases.add(
    "jax_attention_plain",
    partial(attention, "xla"),
    "The scores go through HBM.",
    "missing-fusion",
    "jax_attention_flash",
)
cases.add(
    "jax_chain_fused", partial(chain, False), "Four elementwise steps in one kernel.", healthy=True
)
cases.add(
    "jax_chain_split",
    partial(chain, True),
    "Barriers send three intermediates through HBM.",
    "missing-fusion",
    "jax_chain_fused",
)
cases.add("jax_add", partial(add, False), "An add at full bandwidth.", healthy=True)
cases.add(
    "jax_add_transposed",
    partial(add, True),
    "One operand is transposed into HBM first.",
    "layout-copy",
    "jax_add",
)
cases.add("jax_softmax", row_softmax, "A softmax in one pass.", healthy=True)
cases.add(
    "jax_batched",
    partial(small_matmuls, True),
    "256 small matmuls as one batched matmul.",
    healthy=True,
)
cases.add(
    "jax_python_loop",
    partial(small_matmuls, False),
    "256 small matmuls, each launched from Python.",
    "host-bound",
    "jax_batched",
)
cases.add(
    "jax_input_on_device",
    partial(scaled_sum, False),
    "The input is already on the device.",
    healthy=True,
)
cases.add(
    "jax_input_on_host",
    partial(scaled_sum, True),
    "A NumPy input is copied to the device on each call.",
    "exposed-dma",
    "jax_input_on_device",
)
cases.add(
    "jax_cache_donated",
    partial(decode_attention, True),
    "A KV cache is updated in place, then read once.",
)
cases.add(
    "jax_cache_copied",
    partial(decode_attention, False),
    "The KV cache is not donated, so each step copies all of it.",
    "layout-copy",
    "jax_cache_donated",
)
cases.add(
    "jax_embedding",
    embedding,
    "A decoy: a gather reads a sixteenth of a large table.",
    healthy=True,
)
cases.add("jax_gpt", gpt, "A training step in bf16 with fused attention.")
cases.add(
    "jax_gpt_plain_attention",
    partial(gpt, flash=False),
    "The attention scores go through HBM.",
    "missing-fusion",
    "jax_gpt",
)
cases.add(
    "jax_gpt_f32",
    partial(gpt, dtype=F32),
    "The weight matmuls and activations are f32.",
    "precision",
    "jax_gpt",
)
cases.add(
    "jax_gpt_remat",
    partial(gpt, remat=True),
    "Each layer's forward pass is computed twice.",
    "redundant-compute",
    "jax_gpt",
)
cases.add(
    "jax_gpt_slow_input",
    partial(gpt, stall_s=0.010),
    "load_batch takes 10 ms, and the device waits for it.",
    "host-bound",
    "jax_gpt",
)

if __name__ == "__main__":
    cases.main()
