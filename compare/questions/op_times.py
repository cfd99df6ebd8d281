"""Each op's time, cost and roofline: from the timeline, or else from the compiler's estimates."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ...basics.errors import InputError
from ...basics.shapes import HBM, HOST, Array, arrays_in, parse_shape
from ...basics.units import NS_PER_S, ratio
from ...results.compute import OpTime
from ...store import Row
from ..op_cost import dot_time_ns
from ..sources import Buffer, Dot, Op
from ..sources.scopes import phase_of
from ..sources.selection import StoredProgram
from ..sources.xla.kernels import add_kernel_work
from .categories import ASYNC_ENDINGS, category_from_hlo, kind_of
from .run_selection import RunSelection, as_list
from .steps import Steps

_STATED = ("category", "flops", "bf16_flops", "bytes_accessed", "hbm_bytes", "scope", "source_line")
_TIMED = f"""
    SELECT o.program_id, o.name, {", ".join(f"max(o.{name}) AS {name}" for name in _STATED)},
        sum(t.occurrences)::DOUBLE AS occurrences, sum(t.total_time_ns) AS total_time_ns,
        sum(coalesce(t.self_time_ns, t.total_time_ns)) AS self_time_ns,
        sum(t.total_time_ns * coalesce(o.time_scale, 1)) AS full_clock_ns
"""
_OF_STEPS = """
    FROM (
        SELECT host, op_id, sum(occurrences) AS occurrences, sum(total_time_ns) AS total_time_ns,
            sum(self_time_ns) AS self_time_ns
        FROM _stored.raw_step_ops SEMI JOIN ({steps}) USING (run_id, host, step_id) GROUP BY ALL
    ) t JOIN (FROM _stored.ops WHERE run_id = ?) o USING (host, op_id)
