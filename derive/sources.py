"""Tells what the steps are to come from, and reads it."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..basics.errors import InputError, LimitError
from ..basics.files import decode_text, read_bytes
from ..basics.mesh import parse_mesh
from ..model import parse_steps
from ..texts import text
from .from_template import checked_mask, from_template
from .steps_text import DerivedSteps

if TYPE_CHECKING:
    from ..ingest.hlo.module import Module

MAX_MODULE_BYTES = 256 << 20


def derive(
    source: object,
    args: Sequence[object],
    variables: Mapping[str, float],
    dtype: str | None,
    time_limit_s: float,
    *,
    mask: str | None = None,
    mesh: str | Mapping[str, int] | None = None,
    phase: str | None = None,
) -> DerivedSteps:
    is_file = isinstance(source, Path) or (isinstance(source, str) and Path(source).is_file())
    axes = parse_mesh(mesh) if mesh else {}
    if args and (is_file or is_template(source)):
        hint = f"; name a function in it, as in {source}:fn" if str(source).endswith(".py") else ""
        raise InputError(f"{source}: --args is for a function{hint}")
    if is_template(source):
        return from_template(str(source), variables, dtype, mask, axes, phase)
    if dtype:
        raise InputError("--dtype is for a template; a function's dtypes come from --args")
    if mask:
        mask = checked_mask(mask, variables)

    from .to_steps import steps_of

    label = str(source)
    try:
        if is_file or (isinstance(source, str) and ":" not in source):
            module = _read_module(Path(label), time_limit_s)
            if variables or axes:
                raise InputError(f"{label}: its sizes are fixed, so it takes no --set or --mesh")
            derived = steps_of(module, label, mask)
        else:
            derived, label = _from_function(source, args, variables, axes, mask, time_limit_s)
    except LimitError as error:
        raise InputError(f"{label}: {error}") from None
    derived.warnings += parse_steps(derived.document, label).warnings
    return derived


def is_template(source: object) -> bool:
    is_name = isinstance(source, str) and re.fullmatch(r"[\w -]*", source)
    return bool(is_name) and not Path(str(source)).is_file()


def _from_function(
    function: object,
    args: Sequence[object],
    variables: Mapping[str, float],
    mesh: Mapping[str, int],
    mask: str | None,
    time_limit_s: float,
) -> tuple[DerivedSteps, str]:
    from ..ingest.hlo.proto import parse_hlo_proto
    from ..offline.tracing import trace_calls
    from .named_sizes import sizes_to_trace, with_sizes, with_variables
    from .to_steps import steps_of

    traced = sizes_to_trace(args, variables)
    calls = [with_sizes(args, sizes, set()) for sizes in traced]
    try:
        protos, label = trace_calls(function, calls, mesh, time_limit_s)
    except InputError as error:
        hint = " (It is also traced with each named size doubled.)" if variables else ""
        raise InputError(f"{error}{hint}") from None
    versions = [steps_of(parse_hlo_proto(proto), label, mask) for proto in protos]
    if variables:
        documents = [version.document for version in versions]
        versions[0].document = with_variables(documents, traced, variables, label)
    if math.prod(mesh.values()) > 1 and all(isinstance(a, str) and "@" not in a for a in args):
        versions[0].warnings.append(text("derive.nothing-split", axis=next(iter(mesh))))
    return versions[0], label


def _read_module(path: Path, time_limit_s: float) -> "Module":
    from ..ingest.hlo.mlir_bytecode import MAGIC
    from ..ingest.hlo.proto import parse_hlo_proto
    from ..ingest.hlo.text import read_hlo_text
    from ..offline.tracing import convert_stablehlo

    if path.suffix == ".py":
        raise InputError(f"{path}: name a function in it, as in {path}:fn")
    content = read_bytes(path, MAX_MODULE_BYTES)
    if content.startswith(MAGIC):
        return parse_hlo_proto(convert_stablehlo(content, str(path), time_limit_s))
    source = decode_text(content).replace("\xa0", " ")
    if re.search(r"^\s*HloModule \S", source, re.M):
        return read_hlo_text(path)
    if start := re.search(r"^[ \t]*(#\w+ = |\"?(builtin\.)?module\b|func\.func )", source, re.M):
        # Blank lines for whatever stands above it, so that messages name the right line.
        mlir = "\n" * source.count("\n", 0, start.start()) + source[start.start() :]
        return parse_hlo_proto(convert_stablehlo(mlir, str(path), time_limit_s))
    try:
        return parse_hlo_proto(content)
    except LimitError:
        raise
    except ValueError:
        raise InputError(f"{path}: neither StableHLO, nor HLO as text or as a proto") from None
