"""Asks the cost library about an instruction."""

import json
import re
from collections.abc import Sequence
from typing import Any, cast

from ....basics.dtypes import BITS
from ....basics.shapes import Array, arrays_in
from ....model.costs import Call, Dot, Family, Traffic, Work, matmul_flops, work_of
from ..scopes import path_of
from .graph import Computation, Node, origin

PALLAS_TARGETS = ("tpu_custom_call", "__gpu$xla.gpu.triton", "triton_kernel_call", "mosaic_gpu")
PRODUCTS = ("dot", "convolution", "ragged-dot", "scaled-dot")
_BEFORE_A_REDUCE = ("copy", "bitcast", "convert", "reshape", "transpose", "pad")
_FFI_ATTRIBUTE = re.compile(r'\b(\w{1,64}) = (-?\d{1,19}(?![\d.])|true|false|"[\w.-]*")')


def work_in(node: Node, operands: Sequence[Array]) -> Work | None:
    """The workspace that a library takes as its last result is left out."""
    outputs, attributes = arrays_in(node.shape), node.attributes
    if node.opcode.endswith("-start") and isinstance(node.shape, tuple):
        outputs = arrays_in(node.shape[1:2])  # between its operands and its context
    names = [node.opcode.removesuffix("-start")]
    if target := attributes.get("custom_call_target"):
        attributes = _settings(node.backend_config or "") | attributes
        names = _kernel_names(node, attributes) if target.startswith(PALLAS_TARGETS) else [target]
        if len(outputs) > 1 and outputs[-1].dtype in ("s8", "u8") and len(outputs[-1].dims) == 1:
            outputs.pop()
    for name in names:
        call = Call(name, tuple(operands), tuple(outputs), attributes)
        if work := work_of(call):
            work.writes = work.writes or [Traffic(array) for array in outputs]
            return work
    if node.opcode in PRODUCTS:
        raise ValueError(f"the operands of {node.name} do not fit its dimensions")
    return None


def reduced_product(reduce: Node, siblings: Computation) -> Work | None:
    """For a GPU, XLA writes a matrix times a vector as a multiply and a reduce.

    It is still the user's matmul. On a TPU, whose arrays have tiles, the other unit does it.
    """
    product = origin(reduce.operands[0], siblings, _BEFORE_A_REDUCE)
    is_dot = any((node.scope or "").endswith("dot_general") for node in (reduce, product))
    if not is_dot or product.opcode != "multiply" or product.array.tiles:
        return None
    dtypes = tuple(origin(name, siblings).array.dtype for name in product.operands)
    narrowest = min(dtypes, key=lambda dtype: BITS.get(dtype, 0))
    return Work(Family.MATMUL, [Dot(matmul_flops(product.array.elements), dtypes=(narrowest,) * 2)])


def dot_of(node: Node, lhs: Array, rhs: Array) -> Dot:
    """Of one of the `PRODUCTS`."""
    work = work_in(node, (lhs, rhs))
    assert work
    return work.dots[0]


def _kernel_names(node: Node, settings: dict[str, Any]) -> list[str]:
    """A kernel with no name of its own is known by the function or scope around it."""
    names = [settings.get("name"), re.sub(r"(\.\d+)+$", "", node.name), *path_of(node.scope)[-1:]]
    return [f"pallas:{str(name).removeprefix('jit(').rstrip(')')}" for name in names if name]


def _settings(config: str) -> dict[str, Any]:
    """A backend config is JSON, or else the attributes of an FFI call in MLIR's syntax."""
    try:
        pending: list[Any] = [json.loads(config)]
    except (ValueError, RecursionError):
        pending = [{"attributes": config}]
    settings: dict[str, Any] = {}
    for part in pending:
        if isinstance(part, dict):
            stated = cast(dict[str, Any], part)
            settings |= stated
            pending += [value for key, value in stated.items() if key.endswith("backend_config")]
    for key, value in _FFI_ATTRIBUTE.findall(str(settings.get("attributes", ""))):
        settings[key] = int(value) if value[-1].isdigit() else json.loads(value)
    return settings
