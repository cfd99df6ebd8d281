"""Mosaic kernels as MLIR text, which is how XLA writes those that it generates itself.

It reads the printer's usual form, one operation a line, and no more than kernel_trace.py uses.
"""

import re
from typing import Any

from ...basics.dtypes import canonical_dtype
from .mlir import Block, Operation, Type, Value

_OPERATION = re.compile(r'(?:(%[^=]+?) = )?"?([a-z_][\w.]*)"?(.*)')
_VALUE = re.compile(r"%[\w.$-]+(?:#\d+)?")
_TYPE = re.compile(
    r"(vector|memref)<((?:\d+x)*)([^,>]+)(?:,[^%]*?<(\w+)>)?|\b(?:[if]\d+|bf16|index)\b"
)
_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
_AFFINE_MAP = re.compile(r"affine_map<\(([^)]*)\) -> \((.*?)\)>")


def parse_text(text: str) -> Operation:
    """The module. Raises ValueError or LookupError on text of another form."""
    top = Block([], [])
    open_blocks, values = [top], dict[str, Value]()
    for line in filter(None, (line.strip() for line in text.split("\n"))):
        if line.startswith("}"):
            open_blocks.pop()
            if "else" in line:
                open_blocks.append(open_blocks[-1].operations[-1].regions[1])
        elif not line.startswith(("#", "//", "^")):
            if not (parts := _OPERATION.fullmatch(line)):
                raise ValueError(f"unexpected line {line[:40]!r}")
            operation = _operation(parts[1] or "", parts[2], parts[3], values, open_blocks[-1])
            open_blocks[-1].operations.append(operation)
            if line.endswith("{"):
                open_blocks.append(operation.regions[0])
    return top.operations[0]


def _types(text: str) -> list[Type]:
    def one(found: re.Match[str]) -> Type:
        element = found[3] or found[0]
        dims = tuple(map(int, found[2].split("x")[:-1])) if found[1] else None
        space = (found[4] or "") if found[1] == "memref" else None
        return Type(canonical_dtype(element) or element, dims, space)

    return [one(found) for found in _TYPE.finditer(text)]


def _operation(
    names: str, name: str, rest: str, values: dict[str, Value], parent: Block
) -> Operation:
    operation = Operation(name, {}, [], [], [Block([], [])] if rest.endswith("{") else [])
    if name == "func.func":
        _add_function(operation, rest, values, parent)
        return operation
    used = _VALUE.findall(rest)
    if name == "scf.for":  # %i = %start to %stop step %step iter_args(%a = %initial, ...)
        for argument in (used[0], *used[4::2]):
            values[argument] = Value()
            operation.regions[0].arguments.append(values[argument])
        used = used[1:4] + used[5::2]
    elif name == "scf.if":
        operation.regions.append(Block([], []))
    operation.operands = [values.get(operand) or Value() for operand in used]
    operation.attributes = _attributes(name, rest)
    if name == "vector.contract":
        operation.name = "tpu.matmul"
    result_type = (_types(rest.rpartition(" : ")[2] or rest) or [Type("unknown")])[-1]
    for declared in filter(None, (part.strip() for part in names.split(","))):
        base, _, count = declared.partition(":")
        for key in [f"{base}#{at}" for at in range(min(int(count), 1000))] if count else [base]:
            values[key] = Value(result_type)
            operation.results.append(values[key])
    return operation


def _attributes(name: str, rest: str) -> dict[str, Any]:
    word = rest.split()[0].rstrip(",") if rest.strip() else ""
    if name == "arith.constant" and re.fullmatch(r"-?\d{1,19}", word):
        return {"value": int(word)}
    if name == "arith.constant" and word in ("true", "false"):
        return {"value": int(word == "true")}
    if name == "arith.cmpi":
        return {"predicate": _PREDICATES.index(word)}
    if name == "vector.contract":
        left, right, out = (axes.split(", ") for _, axes in _AFFINE_MAP.findall(rest))
        contracted = [at for at, axis in enumerate(left) if axis not in out]
        batch = [at for at, axis in enumerate(left) if axis in out and axis in right]
        rest = f"dot_dimension_numbers<{contracted}, [], [], [], [], {batch}> {rest}"
    numbers = re.search(r"dot_dimension_numbers<[^>]*>", rest)
    precision = re.search(r"contract_precision<\w+>", rest)
    return {"dimension_numbers": numbers and numbers[0], "precision": precision and precision[0]}


def _add_function(function: Operation, rest: str, values: dict[str, Value], module: Block) -> None:
    signature, _, attributes = rest.partition(" attributes ")
    function.attributes["sym_name"] = re.findall(r"@(\w+)", signature)[0]
    for name, described in re.findall(r"(%\w+): ([^%]*)", signature):
        values[name] = Value(_types(described)[0])
        function.regions[0].arguments.append(values[name])
    for key, count in re.findall(r"(scalar_prefetch|scratch_operands) = (\d+)", attributes):
        function.attributes[key] = int(count)
    if grid := re.search(r"iteration_bounds = array<i64: ([^>]*)>", attributes):
        function.attributes["iteration_bounds"] = [int(size) for size in grid[1].split(",")]
    windows: list[dict[str, str]] = []
    for index_map in re.finditer(
        rf"transform_indices = (?:@(\w+)|{_AFFINE_MAP.pattern})", attributes
    ):
        windows.append({"transform_indices": index_map[1] or index_map[0]})
        if not index_map[1]:
            module.operations.append(_affine_function(index_map[0], index_map[2], index_map[3]))
    function.attributes["window_params"] = windows


def _affine_function(name: str, inputs: str, outputs: str) -> Operation:
    """An index map that is written in place. Any arithmetic in it gives an unknown index."""
    arguments = {axis: Value(Type("s32")) for axis in inputs.split(", ")}
    constants: list[Operation] = []
    returned: list[Value] = []
    for output in outputs.split(", "):
        returned.append(arguments.get(output) or Value(Type("s32")))
        if output.isdigit():
            constants.append(
                Operation("arith.constant", {"value": int(output)}, [], returned[-1:], [])
            )
    body = Block([*arguments.values()], [*constants, Operation("return", {}, returned, [], [])])
    return Operation("func.func", {"sym_name": name}, [], [], [body])
