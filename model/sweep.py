"""The same steps on several devices and at several values of their variables."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import product

from ..basics.errors import InputError
from ..results import TheoryReport
from ..results.workload import Sweep, SweepRow
from .devices import Hardware
from .full_model import roofline_model
from .steps import Steps
from .variables import Variables, exact

MAX_ROWS = 500


def sweep(
    steps_at: Callable[[Variables], Steps],
    devices: Sequence[Hardware],
    values: Mapping[str, Sequence[float]],
    *,
    device_assumed: bool = False,
) -> Sweep:
    count = len(devices) * math.prod(map(len, values.values()))
    if not 0 < count <= MAX_ROWS:
        raise InputError(f"this sweep has {count:,} rows, where it can have 1 to {MAX_ROWS}")
    points = [dict(zip(values, map(exact, its), strict=True)) for its in product(*values.values())]
    checked = [steps_at(point) for point in points]
    rows: list[SweepRow] = []
    warnings: list[str] = []
    for hardware, (point, steps) in product(devices, zip(points, checked, strict=True)):
        report = roofline_model(steps, hardware)
        rows.append(_row(point, report))
        warnings += report.warnings
    return Sweep(device_assumed=device_assumed, rows=rows, warnings=list(dict.fromkeys(warnings)))


def _row(point: dict[str, float], report: TheoryReport) -> SweepRow:
    return SweepRow(
        device=report.device,
        variables=point,
        tokens_per_s=report.throughput.tokens_per_s if report.throughput else None,
        mfu_pct=report.throughput.mfu_pct if report.throughput else None,
        least_chips=report.memory.least_chips if report.memory else None,
        **report.theory.model_dump(include=set(SweepRow.model_fields)),
    )
