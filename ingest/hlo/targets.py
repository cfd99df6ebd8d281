"""Tells HLO that was compiled for a GPU, where no timeline names the device."""

import re
from collections.abc import Sequence

from ...store import Row
from .module import Module

_DUMP_NAME = re.compile(r"(?:\b(sm_[\d.]+|gfx[0-9a-f]+)\S*?_|\.)gpu_after_optimizations")
_GPU_CONFIG = re.compile(
    r'"(operation_queue_id|(gemm|fusion|collective|cudnn_\w+)_backend_config)"'
)
_GPU_TARGETS = (
    "__cublas$",
    "__cudnn$",
    "__cub$",
    "__gpu$",
    "cusolver_",
    "hipsolver_",
    "mosaic_gpu",
)


def gpu_rows(modules: Sequence[tuple[str, Module]]) -> list[Row]:
    """A row of `devices`, if any of these files' modules is a GPU's.

    Its chip is the architecture in a dump's name, such as `sm_9.0`, which several models share.
    """
    named = [found for file_name, _ in modules if (found := _DUMP_NAME.search(file_name))]
    if not named and not any(_has_gpu_ops(module) for _, module in modules):
        return []
    return [{"platform": "gpu", "chip": next((found[1] for found in named if found[1]), None)}]


def _has_gpu_ops(module: Module) -> bool:
    return any(
        op.attributes.get("custom_call_target", "").startswith(_GPU_TARGETS)
        or _GPU_CONFIG.search((op.backend_config or "")[:200])
        for op in module.instructions
    )
