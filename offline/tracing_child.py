"""The child process of `tracing`: load the program, and leave its HLO and a reply on disk."""

# jax is only partly typed.
# pyright: basic

import json
import math
import os
import pickle
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from .arguments import ArraySpec
from .failures import definition_place, explain
from .loading import load_function
from .lowering import check_argument_count, dtype_of
from .request import (
    HLO_FILE,
    REPLY_FILE,
    REQUEST_FILE,
    FileFunction,
    LoweredModule,
    PickledFunction,
    ShardedTrace,
)

# The CPU's compiler has the same partitioner as the others. What it does afterwards is not used.
_PARTITIONING = {
    "xla_dump_hlo_pass_re": "spmd-partitioning",
    "xla_dump_hlo_as_proto": True,
    "xla_disable_hlo_passes": "constant_folding",
    "xla_backend_optimization_level": 0,
}


def _lowered(function: Callable[..., object], args: list, request: ShardedTrace, mesh: Any) -> Any:
    def abstract(leaf: object) -> object:
        if not isinstance(leaf, ArraySpec):
            return leaf
        spec = PartitionSpec(*(axes or None for axes in leaf.mesh_axes))
        sharding = NamedSharding(mesh, spec) if mesh else None
        return jax.ShapeDtypeStruct(leaf.shape, dtype_of(leaf), sharding=sharding)

    check_argument_count(function, len(args), definition_place(function, request))
    jitted: Any = function if hasattr(function, "lower") else jax.jit(function)
    return jitted.trace(*jax.tree.map(abstract, args)).lower(lowering_platforms=("tpu",))


def _traced(
    function: Callable[..., object], args: list, request: ShardedTrace, dump: Path
) -> bytes:
    if (devices := math.prod(request.mesh.values())) == 1:
        return _to_hlo(_lowered(function, args, request, None).as_text(debug_info=True))
    grid = np.array(jax.devices()[:devices]).reshape(tuple(request.mesh.values()))
    with jax.set_mesh(mesh := Mesh(grid, tuple(request.mesh))):
        lowered = _lowered(function, args, request, mesh)
    partitioned = "*.after_spmd-partitioning.*.pb"
    try:
        lowered.compile(_PARTITIONING | {"xla_dump_to": str(dump)})
    except jax.errors.JaxRuntimeError:
        # The CPU has no code for some ops, such as a ragged dot, but finds that out later.
        if not any(dump.glob(partitioned)):
            raise
    return max(dump.glob(partitioned)).read_bytes()


def _serve(request: ShardedTrace, scratch: Path) -> dict[str, object]:
    program, function = request.program, None
    try:
        if request.mesh:
            jax.config.update("jax_num_cpu_devices", math.prod(request.mesh.values()))
        if isinstance(program, FileFunction | PickledFunction):
            function = load_function(program, request.label)
            calls = enumerate(pickle.loads(request.signature))
            protos = [_traced(function, args, request, scratch / f"dump{at}") for at, args in calls]
        else:
            protos = [_to_hlo(program.mlir if isinstance(program, LoweredModule) else program)]
        for number, proto in enumerate(protos):
            (scratch / HLO_FILE.format(number=number)).write_bytes(proto)
    except (Exception, SystemExit) as error:
        return {"error": explain(error, request, function)}
    return {"warnings": []}


def _to_hlo(module: str | bytes) -> bytes:
    # What `Lowered.compiler_ir("hlo")` calls. jax has no public way to it from a file.
    convert = import_module("jaxlib._jax").mlir.mlir_module_to_xla_computation
    return convert(module).as_serialized_hlo_module_proto()


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    reply = _serve(pickle.loads((folder / REQUEST_FILE).read_bytes()), folder)
    (folder / REPLY_FILE).write_text(json.dumps(reply))
    os._exit(0)  # do not wait for threads that the user's file started
