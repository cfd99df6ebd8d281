"""An op's category as XProf names it, and the kind of work that the category is."""

from functools import cache
from pathlib import Path
from typing import Any

from ...basics.files import read_settings
from ..sources import Op, OpKind
from ..sources.scopes import stem_of
from ..sources.xla.fusion import COLLECTIVES
from ..sources.xla.walk import ASYNC_ENDINGS, CONTAINERS

_KINDS = {
    OpKind.MATMUL: "compute",
    OpKind.VECTOR: "compute",
    OpKind.KERNEL: "compute",
    OpKind.MOVEMENT: "movement",
    OpKind.TRANSFER: "movement",
    OpKind.HOST_TRANSFER: "input",
}


@cache
def _table() -> dict[str, Any]:
    return read_settings(Path(__file__).parents[1] / "tables" / "categories.toml")


def category_of(op: Op) -> str | None:
    """For a timeline that states none, and for a program that did not run."""
    if op.launches and op.name == op.launches[0].name and op.launches[0].family:
        return op.operator or op.launches[0].family  # an export's
    if op.opcode == "fusion":
        kind = op.fusion_kind[1:].lower()
        return "convolution fusion" if op.dots and kind == "output" else f"{kind} fusion".strip()
    if not op.opcode:
        return stem_of(op.name) if stem_of(op.name) in CONTAINERS else None
    named = (name for name, opcodes in _table()["opcodes"].items() if op.opcode in opcodes)
    return next(named, op.opcode)


def kind_of(category: str | None, op: Op | None) -> str:
    """The category decides, as in XProf, but for collectives, which may hide in any op."""
    if op and op.kind is OpKind.COLLECTIVE:
        return "communication"
    kind = _kind_of_category(category)
    if op and (kind == "unknown" or (kind == "communication" and op.kind.computes)):
        return _KINDS.get(op.kind, "unknown")
    return kind


def family_of(kind: str, op: Op | None) -> str:
    """The cost library's word for its work, else its kind."""
    if kind == "communication":
        return "collective"
    if op and op.kind is OpKind.HOST_TRANSFER:
        return "input"
    if op is None or kind in ("input", "container"):
        return kind
    if op.family:
        return str(op.family)
    return "matmul" if op.kind is OpKind.MATMUL else "kernel" if op.kind is OpKind.KERNEL else kind


@cache
def _kind_of_category(category: str | None) -> str:
    if not category:
        return "unknown"
    if category.startswith(COLLECTIVES):
        return "communication"
    for kind, categories in _table()["kinds"].items():
        if category in categories:
            return kind
    if category.endswith(ASYNC_ENDINGS):
        return "movement"
    return "compute" if "fusion" in category or "convolution" in category else "unknown"
