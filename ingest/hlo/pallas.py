"""What a Pallas call does, read from its Mosaic body: grid, blocks, transfers and arithmetic."""

import base64
import itertools
import math
import random
from functools import lru_cache
from typing import Any

from .kernel_trace import Tracer, Work, short_name, size_bytes
from .mlir import Block, Operation, Type
from .mlir_bytecode import MAGIC, parse_bytecode
from .mlir_text import parse_text

_SAMPLED_STEPS = 256
"""A larger grid's work is estimated from this many steps."""
_WALKED_STEPS = 8192
"""On a larger grid, transfers follow from the axes that an index map uses."""
_MAX_OPERATIONS = 300_000


@lru_cache(maxsize=256)
def describe_kernel(body: str) -> dict[str, Any]:
    """A row of the `kernels` table. Where the body cannot be read, `problem` says why."""
    try:
        content = base64.b64decode(body)
        if content.startswith(MAGIC):
            return _describe(parse_bytecode(content)) | {"generated": False}
        return _describe(parse_text(content.decode())) | {"generated": True}
    except ValueError as error:
        return {"problem": f"its body cannot be read: {error}"}
    except (LookupError, TypeError, AttributeError, ArithmeticError, RecursionError, StopIteration):
        return {"problem": "its body has a form that is not known"}


def _describe(module: Operation) -> dict[str, Any]:
    functions = {
        operation.attributes["sym_name"]: operation
        for operation in module.regions[0].operations
        if short_name(operation) == "func"
    }
    kernels = (f for f in functions.values() if f.attributes.get("window_params"))
    main = next(kernels, None) or next(iter(functions.values()))
    grid: list[int] = main.attributes.get("iteration_bounds") or []
    body = main.regions[0]
    prefetched: int = main.attributes.get("scalar_prefetch", 0)
    references = [value.type for value in body.arguments[len(grid) + prefetched :]]
    scratch_start = len(references) - main.attributes.get("scratch_operands", 0)
    if any(size < 1 for size in grid) or math.prod(grid) >= 1 << 40:
        blocks = [_window(reference, None, grid) for reference in references[:scratch_start]]
        return {"problem": "its grid is set at run time", "windows": blocks}
    parameters: list[dict[str, Any]] = main.attributes.get("window_params") or []
    windows: list[dict[str, Any]] = []
    for at, reference in enumerate(references[:scratch_start]):
        index_map = functions.get(parameters[at].get("transform_indices")) if parameters else None
        windows.append(_window(reference, index_map.regions[0] if index_map else None, grid))

    tracer, work, steps_run = Tracer(grid), Work(), 0
    for point in _sample(grid):
        tracer.run(body, point, work)
        steps_run += 1
        if tracer.operations_run > _MAX_OPERATIONS:
            break
    scale = math.prod(grid) / steps_run
    for window, operand in zip(windows, body.arguments[len(grid) + prefetched :], strict=False):
        for key, is_written in (("dma_read_bytes", False), ("dma_written_bytes", True)):
            window[key] = _scaled(work.dma_bytes[operand, is_written], scale)
    return {
        "grid": grid,
        "windows": windows,
        "matmuls": [
            shape._asdict() | {"count": _scaled(count, scale)}
            for shape, count in work.matmuls.items()
        ],
        "vector_flops": _scaled(work.vector_flops, scale),
        "written_vector_flops": _scaled(tracer.written.vector_flops, 1),
        "scratch_bytes": _scaled(sum(map(size_bytes, references[scratch_start:])), 1),
        "exact": tracer.exact,
    }


def _scaled(amount: int, scale: float) -> int:
    if not 0 <= amount * scale < 1 << 62:
        raise OverflowError
    return round(amount * scale)


def _sample(grid: list[int]) -> list[tuple[int, ...]]:
    """Every step of a small grid; of a large one, each index of an axis about equally often."""
    shuffle = random.Random(0).shuffle
    if math.prod(grid) <= _SAMPLED_STEPS:
        points = list(itertools.product(*map(range, grid)))
        shuffle(points)  # so that stopping early leaves a fair sample
        return points
    axes = [[size * i // _SAMPLED_STEPS for i in range(_SAMPLED_STEPS)] for size in grid]
    for indices in axes:
        shuffle(indices)
    return list(zip(*axes, strict=True))


def _window(reference: Type, index_map: Block | None, grid: list[int]) -> dict[str, Any]:
    """`transfers` is how often the pipeline moves the block: whenever its index changes."""
    window = {"block": list(reference.dims or ()), "dtype": reference.dtype}
    if any(space in (reference.memory_space or "") for space in ("any", "hbm", "semaphore")):
        return window | {"pipelined": False, "transfers": 0, "axes": []}
    if index_map is None:
        return window | {"pipelined": True, "transfers": 1, "axes": []}
    axes = _axes_used(index_map, len(grid))
    used = {axis for of_dimension in axes for axis in of_dimension if grid[axis] > 1}
    moving = grid[: max(used, default=-1) + 1]
    tracer = Tracer(grid)

    def block_index(point: tuple[int, ...]) -> list[int | None]:
        return tracer.run(index_map, [*point, *[0] * (len(grid) - len(point))], Work())

    transfers: int | None = math.prod(moving)
    if None in block_index(()):
        transfers = None
    elif not _only_selects(index_map):
        points = itertools.islice(itertools.product(*map(range, moving)), _WALKED_STEPS)
        indices = [block_index(point) for point in points]
        changes = sum(1 for _ in itertools.groupby(indices))
        transfers = round(changes * math.prod(moving) / len(indices))
    return window | {"pipelined": True, "transfers": transfers, "axes": axes}


def _only_selects(index_map: Block) -> bool:
    return all(
        short_name(operation) in ("constant", "return") for operation in index_map.operations
    )


def _axes_used(index_map: Block, rank: int) -> list[list[int]]:
    """For each dimension of the block, the grid axes that its index is computed from."""
    sources = {value: {axis} for axis, value in enumerate(index_map.arguments[:rank])}
    for operation in index_map.operations:
        used = {axis for operand in operation.operands for axis in sources.get(operand, ())}
        sources.update(dict.fromkeys(operation.results, used))
    return [sorted(sources.get(value, ())) for value in index_map.operations[-1].operands]
