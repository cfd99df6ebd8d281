"""Walks a module from its entry, through calls and loops, and records each op that runs."""

from collections import defaultdict
from dataclasses import dataclass, field

from ....basics.errors import InputError, LimitError
from ....basics.shapes import HBM, HOST, Array, Shape, arrays_in
from ....model.costs import Family
from ....store import Row, Store
from ..program import Buffer, Op, OpKind, Program
from ..scopes import phase_of
from .classify import Classifier, classify_unseen_fusion, collective_of
from .fusion import COLLECTIVES, Contents, Inspector, value_number
from .graph import Computation, Node, load_computations, root_of, trip_count
from .kernels import (
    add_kernel_work,
    add_schedule,
    add_stated_work,
    apply_block_list,
    apply_block_mask,
    check_declared_flops,
)

_PASS_THROUGH = {"bitcast", "opt-barrier", "add-dependency", "domain"}
CONTAINERS = ("while", "call", "conditional")
ASYNC_ENDINGS = ("-start", "-update", "-done")
_FREE_CUSTOM_CALLS = {"AllocateBuffer", "PrepareAsyncCallStart", "PrepareAsyncCallDone"}
_PASS_THROUGH_CALLS = {"ConcatBitcast", "AssumeGatherIndicesInBound", "Pin", "Unpin", "Noop"}
_NO_WORK = _FREE_CUSTOM_CALLS | _PASS_THROUGH_CALLS
_MAX_RUNS = 10**12
_HLO_SOURCES = """
    SELECT path FROM _stored.sources
    WHERE run_id = ? AND kind IN ('hlo-text', 'hlo-proto', 'xplane', 'trace') ORDER BY kind, path
"""


@dataclass(slots=True)
class _Place:
    """A buffer where it is now, and the prefetches that brought it here, until an op uses it."""

    buffer: Buffer
    array: Array
    prefetches: list[tuple[Array, float]] = field(default_factory=list)


_Tree = _Place | tuple["_Tree", ...]


@dataclass
class _InFlight:
    """The value of an asynchronous start."""

    start: Op
    operands: list[_Place]
    contents: Contents
    read_shares: list[float] = field(default_factory=list)


def _leaves(tree: _Tree) -> list[_Place]:
    return [tree] if isinstance(tree, _Place) else [leaf for part in tree for leaf in _leaves(part)]


def _listed_blocks(contents: Contents) -> int | None:
    return next((work.listed_blocks for work in contents.works), None)


def load_program(
    store: Store, run_id: str, module: Row, measured_ops: dict[str, Row], executions: float = 1
) -> Program:
    """`measured_ops`, by name, gives how often an op runs in `executions`, and its stated costs."""
    module_id = module["module_id"]
    program = Program(
        module["name"],
        [],
        devices=module["devices"],
        is_whole=module["form"] != "ops",
        is_optimized=module["is_scheduled"],
    )
    kernels = store.rows(
        "FROM _stored.kernels WHERE run_id = ? AND module_id = ?", run_id, module_id
    )
    computations = load_computations(store, run_id, module_id)
    walker = _Walker(program, computations, {row["op"]: row for row in kernels}, measured_ops)
    try:
        walker.walk_entry(computations.get(module["entry"], {}), executions)
    except (LookupError, ValueError, TypeError, ArithmeticError, RecursionError) as error:
        files = [row["path"] for row in store.rows(_HLO_SOURCES, run_id)]
        place = f"{files[0]}{' or a file beside it' * (len(files) > 1)}: " if files else ""
        problem = (
            error
            if isinstance(error, LimitError)
            else f"is inconsistent at {walker.current}: an operand, attribute or computation that"
            " it needs is missing or has the wrong shape"
        )
        raise InputError(f"{place}the HLO of {program.name} {problem}") from None

    schedules: dict[str | None, list[Row]] = defaultdict(list)
    for row in store.rows("FROM _stored.bundle_slots WHERE run_id = ? ORDER BY loop", run_id):
        schedules[row["op"]].append(row)
    kernel_ops = [op for op in program.ops if op.kind is OpKind.KERNEL]
    if None in schedules and len(kernel_ops) == 1:  # a dump that was renamed
        schedules.setdefault(kernel_ops[0].name, schedules[None])
    for op in program.ops:
        # A tensor in another layout is still, to its owner, the same tensor.
        for source, result in zip(op.inputs, op.outputs, strict=False):
            if op.kind is OpKind.MOVEMENT and source.array.elements == result.array.elements:
                result.name = source.name
        if op.name in schedules:
            add_schedule(op, schedules[op.name])
        op.phase = phase_of(op.scope)
    program.warnings = list(dict.fromkeys(program.warnings))
    return program


