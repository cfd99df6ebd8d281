"""A table of a PTO kernel's stage ratios, with a row for each shape."""

import math
import re

from ....basics.units import total
from ...exports.export import Export
from ...exports.grouping import Files
from ...exports.quantities import parse_unit
from ...exports.table import Row, read_table
from . import STAGES

_STAGES = {
    "load_pct": ("tload",),
    "transform_pct": ("textract", "tmov", "ttrans"),
    "matmul_pct": ("tmatmul",),
    "vector_pct": ("vector", "vec"),
    "store_pct": ("tstore",),
}


def read(files: Files) -> Export:
    export = Export("npu")
    table = read_table(files.lead.path, STAGES, export)
    columns = {
        name: [key for key in table.keys if set(stages) & set(key.split("_"))]
        for name, stages in _STAGES.items()
    }
    keys = [key for its in columns.values() for key in its]
    # Some stage of a kernel is always busy for more than 1 % of the time.
    are_fractions = all((row.percent(key) or 0) <= 1 for row in table.rows for key in keys)
    share = Row.fraction_as_percent if are_fractions else Row.percent
    time_key = next(
        (key for key in table.keys if re.search(r"(^|_)(time|duration|latency)", key)), ""
    )
    ending = time_key.rpartition("_")[2]
    for number, row in enumerate(table.rows, start=1):
        shares = {
            name: total(share(row, key) for key in its) if its else 0
            for name, its in columns.items()
        }
        if shares["load_pct"] is None:
            continue
        sizes = [round(size) for key in "mkn" if (size := row.number(key))]
        shape = "×".join(map(str, sizes)) or row.text("shape", "parameter")
        family = row.text("kernel", "name", "op") or "kernel"
        task = export.task(f"{family} {shape or number}", shape=shape)
        task.family = family
        task.launch(
            row.duration_ns(time_key, default=ending if parse_unit(ending) else "")
            if time_key
            else None,
            shares | {"flops": 2 * math.prod(sizes) if len(sizes) == 3 else None},
        )
    return export
