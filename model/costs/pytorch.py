"""PyTorch's operators that memory limits. A trace states no results, so they are inferred."""

import math
import re
from dataclasses import replace
from itertools import zip_longest

from ...basics.shapes import Array
from . import formulas
from .library import any_of
from .pytorch_arguments import at, into, listed, moving, per_axis, tensor, value
from .work import Call, Family, Traffic, Work

_MOST_READS_PER_POINT = 4
"""A Triton kernel may read a few slices of one buffer, as a gated activation does."""
_TAKES_A_PART = re.compile("embedding|index|gather|scatter|nll_loss|slice|select")
"""With one of these in its name, it touches only as much of a buffer as its loops cover."""


def _with_indices(call: Call, result: Array) -> list[Array]:
    """Some operators also write an index or a mask for each element, of the type `indices`."""
    dtype = call.attributes.get("indices")
    return [result, replace(result, dtype=dtype)] if dtype else [result]


def streaming(call: Call) -> Work:
    """It reads all but the arguments in `unread`, and writes arrays like those in `results`."""
    like = listed(call, *call.attributes.get("results", (0,)))
    elements = sum(array.elements for array in listed(call, call.attributes["positions"][0]))
    if value(call, call.attributes.get("widens", -1)):
        like = [replace(array, dtype="f32") for array in like]
    results = [each for array in like for each in _with_indices(call, array)]
    unread = dict.fromkeys(call.attributes.get("unread", ()), 0)
    largest = max(elements, *(array.elements for array in like or call.inputs))
    return moving(formulas.per_element(call, largest), call, results, unread)


def pointwise(call: Call) -> Work:
    """Its first `operands` arguments are broadcast together."""
    count = call.attributes["operands"]
    operands = listed(call, *range(count))
    axes = zip_longest(*(array.dims[::-1] for array in operands), fillvalue=1)
    dims = [max(sizes) if all(sizes) else 0 for sizes in axes][::-1]
    is_in_place = call.name.endswith("_") and not call.name.endswith("__")
    dtype = (
        operands[0].dtype if is_in_place else call.attributes.get("dtype") or _promoted(operands)
    )
    return into(formulas.per_element(call, math.prod(dims)), call, tensor(dtype, dims), count)


def by_kernel(call: Call) -> Work | None:
    """For an operator with no entry, whose kernels are all `elementwise` or all `reduction`."""
    kernels = [name for name in call.attributes["kernels"] if not name.startswith("Mem")]
    for family, formula in (("elementwise", pointwise), ("reduction", streaming)):
        if kernels and all(map(any_of(call.attributes[family]).match, kernels)):
            operands = call.attributes["positions"][-1] + 1
            facts = {"family": family, "operands": operands, "results": ()}
            return formula(replace(call, attributes={**call.attributes, **facts}))
    return None


def _promoted(operands: list[Array]) -> str:
    """A higher kind of number wins. Within a kind, the widest of the tensors that have axes."""

    def rank(array: Array) -> tuple[int, bool, int]:
        kind = {"p": 0, "u": 1, "s": 1, "c": 3}.get(array.dtype[0], 2)
        return kind, bool(array.dims), array.bits

    best = max(operands, key=rank)
    if rank(best)[0] == 2 and not best.dims and any(array.dims for array in operands):
        return "f32"  # a Python float is recorded as a double
    halves = {array.dtype for array in operands if array.dims} & {"f16", "bf16"}
    return "f32" if best.bits == 16 and len(halves) == 2 else best.dtype


def reduction(call: Call) -> Work:
    """The axes are at position `axes`, and whether to keep them follows. None means all."""
    source, position = call.inputs[0], call.attributes.get("axes", 1)
    rank, stated = len(source.dims), value(call, position)
    axes = {axis % max(rank, 1) for axis in per_axis(stated, 1)} if stated is not None else None
    is_reduced = [not axes or axis in axes for axis in range(rank)]
    dims = [1 if reduced else size for size, reduced in zip(source.dims, is_reduced, strict=True)]
    if value(call, position + 1) is not True:
        dims = [size for size, reduced in zip(dims, is_reduced, strict=True) if not reduced]
    result = tensor(call.attributes.get("dtype", source.dtype), dims)
    unread = dict.fromkeys(call.attributes["positions"][1:], 0)
    return moving(formulas.per_element(call, source.elements), call, [result], unread)


def concatenate(call: Call) -> Work:
    if 0 not in call.attributes["lists"]:
        raise LookupError("the trace omits the shapes of this list")
    parts = [array for array in listed(call, 0) if array.elements]
    axis, dims = value(call, 1) or 0, list(parts[0].dims)
    dims[axis] = sum(part.elements for part in parts) * dims[axis] // parts[0].elements
    return into(Work(Family.COPY), call, tensor(parts[0].dtype, dims), 1)


def lookup(call: Call) -> Work:
    """Takes slices of a table along the axis at position `axis`, one for each of the `index`."""
    table, index = at(call, 0), at(call, call.attributes["index"])
    axis = (value(call, call.attributes.get("axis", -1)) or 0) % len(table.dims)
    dims = (*table.dims[:axis], *index.dims, *table.dims[axis + 1 :])
    return _taking(call, index.dims if call.attributes.get("by_element") else dims)


def index(call: Call) -> Work:
    """A trace omits the indices of `x[i]`. The next operators show how much they took."""
    table = at(call, 0)
    for array in call.attributes["following"]:
        if array.dtype == table.dtype and array.dims[-1:] == table.dims[-1:]:
            return _taking(call, array.dims)
    work = _taking(call, table.dims)
    work.least_share = table.dims[-1] / table.elements
    return work