class _Walker:
    def __init__(
        self,
        program: Program,
        computations: dict[str, Computation],
        kernels: dict[str, Row],
        measured_ops: dict[str, Row],
    ) -> None:
        self.current = ""
        self._program, self._computations = program, computations
        self._kernels, self._measured = kernels, measured_ops
        self._inspector = Inspector(computations)
        self._open_ended = 0
        """How many of the loops and branches around the current op depend on data."""
        self._in_flight: dict[str, _InFlight] = {}
        self._nonzero_shares: dict[Buffer, float] = {}
        self._classifier = Classifier(program.devices)

    def walk_entry(self, entry: Computation, executions: float) -> None:
        result = self._walk(entry, None, executions) if entry else ()
        for place in _leaves(result) if self._program.is_whole else ():
            place.buffer.is_output = True

    def _walk(self, nodes: Computation, arguments: list[_Tree] | None, runs: float) -> _Tree:
        values: dict[str, _Tree] = {}
        for node in nodes.values():
            self.current = node.name
            if node.opcode == "parameter" and arguments is not None:
                values[node.name] = arguments[node.attributes["parameter_number"]]
            else:
                operands = [values[name] for name in node.operands]
                values[node.name] = self._visit(node, nodes, operands, runs)
        return values[root_of(nodes).name]

    def _visit(self, node: Node, nodes: Computation, operands: list[_Tree], runs: float) -> _Tree:
        opcode, target = node.opcode, node.attributes.get("custom_call_target")
        if target in _NO_WORK and node.name in self._measured:
            op = self._new_op(node, runs)  # it has an event, but no work
            op.operator, op.family = target, Family.COPY
        if opcode in ("parameter", "constant", "unquoted") or target in _FREE_CUSTOM_CALLS:
            return self._source(node)
        if opcode == "tuple":
            return tuple(operands)
        if opcode == "get-tuple-element" and isinstance(operands[0], tuple):
            return operands[0][node.attributes["index"]]
        if opcode in _PASS_THROUGH or target in _PASS_THROUGH_CALLS:
            first, places = operands[0], _leaves(tuple(operands))
            if not isinstance(first, _Place):
                return first
            fetched = (
                first.prefetches if len(places) == 1 else [f for p in places for f in p.prefetches]
            )
            return _Place(first.buffer, node.array, fetched)
        if opcode in CONTAINERS:
            if not self._program.is_whole:
                return self._new_buffers(node.name, node.shape, hash(node.name))
            return self._container(node, nodes, operands, runs)
        op = self._new_op(node, runs)
        places = _leaves(tuple(operands))
        op.operand_arrays, op.result_shape = [place.array for place in places], node.shape
        op.fusion_kind = node.attributes.get("kind", "")
        if opcode.endswith(ASYNC_ENDINGS):
            return self._asynchronous(op, node, nodes, places)
        return self._synchronous(op, node, nodes, places)

    def _source(self, node: Node) -> _Tree:
        tree = self._new_buffers(node.name, node.shape, value_number(node, []))
        # Unquoted bitcasts and tuple elements may be intermediates. Leaving them out keeps the
        # ideal a lower bound.
        may_be_input = node.opcode == "unquoted" and not node.name.startswith(("bitcast", "get-"))
        for place in _leaves(tree):
            place.buffer.is_input = node.opcode == "parameter" or may_be_input
            if "nonzero_share" in node.attributes:
                self._nonzero_shares[place.buffer] = node.attributes["nonzero_share"]
            if node.opcode == "parameter" and node.scope and "/" not in node.scope:
                place.buffer.name = node.scope  # the argument's name in the user's function
        return tree

    def _new_buffers(self, name: str, shape: Shape, number: int, op: Op | None = None) -> _Tree:
        if isinstance(shape, tuple):
            return tuple(
                self._new_buffers(f"{name}[{at}]", part, hash((number, at)), op)
                for at, part in enumerate(shape)
            )
        buffer = Buffer(name, shape, number, op)
        self._program.buffers.append(buffer)
        if op:
            op.outputs.append(buffer)
        return _Place(buffer, shape)

    def _new_op(self, node: Node, runs: float) -> Op:
        if runs > _MAX_RUNS:
            raise LimitError(f"runs {node.name} more often than the limit of {_MAX_RUNS:.0e} times")
        measured = self._measured.get(node.name, {})
        # Which run of an op a library's kernel belongs to is inferred, so the HLO is surer.
        if self._open_ended or not measured.get("launches_are_known"):
            runs = measured.get("runs", runs)
        op = Op(node.name, node.opcode, runs=runs)
        op.source_line = node.source_line or measured.get("source_line")
        op.scopes = {scope for scope in (node.scope, measured.get("scope")) if scope}
        op.scope = node.scope or measured.get("scope")
        op.estimated_cycles = node.estimated_cycles and node.estimated_cycles * runs
        self._program.ops.append(op)
        return op

    def _container(
        self, node: Node, nodes: Computation, operands: list[_Tree], runs: float
    ) -> _Tree:
        bodies = [self._computations[name] for name in node.calls]
        if node.opcode == "call":
            return self._walk(bodies[0], operands, runs)
        trips = trip_count(node, nodes, self._computations) if node.opcode == "while" else None
        if trips is None and not self._measured:
            self._program.unknown_trips.append(node.name)
        self._open_ended += trips is None
        if node.opcode == "while":
            result = self._loop(
                node, bodies[0], operands[0], runs * (1 if trips is None else trips)
            )
        else:
            share = 0 if self._measured else runs / len(bodies)
            branches = zip(bodies, operands[1:], strict=True)
            result = [self._walk(body, [argument], share) for body, argument in branches][-1]
        self._open_ended -= trips is None
        return result

    def _loop(self, node: Node, body: Computation, initial: _Tree, runs: float) -> _Tree:
        """What the body passes on unchanged stays the same buffer. The rest is the loop's state."""
        root = root_of(body)

        def is_unchanged(slot: int) -> bool:
            passed = body[root.operands[slot]] if root.opcode == "tuple" else root
            is_own_slot = (
                passed.opcode == "get-tuple-element" and passed.attributes["index"] == slot
            )
            return is_own_slot and body[passed.operands[0]].opcode == "parameter"

        state = self._new_buffers(node.name, node.shape, hash(node.name))
        if isinstance(initial, tuple) and isinstance(state, tuple):
            state = tuple(initial[i] if is_unchanged(i) else part for i, part in enumerate(state))
        result = self._walk(body, [state], runs)
        for first, before, after in zip(*map(_leaves, (initial, state, result)), strict=True):
            if before is first:
                continue
            # Each turn reads what the last one wrote, or else only moved.
            real = first.buffer if after.buffer is before.buffer else after.buffer
            real.is_loop_state = real is after.buffer
            for access in before.buffer.reads:
                access.buffer = real
            real.reads += before.buffer.reads
            before.buffer.reads = []
            after.buffer = real
            after.prefetches += first.prefetches
        return result

    def _synchronous(self, op: Op, node: Node, nodes: Computation, places: list[_Place]) -> _Tree:
        contents = Contents()
        numbers = [place.buffer.value_number for place in places]
        result = self._new_buffers(
            node.name, node.shape, self._inspector.gather(node, nodes, numbers, contents), op
        )
        self._classifier.describe(op, contents, node)
        self._use(op, places)
        kernel, stated = self._kernels.get(node.name, {}), self._measured.get(node.name, {})
        declared = kernel.get("declared_flops") or (None if kernel else stated.get("flops"))
        # A body whose loops depend on data does not show how much of a cache or table it reads.
        reads_by_data = any(work.reads for work in contents.works) and not kernel.get("exact")
        if kernel.get("grid") is not None and not reads_by_data:
            operands = [[(p.buffer, p.array) for p in side] for side in (places, _leaves(result))]
            add_kernel_work(op, kernel, *operands)
            for at in (w.block_mask_at for w in contents.works if w.block_mask_at is not None):
                if live_share := self._nonzero_shares.get(places[at].buffer):
                    apply_block_mask(op, kernel, live_share)
        else:
            shares = self._inspector.read_shares(node, nodes)
            self._move(op, places, shares if len(shares) == len(places) else None, is_write=False)
            written = self._inspector.written_shares(node, nodes)
            self._move(op, _leaves(result), written, is_write=True)
        is_unseen = node.opcode == "fusion" and not self._program.is_whole
        if is_unseen:
            classify_unseen_fusion(op, stated)
        if is_unseen or op.is_opaque:
            accessed_bytes = kernel.get("declared_bytes") or stated.get("bytes_accessed")
            add_stated_work(op, declared, accessed_bytes)
        elif not op.kernel and kernel.get("windows") and (blocks := _listed_blocks(contents)):
            self._program.warnings += apply_block_list(op, kernel, blocks, declared)
        elif declared and op.operator == "tpu_custom_call":
            self._program.warnings += check_declared_flops(op, declared)
        return result

    def _use(self, op: Op, places: list[_Place]) -> None:
        """A prefetch's read is put on the first op that needs it."""
        op.inputs = list({id(place.buffer): place.buffer for place in places}.values())
        for place in places:
            while place.prefetches:
                op.add_access(place.buffer, *place.prefetches.pop())

    def _move(
        self, op: Op, places: list[_Place], shares: list[float] | None, *, is_write: bool
    ) -> None:
        largest: dict[Buffer, tuple[float, Array]] = {}
        for place, share in zip(places, shares or [1.0] * len(places), strict=True):
            in_hbm = place.array.memory_space == HBM and place.array.elements > 1
            if in_hbm and share > largest.get(place.buffer, (0,))[0]:
                largest[place.buffer] = share, place.array
        for buffer, (share, array) in largest.items():
            op.add_access(buffer, array, share * op.runs, is_write=is_write)

    def _asynchronous(self, op: Op, node: Node, nodes: Computation, places: list[_Place]) -> _Tree:
        is_collective = node.opcode.startswith(COLLECTIVES)
        op.kind = OpKind.COLLECTIVE if is_collective else OpKind.TRANSFER
        op.family = Family.COLLECTIVE if is_collective else Family.COPY
        op.collective = collective_of(node.opcode)
        flight = self._in_flight.get(node.operands[0]) if node.operands else None
        if node.opcode.endswith("-start"):
            contents = Contents()
            self._inspector.gather(node, nodes, [p.buffer.value_number for p in places], contents)
            flight = _InFlight(op, places, contents, self._inspector.read_shares(node, nodes))
        elif (
            flight is None
        ):  # the timeline did not quote its start; a copy's shape names its source
            flight = _InFlight(op, places[1:2], Contents())
        elif node.opcode.endswith("-update"):
            flight.start = op  # its data arrives only now
            flight.operands += places[len(arrays_in(nodes[node.operands[0]].shape)) :]
        if not node.opcode.endswith("-done"):
            self._in_flight[node.name] = flight
            return self._new_buffers(node.name, node.shape, hash(node.name))

        op.started_at = None if flight.start is op else flight.start
        if node.opcode in ("copy-done", "slice-done") and flight.operands:
            return self._copied(op, flight.operands[0], node.array)
        result = self._new_buffers(node.name, node.shape, hash(node.name), op)
        self._use(op, flight.operands)
        shares = flight.read_shares if len(flight.read_shares) == len(flight.operands) else None
        self._move(op, flight.operands, shares, is_write=False)
        self._move(op, _leaves(result), None, is_write=True)
        if flight.contents.opcodes or flight.contents.collectives:  # such as a SparseCore's work
            op.family = None
            self._classifier.describe(op, flight.contents, node)
        if op.kind is OpKind.COLLECTIVE:
            start = flight.start
            start.kind, start.family, start.collective = op.kind, op.family, op.collective
        return result

    def _copied(self, op: Op, source: _Place, target: Array) -> _Place:
        """A move between memories: the same value in a new place."""
        buffer, moved = source.buffer, _Place(source.buffer, target)
        op.inputs = [buffer]
        passes = op.runs * target.elements / (source.array.elements or 1)
        sides = source.array.memory_space, target.memory_space
        if HOST in sides:
            op.kind, op.link_bytes = OpKind.HOST_TRANSFER, target.padded_bytes * op.runs
            op.opcodes = {"from-host" if sides[0] == HOST else "to-host"}
        if target.elements <= 1:
            return moved
        if sides[0] == HBM and sides[1] not in (HBM, HOST):
            moved.prefetches.append((source.array, passes))
        elif sides[0] not in (HBM, HOST) and sides[1] == HBM:
            (buffer.producer or op).add_access(buffer, target, op.runs, is_write=True)
        else:
            if sides[0] == HBM:
                op.add_access(buffer, source.array, passes)
            if sides[1] == HBM:
                op.add_access(buffer, target, op.runs, is_write=True)
        return moved
