"""The main job's ops as rows: each with its part of a step, and its sums over the capture."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from ...basics.errors import InputError
from ...basics.metrics import short_kernel_name
from ...basics.units import NS_PER_S, ratio, total
from ...model import Hardware
from ...results.compute import OpTime
from ...store import Row
from ..op_cost import load_of
from ..sources import Op, OpKind
from ..sources.scopes import phase_of
from ..utilization import matmul_ns
from .categories import category_of, family_of, kind_of
from .priced_step import OpKey, PricedStep
from .run_selection import RunSelection
from .steps import Steps

_SUMS = """
    SELECT o.program_id, o.name, max(o.category) AS category, max(o.scope) AS scope,
        max(o.source_line) AS source_line, sum({t}.occurrences)::DOUBLE AS occurrences,
        sum({t}.total_time_ns) AS total_time_ns,
        sum(coalesce({t}.self_time_ns, {t}.total_time_ns)) AS self_time_ns,
        sum({t}.total_time_ns * coalesce(o.time_scale, 1)) / nullif(sum({t}.total_time_ns), 0)
            AS time_scale,
        max(o.occurrences_per_execution) AS events_per_execution
    FROM (FROM _stored.ops WHERE run_id = ?) o {rest} GROUP BY ALL
"""
_IN_STEPS = """
    JOIN (FROM _stored.step_op_times SEMI JOIN ({steps}) USING (run_id, host, step_id)) t
    USING (host, op_id)
"""
_AMOUNTS = ("occurrences", "total_time_ns", "self_time_ns")


@dataclass
class TimedOp:
    result: OpTime
    op: Op | None
    """None where it ran only outside the typical step, as in the warm-up, and nothing costs it."""
    time_scale: float = 1
    """Its time multiplied by this is its time at the full clock."""
    events: float = 0
    """How many of the timeline's occurrences the work of `op` stands for."""
    times_in_step: float | None = None
    """How many times over the step does that work."""

    @property
    def lacks_cost(self) -> bool:
        is_work = self.result.kind in ("compute", "unknown")
        return is_work and not (self.op and self.op.is_fully_costed)


def timed_ops(run: RunSelection, step: PricedStep) -> list[TimedOp]:
    """The costliest first."""
    if not run.is_timed:
        ops = list(_estimated(run, step))
    else:
        sums = _sums(run, step.steps)
        ops = list(_launched(step, sums) if run.export else _measured(run, step, sums))
        if run.step_range:
            _take_the_asked_steps(run, step, sums, ops)
    for op in ops:
        _price(op, step.case.hardware)
    if run.scope:
        scopes = [op.result.scope for op in ops]
        if not (ops := [op for op in ops if run.scope.instance(op.result.scope)]):
            raise run.scope.refusal(scopes)
    return sorted(ops, key=lambda op: (-op.result.self_time_ns, op.result.name))


def _sums(
    run: RunSelection, steps: Steps, place: tuple[str, str] | None = None
) -> dict[OpKey, Row]:
    on_places, places = run.on_places("o.", place)
    if run.step_range is None:
        sql, parameters = _SUMS.format(t="o", rest=f"WHERE {on_places}"), ()
    elif run.export and not steps.are_stored:
        raise InputError("--step needs a timeline, and this export is a summary")
    elif run.events_pruned or not steps.are_stored:
        raise InputError(
            "--step needs each step's op times, which this run no longer has or never had;"
            " give the profile itself"
        )
    else:
        rest = f"{_IN_STEPS.format(steps=steps.sql)} WHERE {on_places}"
        sql, parameters = _SUMS.format(t="t", rest=rest), steps.parameters
    rows = run.store.rows(sql, run.run_id, *parameters, places)
    return {(row["program_id"], row["name"]): row for row in rows}


def _measured(run: RunSelection, step: PricedStep, sums: dict[OpKey, Row]) -> Iterator[TimedOp]:
    """Programs outside the step are loaded as `--module` would load them."""
    ops = {step.key_of(op): op for op in reversed(step.case.program.ops)}
    programs = {program.row["program_id"]: program for program in run.programs}
    for program_id in {key[0] for key in sums} & programs.keys() - {key[0] for key in ops}:
        ops |= {(program_id, op.name): op for op in reversed(programs[program_id].program.ops)}
    for key, row in sums.items():
        # Ops outside every execution, such as a GPU's copies, have no program.
        if key[0] in programs or run.filters.module is None:
            label = programs[key[0]].label if key[0] in programs else None
            yield _timed(step, ops.get(key), row, label)


def _launched(step: PricedStep, sums: dict[OpKey, Row]) -> Iterator[TimedOp]:
    """An export's sums are by kernel. Ops that launch one share its sums as they share its time."""
    program_id = step.stored and step.stored.row["program_id"]
    ops = [op for op in step.case.program.ops if op.kind is not OpKind.OTHER]
    counts, times_ns = defaultdict[str, float](float), defaultdict[str, float](float)
    for launch in (launch for op in ops for launch in op.launches):
        counts[launch.name] += launch.occurrences or 0
        times_ns[launch.name] += launch.time_ns or 0
    for op in ops:
        row: Row = {"program_id": program_id, "name": op.name} | dict.fromkeys(_AMOUNTS, 0)
        for launch in op.launches:
            name, of_kernel = launch.name, sums.get((program_id, launch.name), {})
            share = ratio(launch.time_ns, times_ns[name])
            share = ratio(launch.occurrences, counts[name]) if share is None else share
            row["self_time_ns"] += (share or 0) * (of_kernel.get("self_time_ns") or 0)
            if name == op.name:
                row["occurrences"] = ratio(of_kernel.get("occurrences"), counts[name], op.runs)
        yield _timed(step, op, row | {"total_time_ns": row["self_time_ns"]}, program_id)
    for (its_program, name), row in sums.items():
        is_outside = name not in counts and row["category"] in ("kernel", "collective", "transfer")
        if its_program == program_id and is_outside:
            yield _timed(step, None, row, program_id)


