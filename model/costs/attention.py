"""The fused attention kernels that XLA calls: where each one states its sizes and its mask."""

import math
from dataclasses import replace

from ...basics.shapes import Array
from . import formulas
from .work import Attention, Call, Work

_TE_PADDING, _TE_TOP_LEFT, _TE_BOTTOM_RIGHT = (1, 3, 5), (2, 3), (4, 5)
"""Of NVTE_Mask_Type, in Transformer Engine's fused_attn.h."""
_LEAST_BLOCK = 128
"""A splash kernel skips whole blocks, and none has fewer keys than this."""


def _tensors(call: Call) -> list[Array]:
    """Without the integers that say where the sequences or the mask's blocks are."""
    return [a for a in call.inputs if len(a.dims) >= 2 and a.dtype not in ("s8", "s16", "s32")]


def _limit(keys: int | None) -> int | None:
    return None if keys is None or keys < 0 else keys


def cudnn(call: Call) -> Work:
    """The attributes are those of XLA's CudnnfMHABackendConfig."""
    (q, k, v), config = call.inputs[:3], call.attributes
    batch, heads, queries, keys = map(int, config["intermediate_tensor_shape"]["dimensions"])
    mask, window = config.get("mask_type", ""), int(config.get("sliding_window_length", 0))
    is_causal = "CAUSAL" in mask or mask == "ALIBI" or config.get("is_causal_mask")
    share = formulas.visible_share(
        queries, keys, before=_limit(window - 1), after=0 if is_causal else None
    )
    kv_heads = k.dims[2] if q.dims[1:3] == (queries, heads) else k.dims[1]
    sizes = batch, heads, kv_heads, queries, keys, q.dims[-1], v.dims[-1]
    work = formulas.attention(Attention(*sizes, q.dtype, share, config["matmuls"]))
    work.least_share = 1 / keys if "PADDING" in mask else 1
    return work


def transformer_engine(call: Call) -> Work:
    stated = call.attributes
    queries, keys, mask = stated["q_max_seqlen"], stated["kv_max_seqlen"], stated["mask_type"]
    is_causal = mask in _TE_TOP_LEFT + _TE_BOTTOM_RIGHT
    share = formulas.visible_share(
        queries,
        keys,
        before=_limit(stated.get("window_size_left")),
        after=0 if is_causal else _limit(stated.get("window_size_right")),
        offset=keys - queries if mask in _TE_BOTTOM_RIGHT else 0,
    )
    head_dim = stated.get("qk_head_dim") or stated["head_dim"]
    heads = stated["attn_heads"], stated["num_gqa_groups"]
    sizes = (
        stated["input_batch"],
        *heads,
        queries,
        keys,
        head_dim,
        stated.get("v_head_dim", head_dim),
    )
    work = formulas.attention(Attention(*sizes, call.inputs[0].dtype, share, stated["matmuls"]))
    work.least_share = 1 / keys if mask in _TE_PADDING else 1
    return work


def _dense(call: Call) -> Attention:
    """Q is tensor number `q_at`, before K and V. Each is [..., heads, tokens, features], or has
    its `tokens_first`.
    """
    q, k, v = _tensors(call)[call.attributes.get("q_at", 0) :][:3]
    axis = -3 if call.attributes.get("tokens_first") else -2
    batch, queries, keys, head_dim = math.prod(q.dims[:-3]), q.dims[axis], k.dims[axis], q.dims[-1]
    if k.dims[-1] != head_dim or v.dims[:-1] != k.dims[:-1]:
        raise ValueError("these are not Q, K and V")
    heads = q.elements // (batch * queries * head_dim)
    kv_heads = max(k.elements // (batch * keys * head_dim), 1)
    matmuls = call.attributes["matmuls"]
    gradients = [a for a in call.outputs if a.elements >= min(k.elements, v.elements)]
    if matmuls == formulas.BACKWARD_MATMULS and len(gradients) == 2:
        matmuls -= 1  # another kernel gives Q's gradient
    return Attention(
        batch, heads, kv_heads, queries, keys, head_dim, v.dims[-1], q.dtype, 1, matmuls
    )


def flash(call: Call) -> Work:
    """Where the call does not say whether it is causal, both are in the range."""
    sizes, stated = _dense(call), call.attributes
    if "is_causal" not in stated:
        least_share = formulas.visible_share(sizes.queries, sizes.keys, after=0)
        return replace(formulas.attention(sizes), least_share=least_share)
    share = formulas.visible_share(
        sizes.queries,
        sizes.keys,
        before=_limit(stated.get("window_size_left")),
        after=0 if stated["is_causal"] else _limit(stated.get("window_size_right")),
        offset=sizes.keys - sizes.queries,
    )
    return formulas.attention(replace(sizes, visible_share=share))


def splash(call: Call) -> Work:
    """Its mask is data: a row of blocks may have one block, or all."""
    sizes = _dense(call)
    work = formulas.attention(sizes)
    work.least_share = min(_LEAST_BLOCK / sizes.keys, 1)
    work.block_mask_at = 1 if call.inputs[1].dtype == "s8" else None
    # Tokamax's version takes the row and the column of each block that the mask keeps.
    listed = [
        array.elements for array in call.inputs if (array.dtype, len(array.dims)) == ("s32", 1)
    ]
    work.listed_blocks = listed[0] if len(listed) == 2 and listed[0] == listed[1] else None
    return work


def ragged_paged(call: Call) -> Work:
    """At most, every token sees as long a sequence as the page table holds; at least, one key.

    The cache is [pages, tokens, ...]. Q is [tokens, heads, features], with its heads in one or two
    axes, or else has the KV heads first. A `latent` cache has its tokens in two axes.
    """
    tables = [array for array in call.inputs if array.dtype == "s32" and array.dims]
    tensors = [array for array in call.inputs if array.dtype != "s32" and len(array.dims) >= 3]
    q, cache = tensors[0], next(array for array in reversed(tensors) if len(array.dims) >= 4)
    tokens = q.dims[1] if len(q.dims) == 5 else q.dims[0]
    if call.attributes.get("latent"):
        page_tokens, kv_heads = cache.dims[1] * cache.dims[2], 1
    else:
        page_tokens, kv_heads = cache.dims[1], q.dims[0] if len(q.dims) == 5 else cache.dims[2] // 2
    sequences, slots = tables[0].elements, cache.dims[0] * page_tokens
    keys = min(max(table.elements for table in tables) // sequences * page_tokens, slots)
    heads = q.elements // (tokens * q.dims[-1])
    sizes = Attention(1, heads, kv_heads, tokens, keys, cache.dims[-1], q.dims[-1], q.dtype)
    read_share = min(min(sequences, tokens) * keys / slots, 1)
    return replace(
        formulas.attention(sizes),
        reads=formulas.touching(call.inputs, cache, read_share),
        writes=formulas.touching(call.outputs, cache, tokens / slots),
        least_share=1 / keys,
    )
