"""Finds an op's formula by its name, in the `[[op]]` entries of the tables beside this file.

An entry has `names`, which are globs in any letter case, and a `formula`, such as `xla.gemm`: a
function from a `Call` to its `Work`, in that module of this package. Its other keys are given to
the formula as attributes of the call.
"""

import fnmatch
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from ...basics.files import read_settings
from .work import Call, Work

TABLES = Path(__file__).parent / "tables"


class Entry(NamedTuple):
    names: re.Pattern[str]
    formula: str
    attributes: dict[str, Any]

    def function(self) -> Callable[[Call], Work | None]:
        module, _, name = self.formula.partition(".")
        return getattr(import_module(f"{__package__}.{module}"), name)


def any_of(globs: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, globs)), re.IGNORECASE)


@cache
def entries() -> list[Entry]:
    tables = map(read_settings, sorted(TABLES.glob("*.toml")))
    rows = [row for table in tables for row in table.get("op", ())]
    return [Entry(any_of(row.pop("names")), row.pop("formula"), row) for row in rows]


@lru_cache(maxsize=1 << 12)
def _entries_for(name: str) -> list[Entry]:
    """PyTorch's `add_` is `add` in place."""
    spellings = {name, name.removesuffix("_")}
    return [entry for entry in entries() if any(map(entry.names.match, spellings))]


def work_of(call: Call) -> Work | None:
    """From the first entry whose name and shapes fit. None where the op is not known."""
    for entry in _entries_for(call.name):
        try:
            work = entry.function()(
                replace(call, attributes={**entry.attributes, **call.attributes})
            )
        except (LookupError, ValueError, TypeError, ArithmeticError):
            continue  # another version of the op, with other operands
        if work:
            return work
    return None
