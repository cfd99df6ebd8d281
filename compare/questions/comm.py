"""What the devices send each other, how fast, and how much of it compute hides."""

import math
from collections.abc import Iterator, Mapping

from ...basics.metrics import short_kernel_name
from ...basics.units import NS_PER_S, ratio, total
from ...model.costs import ring_factor
from ...results.comm import Collective, CollectiveGroup, CommReport
from ...store import Row
from ...texts import first_few, text
from ..sources.selection import StoredProgram
from ..sources.stragglers import find_straggler
from ..utilization import exposed_communication
from .axes import Axes, FoundAxis, stored_mesh
from .compute import sparsecore_ops
from .exposure import add_overlap, share_out, share_out_steps
from .mesh_spec import MeshSpec
from .priced_step import OpKey, PricedStep
from .run_selection import RunSelection, grouped
from .steps import Steps

_TIMES = """
    SELECT program_id, op, sum(occurrences)::DOUBLE AS occurrences,
        sum(in_flight_ns) AS in_flight_ns, sum(in_flight_ns - hidden_ns) AS exposed_ns
    FROM _stored.all_collective_times
"""
_RATES = ("in_flight_ns", "bus_bytes_per_s", "utilization_pct")
_MAX_GROUP_SHOWN = 64


def comm(run: RunSelection, mesh: Mapping[str, int] | None, spec: MeshSpec | None) -> CommReport:
    rows = run.rows("collectives", "ORDER BY row_number() OVER ()")  # older stores have no rowid
    talking = [program for program in run.programs if any(_is_of(r, program) for r in rows)]
    step, notes = PricedStep(run, run.filters.module), list[str]()
    if talking and talking[0] is not run.programs[0] and not exposed_communication(step.case):
        step = PricedStep(run, talking[0].label)
        notes.append(text("comm.other-program", module=talking[0].label))
    steps = step.steps
    report = CommReport(
        device=run.device.hardware and run.device.hardware.name,
        filters=run.filters.given,
        time_source="measured" if run.is_timed else "model",
        step=step.figures(),
        straggler=step.case.found.straggler,
        sparsecore=sparsecore_ops(run),
    )
    times, typical = _measured(run, steps), _in_the_step(run, step, steps)
    all_groups = run.rows("replica_groups")
    offloading = {op.started_by for op in report.sparsecore}
    items: dict[OpKey, Collective] = {}
    for candidate in talking:
        own = [row for row in rows if _is_of(row, candidate)]
        groups = [row for row in all_groups if row["module_id"] == own[0]["module_id"]]
        axes = Axes(
            dict(mesh or stored_mesh(run.store, run.run_id, own[0]["module_id"])),
            device_count(candidate, groups)
            or _stated_count(mesh, spec)
            or len(run.all_places)
            or None,
            spec or MeshSpec(),
            run.comparable_hardware,
        )
        found = {row["groups_id"]: (row["members"], axes.of(row)) for row in groups}
        estimates = {} if run.is_timed else _estimated(step, candidate, own)
        for row in own:
            key: OpKey = row["program_id"], row["op"]
            timed = times.get(key) or estimates.get(row["op"])
            if timed or not run.is_timed or not run.filters.given.keys() - {"module", "scope"}:
                members, axis = found.get(row["groups_id"]) or (
                    None,
                    axes.of_size(row["group_size"]),
                )
                size = row["group_size"] or (axes.devices if members == [] else None)
                described = row | {"module": candidate.label, "group_size": size}
                if row["op"] in offloading:
                    described["core"] = "SparseCore"
                item = _collective(described, members, axis, timed)
                own_times = typical.get(key)
                rates = _collective(described, members, axis, own_times)
                item = item.model_copy(update={f"step_{n}": getattr(rates, n) for n in _RATES})
                items[key] = item
                report.collectives.append(item)
        report.mesh = report.mesh or axes.mesh
        notes += axes.warnings
    if run.filters.given.keys() & {"host", "plane"} and step.stored:  # it needs all the devices
        program_id = step.stored.row["program_id"]
        report.straggler = find_straggler(run.store, run.run_id, program_id, run.rules)
    if run.step_range and report.step:
        share_out_steps(report.step, report.collectives, steps)
    else:
        share_out(step, items)
    if run.scope:
        scopes = [item.scope for item in report.collectives]
        report.collectives = [c for c in report.collectives if run.scope.instance(c.scope)]
        if not report.collectives:
            raise run.scope.refusal(scopes)
    report.collectives.sort(key=lambda c: (-(c.total_exposed_ns or 0), -(c.size_bytes or 0)))
    report.by_axis = _by_axis(report.collectives)
    if steps.are_stored and report.collectives:
        add_overlap(report, run, step)
    report.warnings = list(
        dict.fromkeys(
            [*run.warnings(), *steps.warnings(), *notes, *_warnings(report), *step.warnings()]
        )
    )
    report.missing_inputs = list(_missing(run, report, steps, spec))
    return report


