"""Nsight Systems: its SQLite export, or the tables of `nsys stats` as CSV or as text."""

import math
import re
from pathlib import Path

from ....basics.units import total
from ...exports.export import Export, Kind
from ...exports.formats import as_words
from ...exports.grouping import Files
from ...exports.table import Line, Row, Table, aligned_tables, read_lines
from . import NSYS_SUMMARY, NSYS_TRACE, kind_of_kernel, launch_shape
from .nsys_sqlite import read_sqlite

_HEADER = f"{NSYS_TRACE}|{NSYS_SUMMARY}"
_SIZES = ("grdx", "grdy", "grdz", "blkx", "blky", "blkz")


def read(files: Files) -> Export:
    if files.lead.format.kind == "nsys-sqlite":
        return read_sqlite(files.lead.path)
    export = Export("gpu")
    paths = files.paths("nsys-trace", "nsys-kernels", "nsys-summary")
    tables = [table for path in paths for table in _tables(path, export)]
    if trace := next((table for table in tables if table.has("grdx")), None):
        for row in trace.rows:
            _add_launch(export, row)
    device = next(iter(export.devices), "0")
    for table in (table for table in tables if not table.has("grdx")):
        known = {task.name for task in export.tasks.values()}  # the reports repeat each other
        for row in table.rows:
            name, kind = row.text("name", "operation"), _kind_of(row)
            if name and name not in known and (kind == "host" or not trace):
                shape = launch_shape(row.text("gridxyz"), row.text("blockxyz"))
                export.task(name, device, kind, shape=shape).launch(
                    row.duration_ns("total_time"),
                    _copy_metrics(name) if kind == "transfer" else None,
                    count=row.count("instances", "num_calls", "count", "operations"),
                )
    return export


def _tables(path: Path, export: Export) -> list[Table]:
    """One file can hold several reports, one below the other."""
    if not (tables := list(aligned_tables(path))):
        lines, numbers = read_lines(path, _HEADER, export)
        sections: list[list[Line]] = []
        for number, cells in lines:
            if not sections or _is_header(cells):
                sections.append([])
            sections[-1].append((number, cells))
        tables = [Table(path, header[1], rows, numbers) for header, *rows in sections]
    return [table for table in tables if re.search(_HEADER, as_words(" ".join(table.titles)))]


def _is_header(cells: list[str]) -> bool:
    return (
        not any(cell[:1].isdigit() for cell in cells)
        and sum(cell.endswith(")") for cell in cells) > 1
    )


def _kind_of(row: Row) -> Kind:
    name = row.text("name", "operation")
    if row.table.has("num_calls") or row.text("category").upper() == "CUDA_API":
        return "host"
    return "transfer" if name.lower().startswith("[cuda ") else kind_of_kernel(name)


def _copy_metrics(name: str) -> dict[str, float | None]:
    return {"crosses_host": bool(re.search(r"(?i)host|\bHto|toH\b", name))}


def _add_launch(export: Export, row: Row) -> None:
    if not (name := row.text("name")):
        return
    chip, _, index = row.text("device").removesuffix(")").rpartition(" (")
    device, kind = index or "0", _kind_of(row)
    sizes = [row.count(key) for key in _SIZES] if row.text("grdx") else []
    shape = "{}×{}×{} / {}×{}×{}".format(*sizes) if sizes else ""
    task = export.task(name, device, kind, shape=shape)
    metrics: dict[str, float | None] = {}
    if kind == "transfer":
        memories = f"{row.text('srcmemkd')} {row.text('dstmemkd')}".lower()
        metrics = _copy_metrics(name) | {"pageable": "pageable" in memories}
        metrics["moved_bytes"] = row.number("bytes", of="bytes")
    elif shape and not task.launches:
        export.device(device).chip = chip or None
        metrics = {
            "grid_blocks": math.prod(sizes[:3]),
            "block_threads": math.prod(sizes[3:]),
            "registers_per_thread": row.number("reg_trd"),
            "shared_bytes": total(row.number(key, of="bytes") for key in ("stcsmem", "dymsmem")),
        }
    task.launch(row.duration_ns("duration"), metrics, start_ns=row.instant_ns("start"))
