"""The names of other vendors' metrics and kernels."""

import re

from .terminal import shortened

_UNITS = {
    "pct": "%",
    "ns": "ns",
    "bytes": "bytes",
    "bytes_per_s": "bytes/s",
    "flops": "flops",
    "flops_per_s": "flops/s",
}
_MAX_NAME = 56


def unit_of_metric(name: str) -> str:
    return next(
        (unit for ending, unit in _UNITS.items() if f"_{name}".endswith(f"_{ending}")), "count"
    )


def short_kernel_name(name: str, most: int = _MAX_NAME) -> str:
    """A C++ kernel's name can run to pages. This leaves out its namespaces and its parameters."""
    if "::" in name or name.startswith("void ") or re.search(r"\w\(.*\)$", name):
        name = re.sub(r"^std::enable_if<.*?>::type ", "", name)
        plain = re.sub(r"^void |\(anonymous namespace\)::|<?unnamed>::|\((int|bool)\)", "", name)
        name = re.sub(r"\w+::", "", plain.partition("(")[0]) or name
    return shortened(name, most)
