"""Tells what the steps are to come from, and reads it."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..basics.errors import InputError, LimitError
from ..basics.files import decode_text, read_bytes
from ..model import parse_steps
from .from_template import from_template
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
) -> DerivedSteps:
    is_file = isinstance(source, Path) or (isinstance(source, str) and Path(source).is_file())
    is_template = isinstance(source, str) and not is_file and re.fullmatch(r"[\w -]*", source)
    if args and (is_file or is_template):
        hint = f"; name a function in it, as in {source}:fn" if str(source).endswith(".py") else ""
        raise InputError(f"{source}: --args is for a function{hint}")
    if is_template:
        return from_template(str(source), variables, dtype, mask)
    if variables or dtype:
        raise InputError(
            "--set and --dtype are for a template; a function's shapes come from --args"
        )

    from ..ingest.hlo.proto import parse_hlo_proto
    from ..offline.tracing import trace_function
    from .to_steps import steps_of

    label = str(source)
    try:
        if is_file or (isinstance(source, str) and ":" not in source):
            module = _read_module(Path(label), time_limit_s)
        else:
            proto, label = trace_function(source, args, time_limit_s)
            module = parse_hlo_proto(proto)
    except LimitError as error:
        raise InputError(f"{label}: {error}") from None
    derived = steps_of(module, label, mask)
    derived.warnings += parse_steps(derived.document, label).warnings
    return derived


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
    text = decode_text(content).replace("\xa0", " ")
    if re.search(r"^\s*HloModule \S", text, re.M):
        return read_hlo_text(path)
    if start := re.search(r"^[ \t]*(#\w+ = |\"?(builtin\.)?module\b|func\.func )", text, re.M):
        # Blank lines for whatever stands above it, so that messages name the right line.
        mlir = "\n" * text.count("\n", 0, start.start()) + text[start.start() :]
        return parse_hlo_proto(convert_stablehlo(mlir, str(path), time_limit_s))
    try:
        return parse_hlo_proto(content)
    except LimitError:
        raise
    except ValueError:
        raise InputError(f"{path}: neither StableHLO, nor HLO as text or as a proto") from None