def device_count(candidate: StoredProgram, groups: list[Row]) -> int | None:
    """A timeline holds only some hosts' devices, but the groups name them all."""
    last_ids = (max(group) + 1 for row in groups for group in row["members"])
    count = max(candidate.row["devices"] or 1, *last_ids, 1)
    return count if count > 1 else None


def _stated_count(mesh: Mapping[str, int] | None, spec: MeshSpec | None) -> int:
    """0 where the user has not said."""
    sizes = [axis.size or 0 for axis in spec.axes.values()] if spec else []
    return math.prod(mesh.values() if mesh else sizes or [0])


def _is_of(row: Row, candidate: StoredProgram) -> bool:
    key = "module_id" if row["program_id"] is None else "program_id"
    return row[key] == candidate.row[key]


def _measured(run: RunSelection, steps: Steps) -> dict[OpKey, Row]:
    if run.step_range is None:
        on_places, places = run.on_places()
        sql, parameters = f"WHERE run_id = ? AND {on_places}", (run.run_id, places)
    else:
        sql, parameters = f"SEMI JOIN ({steps.sql}) USING (run_id, host, step_id)", steps.parameters
    rows = run.store.rows(f"{_TIMES} {sql} GROUP BY ALL", *parameters)
    return {(row["program_id"], row["op"]): row for row in rows}


def _in_the_step(run: RunSelection, step: PricedStep, steps: Steps) -> dict[OpKey, Row]:
    """Over the counted steps of the device that the step was timed on."""
    counted = f"FROM ({steps.sql}) WHERE counted AND host = ? AND device = ?"
    sql = f"{_TIMES} SEMI JOIN ({counted}) USING (run_id, host, step_id) GROUP BY ALL"
    rows = run.store.rows(sql, *steps.parameters, *step.case.found.place or ("", ""))
    return {(row["program_id"], row["op"]): row for row in rows}


def _estimated(step: PricedStep, candidate: StoredProgram, rows: list[Row]) -> dict[str, Row]:
    ops = {op.name: op for op in step.program_of(candidate).ops}
    return {
        row["op"]: {
            "occurrences": ends[0].runs,
            "exposed_ns": total(op.estimated_ns for op in ends),
        }
        for row in rows
        if (ends := [ops[name] for name in (row["op"], row["done_op"]) if name in ops])
    }


def _collective(
    row: Row, members: list[list[int]] | None, axis: FoundAxis | None, timed: Row | None
) -> Collective:
    if row["network"] == "DCN":
        axis = FoundAxis("DCN", "mesh")
    factor, size_bytes = ring_factor(row["kind"], row["group_size"]), row["size_bytes"]
    bus_bytes = None if factor is None or size_bytes is None else factor * size_bytes
    peak, timed = axis and axis.peak_bytes_per_s, timed or {}
    in_flight_ns = ratio(timed.get("in_flight_ns"), timed.get("occurrences"))
    bus_bytes_per_s = ratio(bus_bytes, in_flight_ns, NS_PER_S)
    return Collective(
        **row,
        axis=axis and axis.name,
        axis_source=axis and axis.source,
        first_group=members[0][:_MAX_GROUP_SHOWN] if members else [],
        bus_bytes=bus_bytes,
        occurrences=timed.get("occurrences"),
        in_flight_ns=in_flight_ns,
        exposed_ns=ratio(timed.get("exposed_ns"), timed.get("occurrences")),
        total_exposed_ns=timed.get("exposed_ns"),
        algorithm_bytes_per_s=ratio(size_bytes, in_flight_ns, NS_PER_S),
        bus_bytes_per_s=bus_bytes_per_s,
        peak_bytes_per_s=peak,
        utilization_pct=ratio(bus_bytes_per_s, peak, 100),
        floor_ns=ratio(bus_bytes, peak, NS_PER_S),
    )


