"""The arguments of a PyTorch operator as a trace states them, and the call that they make."""

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

from ...basics.dtypes import canonical_dtype
from ...basics.files import read_settings
from ...basics.shapes import Array
from .library import TABLES, any_of
from .work import Call, Traffic, Work

TENSOR_LIST = "TensorList"
_C_TYPES = {
    "long": "s64",
    "long int": "s64",
    "__int64": "s64",
    "int": "s32",
    "short": "s16",
    "short int": "s16",
    "signed char": "s8",
    "char": "s8",
    "unsigned char": "u8",
    "byte": "u8",
    "complex<float>": "c64",
    "complex<double>": "c128",
}
_SCALARS = ("Bool", "Double")
"""What traces from 2021 call arguments that are no tensors."""


def dtype_of(type_name: str) -> str | None:
    """XLA's name for a tensor's C++ type, such as `c10::BFloat16`. None for other arguments."""
    name = type_name.removeprefix("c10::")
    return None if name in _SCALARS else _C_TYPES.get(name) or canonical_dtype(name)


def operator_call(
    name: str,
    inputs: Iterable[Mapping[str, Any]],
    kernels: Sequence[str] = (),
) -> Call | None:
    """From rows of `operator_calls.inputs`. None where a tensor's type is not known.

    The caller may set the attribute `following` to the tensors that the next operators take. One
    of them is the result, where the arguments do not give its shape.
    """
    arrays: list[Array] = []
    facts: dict[str, Any] = {"positions": [], "strides": [], "values": {}, "lists": set()}
    for each in inputs:
        if each["dims"] is None:
            facts["values"][each["position"]] = _value(each["value"])
            continue
        is_listed = each["type"] == TENSOR_LIST
        dtype = told_by_kernels("dtype", kernels) if is_listed else dtype_of(each["type"])
        dims: tuple[int, ...] = tuple(each["dims"])
        if not dtype or min(dims, default=0) < 0:
            return None
        strides: Sequence[int] = each["strides"] if len(each["strides"] or ()) == len(dims) else ()
        arrays.append(tensor(dtype, dims, strides or ()))
        facts["positions"].append(each["position"])
        facts["lists"] |= {each["position"]} if is_listed else set[int]()
        facts["strides"].append(tuple(strides or ()))
    return Call(name, tuple(arrays), (), facts | {"kernels": kernels, "following": ()})


def _value(written: str | None) -> Any:
    """A number, a truth value or a list of them. PyTorch writes `True`, `0.` and `-inf`."""
    for parse in (json.loads, float):
        try:
            return parse((written or "").lower())
        except (ValueError, RecursionError):
            continue
    return None


def tensor(dtype: str, dims: Iterable[int], strides: Sequence[int] = ()) -> Array:
    dims = tuple(dims)
    axes = range(len(dims))[::-1]
    order = sorted(axes, key=lambda axis: strides[axis] or math.inf) if strides else axes
    return Array(dtype, dims, tuple(order))


@cache
def _kernel_facts(fact: str) -> list[tuple[re.Pattern[str], str]]:
    rows = read_settings(TABLES / "pytorch.toml")[fact]
    return [(any_of(row["kernels"]), row["value"]) for row in rows]


def told_by_kernels(fact: str, kernels: Sequence[str]) -> str:
    """The first entry of pytorch.toml that fits a kernel's name. The last one fits all."""
    names = kernels or [""]
    return next(value for globs, value in _kernel_facts(fact) if any(map(globs.match, names)))


def at(call: Call, position: int) -> Array:
    """Raises LookupError where that argument is no tensor."""
    return listed(call, position)[0]


def listed(call: Call, *positions: int) -> list[Array]:
    placed = zip(call.attributes["positions"], call.inputs, strict=True)
    return [array for position, array in placed if position in positions]


def value(call: Call, position: int) -> Any:
    return call.attributes["values"].get(position)


def per_axis(stated: int | list[int], axes: int) -> list[int]:
    sizes = stated if isinstance(stated, list) else [stated]
    return sizes * axes if len(sizes) == 1 else sizes


def moving(
    work: Work, call: Call, results: Iterable[Array], shares: Mapping[int, float] | None = None
) -> Work:
    """It writes these results, and reads each tensor whole or the share at its position."""
    placed = zip(call.attributes["positions"], call.inputs, strict=True)
    work.reads = [Traffic(array, (shares or {}).get(position, 1)) for position, array in placed]
    work.writes = [Traffic(result) for result in results]
    return work


def into(work: Work, call: Call, result: Array, operands: int) -> Work:
    """A tensor of the result's size after the first `operands` arguments is `out=`."""
    last = call.attributes["positions"][-1]
    if last >= operands and call.inputs[-1].elements in (0, result.elements):
        return moving(work, call, [tensor(call.inputs[-1].dtype, result.dims)], {last: 0})
    return moving(work, call, [result])
