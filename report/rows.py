"""The rows of a query, as a table, JSON or CSV."""

import csv
import json
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from io import StringIO
from typing import Any, cast

from ..basics.terminal import printable
from ..basics.units import quantity
from ..results.base import Result
from ..texts import text
from .document import Block, Paragraph, Table

_ROWS_SHOWN = 200
_MAX_CELL_LENGTH = 200
_FORMULA_SIGNS = tuple(
    "=+-@\t\r\uff1d\uff0b\uff0d\uff20"
)  # the last four are their full-width forms


@dataclass
class Rows:
    columns: list[str]
    rows: list[list[Any]]


def rows_of(kind: type[Result], results: Iterable[Result]) -> Rows:
    return Rows([*kind.model_fields], [[*result.model_dump().values()] for result in results])


def _plain(value: Any) -> Any:
    """As JSON can hold it. DuckDB sums integers into decimals."""
    match value:
        case Decimal():
            return int(value) if value == value.to_integral_value() else float(value)
        case float():
            return value if math.isfinite(value) else None
        case bytes():
            return value.hex()
        case dict():
            return {key: _plain(item) for key, item in cast(dict[str, Any], value).items()}
        case list() | tuple():
            return [_plain(item) for item in cast(list[Any], value)]
        case _:
            return value if value is None or isinstance(value, int | str) else str(value)


def _cell(value: Any) -> str:
    value = _plain(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def rows_to_json(table: Rows) -> str:
    objects = [dict(zip(table.columns, map(_plain, row), strict=True)) for row in table.rows]
    return json.dumps(objects, indent=2) + "\n"


def rows_to_csv(table: Rows) -> str:
    def cell(value: Any) -> str:
        # A spreadsheet would run such text as a formula.
        is_formula = isinstance(value, str) and value.lstrip(" \n").startswith(_FORMULA_SIGNS)
        # CSV is printed to terminals too. Its quotes can hold a line break or a tab.
        shown = re.sub(r"[^\n\t]+", lambda part: printable(part[0]), _cell(value))
        return "" if _plain(value) is None else "'" * is_formula + shown

    output = StringIO()
    lines = ([*map(cell, row)] for row in (table.columns, *table.rows))
    csv.writer(output, lineterminator="\n").writerows(lines)
    return output.getvalue()


def rows_blocks(table: Rows, *, complete: bool) -> Iterator[Block]:
    def cell(value: Any) -> str:
        if isinstance(value, float):
            return quantity(f"{value:,.1f}" if abs(value) >= 100 else f"{value:.4g}", value)
        shown = "NULL" if value is None else _cell(value)
        return (
            shown if complete or len(shown) <= _MAX_CELL_LENGTH else shown[:_MAX_CELL_LENGTH] + "…"
        )

    rows = table.rows if complete else table.rows[:_ROWS_SHOWN]
    numeric = {
        at for row in rows for at, v in enumerate(row) if isinstance(v, int | float | Decimal)
    }
    yield Table(table.columns, [[*map(cell, row)] for row in rows], numeric)
    if hidden := len(table.rows) - len(rows):
        yield Paragraph([text("report.hidden-rows", count=hidden)], "dim")
