"""The kinds of step, under the names that files give them."""

from typing import Literal

Family = Literal["matmul", "elementwise", "reduce", "collective"]

MATMULS = {"matmul", "batch_matmul", "batched_matmul", "bmm", "dot", "gemm"}
GROUPED_MATMULS = {"grouped_matmul", "ragged_matmul", "ragged_dot", "gmm"}
CONVOLUTIONS = {"conv", "conv1d", "conv2d", "conv3d", "convolution"}
NORMALIZATIONS = {"softmax": 5, "layer_norm": 7, "layernorm": 7, "rms_norm": 4, "rmsnorm": 4}
"""With their FLOPs for each element."""
COLLECTIVES = {"all_reduce", "all_gather", "reduce_scatter", "all_to_all", "collective_permute"}
_MATRIX_OPS = MATMULS | GROUPED_MATMULS | CONVOLUTIONS | {"einsum"}
_ELEMENTWISE = {"elementwise", "elementwise_unary", "elementwise_binary", "unary", "binary"}
_MOVEMENT = {"transpose", "copy", "reshape", "convert", "cast", "pad", "slice", "concatenate"}
_SPELLINGS = {name.replace("_", ""): name for name in COLLECTIVES} | {
    "psum": "all_reduce",
    "psum_scatter": "reduce_scatter",
    "ppermute": "collective_permute",
}


def usual_spelling(op_type: str) -> str:
    return _SPELLINGS.get(op_type, op_type)


def is_matrix_op(op_type: str) -> bool:
    return op_type in _MATRIX_OPS


def is_elementwise(op_type: str) -> bool:
    return op_type in _ELEMENTWISE


def is_movement(op_type: str) -> bool:
    return op_type in _MOVEMENT or op_type == "gather"
