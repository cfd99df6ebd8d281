"""An operator's arguments, and what a collective sends."""

import math
import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from .....basics.dtypes import BITS
from .....model.costs import collective_kind
from .....model.costs.pytorch_arguments import TENSOR_LIST, dtype_of
from ....exports.export import Input, OperatorCall
from .events import Json
from .stacks import Site, Stack

_KEYS = ("Input type", "Input Dims", "Input Strides", "Concrete Inputs")
_SIZE_BITS = 50
_CHUNK_ELEMENTS = 65536
"""What one block takes of one tensor: `kChunkSize` in ATen's MultiTensorApply.cuh."""
_COMMUNICATES = re.compile(r"record_param_comms|c10d::|(nccl|gloo):")


def inputs_of(site: Site) -> tuple[Input, ...] | None:
    """None where the trace has no shapes."""
    arguments = {"Input Dims": site.arguments.get("Input dims")} | site.arguments
    if arguments["Input Dims"] is None:
        return None
    columns = zip_longest(*(arguments.get(key) or () for key in _KEYS))
    return tuple(each for at, column in enumerate(columns) for each in _inputs(at, *column))


def _inputs(position: int, type_: Any, dims: Any, strides: Any, value: Any) -> Iterator[Input]:
    type_ = str(type_ or "")
    for shape in dims if dims and isinstance(dims[0], list) else [dims]:
        count_of(math.prod(_numbers(shape)))
    if dims and isinstance(dims[0], list):
        for own_dims, own_strides in zip_longest(dims, (strides or [])[: len(dims)]):
            yield Input(position, TENSOR_LIST, _numbers(own_dims), _numbers(own_strides) or None)
    elif dims or dtype_of(type_):
        yield Input(position, type_, _numbers(dims), _numbers(strides) or None)
    else:
        yield Input(position, type_, value=str(value) if value else None)


def count_of(stated: Any) -> int:
    """A size that the store can hold. What is not stated is 0."""
    if abs(count := int(stated or 0)) >> _SIZE_BITS:
        raise ValueError(f"a size is beyond the limit of {_SIZE_BITS} bits")
    return count


def _numbers(listed: Any) -> tuple[int, ...]:
    return tuple(map(count_of, listed or ()))


def size_optimizer_lists(call: OperatorCall, blocks: int, gradients: list[Input]) -> None:
    """A trace omits the shapes of a long list. The kernels' blocks say how much of it they took."""
    unstated = [each for each in call.inputs or () if each == Input(each.position, TENSOR_LIST)]
    if not (unstated and gradients and blocks):
        return
    sizes = [math.prod(gradient.dims or ()) for gradient in gradients]
    all_blocks = sum(math.ceil(size / _CHUNK_ELEMENTS) for size in sizes)
    elements = min(blocks * _CHUNK_ELEMENTS, sum(sizes))
    if blocks <= len(sizes) < all_blocks:
        elements = blocks  # they may be step counters, of one element each
    largest = gradients[sizes.index(max(sizes))]
    call.inputs_inferred = True
    call.inputs = tuple(
        Input(each.position, largest.type, (elements,)) if each in unstated else each
        for each in call.inputs or ()
    )


def describe_collective(
    call: OperatorCall, kernel: str, stated: Json, around: Stack | None
) -> None:
    """From the kernel's own record, else from the spans around its launch, else from its name."""
    stacks = around.outward() if around else ()
    sites = [stack.site for stack in stacks if _COMMUNICATES.match(stack.site.name)]
    for site in sites:
        stated = site.arguments | stated
    names = [str(stated.get("Collective name")), *(site.name for site in sites), kernel]
    call.collective = next(filter(None, map(collective_kind, names)), "collective")
    call.group_size = count_of(stated.get("Group size")) or None
    elements = stated.get("Out msg nelems" if call.collective == "all-gather" else "In msg nelems")
    if elements and (dtype := dtype_of(str(stated.get("dtype")).lower())):
        call.size_bytes = count_of(elements) * BITS[dtype] // 8
        return
    inputs = [each for site in sites for each in inputs_of(site) or ()]
    sizes_bytes = [
        math.prod(each.dims) * BITS[dtype] // 8
        for each in inputs or call.inputs or ()
        if each.dims and (dtype := dtype_of(each.type))
    ]
    call.size_bytes = max(sizes_bytes, default=None)
    if call.collective in ("all-gather", "reduce-scatter") and len(set(sizes_bytes) - {0}) == 2:
        shard_bytes, whole_bytes = sorted(set(sizes_bytes) - {0})
        call.group_size = call.group_size or whole_bytes // shard_bytes
