"""A function's math as HLO, before any optimisation. It needs jax, but no TPU compiler."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from ..basics.errors import InputError
from .arguments import SpecReader
from .pickling import pickle_by_value
from .process import require, run_child
from .programs import pack_program
from .request import HLO_FILE, LoweredModule, Trace


def trace_function(
    function: object, args: Sequence[object], time_limit_s: float
) -> tuple[bytes, str]:
    """The HloModuleProto, and the name that messages use for the function."""
    program, label = pack_program(function)
    if isinstance(program, LoweredModule) and args:
        raise InputError("a lowered function has its own args")
    reader = SpecReader({})
    given = args if isinstance(args, list | tuple) else (args,)
    arguments = [reader.read(arg, f"argument {number}") for number, arg in enumerate(given, 1)]
    return _hlo(
        Trace(program, label, pickle_by_value(arguments, "an argument")), time_limit_s
    ), label


def convert_stablehlo(mlir: str | bytes, label: str, time_limit_s: float) -> bytes:
    """From MLIR text or bytecode."""
    return _hlo(Trace(mlir, label, b""), time_limit_s)


def _hlo(request: Trace, time_limit_s: float) -> bytes:
    require("reading a function or StableHLO", "steps", "jax")
    with tempfile.TemporaryDirectory(prefix="tpuperf-gap-") as name:
        scratch = Path(name).absolute()
        run_child("tracing_child", request, scratch, time_limit_s)
        return (scratch / HLO_FILE).read_bytes()
