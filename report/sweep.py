"""A sweep of the model, as one table."""

from collections.abc import Callable, Iterator

from ..basics.units import UNKNOWN, format_bytes, format_count, format_time
from ..results.workload import Sweep, SweepRow
from ..texts import text
from .cells import share
from .dispatch import blocks_of, table_of
from .document import Block, Paragraph, Table
from .rows import Rows


def _fits(row: SweepRow) -> str:
    if row.fits is None:
        return UNKNOWN
    return text("sweep.yes") if row.fits else text("sweep.no", chips=row.least_chips)


_COLUMNS: dict[str, Callable[[SweepRow], str]] = {
    "attainable": lambda row: format_time(row.attainable_time_ns),
    "ideal": lambda row: format_time(row.min_time_ns),
    "bound": lambda row: row.min_time_bound or UNKNOWN,
    "tokens": lambda row: format_count(row.tokens_per_s),
    "mfu": lambda row: share(row.mfu_pct),
    "sent": lambda row: format_bytes(row.link_bytes or None),
    "memory": lambda row: format_bytes(row.memory_bytes),
    "fits": _fits,
}
_FOLDED = ("bound", "sent")
_OF_BYTES = ("sent", "memory", "fits")
_MOST_COLUMNS = 9
"""More do not fit in 80 characters, so the bytes then get a table of their own."""


@blocks_of.register
def sweep_blocks(sweep: Sweep, *, complete: bool = False) -> Iterator[Block]:
    """A column with nothing known in it is left out, and so is a variable that does not vary."""
    rows = sweep.rows
    columns = [(text("sweep.device"), [row.device for row in rows])]
    fixed: list[str] = []
    for name in rows[0].variables:
        values = [str(row.variables[name]) for row in rows]
        if len(set(values)) > 1:
            columns.append((name, values))
        else:
            fixed.append(f"{name}={values[0]}")
    figures = {
        key: (text(f"sweep.{key}"), cells)
        for key, cell in _COLUMNS.items()
        if set(cells := [*map(cell, rows)]) != {UNKNOWN} and (complete or key not in _FOLDED)
    }
    if fixed:
        yield Paragraph([", ".join(fixed)])
    apart = _OF_BYTES if len(columns) + len(figures) > _MOST_COLUMNS else ()
    for is_apart in (False, True) if apart else (False,):
        chosen = [column for key, column in figures.items() if (key in apart) == is_apart]
        header, cells_by_column = zip(*columns, *chosen, strict=True)
        lines = [list(line) for line in zip(*cells_by_column, strict=True)]
        yield Table(list(header), lines, set(range(1, len(header))))
    notes = [text("expected.meaning"), text("sweep.per-device")]
    if any(row.fits is False for row in rows):
        notes.append(text("sweep.least-chips"))
    if sweep.device_assumed:
        notes.append(text("report.assumed", device=rows[0].device))
    yield Paragraph(notes, "dim")


@table_of.register
def sweep_rows(sweep: Sweep) -> Rows:
    flat = [row.flat() for row in sweep.rows]
    return Rows(list(flat[0]), [list(row.values()) for row in flat])
