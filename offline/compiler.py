"""Compile one function for a TPU, into a profile folder."""

import json
import math
import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..basics.errors import InputError
from ..basics.mesh import parse_mesh
from .arguments import SpecReader
from .devices import find_target
from .output_folder import INFO_FILE, check_replaceable, publish
from .pickling import pickle_by_value
from .process import require, run_child
from .programs import pack_program
from .request import PROFILE_FOLDER, LoweredModule, Request


@dataclass(frozen=True)
class CompiledProfile:
    directory: Path
    device: str
    module: str
    files: tuple[Path, ...]
    jax_version: str
    warnings: tuple[str, ...]


def compile_for_tpu(
    function: object,
    args: Sequence[object] = (),
    *,
    output: str | os.PathLike[str],
    device: str = "v7x",
    llo: bool = True,
    time_limit_s: float = 600,
    mesh: str | Mapping[str, int] | None = None,
    results: object = None,
    donate: Sequence[int] = (),
    strip_paths: bool = False,
) -> CompiledProfile:
    """Compile a function for a TPU, and write what the compiler made of it into `output`.

    Args:
        function: `"kernel.py:fn"`, a callable, or a `jax.stages.Lowered`.
        args: One entry per argument: a string such as `"bf16[4096,128]"`, an array, a
            `ShapeDtypeStruct`, or a pytree of them. `4096@x` shards a dimension over a mesh
            axis, and a closing `{0,1}` pins the layout, minor dimension first.
        output: A folder that is new, empty, or holds an earlier output.
        device: One of `device_names()`, or another name for it.
        llo: Keep the instruction bundles of each Pallas kernel.
        time_limit_s: For importing, tracing and compiling together.
        mesh: Axis sizes such as `"x=4,y=2"`. Without one, the program is for one device.
        results: Pins the sharding or layout of the results. Written like `args`, with one
            entry per returned array; `None` leaves one to the compiler.
        donate: Positions, from 0, of the arguments whose memory the results may reuse.
        strip_paths: Name source files without their folders.

    Raises:
        InputError: For every mistake in the call or in the function.
    """
    if not isinstance(args, list | tuple):
        args = (args,)
    program, label = pack_program(function)
    reader = SpecReader(parse_mesh(mesh) if mesh else {})
    arguments = [reader.read(arg, f"argument {number}") for number, arg in enumerate(args, 1)]
    signature = pickle_by_value((arguments, reader.read(results, "result")), "an argument")
    device_count = math.prod(reader.mesh.values())
    if isinstance(program, LoweredModule):
        if arguments or mesh or donate or results is not None:
            raise InputError("a lowered function has its own args, results, mesh and donation")
        device_count = program.partitions * program.replicas
    for position in donate:
        if not 0 <= position < len(arguments):
            raise InputError(f"cannot donate position {position} of {len(arguments)} arguments")
    target = find_target(device, device_count)
    folder = Path(output).expanduser()
    check_replaceable(folder)
    require("compiling", "jax", "jax", "libtpu")

    request = Request(
        program, label, signature, reader.mesh, tuple(donate), target, llo, strip_paths
    )
    with tempfile.TemporaryDirectory(prefix="tpuperf-gap-") as name:
        scratch = Path(name).absolute()
        warnings = run_child("child", request, scratch, time_limit_s)
        info = json.loads((scratch / PROFILE_FOLDER / INFO_FILE).read_bytes())
        publish(scratch / PROFILE_FOLDER, folder)
    files = tuple(folder / name for name in sorted([INFO_FILE, *info["files"]]))
    return CompiledProfile(
        folder, target.device, info["module"], files, info["jax_version"], warnings
    )
