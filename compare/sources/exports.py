"""Another vendor's export as a program: an op for each kernel, or for each PyTorch operator."""

from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property

from ...basics.errors import InputError, suggestion
from ...model import Steps
from ...store import Row, Store
from ...texts import text
from ..rules import Rules
from .measurements import Measurements, Places, from_timeline
from .program import Launch, Op, OpKind, Program
from .pytorch import operator_ops
from .selection import Selection, StoredProgram

TIMED = {"kernel": OpKind.KERNEL, "collective": OpKind.COLLECTIVE, "transfer": OpKind.HOST_TRANSFER}
"""The kinds of task that take the device's time. Stages and queues lie within those."""
_PLACE = "WHERE run_id = $1 AND program_id = $2 AND coalesce(host, '') = $3 AND device = $4"
_TASKS = f"""
    SELECT *, total_time_ns / launches AS launch_ns FROM _stored.tasks {_PLACE}
    ORDER BY time_per_execution_ns DESC, metrics['cost_pct'] DESC, task_id
"""
_FIRST_DEVICE = """
    SELECT coalesce(host, '') AS host, device FROM _stored.tasks
    WHERE run_id = ? AND program_id = ? ORDER BY task_id LIMIT 1
"""
_DIVIDED = """
    SELECT 1 FROM _stored.executions WHERE run_id = $1 AND program_id = $2 AND execution > 1
    UNION ALL SELECT 1 FROM _stored.step_times WHERE run_id = $1 AND marked LIMIT 1
"""


class ExportedProgram(StoredProgram):
    @cached_property
    def measurements(self) -> Measurements:
        """`counters` has the device's own figures."""
        key = self.run_id, self.row["program_id"]
        found = from_timeline(self.store, *key, self.places)
        if not found.place:
            (first,) = self.store.rows(_FIRST_DEVICE, *key)
            found.place = first["host"], first["device"]
        of_device = f"SELECT name, value FROM _stored.counters {_PLACE} AND op IS NULL"
        rows = self.store.rows(of_device, *key, *found.place)
        found.counters = {row["name"]: row["value"] for row in rows}
        if found.cost.time_ns and (idle_ns := found.counters.get("idle_ns")) is not None:
            found.cost.period_ns = found.cost.time_ns + idle_ns
        said_otherwise = text("warning.one-execution"), text("measuring.last-cut")
        found.warnings = [warning for warning in found.warnings if warning not in said_otherwise]
        if (turns := round(found.counters.get("mean_of") or 1)) > 1:
            found.warnings.append(text("export.summary", count=turns))
        elif found.cost.executions == 1 and not self.steps and self._has_many_launches(found):
            is_a_step = self.store.rows(_DIVIDED, *key)
            found.warnings.append(text(f"{'warning' if is_a_step else 'export'}.one-execution"))
        return found

    @staticmethod
    def _has_many_launches(found: Measurements) -> bool:
        return (found.counters.get("capture_launches") or 0) > 2

    @cached_property
    def whole_program(self) -> Program:
        """What runs only in the warm-up, or outside every step, is no part of an execution."""
        place = self.measurements.place or ("", "")
        if program := operator_ops(self.store, self.run_id, *place):
            return program
        rows = self.store.rows(_TASKS, self.run_id, self.row["program_id"], *place)
        running = (row for row in rows if row["kind"] not in TIMED or row["launches_per_execution"])
        return Program(self.row["name"], [*map(_op_of, running)], framework=None)


def _op_of(task: Row) -> Op:
    described = ("kind", "task_id", "family", "shape", "limiter")
    launch = Launch(
        task["name"],
        task["metrics"] | {"launch_ns": task["launch_ns"]},
        occurrences=task["launches_per_execution"],
        time_ns=task["time_per_execution_ns"],
        **{key: task[key] for key in described},
    )
    is_timed = launch.kind in TIMED
    return Op(
        launch.name,
        kind=TIMED.get(launch.kind, OpKind.OTHER),
        runs=launch.occurrences or 0,
        source_line=task["source_line"],
        scope=task["scope"],
        cost_known=not is_timed,
        measured_ns=launch.time_ns if is_timed else None,
        launches=[launch],
    )


def select_export(
    store: Store,
    export: Row,
    steps: Steps | None,
    module: str | None,
    rules: Rules,
    scope: str | None,
    places: Places = None,
) -> Selection:
    program_id = export["program_id"] if module is None else _named(store, export["run_id"], module)
    row = {"name": program_id, "program_id": program_id, "module_id": None, "devices": None}
    chosen = ExportedProgram(store, export["run_id"], row, steps, places=places)
    chosen.label, found, program = program_id, chosen.measurements, chosen.whole_program
    if scope and len(ops := _within(program.ops, scope)) < len(program.ops):
        chosen.whole_program = replace(program, ops=ops, buffers=[])
        keep_only(ops, found)
    if steps and chosen.program.buffers and not chosen.fits(rules):
        # A trace does not say which tensors are the step's own, so names and counts get a turn.
        chosen.program.buffers, chosen.fit = [], None
    return Selection(chosen, found, [])


def keep_only(ops: list[Op], found: Measurements) -> None:
    """The time is then that of these ops, and the gaps around them are no longer idle time."""
    found.cost.time_ns = found.cost.time_ns and sum(op.measured_ns or 0 for op in ops)
    found.cost.period_ns = found.idle_ns = None
    for name in ("idle_ns", "longest_gap_ns", "stated_busy_pct"):
        found.counters.pop(name, None)


def _named(store: Store, run_id: str, module: str) -> str:
    """A process is `name (pid)`, and either part names it."""
    rows = store.rows("SELECT DISTINCT program_id FROM _stored.tasks WHERE run_id = ?", run_id)
    programs = sorted(row["program_id"] for row in rows)
    for program in programs:
        if program and module in (program, *program.removesuffix(")").rsplit(" (", 1)):
            return program
    hint = suggestion(module, programs) if any(programs) else "--scope picks kernels by name"
    raise InputError(f"--module {module}: the export has no such program; {hint}")


def is_named(op: Op, glob: str) -> bool:
    scope = op.scope or ""
    of_kernels = (label for launch in op.launches for label in (launch.name, launch.family))
    labels = (*of_kernels, scope, *scope.split("/"), op.source_line or "")
    return any(label == glob or fnmatchcase(label, glob) for label in labels)


def _within(ops: list[Op], scope: str) -> list[Op]:
    """Under a range, a signpost or a graph; else with that in their name."""
    chosen = [op for op in ops if is_named(op, scope) or f"/{scope.strip('/')}/" in f"/{op.scope}/"]
    if not (chosen := chosen or [op for op in ops if scope in op.name]):
        names = {name for op in ops for name in (op.scope or op.name[:60]).split("/")}
        raise InputError(
            f"--scope {scope}: no range or kernel has that name; {suggestion(scope, names)}"
        )
    return chosen
