"""What a kind of result looks like. Each report's module registers its own."""

from collections.abc import Iterable
from functools import singledispatch
from importlib import import_module
from types import ModuleType

from .document import Block
from .rows import Rows, rows_blocks


@singledispatch
def blocks_of(result: object, *, complete: bool) -> Iterable[Block]:
    """For a terminal and for Markdown. Unless `complete`, small rows are folded away."""
    raise TypeError(f"{type(result).__name__} is not a result")


@singledispatch
def table_of(result: object) -> Rows | None:
    """For CSV. None where the result is no one table."""
    return result if isinstance(result, Rows) else None


blocks_of.register(Rows, rows_blocks)


def load_report(result: object) -> ModuleType:
    """The module that the result names, which registers its report. All of them take 0.1 s."""
    return import_module("." + getattr(result, "REPORT", "rows"), __package__)
