"""The model's own table: its limits, which steps fuse, and when it gives which advice."""

from functools import cache
from pathlib import Path
from typing import Any

from ..basics.files import read_settings


@cache
def theory_table() -> dict[str, Any]:
    return read_settings(Path(__file__).parent / "tables" / "theory.toml")


def limit(name: str) -> float:
    return theory_table()["limits"][name]
