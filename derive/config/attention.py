"""Attention as a flash kernel computes it: the scores never leave the chip."""

from collections.abc import Sequence
from dataclasses import replace

from .arrays import Array, product
from .graph import Block, Gradients, Node, Op, contraction

_KEY_LETTER = "t"


def attend(
    block: Block,
    queries_and_keys: Sequence[tuple[Array, Array]],
    values: Array,
    *,
    is_causal: bool,
    window: str | None,
    sinks: Sequence[Array] = (),
) -> Array:
    """Arrays are [batch, position, heads..., width]. The scores of several pairs add up."""
    batch, positions, *heads, _ = queries_and_keys[0][0].dims
    key_positions = values.dims[1]._replace(letter=_KEY_LETTER)

    def as_keys(array: Array) -> Array:
        return array.with_dim(array.dims[1], key_positions)

    def scores(name: str) -> Array:
        return block.array(f"attention/{name}", batch, *heads, positions, key_positions)

    mask = {"mask": {"causal": True} | ({"window": window} if window else {})} if is_causal else {}
    result = block.array("attention/mix", batch, positions, *heads, values.dims[-1])
    weights = scores("softmax")

    def up_to_softmax() -> list[Op]:
        ops: list[Op] = []
        for queries, keys in queries_and_keys:
            name = "more_scores" if ops else "scores"
            operands = [queries, as_keys(keys), *(ops[-1].outputs if ops else [])]
            ops.append(contraction(f"attention/{name}", operands, scores(name), **mask))
        return [*ops, Op("attention/softmax", "softmax", [*ops[-1].outputs, *sinks], [weights])]

    def backward(gradients: Gradients) -> list[Op]:
        ((queries, keys),) = queries_and_keys
        dy, d_weights, d_scores = gradients.of[result.name], scores("d_softmax"), scores("d_scores")

        def into(name: str, operands: list[Array], array: Array) -> Op:
            labelled = array if array is queries else as_keys(array)
            op = contraction(f"attention/{name}", operands, labelled)
            return gradients.flow_into(replace(op, outputs=[]), array)

        flops = {"flops_formula": f"3*{d_scores.elements}"}
        return _as_one_kernel(
            *up_to_softmax(),
            into("mix_dv", [weights, dy], values),
            contraction("attention/mix_dp", [dy, as_keys(values)], d_weights, **mask),
            Op("attention/softmax_dx", "elementwise", [d_weights, weights], [d_scores], flops),
            into("scores_dq", [d_scores, as_keys(keys)], queries),
            into("scores_dk", [d_scores, queries], keys),
        )

    mix = contraction("attention/mix", [weights, as_keys(values)], result)
    block.nodes.append(Node(_as_one_kernel(*up_to_softmax(), mix), backward))

    pairs = _causal_pairs(positions.whole, window) if is_causal else key_positions.whole
    for array in [*(queries for queries, _ in queries_and_keys), values]:
        block.flops[product([*(d.whole for d in (batch, *heads, array.dims[-1])), pairs])] += 2
    return result


def _as_one_kernel(first: Op, *others: Op) -> list[Op]:
    return [first, *(replace(op, fused=True) for op in others)]


def _causal_pairs(length: str, window: str | None) -> str:
    seen = f"min({length},{window})" if window else length
    return f"{seen}*({length}-({seen}-1)/2)"