"""


@dataclass
class TimedOp:
    result: OpTime
    hlo: Row
    """Empty where the HLO does not have the op."""
    compute_ns: float | None = None
    """Its FLOPs at their peak."""
    full_clock_ns: float | None = None

    @cached_property
    def inputs(self) -> list[Array]:
        return arrays_in(tuple(map(parse_shape, self.hlo.get("operand_shapes", ()))))

    @cached_property
    def outputs(self) -> list[Array]:
        return arrays_in(parse_shape(self.hlo["shape"])) if self.hlo else []


def timed_ops(run: RunSelection, steps: Steps) -> list[TimedOp]:
    """The costliest first."""
    rows = _measured(run, steps) if run.is_timed else _estimated(run)
    sql = (Path(__file__).parent / "op_details.sql").read_text(encoding="utf-8")
    details = run.store.rows(sql, run.run_id, as_list({row["name"] for row in rows}))
    hlo = {(row["module_id"], row["name"]): row for row in details}
    costs = _Costs(run, rows)
    ops: list[TimedOp] = []
    for row in rows:
        candidate: StoredProgram = row["candidate"]
        key = candidate.row["module_id"], row["name"]
        op = _described(row, hlo.get(key, {}), candidate)
        costs.add(op, row, key)
        ops.append(op)
    if run.scope:
        scopes = [op.result.scope for op in ops]
        if not (ops := [op for op in ops if run.scope.instance(op.result.scope)]):
            raise run.scope.refusal(scopes)
    return sorted(ops, key=lambda op: (-op.result.self_time_ns, op.result.name))


def _measured(run: RunSelection, steps: Steps) -> list[Row]:
    if run.step_range is None:
        on_places, places = run.on_places("o.")
        source = f"FROM _stored.ops o WHERE run_id = ? AND {on_places}"
        sql = f"{_TIMED.replace('(t.', '(o.').replace(' t.', ' o.')} {source} GROUP BY ALL"
        rows = run.store.rows(sql, run.run_id, places)
    elif run.events_pruned or not steps.are_stored:
        raise InputError(
            "--step needs each step's op times, which this run no longer has or never had;"
            " give the profile itself"
        )
    else:
        sql = f"{_TIMED} {_OF_STEPS.format(steps=steps.sql)} GROUP BY ALL"
        rows = run.store.rows(sql, *steps.parameters, run.run_id)
    programs = {candidate.row["program_id"]: candidate for candidate in run.programs}
    if run.filters.module is None:  # ops outside every execution have no program
        unnamed = {"name": "", "module_id": None, "form": None, "time_ns": None}
        for key in {row["program_id"] for row in rows} - programs.keys():
            row = unnamed | {"program_id": key}
            programs[key] = StoredProgram(run.store, run.run_id, row, None)
    return [
        r | {"candidate": programs[r["program_id"]]} for r in rows if r["program_id"] in programs
    ]


def _estimated(run: RunSelection) -> list[Row]:
    return [
        dict.fromkeys((*_STATED, "full_clock_ns"))
        | {"name": op.name, "occurrences": op.runs, "candidate": candidate, "op": op}
        | dict.fromkeys(("self_time_ns", "total_time_ns"), op.estimated_ns)
        for candidate in run.programs
        for op in run.estimated(candidate).ops
    ]


def _described(row: Row, hlo: Row, candidate: StoredProgram) -> TimedOp:
    category = row["category"]
    if category is None and hlo:
        category = category_from_hlo(hlo["opcode"], hlo["attributes"], holds_dot=bool(hlo["dot"]))
    scope = row["scope"] or hlo.get("scope")
    result = OpTime(
        module=candidate.label or None,
        program_id=candidate.row["program_id"],
        name=row["name"],
        category=category,
        kind=kind_of(category),
        occurrences=row["occurrences"],
        self_time_ns=row["self_time_ns"] or 0,
        total_time_ns=row["total_time_ns"],
        phase=phase_of(scope),
        scope=scope,
        source_line=row["source_line"] or hlo.get("source_line"),
    )
    return TimedOp(result, hlo, full_clock_ns=row["full_clock_ns"])


class _Costs:
    """A Pallas body's figures come first, then the timeline's, then those of the HLO's shapes."""

    def __init__(self, run: RunSelection, rows: list[Row]) -> None:
        self._hardware = run.comparable_hardware
        self._kernels = {(row["module_id"], row["op"]): row for row in run.rows("kernels")}
        self._collectives = {
            (row["module_id"], row["program_id"], row[end])
            for row in run.rows("collectives")
            for end in ("op", "done_op")
        }
        self._with_costs = {row["candidate"].label for row in rows if row["flops"] is not None}
        self._walked: dict[str, dict[str, Op]] = {}

    def add(self, op: TimedOp, row: Row, key: tuple[int | None, str]) -> None:
        result = op.result
        if (key[0], result.program_id, key[1]) in self._collectives:
            result.kind = "communication"
        if result.kind in ("container", "communication", "input") or not result.occurrences:
            return
        if (result.category or "").endswith(ASYNC_ENDINGS):
            return  # its bytes move while other ops run
        work = self._work(op, row, key)
        if work is not None and work.cost_known and work.runs:
            flops, hbm_bytes = (
                (work.mxu_flops + work.vpu_flops) / work.runs,
                work.hbm_bytes / work.runs,
            )
            dots = [*work.dots, Dot(work.vpu_flops)]
            self._price(op, flops, hbm_bytes, dots, result.occurrences / work.runs)
        elif row["flops"] is not None:
            self._price(
                op,
                row["flops"],
                _stated_hbm_bytes(op, row),
                [_stated_dot(op, row)],
                result.occurrences,
            )

    def _work(self, op: TimedOp, row: Row, key: tuple[int | None, str]) -> Op | None:
        candidate: StoredProgram = row["candidate"]
        if "op" in row:
            return row["op"]
        if (kernel := self._kernels.get(key)) and kernel["grid"] is not None and op.hlo:
            work = Op(key[1])
            sides = ([(Buffer("", a, 0), a) for a in side] for side in (op.inputs, op.outputs))
            add_kernel_work(work, kernel, *sides)
            return work
        if candidate.label in self._with_costs or candidate.row["form"] in (None, "ops"):
            return None
        if candidate.label not in self._walked:
            self._walked[candidate.label] = {work.name: work for work in candidate.program.ops}
        return self._walked[candidate.label].get(key[1])

    def _price(
        self, op: TimedOp, flops: float, hbm_bytes: float | None, dots: list[Dot], dot_runs: float
    ) -> None:
        result, hardware = op.result, self._hardware
        runs = result.occurrences or 0
        result.flops, result.hbm_bytes = flops * runs, hbm_bytes and hbm_bytes * runs
        if hardware is None:
            return
        op.compute_ns = dot_runs * sum(dot_time_ns(dot, hardware) for dot in dots)
        hbm_ns = hardware.hbm_time_ns(result.hbm_bytes or 0)
        result.peak_flops_per_s = ratio(result.flops, op.compute_ns, NS_PER_S)
        if not (roofline_ns := max(op.compute_ns, hbm_ns)) or not result.total_time_ns:
            return
        time_ns = op.full_clock_ns or result.total_time_ns
        result.roofline_ns, result.shortfall_ns = roofline_ns, time_ns - roofline_ns
        result.efficiency_pct = ratio(roofline_ns, time_ns, 100)
        result.bound = "compute" if op.compute_ns >= hbm_ns else "HBM"


def _stated_dot(op: TimedOp, row: Row) -> Dot:
    """Rescaled FLOPs go with the bf16 peak, and the arithmetic's with its dtype's. Never a mix."""
    if row["bf16_flops"] not in (None, row["flops"]):
        return Dot(row["bf16_flops"])
    if dot := op.hlo.get("dot"):
        operands = arrays_in(tuple(map(parse_shape, dot["shapes"] or ())))[:2]
        precision = json.loads(dot["attributes"]).get("precision", "default")
        return Dot(row["flops"], dtypes=tuple(a.dtype for a in operands), precision=precision)
    is_matmul = any(word in (op.result.category or "") for word in ("convolution", "custom-call"))
    largest = sorted(op.inputs, key=lambda array: -array.elements)[: 2 * is_matmul]
    return Dot(row["flops"], dtypes=tuple(array.dtype for array in largest))


def _stated_hbm_bytes(op: TimedOp, row: Row) -> float | None:
    """`bytes_accessed` covers every memory. Without its breakdown, the shapes say which."""
    arrays = op.inputs + op.outputs
    on_host = any(array.memory_space == HOST for array in arrays)
    if row["hbm_bytes"] is not None and not on_host:
        return row["hbm_bytes"]
    if row["bytes_accessed"] is None or not (held := sum(a.logical_bytes for a in arrays)):
        return row["bytes_accessed"]
    in_hbm = sum(array.logical_bytes for array in arrays if array.memory_space == HBM)
    return row["bytes_accessed"] * in_hbm / held
