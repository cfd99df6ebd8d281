"""A program's ops with their measured times, and on a GPU all the programs of a step as one."""

from dataclasses import replace

from ...basics.shapes import Array
from ...model.costs import Family
from ...store import Row, Store
from .measurements import Measurements
from .program import Buffer, Launch, Op, OpKind, Program
from .scopes import phase_of
from .xla.classify import classify_unseen_fusion, collective_of
from .xla.kernels import add_stated_work
from .xla.walk import ASYNC_ENDINGS, CONTAINERS, load_program

_DIRECTIONS = {"host recv": "from-host", "host send": "to-host"}


def timed_program(store: Store, run_id: str, module: Row, found: Measurements) -> Program:
    """`module` is a row of `hlo_modules` with its program's name; `module_id` is None without HLO.

    An op runs as often as the timeline saw it. The HLO's loops count one that it cannot see,
    and a GPU's ops where their trips are known.
    """
    timed = {
        name: row for name, row in found.ops.items() if row["program_id"] == module["program_id"]
    }
    rows = {row["name"]: row for row in timed.values()}
    if module["module_id"] is None:
        program = Program(module["name"], [])
    else:
        executions = found.executions_per_step.get(module["program_id"], 1)
        program = load_program(store, run_id, module, rows, executions)
    ops = {op.name: op for op in reversed(program.ops)}
    for name, row in timed.items():
        if row["name"] not in ops:
            program.ops.append(ops.setdefault(row["name"], _unseen_op(row)))
        op = ops[row["name"]]
        op.name, op.measured_ns = name, row["measured_ns"]
        op.counters = found.op_counters.get(name, {})
        if "kernels" in row:
            _add_launches(op, row)
    return program


def step_program(store: Store, run_id: str, modules: list[Row], found: Measurements) -> Program:
    """The first of `modules` names it. An op's name that several use gets a prefix."""
    first, *others = (timed_program(store, run_id, module, found) for module in modules)
    whole = replace(first, ops=list(first.ops), buffers=list(first.buffers))
    names = {op.name for op in first.ops}
    for program in others:
        for op in program.ops:
            if op.name in names:  # one that launches no kernel
                op.name = f"{program.name}/{op.name}"
            names.add(op.name)
            for dot in op.dots:  # parameters of one name are other arrays in another program
                dot.value_number = dot.value_number and hash((dot.value_number, len(whole.ops)))
        whole.ops += program.ops
        whole.buffers += program.buffers
        whole.warnings += program.warnings
        whole.unknown_trips += program.unknown_trips
    return whole


def _unseen_op(row: Row) -> Op:
    """With no HLO, all that is known is its name and what the timeline states."""
    category = row["category"] or ""
    is_container = category in CONTAINERS or row["name"].startswith(CONTAINERS)
    op = Op(row["name"], source_line=row["source_line"], cost_known=is_container)
    op.scope, op.scopes = row["scope"], {row["scope"]} - {None}
    op.runs, op.phase = row.get("runs", row["occurrences_per_execution"] or 1), phase_of(op.scope)
    if kind := collective_of(category) or collective_of(op.name):
        op.kind, op.family, op.collective = OpKind.COLLECTIVE, Family.COLLECTIVE, kind
        op.opcode = kind
    elif row["flops"] is not None and not is_container and not category.endswith(ASYNC_ENDINGS):
        classify_unseen_fusion(op, row)
        op.kind = OpKind.KERNEL if category == "custom-call" else op.kind
        add_stated_work(op, row["flops"], None)
        if hbm_bytes := row["bytes_accessed"] if row["hbm_bytes"] is None else row["hbm_bytes"]:
            moved = Array("u8", (hbm_bytes,))
            op.add_access(Buffer(op.name, moved, hash(op.name)), moved, op.runs)
    return op


def _add_launches(op: Op, row: Row) -> None:
    """The capture's launches, scaled to the op's part of it."""
    op.scope, op.source_line = row["scope"] or op.scope, op.source_line or row["source_line"]
    op.scopes |= {op.scope} if op.scope else set()
    time_share = row["measured_ns"] / (row["self_time_ns"] or 1)
    runs_share = row["runs"] / (row["occurrences"] or 1)
    direction = _DIRECTIONS.get(row["category"])
    for kernel in row["kernels"]:
        metrics = {metric["name"]: metric["value"] for metric in kernel["metrics"] or ()}
        metrics["launch_ns"] = kernel["total_time_ns"] / kernel["launches"]
        launch = Launch(kernel["name"], metrics, kernel["kind"])
        launch.occurrences = kernel["launches"] * runs_share
        launch.time_ns = kernel["total_time_ns"] * time_share
        op.launches.append(launch)
    if direction:
        op.kind, op.opcodes, op.cost_known = OpKind.HOST_TRANSFER, {direction}, True
        op.link_bytes = op.link_bytes or sum(
            (launch.metrics.get("copied_bytes") or 0) * (launch.occurrences or 0)
            for launch in op.launches
        )
        for launch in op.launches:
            launch.metrics |= {"crosses_host": 1, "moved_bytes": launch.metrics.get("copied_bytes")}
        copied = Array("u8", (round(op.link_bytes / (op.runs or 1)),))
        op.inputs = op.inputs or [Buffer(op.name, copied, hash(op.name))]
    elif op.launches[0].kind == "collective":
        op.kind = OpKind.COLLECTIVE
