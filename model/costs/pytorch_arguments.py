"""The arguments of a PyTorch operator, as a trace states them."""

from ...basics.dtypes import canonical_dtype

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
    "Float4_e2m1fn_x2": "u8",
}
_SCALARS = ("Bool", "Double")
"""What traces from 2021 call arguments that are no tensors."""


def dtype_of(type_name: str) -> str | None:
    """XLA's name for a tensor's C++ type, such as `c10::BFloat16`. None for other arguments."""
    name = type_name.removeprefix("c10::")
    return None if name in _SCALARS else _C_TYPES.get(name) or canonical_dtype(name)
