"""A module as rows of the store's tables."""

import json
import re
from functools import lru_cache
from itertools import groupby

from ...basics.shapes import VMEM, Array, arrays_in, parse_shape, total_bytes
from ...store import Row
from .module import Instruction, Module
from .pallas import describe_kernel

_UNKNOWN_FROM = 1 << 62
"""The compiler writes the largest int64 for "unknown", and -1 arrives as 2^64 - 1."""

_BODY = re.compile(r'"body": ?"([^"]+)"')
_BLOBS = re.compile(r'"(body|debug_locations)": ?"[^"]*"')
_SCOPED = re.compile(r'"used_scoped_memory_configs": ?\[([^\]]*)')
_COST_ESTIMATE = re.compile(r'"cost_estimate": ?\{[^}]*')
_as_json = json.JSONEncoder(sort_keys=True).encode


def _figure(key: str, config: str) -> int | None:
    """Integers in a backend config are quoted."""
    found = re.search(rf'"{key}": ?"?(\d{{1,20}})', config) if config else None
    return int(found[1]) if found and int(found[1]) < _UNKNOWN_FROM else None


def module_rows(module: Module) -> dict[str, list[Row]]:
    kernels = [
        _kernel(instruction, body[1])
        for instruction in module.instructions
        if (body := _BODY.search(instruction.backend_config or ""))
    ]
    described = ("name", "form", "entry", "is_scheduled", "devices", "program_id")
    program = {"module": module.name, "program_id": module.program_id}
    return {
        **module.memory,
        "memory_peaks": [row | program for row in module.memory.get("memory_peaks", ())],
        "hlo_modules": [{key: getattr(module, key) for key in described}],
        "hlo_instructions": [
            _instruction(position, instruction)
            for _, members in groupby(module.instructions, lambda member: member.computation)
            for position, instruction in enumerate(members)
        ],
        "buffers": module.buffers,
        "kernels": kernels,
        "mesh_axes": mesh_rows(module.mesh),
    }


def mesh_rows(mesh: dict[str, int]) -> list[Row]:
    return [
        {"position": position, "name": name, "size": size}
        for position, (name, size) in enumerate(mesh.items())
    ]


def _scoped_vmem_bytes(config: str) -> int | None:
    listed = _SCOPED.search(config)
    entries = listed[1].split("}") if listed else ()
    sizes = (
        _figure("size", entry) or 0 for entry in entries if _figure("memory_space", entry) == VMEM
    )
    return max(sizes, default=None)


@lru_cache(maxsize=1 << 16)
def _sizes(text: str) -> Row:
    arrays = arrays_in(shape := parse_shape(text))
    return {
        "logical_bytes": total_bytes(shape),
        "padded_bytes": sum(array.padded_bytes for array in arrays),
        "memory_space": shape.memory_space if isinstance(shape, Array) else None,
    }


def _instruction(position: int, instruction: Instruction) -> Row:
    config = instruction.backend_config or ""
    return {
        "position": position,
        "computation": instruction.computation,
        "name": instruction.name,
        "opcode": instruction.opcode,
        "is_root": instruction.is_root,
        "shape": instruction.shape,
        **_sizes(instruction.shape),
        "operands": instruction.operands,
        "operand_shapes": instruction.operand_shapes,
        "called_computations": instruction.called_computations,
        "attributes": _as_json(instruction.attributes) if instruction.attributes else "{}",
        "backend_config": _BLOBS.sub(r'"\1":null', config) if config else None,
        "estimated_cycles": _figure("estimated_cycles", config) or None,
        "trip_count": _figure(r'known_trip_count": ?\{"n', config),
        "scope": instruction.scope,
        "source_line": instruction.source_line,
        "scoped_vmem_bytes": _scoped_vmem_bytes(config) if config else None,
    }


def _kernel(instruction: Instruction, body: str) -> Row:
    declared = _COST_ESTIMATE.search(instruction.backend_config or "")
    estimate = declared[0] if declared else ""
    return describe_kernel(body) | {
        "op": instruction.name,
        "declared_flops": _figure("flops", estimate) or None,
        "declared_bytes": _figure("bytes_accessed", estimate) or None,
    }
