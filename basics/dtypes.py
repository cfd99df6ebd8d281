"""Element types under XLA's names, and the other spellings that people use."""

import re

_ALIASES = {
    "bool": "pred",
    "bfloat16": "bf16",
    "half": "f16",
    "float": "f32",
    "double": "f64",
    "fp8": "f8e4m3fn",
    "f8": "f8e4m3fn",
    "float8": "f8e4m3fn",
    "fp8e4m3": "f8e4m3fn",
    "fp4": "f4e2m1fn",
    "complex64": "c64",
    "complex128": "c128",
}
_PREFIXES = {"float": "f", "fp": "f", "int": "s", "i": "s", "uint": "u", "ui": "u"}
_SMALL_FLOATS = (
    "f8e5m2 f8e4m3 f8e4m3fn f8e4m3b11fnuz f8e3m4 f8e5m2fnuz f8e4m3fnuz f8e8m0fnu"
    " f6e3m2fn f6e2m3fn f4e2m1fn"
)

BITS: dict[str, int] = {
    "pred": 8,
    "bf16": 16,
    "f16": 16,
    "f32": 32,
    "f64": 64,
    "c64": 64,
    "c128": 128,
    **{f"{sign}{bits}": bits for sign in "su" for bits in (1, 2, 4, 8, 16, 32, 64)},
    **{name: int(name[1]) for name in _SMALL_FLOATS.split()},
}


def canonical_dtype(spelling: str) -> str | None:
    """XLA's name for `BF16`, `jnp.bfloat16`, `int8`, `float8_e4m3fn`...; None if it has none."""
    name = spelling.strip().lower().rpartition(".")[2].replace("_", "")
    if name in _ALIASES:
        return _ALIASES[name]
    if parts := re.fullmatch(r"([a-z]+)(\d.*)", name):
        name = _PREFIXES.get(parts[1], parts[1]) + parts[2]
    return name if name in BITS else None