def _taking(call: Call, dims: tuple[int, ...]) -> Work:
    table = call.inputs[0]
    result = tensor(table.dtype, dims)
    operands = call.attributes.get("index", 1)
    shares = {position: 0.0 for position in call.attributes["positions"] if position > operands}
    shares[0] = min(result.elements / table.elements, 1)
    return moving(formulas.per_element(call, result.elements), call, [result], shares)


def scatter(call: Call) -> Work:
    """It changes as many elements as the first tensor in `updates` has. With `flops` it adds."""
    target, count = at(call, 0), listed(call, *call.attributes["updates"])[0].elements
    share = min(count / target.elements, 1)
    work = moving(
        formulas.per_element(call, count),
        call,
        [],
        {0: share if call.attributes.get("flops") else 0},
    )
    work.writes = [Traffic(target, share)]
    return work


def bags(call: Call) -> Work:
    """Each index takes a row of the table, and each offset begins a sum of those."""
    table, indices, offsets = listed(call, 0, 1, 2)
    taken, result = indices.elements * table.dims[1], (offsets.elements, table.dims[1])
    shares = {0: min(taken / table.elements, 1)}
    return moving(formulas.per_element(call, taken), call, [tensor(table.dtype, result)], shares)


def embedding_gradient(call: Call) -> Work:
    gradient = at(call, 0)
    table = tensor(gradient.dtype, (value(call, call.attributes.get("rows", 2)), gradient.dims[-1]))
    return moving(
        formulas.per_element(call, gradient.elements), call, [table] if table.elements else []
    )


def picked_loss(call: Call) -> Work:
    """It reads one score for each target."""
    scores, targets = at(call, 0), at(call, 1)
    return moving(
        formulas.per_element(call, targets.elements),
        call,
        [],
        {0: targets.elements / scores.elements},
    )


def pooling(call: Call) -> Work:
    """After the input come the window, the stride and the padding."""
    source, axes = at(call, 0), 3 if "3d" in call.name else 2
    kept = source.dims[:-axes]
    if value(call, 1) is None:
        nearby: list[Array] = call.attributes["following"]
        dims = [array.dims for array in nearby if array.dims[:-axes] == kept][0]  # noqa: RUF015
    else:
        stated = value(call, 1), value(call, 2) or value(call, 1), value(call, 3) or 0
        sizes = zip(source.dims[-axes:], *(per_axis(each, axes) for each in stated), strict=True)
        dims = (*kept, *((n + 2 * pad - window) // step + 1 for n, window, step, pad in sizes))
    results = _with_indices(call, tensor(source.dtype, dims))
    return moving(formulas.per_element(call, source.elements), call, results)


def resizing(call: Call) -> Work:
    """The result's last axes are stated at position `size`."""
    source, size = at(call, 0), value(call, call.attributes.get("size", 1))
    result = tensor(source.dtype, (*source.dims[: -len(size)], *size))
    return moving(formulas.per_element(call, max(source.elements, result.elements)), call, [result])


def sort(call: Call) -> Work:
    """The axis is the first whole number among the arguments, after the `k` of a top-k."""
    source = at(call, 0)
    numbers = [each for each in call.attributes["values"].values() if type(each) is int]
    kept = numbers.pop(0) if call.name.endswith("topk") else None
    axis, dims = next(iter(numbers), -1), list(source.dims)
    dims[axis] = kept or dims[axis]
    results = _with_indices(call, tensor(source.dtype, dims))
    unread = dict.fromkeys(call.attributes["positions"][1:], 0)
    return moving(formulas.sort(source.elements, dims[axis]), call, results, unread)


def fft(call: Call) -> Work:
    source, axes = at(call, 0), value(call, 1)
    dims, dtype = list(source.dims), source.dtype
    signal = source.dims
    if call.name.endswith("c2r"):
        dims[axes[-1]], dtype = value(call, 3), f"f{source.bits // 2}"
        signal = tuple(dims)
    elif call.name.endswith("r2c"):
        dims[axes[-1]] = dims[axes[-1]] // 2 + 1 if value(call, 3) else dims[axes[-1]]
        dtype = f"c{max(2 * source.bits, 64)}"
    lengths = [signal[axis] for axis in axes]
    work = formulas.fft(math.prod(signal), lengths, is_real=not call.name.endswith("c2c"))
    return moving(work, call, [tensor(dtype, dims)])


def triton(call: Call) -> Work:
    """A kernel that Inductor wrote. It takes its inputs, its outputs, and the sizes of its loops.

    Which buffers it writes is not stated, so each counts once, and the last as the result.
    """
    sizes = [each for each in call.attributes["values"].values() if type(each) is int]
    is_tiled = call.name.startswith("triton_poi") and len(sizes) == 2
    loops = sizes[-2:] if is_tiled or not call.name.startswith("triton_poi") else sizes[-1:]
    points = math.prod(loops) if loops else max(array.elements for array in call.inputs)
    # Other whole numbers are sizes that vary. The loops never outgrow the largest buffer by much.
    points = min(points, _MOST_READS_PER_POINT * max(array.elements for array in call.inputs))
    is_partial = _TAKES_A_PART.search(call.name)
    most = points if is_partial else _MOST_READS_PER_POINT * points
    traffic = [Traffic(array, min(most / (array.elements or 1), 1)) for array in call.inputs]
    work = formulas.per_element(call, points)
    work.reads, work.writes = [*traffic[:-1], Traffic(call.inputs[-1], 0)], traffic[-1:]
    return work
