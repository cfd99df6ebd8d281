"""A report's tables: the columns that people are shown, and all of them for CSV and JSON."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ...basics.units import UNKNOWN, format_quantity
from ...results.whole_profile import ProfileReport
from ...texts import text
from ..cells import share, short
from ..dispatch import blocks_of, load_report, table_of
from ..document import Block, Bullets, Paragraph, Table, Title
from ..rows import Rows

Cell = Callable[[Any], object]
_ROWS_OF_ONE_TABLE = 40
_UNITS = {"_ns": "ns", "_bytes": "bytes", "_per_s": "bytes/s", "flops": "flops"}


@dataclass
class Layout:
    """Columns by their key in the catalogue. Each is a field's name, or a function of the row."""

    columns: dict[str, str | Cell]
    sums: tuple[str, ...] = ()
    """Fields that the row of folded rows adds up, so that the table still does."""
    kept: Callable[[Sequence[Any], int], Sequence[Any]] = lambda rows, most: rows[:most]


def _figure(field: str, value: Any) -> str:
    if field.endswith("_pct"):
        return share(value)
    return format_quantity(value, next((u for end, u in _UNITS.items() if field.endswith(end)), ""))


def _cell(column: str | Cell, row: object, *, complete: bool) -> str:
    value = getattr(row, column) if isinstance(column, str) else column(row)
    if isinstance(value, bool):
        return text("table.yes" if value else "table.no")
    if isinstance(value, int | float):
        return _figure(column, value) if isinstance(column, str) else str(value)
    name = UNKNOWN if value is None else str(value)
    return name if complete or not isinstance(column, str) else short(name)


def table(report: ProfileReport, name: str, most: int | None) -> Iterator[Block]:
    """Nothing where it has no rows. `most` is None for all of them."""
    layout: Layout = load_report(report).LAYOUTS[name]
    rows = getattr(report, name)
    if not rows:
        return
    shown = rows if most is None else layout.kept(rows, most + (len(rows) == most + 1))
    # A column of figures that are all unknown is left out.
    named = {
        key: column
        for at, (key, column) in enumerate(layout.columns.items())
        if not at
        or not isinstance(column, str)
        or any(getattr(r, column) is not None for r in shown)
    }
    columns = list(named.values())
    cells = [[_cell(column, row, complete=most is None) for column in columns] for row in shown]
    if hidden := len(rows) - len(shown):
        rest = rows[len(shown) :]
        known = {f: [v for row in rest if (v := getattr(row, f)) is not None] for f in layout.sums}
        sums = {f: _figure(f, sum(values) if values else None) for f, values in known.items()}
        tail = (sums.get(column, "") if isinstance(column, str) else "" for column in columns[1:])
        cells.append([text("report.more-rows", count=hidden), *tail])
    numeric = {
        at
        for at, column in enumerate(columns)
        if isinstance(column, str)
        and not any(isinstance(getattr(r, column), str | bool) for r in shown)
    }
    yield Table([text(f"table.{key}") for key in named], cells, numeric)


def title(report: ProfileReport, question: str, *parts: str | None) -> Title:
    filters: dict[str, str] = getattr(report, "filters", {})
    chosen = (f"--{name} {value}" for name, value in filters.items())
    partial = text("report.partial") if report.partial else None
    return Title(" · ".join(filter(None, (report.name, question, *parts, *chosen, partial))))


def closing(report: ProfileReport, *, complete: bool) -> Iterator[Block]:
    if report.missing_inputs:
        yield Bullets(text("report.sharpen"), report.missing_inputs)
    names = [name.removeprefix("by_") for name in report.tables() if getattr(report, name)]
    if names and not complete:
        yield Paragraph([text("table.others", names=", ".join(names))], "dim")


@dataclass
class OneTable(Rows):
    report: ProfileReport
    name: str

    @property
    def warnings(self) -> list[str]:
        return self.report.warnings


@table_of.register
def _main_table(report: ProfileReport) -> Rows:
    return one_table(report, None)


def one_table(report: ProfileReport, spelling: str | None) -> OneTable:
    """For `render`, in any format."""
    name = report.table_name(spelling)
    columns = list(report.tables()[name].model_fields)
    rows = [[getattr(row, column) for column in columns] for row in getattr(report, name)]
    return OneTable(columns, rows, report, name)


@blocks_of.register
def _one_table_blocks(chosen: OneTable, *, complete: bool) -> Iterator[Block]:
    if chosen.rows:
        yield from table(chosen.report, chosen.name, None if complete else _ROWS_OF_ONE_TABLE)
    else:
        yield Paragraph([text("table.empty"), *chosen.report.missing_inputs])
