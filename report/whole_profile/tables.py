"""A report's tables: the columns that people are shown, and all of them for CSV and JSON."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...basics.units import UNKNOWN, format_quantity, total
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
    rows: Callable[[Sequence[Any]], Sequence[Any]] = lambda rows: rows
    """Those that people are shown, in their order."""
    if_any: tuple[str, ...] = ()
    """Columns that are left out where they are all 0."""
    rest: Callable[[Any], tuple[str, dict[str, float]] | None] = lambda report: None
    """A last row that makes the table add up to the headline: its label, and its fields."""


def in_the_step(field: str) -> Callable[[Sequence[Any]], Sequence[Any]]:
    """The rows that have a part of the step in `field`, the largest first."""

    def chosen(rows: Sequence[Any]) -> Sequence[Any]:
        own = [row for row in rows if getattr(row, field) is not None]
        return sorted(own, key=lambda row: -getattr(row, field))

    return chosen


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
    name = UNKNOWN if value is None else value if isinstance(value, str) else str(value)
    return name if complete or not isinstance(column, str) else short(name)


def table(report: ProfileReport, name: str, most: int | None) -> Iterator[Table]:
    """Nothing where it has no rows. `most` is None for all of them."""
    layout: Layout = load_report(report).LAYOUTS[name]
    rows = layout.rows(getattr(report, name))
    if not rows:
        return
    shown = rows if most is None else layout.kept(rows, most + (len(rows) == most + 1))
    # A column of figures that are all unknown is left out.
    named = {
        key: column
        for at, (key, column) in enumerate(layout.columns.items())
        if not at
        or not isinstance(column, str)
        or any(getattr(r, column) not in (None, *[0] * (key in layout.if_any)) for r in shown)
    }
    columns = list(named.values())
    cells = [[_cell(column, row, complete=most is None) for column in columns] for row in shown]
    depths = [row.depth for row in shown if hasattr(row, "depth")]
    last_rows: list[tuple[str, Mapping[str, float | None]]] = []
    if hidden := len(rows) - len(shown):
        sums = {f: total(getattr(row, f) for row in rows[len(shown) :]) for f in layout.sums}
        last_rows.append((text("report.more-rows", count=hidden), sums))
    last_rows += filter(None, [layout.rest(report)])
    for label, sums in last_rows:
        tail = (
            _figure(c, sums[c]) if isinstance(c, str) and c in sums else "" for c in columns[1:]
        )
        cells.append([label, *tail])
    numeric = {
        at
        for at, column in enumerate(columns)
        if isinstance(column, str)
        and not any(isinstance(getattr(r, column), str | bool) for r in shown)
    }
    header = [text(f"table.{key}") for key in named]
    heading = text(f"titles.{report.REPORT.rpartition('.')[2]}-{name}")
    depths += [0] * len(last_rows) * bool(depths)
    yield Table(header, cells, numeric, heading, depths, len(last_rows))


def tables(
    report: ProfileReport, shown: Mapping[str, int], *, complete: bool, but: str = ""
) -> Iterator[Block]:
    """`shown` has the most rows of each table of the short report. No table is shown twice."""
    seen: list[list[list[str]]] = []
    for name in [name for name in report.tables() if name != but] if complete else shown:
        for block in table(report, name, None if complete else shown[name]):
            if block.rows not in seen:
                seen.append(block.rows)
                yield block


def title(report: ProfileReport, question: str, *parts: str | None) -> Title:
    filters: dict[str, str] = getattr(report, "filters", {})
    chosen = (f"--{name} {value}" for name, value in filters.items())
    partial = text("report.partial") if report.partial else None
    return Title(" · ".join(filter(None, (report.name, question, *parts, *chosen, partial))))


def closing(report: ProfileReport, *, complete: bool) -> Iterator[Block]:
    if report.missing_inputs:
        yield Bullets(text("report.sharpen"), report.missing_inputs)
    # The rows of `steps` are made only where they are shown.
    has_steps = getattr(report, "step_summary", None) is not None
    names = [
        name.removeprefix("by_")
        for name in report.tables()
        if getattr(report, name) or (name == "steps" and has_steps)
    ]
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
    if blocks := list(table(chosen.report, chosen.name, None if complete else _ROWS_OF_ONE_TABLE)):
        yield from blocks
    else:
        yield Paragraph([text("table.empty"), *chosen.report.missing_inputs])