def _by_axis(collectives: list[Collective]) -> list[CollectiveGroup]:
    def summed(items: list[Collective], key: str) -> float | None:
        return total(ratio(getattr(c, key), 1, c.occurrences) for c in items if c.occurrences)

    def in_a_step(items: list[Collective], key: str) -> float | None:
        return total(ratio(getattr(c, key), 1, c.step_occurrences or 0) for c in items)

    groups: list[CollectiveGroup] = []
    for items in grouped(collectives, ((c.axis, c.kind, c.core) for c in collectives)):
        rated = [item for item in items if item.bus_bytes_per_s is not None]
        in_step = [item for item in items if item.step_occurrences]
        timed = [item for item in in_step if item.step_bus_bytes_per_s is not None]
        timed_ns = in_a_step(timed, "step_in_flight_ns")
        rated_ns = summed(rated, "in_flight_ns")
        groups.append(
            CollectiveGroup(
                axis=items[0].axis,
                kind=items[0].kind,
                core=items[0].core,
                ops=len(items),
                occurrences=total(item.occurrences for item in items),
                size_bytes=summed(items, "size_bytes"),
                in_flight_ns=summed(items, "in_flight_ns"),
                exposed_ns=summed(items, "exposed_ns"),
                floor_ns=summed(items, "floor_ns"),
                bus_bytes_per_s=ratio(summed(rated, "bus_bytes"), rated_ns, NS_PER_S),
                utilization_pct=ratio(summed(rated, "floor_ns"), rated_ns, 100),
                step_occurrences=total(item.step_occurrences for item in items),
                step_size_bytes=in_a_step(in_step, "size_bytes"),
                step_exposed_ns=total(item.step_exposed_ns for item in items),
                step_bus_bytes_per_s=ratio(in_a_step(timed, "bus_bytes"), timed_ns, NS_PER_S),
                step_utilization_pct=ratio(in_a_step(timed, "floor_ns"), timed_ns, 100),
            )
        )
    return sorted(groups, key=lambda group: (-(group.exposed_ns or 0), -(group.size_bytes or 0)))


def _warnings(report: CommReport) -> Iterator[str]:
    if fast := [item.op for item in report.collectives if (item.utilization_pct or 0) > 105]:
        yield text("comm.above-peak", names=first_few(fast, 2))


def _missing(
    run: RunSelection, report: CommReport, steps: Steps, spec: MeshSpec | None
) -> Iterator[str]:
    collectives = report.collectives
    if not collectives:
        is_old = "opcode SIMILAR TO '(all-|reduce-scatter|collective-).*'"
        if run.is_from_format_1 or (
            not run.has("collectives") and run.has("hlo_instructions", is_old)
        ):
            yield text("timeline.format-1")
        elif not any(map(run.has, ("hlo_modules", "timelines", "step_times"))):
            yield text("comm.missing-program")
        return
    if not run.is_timed:
        yield run.advice("missing.timeline")
    elif not steps.marked:
        yield run.advice("health.steps-advice")
    # Only XLA's profiles list the devices of each group.
    groups = ((item, item.group_size if run.export else item.axis) for item in collectives)
    if unknown := [item.op for item, group in groups if None in (group, item.size_bytes)]:
        names = list(dict.fromkeys(short_kernel_name(op.partition("(")[0], 60) for op in unknown))
        yield run.advice("comm.missing-groups", names=first_few(names, 2))
    if run.export and len(run.all_places) == 1:
        yield text("comm.missing-ranks")
    untimed = [c.op for c in collectives if c.is_async and not (c.done_op or c.in_flight_ns)]
    if untimed and run.is_timed:
        yield text("comm.missing-done", names=first_few(untimed, 2))
    if any(item.axis_source == "groups" for item in collectives):
        yield text("comm.missing-mesh")
    if not (spec and spec.topology) and not run.has("devices", "platform != 'tpu'"):
        yield text("comm.missing-topology")
