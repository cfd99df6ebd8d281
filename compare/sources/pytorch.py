"""A PyTorch trace's step as a program: one op for each call of an operator."""

from copy import copy

from ...model.costs import Call, Family, Traffic, Work, ring_factor, work_of
from ...model.costs.pytorch_arguments import operator_call, tensor
from ...store import Row, Store
from .program import Buffer, Launch, Op, OpKind, Program
from .pytorch_dataflow import Dataflow

_PLACE = "WHERE run_id = ? AND host = ? AND device = ?"
_CALLS = f"""
    SELECT *, (operator, inputs)::VARCHAR AS signature FROM _stored.operator_calls {_PLACE}
    ORDER BY position
"""
_LOOKED_AHEAD = 4
_GROUP_SIZES = 2, 1 << 20


def operator_ops(store: Store, run_id: str, host: str, device: str) -> Program | None:
    """None where no operators are stored. The ops' measured times add up to the step's."""
    place = run_id, host or "", device
    rows = store.rows(_CALLS, *place)
    if not rows:
        return None
    tasks = {task["task_id"]: task for task in store.rows(f"FROM _stored.tasks {_PLACE}", *place)}
    ops = [_op(row, tasks) for row in rows]
    library = _Library()
    calls = [library.call(row, op) for row, op in zip(rows, ops, strict=True)]
    dataflow = Dataflow()
    for at, (row, op, call) in enumerate(zip(rows, ops, calls, strict=True)):
        if row["collective"]:
            _cost_collective(op, row, call)
        elif op.launches[0].metrics.get("crosses_host"):
            _cost_host_copy(op, row, call, dataflow)
        else:
            work = call and library.work(call, calls[at + 1 : at + 1 + _LOOKED_AHEAD])
            _cost_operator(op, row, call, work, dataflow)
    hosts = store.rows("SELECT DISTINCT host, device FROM _stored.tasks WHERE run_id = ?", run_id)
    devices = max(len(hosts), *(op.group_size or 1 for op in ops))
    return Program("", ops, dataflow.buffers, devices, is_whole=True, framework="pytorch")


def _op(row: Row, tasks: dict[int, Row]) -> Op:
    launches = [_launch(tasks[part["task_id"]], part) for part in row["tasks"]]
    kernels = [launch for launch in launches if launch.kind != "transfer"]
    opcode = (row["operator"] or "").rpartition("::")[2]
    return Op(
        (kernels or launches)[0].name,
        opcode,
        OpKind.KERNEL,
        runs=row["runs"],
        source_line=row["source_line"],
        scope=row["scope"],
        scopes={row["scope"]} if row["scope"] else set(),
        opcodes={opcode} if opcode else set(),
        cost_known=False,
        measured_ns=row["time_ns"],
        operator=row["operator"],
        phase=row["phase"],
        launches=launches,
    )


def _launch(task: Row, part: Row) -> Launch:
    launch_ns = task["total_time_ns"] / task["launches"]
    return Launch(
        task["name"],
        task["metrics"] | {"launch_ns": launch_ns},
        occurrences=part["launches"],
        time_ns=part["time_ns"],
        **{key: task[key] for key in ("kind", "task_id", "family", "shape", "limiter")},
    )


class _Library:
    """Layers repeat, so each distinct call is read and costed once."""

    def __init__(self) -> None:
        self._calls: dict[tuple[str, ...], Call | None] = {}
        self._works: dict[tuple[int, ...], Work | None] = {}

    def call(self, row: Row, op: Op) -> Call | None:
        if not row["operator"] or row["inputs"] is None:
            return None
        kernels = [launch.name for launch in op.launches]
        if (key := (row["signature"], *kernels)) not in self._calls:
            self._calls[key] = operator_call(row["operator"], row["inputs"], kernels)
        return self._calls[key]

    def work(self, call: Call, ahead: list[Call | None]) -> Work | None:
        if (key := (id(call), *map(id, ahead))) not in self._works:
            following = [array for later in ahead if later for array in later.inputs]
            attributes = {**call.attributes, "following": following}
            self._works[key] = work_of(Call(call.name, call.inputs, (), attributes))
        return copy(self._works[key])


def _cost_collective(op: Op, row: Row, call: Call | None) -> None:
    """Where the group is not stated, it may have two devices or very many."""
    least, most = (
        ring_factor(row["collective"], row["group_size"] or n) or 0 for n in _GROUP_SIZES
    )
    op.kind, op.family, op.collective = OpKind.COLLECTIVE, Family.COLLECTIVE, row["collective"]
    op.opcode, op.opcodes, op.group_size = row["collective"], {row["collective"]}, row["group_size"]
    op.cost_known, op.least_share = row["size_bytes"] is not None, least / most if most else 1
    op.link_bytes = most * (row["size_bytes"] or 0) * op.runs
    unstated = tensor("u8", (row["size_bytes"] or 0,))
    array = max(call.inputs if call else (), key=lambda its: its.elements, default=unstated)
    if array.elements:
        op.inputs = [Buffer("tensor", array, hash(op))]


def _cost_host_copy(op: Op, row: Row, call: Call | None, dataflow: Dataflow) -> None:
    is_upload = "HtoD" in op.name
    op.kind, op.opcodes = OpKind.HOST_TRANSFER, {"from-host" if is_upload else "to-host"}
    op.cost_known = row["size_bytes"] is not None
    op.link_bytes = (row["size_bytes"] or 0) * op.runs
    copied = call.inputs[:1] if call and call.name == "aten::copy_" else ()
    array = next(iter(copied), None) or tensor("u8", (row["size_bytes"] or 0,))
    if is_upload:
        op.inputs.append(dataflow.new("host", array))
        dataflow.write(op, array)
    else:
        dataflow.read(op, array, ())


def _cost_operator(
    op: Op, row: Row, call: Call | None, work: Work | None, dataflow: Dataflow
) -> None:
    has_kernels = any(launch.kind == "kernel" for launch in op.launches)
    # An operator that only copies or clears leaves its arithmetic to those that it calls.
    if not has_kernels and not (work and work.family in (Family.COPY, Family.FILL)):
        call, work = _plain_copy(op, row["size_bytes"])
    if not (call and work):
        return
    if work.reads is None:  # the solvers' formulas leave the traffic to their source
        work.reads, work.writes = [*map(Traffic, call.inputs)], [Traffic(call.inputs[-1])]
    strides = call.attributes["strides"]
    inputs = [
        (dataflow.read(op, traffic.array, own_strides), traffic)
        for traffic, own_strides in zip(work.reads, strides, strict=False)
        if traffic.share
    ]
    outputs = [dataflow.write(op, traffic.array) for traffic in work.writes or ()]
    work.reads = [traffic for _, traffic in inputs]
    op.take_work(work, [operand for operand, _ in inputs], outputs)
    if work.vpu_flops:
        op.sizes = {max(buffer.array.elements for buffer in (*op.inputs, *op.outputs))}


def _plain_copy(op: Op, size_bytes: int | None) -> tuple[Call | None, Work | None]:
    """A memcpy or a memset on the device states its own size."""
    if size_bytes is None:
        return None, None
    moved = [Traffic(tensor("u8", (size_bytes,)))]
    is_fill = "memset" in op.name.lower()
    work = Work(Family.FILL if is_fill else Family.COPY, reads=[] if is_fill else moved)
    work.writes = moved
    return Call(op.name, attributes={"strides": [()]}), work
