"""Kernels that a library adds inside an operator, only to change its operands' layout."""

from collections.abc import Iterator

from ...model import Hardware
from ...texts import text
from ..case import CandidateFinding, Case, Facts, measured
from ..sources import Op


def layout_conversions(case: Case, hardware: Hardware, ops: list[Op]) -> Iterator[CandidateFinding]:
    for op in (op for op in ops if len(op.launches) > 1 and op.measured_ns):
        from ..platform_tables import table_of

        table = table_of("nvidia")
        converting = [each for each in op.launches if table.from_name(each)["converts_layout"]]
        if share := sum(launch.time_ns or 0 for launch in converting) / (op.measured_ns or 1):
            op_ns = case.op_times_ns.get(op, 0)
            time_ns = min(share, 1) * op_ns
            facts: Facts = {"time": measured(time_ns, "ns"), "op_time": case.time_of(op)}
            site = text("layout-conversion.site")
            yield CandidateFinding(
                "layout-conversion", [op], facts, after_ns=op_ns - time_ns, site=site
            )
