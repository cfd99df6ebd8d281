"""A table. The page holds its first rows, and the script sorts, filters and pages all of them."""

from dataclasses import replace

from ...basics.terminal import Shortened, shortened
from ...basics.units import Quantity
from ...texts import text
from ..document import Table
from .markup import Markup, escaped, packed, tag

_PAGE_ROWS, _LONGEST_CELL = 25, 120


def plain_table(table: Table, most: int | None = None) -> Markup:
    def row(element: str, cells: list[str]) -> Markup:
        marked = (
            tag(element, cell, class_="number" * (at in table.numeric))
            for at, cell in enumerate(cells)
        )
        return tag("tr", marked)

    rows = (row("td", cells) for cells in table.rows[:most])
    hidden = len(table.rows) - len(table.rows[:most])
    return escaped(
        [
            tag("table", tag("thead", row("th", table.header)), tag("tbody", rows)),
            tag("p", text("chart.no-script", count=hidden), class_="dim") if hidden else None,
        ]
    )


def table_widget(table: Table) -> Markup:
    table = replace(table, rows=[[*map(_whole, row)] for row in table.rows])
    if not table.header:  # it only lines its rows up
        return tag("div", plain_table(table), class_="table")
    data = {
        "header": table.header,
        "numeric": sorted(table.numeric),
        "rows": table.rows,
        "values": [
            [_finite(cell.value) if isinstance(cell, Quantity) else None for cell in row]
            for row in table.rows
        ],
        "depths": table.depths,
        "totals": table.totals,
        "pageRows": _PAGE_ROWS,
    }
    widget = tag(
        "div", plain_table(table, _PAGE_ROWS), packed(data), class_="table", data_widget="table"
    )
    return escaped([table.title and tag("h2", table.title), widget])


def _whole(cell: str) -> str:
    return shortened(cell.whole, _LONGEST_CELL) if isinstance(cell, Shortened) else cell


def _finite(value: float) -> float | None:
    return float(value) if abs(value) < float("inf") else None
