"""From the blocks of a forward pass to steps: forward, recomputation, backward and optimizer."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from ...model.op_types import COLLECTIVES
from ..steps_text import Entry
from .arrays import Array
from .graph import Block, Gradients, Op

_ADAM_FLOPS = 12
"""For each weight: two moving averages, a root, a quotient, the decay and the update."""
_EPILOGUES = {"elementwise", "convert"}


def inference_steps(blocks: Sequence[Block]) -> list[Entry]:
    return [step for block in blocks for step in _steps(block, _forward(block))]


def training_steps(
    blocks: Sequence[Block], *, rematerialize: bool, master_dtype: str | None
) -> list[Entry]:
    """With `rematerialize`, a layer keeps only its input, and makes the rest again."""
    steps = [step for block in blocks for step in _steps(block, _forward(block, "forward/"))]
    gradients = Gradients()
    for block in reversed(blocks):
        backward = [op for node in reversed(block.nodes) for op in node.backward(gradients)]
        again = _recomputation(block, backward) if rematerialize and block.repeat else []
        ops = [*_scoped(block, again, "recompute/"), *_scoped(block, backward, "backward/")]
        steps += _steps(block, _with_saved_inputs(blocks, ops))
    for block in blocks:
        stored = [matrix.stored for matrix in block.matrices.values()]
        made = [(w, gradients.of_weights.pop(w)) for w in stored if w in gradients.of_weights]
        steps += _steps(block, [_adam(weight, its, master_dtype) for weight, its in made])
    return steps


def _forward(block: Block, prefix: str = "") -> list[Op]:
    return _scoped(block, [op for node in block.nodes for op in node.forward], prefix)


def _scoped(block: Block, ops: Iterable[Op], prefix: str) -> list[Op]:
    return [replace(op, name=f"{prefix}{block.name}/{op.name}") for op in ops]


def _recomputation(block: Block, backward: Sequence[Op]) -> list[Op]:
    """Only what the backward pass reads is made again, which leaves out the last matmul."""
    needed = {array.name for op in backward for array in op.inputs}
    again: list[Op] = []
    for node in reversed(block.nodes):
        if any(array.name in needed for array in node.forward[-1].outputs):
            needed |= {array.name for op in node.forward for array in op.inputs}
            again[:0] = node.forward
    return again


def _with_saved_inputs(blocks: Sequence[Block], ops: Sequence[Op]) -> Iterator[Op]:
    """Marks what comes from the forward pass, since each layer keeps its own until now."""
    forward = (op for block in blocks for node in block.nodes for op in node.forward)
    saved = {array.name for op in forward for array in op.outputs}
    for op in ops:
        inputs = [replace(a, holds="activations") if a.name in saved else a for a in op.inputs]
        yield replace(op, inputs=inputs)
        saved -= {array.name for array in op.outputs}


def _adam(weight: Array, gradients: Sequence[Array], master_dtype: str | None) -> Op:
    weight = replace(weight, touched=None)
    dtypes = {"mean": "f32", "variance": "f32"}
    if master_dtype and master_dtype != weight.dtype:
        dtypes["master"] = master_dtype
    state = [
        Array(f"{weight.name}.{k}", weight.dims, its, "optimizer") for k, its in dtypes.items()
    ]
    name = "optimizer/" + weight.name.removesuffix(".weight")
    flops = {"flops_formula": f"{_ADAM_FLOPS}*{weight.elements}"}
    return Op(name, "adam", [weight, *state, *gradients], [weight, *state], flops)


def _steps(block: Block, ops: Iterable[Op]) -> list[Entry]:
    steps: list[Entry] = []
    before: Op | None = None
    for op in _with_gathers(block, ops):
        step: Entry = {"name": op.name, "op_type": op.op_type, **op.keys}
        if op.fused or (before and _is_epilogue(op, before)):
            step["fusable_with_prev"] = True
        if block.repeat:
            step["repeat"] = block.repeat
        step["inputs"] = [array.entry() for array in op.inputs]
        step["outputs"] = [array.entry() for array in op.outputs]
        steps.append(step)
        before = op
    return steps


def _is_epilogue(op: Op, before: Op) -> bool:
    made = {array.name for array in before.outputs}
    is_chained = any(array.name in made for array in op.inputs)
    return op.op_type in _EPILOGUES and is_chained and before.op_type not in COLLECTIVES


def _with_gathers(block: Block, ops: Iterable[Op]) -> Iterator[Op]:
    """A sharded weight is gathered once in a pass, while its first matmul runs."""
    waiting = {name: matrix for name, matrix in block.matrices.items() if matrix.shard_axes}
    for op in ops:
        matrix = next((waiting.pop(a.name) for a in op.inputs if a.name in waiting), None)
        if matrix:
            whole, axes = replace(matrix.used, touched=None), block.over(matrix.shard_axes)
            yield Op(f"{op.name}_gather", "all_gather", [matrix.stored], [whole], axes)
        yield replace(op, fused=True) if matrix else op
