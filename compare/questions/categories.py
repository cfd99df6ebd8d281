"""An op's category as XProf names it, and the kind of work that the category is."""

import json
from functools import cache
from pathlib import Path
from typing import Any

from ...basics.files import read_settings
from ..sources.xla.fusion import COLLECTIVES

ASYNC_ENDINGS = ("-start", "-update", "-done")


@cache
def _table() -> dict[str, Any]:
    return read_settings(Path(__file__).parents[1] / "tables" / "categories.toml")


def category_from_hlo(opcode: str, attributes: str, *, holds_dot: bool) -> str:
    """For a timeline that states none, and for a program that did not run."""
    if opcode == "fusion":
        kind: str = json.loads(attributes).get("kind", "")[1:].lower()
        return "convolution fusion" if holds_dot and kind == "output" else f"{kind} fusion".strip()
    named = (name for name, opcodes in _table()["opcodes"].items() if opcode in opcodes)
    return next(named, opcode)


@cache
def kind_of(category: str | None) -> str:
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
