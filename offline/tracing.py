"""A function's math as HLO, before any optimisation. It needs jax, but no TPU compiler."""

import math
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..basics.errors import InputError
from .arguments import SpecReader
from .pickling import pickle_by_value
from .process import require, run_child
from .programs import pack_program
from .request import HLO_FILE, LoweredModule, ShardedTrace

MAX_MESH_DEVICES = 1024


def trace_calls(
    function: object,
    calls: Sequence[Sequence[object]],
    mesh: Mapping[str, int],
    time_limit_s: float,
) -> tuple[list[bytes], str]:
    """One HloModuleProto for each set of arguments. On a mesh, it is one device's program."""
    program, label = pack_program(function)
    if isinstance(program, LoweredModule) and (any(calls) or mesh):
        raise InputError("a lowered function has its own args")
    if (devices := math.prod(mesh.values())) > MAX_MESH_DEVICES:
        raise InputError(f"--mesh has {devices:,} devices, above the limit of {MAX_MESH_DEVICES:,}")
    reader = SpecReader(mesh)
    arguments = [
        [reader.read(arg, f"argument {number}") for number, arg in enumerate(args, 1)]
        for args in (args if isinstance(args, list | tuple) else (args,) for args in calls)
    ]
    request = ShardedTrace(program, label, pickle_by_value(arguments, "an argument"), dict(mesh))
    return _hlo(request, len(calls), time_limit_s), label


def convert_stablehlo(mlir: str | bytes, label: str, time_limit_s: float) -> bytes:
    """From MLIR text or bytecode."""
    return _hlo(ShardedTrace(mlir, label, b"", {}), 1, time_limit_s)[0]


def _hlo(request: ShardedTrace, count: int, time_limit_s: float) -> list[bytes]:
    require("reading a function or StableHLO", "steps", "jax")
    with tempfile.TemporaryDirectory(prefix="tpuperf-gap-") as name:
        scratch = Path(name).absolute()
        run_child("tracing_child", request, scratch, time_limit_s)
        return [(scratch / HLO_FILE.format(number=at)).read_bytes() for at in range(count)]