def _estimated(run: RunSelection, step: PricedStep) -> Iterator[TimedOp]:
    for program in run.programs:
        for op in step.program_of(program).ops:
            row = {"program_id": program.row["program_id"], "name": op.name}
            row |= dict(zip(_AMOUNTS, (op.runs, op.estimated_ns, op.estimated_ns), strict=True))
            yield _timed(step, op, row, program.label)


def _timed(step: PricedStep, op: Op | None, row: Row, module: str | None) -> TimedOp:
    case, scope = step.case, row.get("scope") or (op and op.scope)
    if op and scope and not case.program.is_xla:
        scope = f"{scope}/{op.opcode or 'kernel'}"  # a path ends in its op, as JAX's do
    category = row.get("category") or (op and category_of(op))
    result = OpTime(
        module=module or None,
        program_id=row["program_id"],
        name=row["name"],
        category=category,
        kind=kind_of(category, op),
        occurrences=row["occurrences"],
        self_time_ns=row["self_time_ns"] or 0,
        total_time_ns=row["total_time_ns"],
        phase=(op and op.phase) or (phase_of(scope) if case.program.is_xla else None),
        scope=scope,
        source_line=row.get("source_line") or (op and op.source_line),
        operator=op and op.operator,
        label=op.label if op else short_kernel_name(row["name"], 80),
    )
    result.family = family_of(result.kind, op)
    timed = TimedOp(result, op, row.get("time_scale") or 1)
    if op and op.runs:
        # One event may hold all the trips of a loop, and on a CPU one run may be several events.
        timed.events = (not op.launches and row.get("events_per_execution")) or op.runs
        largest = max(op.outputs, key=lambda buffer: buffer.array.elements, default=None)
        result.shape = largest and largest.array.label
        if op in case.positions:
            timed.times_in_step, result.step_occurrences = 1, op.runs
            result.step_time_ns = case.op_times_ns.get(op, 0) if case.op_times_ns else None
    return timed


def _take_the_asked_steps(
    run: RunSelection, step: PricedStep, sums: dict[OpKey, Row], ops: list[TimedOp]
) -> None:
    """Their mean on the step's device stands for the typical step."""
    place = step.case.found.place or ("", "")
    mean, own = step.asked_steps.get(place, {}), _sums(run, step.steps, place)
    for timed in ops:
        result = timed.result
        result.step_occurrences = result.step_time_ns = timed.times_in_step = None
        if (key := (result.program_id, result.name)) in own:
            part = {n: ratio(own[key][n], sums[key][n] * mean["steps"]) or 0 for n in _AMOUNTS}
            result.step_time_ns = result.self_time_ns * part["self_time_ns"]
            result.step_occurrences = (result.occurrences or 0) * part["occurrences"]
            timed.times_in_step = ratio(result.step_occurrences, timed.events)
    # A moment counts once in a step, so ops that run side by side give way by the same share.
    exposed_ns = mean.get("exposed_ns") or 0
    for talks, room_ns in ((True, exposed_ns), (False, (mean.get("time_ns") or 0) - exposed_ns)):
        alike = [op.result for op in ops if (op.result.kind == "communication") == talks]
        scale = ratio(room_ns, total(op.step_time_ns for op in alike))
        for result in alike if scale is not None and scale < 1 else ():
            result.step_time_ns = ratio(result.step_time_ns, 1, scale or 0)


def _price(timed: TimedOp, hardware: Hardware | None) -> None:
    """Work that depends on data counts at its least, as in the main job, and has no roofline."""
    op, result = timed.op, timed.result
    if not (op and op.cost_known and op.runs):
        return
    flops = op.mxu_flops + op.vpu_flops
    is_work = op.kind.computes or op.kind is OpKind.MOVEMENT
    if not (flops or is_work):
        return
    in_all = op.least_share * (result.occurrences or 0) / timed.events
    in_step = timed.times_in_step and timed.times_in_step * op.least_share
    result.flops, result.hbm_bytes = flops * in_all, op.hbm_bytes * in_all
    result.step_flops = in_step and flops * in_step
    if not (hardware and is_work and op.is_fully_costed):
        return
    if not (roofline_ns := max(load := load_of(op, hardware))):
        return
    result.bound = "HBM" if load.hbm_ns > max(load.mxu_ns, load.vpu_ns) else "compute"
    result.peak_flops_per_s = (
        ratio(op.least_share * op.mxu_flops, matmul_ns(op, hardware), NS_PER_S)
        or hardware.vpu_flops_per_s
    )
    if time_ns := (result.total_time_ns or 0) * timed.time_scale:
        result.roofline_ns = roofline_ns * in_all
        result.shortfall_ns = time_ns - result.roofline_ns
        result.efficiency_pct = 100 * result.roofline_ns / time_ns
    if in_step and (time_ns := (result.step_time_ns or 0) * timed.time_scale):
        result.step_roofline_ns = roofline_ns * in_step
        result.step_shortfall_ns = time_ns - result.step_roofline_ns
        result.step_efficiency_pct = 100 * result.step_roofline_ns / time_ns
