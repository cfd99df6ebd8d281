"""Bytes that hold nothing: a layout's tiles, and arrays that are larger than the steps' tensors."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, lru_cache
from itertools import permutations

from ...basics.shapes import Array
from ...model import Hardware
from ..case import CandidateFinding, Case, Facts, compiled, modelled
from ..sources import Op

_SAME_PADDING = 1.05


@lru_cache(maxsize=1024)
def _tightest_layout(array: Array) -> Array:
    """With the same tile, and the two minor dimensions that it pads the least."""
    axes = range(len(array.dims))
    orders = ((*two, *(a for a in reversed(axes) if a not in two)) for two in permutations(axes, 2))
    layouts = (replace(array, minor_to_major=order) for order in orders)
    return min([array, *layouts], key=lambda layout: layout.padded_bytes)


def padded_layouts(case: Case, hardware: Hardware, ops: list[Op]) -> Iterator[CandidateFinding]:
    accesses = case.needed_accesses(ops)
    wanted = case.values_by_array

    @cache
    def useful_share(array: Array) -> float:
        is_wanted = any(wanted.wholes_of(array, case.shards))
        unpadded = () if is_wanted else wanted.unpadded_forms_of(array)
        elements = max((value.tensor.array.elements for value in unpadded), default=array.elements)
        return elements * array.bits / 8 / array.padded_bytes if array.bits else 1

    for op, its_accesses in accesses.items():
        factors = {a: useful_share(a.array) for a in its_accesses if useful_share(a.array) < 1}
        wasted = {access: access.hbm_bytes * (1 - factor) for access, factor in factors.items()}
        if not any(wasted.values()):
            continue
        worst = max(wasted, key=wasted.__getitem__)
        array, needed_bytes = worst.array, op.hbm_bytes - sum(wasted.values())
        order = array.minor_to_major or tuple(reversed(range(len(array.dims))))
        minor, tightest = array.dims[order[0]], _tightest_layout(array)
        facts: Facts = {
            "tensor": worst.buffer.label,
            "layout": str(array).removeprefix(array.label),
            "padded_shape": str(list(array.padded_dims)).replace(" ", ""),
            "minor": minor,
            "better": str(tightest).removeprefix(array.label),
            "moved": compiled(op.hbm_bytes, "bytes"),
            "needed": modelled(needed_bytes, "bytes"),
            "padding_ratio": compiled(op.hbm_bytes / needed_bytes, "ratio"),
        }
        if array.padded_bytes == array.logical_bytes:
            rule = "padded-array"
        else:
            is_best = array.padded_bytes <= _SAME_PADDING * tightest.padded_bytes
            rule = "padded-shape" if is_best else "padded-layout"
        tensors = [access.buffer.label for access in wasted]
        yield CandidateFinding(rule, [op], facts, tensors, traffic_factors=factors)
