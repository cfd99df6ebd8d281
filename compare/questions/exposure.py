"""A step's exposed communication, shared out among its collectives and shown for each device."""

from ...basics.units import ratio, total
from ...results.comm import Collective, CommReport, Overlap
from ...results.whole_profile import TypicalStep
from ..sources import Op
from ..utilization import exposed_communication
from .priced_step import OpKey, PricedStep
from .run_selection import RunSelection, among
from .steps import Steps

_OVERLAP = ("duration_ns", "compute_ns", "in_flight_ns", "hidden_ns", "exposed_ns", "barrier_ns")
_EXPOSED = f"""
    SELECT host, device, sum(coalesce(time_per_step_ns, self_time_per_execution_ns)) AS exposed_ns
    FROM _stored.ops WHERE run_id = ? AND {among("concat(program_id, ' ', name)")} GROUP BY ALL
"""


def share_out(step: PricedStep, collectives: dict[OpKey, Collective]) -> None:
    """Each gets the time of its own ops: the collective, or its start and its done."""
    by_op = {(key[0], item.done_op): item for key, item in collectives.items()} | collectives

    def collective_of(op: Op) -> Collective | None:
        program_id, name = step.key_of(op)
        # In an export, one kernel may do several kinds of collective.
        kinds = (f"{op.collective} of {op.group_size}", op.collective)
        names = (*(f"{name} [{kind}]" for kind in kinds), name)
        return next((by_op[program_id, n] for n in names if (program_id, n) in by_op), None)

    exposed_ns = exposed_communication(step.case)
    for op in (op for op in step.case.program.ops if op.runs):
        if item := collective_of(op):
            item.step_exposed_ns = total((item.step_exposed_ns, exposed_ns.get(op)))
            if step.key_of(op)[1] != item.done_op:
                item.step_occurrences = total((item.step_occurrences, op.runs))


def share_out_steps(step: TypicalStep, collectives: list[Collective], steps: Steps) -> None:
    """For `--step`. Collectives in flight together share a moment by their own exposed times."""
    own_ns = total(item.total_exposed_ns for item in collectives)
    count = steps.select("count(*) AS steps")[0]["steps"]
    for item in collectives:
        item.step_occurrences = ratio(item.occurrences, count)
        item.step_exposed_ns = ratio(
            item.total_exposed_ns, own_ns or 1, step.exposed_communication_ns or 0
        )


def add_overlap(report: CommReport, run: RunSelection, step: PricedStep) -> None:
    steps, typical = step.steps, "avg" if run.step_range else "median"

    def overlaps(keys: str, condition: str) -> list[Overlap]:
        times = ", ".join(f"{typical}({name}) AS {name}" for name in _OVERLAP)
        share = f"100 * {typical}(hidden_ns) / nullif({typical}(in_flight_ns), 0) AS overlap_pct"
        rows = steps.select(
            f"{keys}, {times}, {share}", f"WHERE {condition} GROUP BY ALL ORDER BY ALL"
        )
        return [Overlap(**row) for row in rows if row["duration_ns"] is not None]

    report.step_summary = steps.summary
    report.devices = overlaps("host, device", "counted")
    report.steps = overlaps("step, host, device", "true") if run.list_steps else []
    rows = step.asked_steps.values() or run.store.rows(_EXPOSED, run.run_id, step.collectives)
    exposed_ns = {(row["host"], row["device"]): row["exposed_ns"] or 0 for row in rows}
    for row in report.devices:
        row.exposed_ns = exposed_ns.get((row.host, row.device), row.exposed_ns)
        if (row.host, row.device) == step.case.found.place and report.step:
            row.exposed_ns = report.step.exposed_communication_ns or 0
            report.overlap = row
