"""Replays a buffer assignment to find each memory space's peak, as XProf's Memory Viewer does."""

from dataclasses import dataclass, field

from ...basics.shapes import Array, Shape, format_shape, parse_shape
from ...protos import hlo_pb2 as pb
from ...store import Row
from .module import Instruction

_ALLOC, _FREE, _SHARE_WITH = range(3)


@dataclass
class _Heap:
    sizes: list[tuple[str | None, int]] = field(default_factory=list[tuple[str | None, int]])
    """Each instruction that takes or frees memory, and the most that is held while it runs."""
    peak_bytes: int = 0
    peak_position: int | None = None
    alive: dict[int, int] = field(default_factory=dict[int, int])
    """At the peak: each buffer that owns memory, and the one that was using it."""


def memory_tables(proto: pb.HloProto, instructions: list[Instruction]) -> dict[str, list[Row]]:
    """Rows for `buffers`, `memory_peaks`, `memory_timeline` and `peak_buffers`."""
    if not proto.buffer_assignment.buffer_allocations:
        return {}
    return _Assignment(proto, instructions).tables()


def _role(allocation: pb.BufferAllocation) -> str:
    roles = {
        "parameter": allocation.is_entry_computation_parameter,
        "output": allocation.maybe_live_out,
        "thread-local": allocation.is_thread_local,
        "constant": allocation.is_constant,
    }
    return next((role for role, applies in roles.items() if applies), "temporary")


def _replay(trace: pb.HeapTrace, sizes: dict[int, int]) -> _Heap:
    """Raises ValueError where a buffer is freed that was not allocated."""
    heap, held_bytes = _Heap(), 0
    roots: dict[int, int] = {}
    counts: dict[int, int] = {}
    changes: list[tuple[int, int | None]] = []
    changes_at_peak = 0
    for event in trace.events:
        buffer, kind, name = event.buffer_id, event.kind, event.instruction_name
        if buffer not in sizes:
            continue
        if kind == _SHARE_WITH:
            if (canonical := event.share_with_canonical_id) not in sizes:
                continue
            roots[buffer] = roots.get(canonical, canonical)
        if not heap.sizes or heap.sizes[-1][0] != name:
            heap.sizes.append((name, held_bytes))
        root = roots.get(buffer, buffer)
        count = counts[root] = counts.get(root, 0) + (-1 if kind == _FREE else 1)
        if count < 0:
            raise ValueError(f"buffer {buffer} is freed twice")
        if kind == _FREE and count == 0:
            held_bytes -= sizes[root]
            changes.append((root, None))
        elif kind == _ALLOC or (kind == _SHARE_WITH and count == 1):
            held_bytes += sizes[root]
            changes.append((root, buffer))
            heap.sizes[-1] = name, max(heap.sizes[-1][1], held_bytes)
            if held_bytes > heap.peak_bytes:
                heap.peak_bytes, heap.peak_position = held_bytes, len(heap.sizes) - 1
                changes_at_peak = len(changes)
    latest = dict(changes[:changes_at_peak])
    heap.alive = {root: user for root, user in latest.items() if user is not None}
    return heap


class _Assignment:
    def __init__(self, proto: pb.HloProto, instructions: list[Instruction]) -> None:
        self._assignment = proto.buffer_assignment
        self._names = {i.id: i.name for c in proto.hlo_module.computations for i in c.instructions}
        self._instructions = {instruction.name: instruction for instruction in instructions}
        self._logical = {buffer.id: buffer for buffer in self._assignment.logical_buffers}
        self._sizes = {key: buffer.size for key, buffer in self._logical.items()}
        self._tables: dict[str, list[Row]] = {
            name: [] for name in ("buffers", "memory_peaks", "memory_timeline", "peak_buffers")
        }

    def tables(self) -> dict[str, list[Row]]:
        allocations = self._assignment.buffer_allocations
        # Thread-local ones are a reducer's scalars. Neither XProf nor the compiler counts them.
        counted = [allocation for allocation in allocations if not allocation.is_thread_local]
        self._tables["buffers"] = [
            {
                "allocation": allocation.index,
                "allocation_bytes": allocation.size,
                "role": role,
                "memory_space": allocation.color,
                "buffer": assigned.logical_buffer_id,
                "offset_bytes": assigned.offset,
                "size_bytes": assigned.size,
                "instruction": self._name(buffer.defined_at),
                "shape_index": list(buffer.defined_at.shape_index),
            }
            for allocation in allocations
            for role in [_role(allocation)]
            for assigned in allocation.assigned
            if (buffer := self._logical.get(assigned.logical_buffer_id)) is not None
        ]
        for space in sorted({allocation.color for allocation in counted}):
            try:
                self._add_space(space, [a for a in counted if a.color == space])
            except ValueError:
                continue  # a trace that cannot be replayed leaves the peak unknown
        return self._tables

    def _name(self, place: pb.LogicalBuffer.Location) -> str:
        return self._names.get(place.instruction_id, place.instruction_name)

    def _trace(self, space: int, temporary: list[pb.BufferAllocation]) -> pb.HeapTrace:
        """`buffer_allocation_index` is unreliable, so a trace is known by its first buffer."""
        traces = [trace for trace in self._assignment.heap_simulator_traces if trace.events]
        by_first = {trace.events[0].buffer_id: trace for trace in traces}
        for allocation in sorted(temporary, key=lambda allocation: -allocation.size):
            for assigned in allocation.assigned:
                if assigned.logical_buffer_id in by_first:
                    return by_first[assigned.logical_buffer_id]
        own = {key for key, buffer in self._logical.items() if buffer.color == space}
        counts = [sum(event.buffer_id in own for event in trace.events) for trace in traces]
        return traces[counts.index(max(counts))] if any(counts) else pb.HeapTrace()

    def _add_space(self, space: int, allocations: list[pb.BufferAllocation]) -> None:
        temporary = [a for a in allocations if _role(a) == "temporary"]
        trace = self._trace(space, temporary)
        heap = _replay(trace, self._sizes)
        alive: list[Row] = []
        for allocation in (a for a in allocations if _role(a) != "temporary"):
            held = (part.logical_buffer_id for part in allocation.assigned)
            largest = max(held, key=lambda key: self._sizes.get(key, 0), default=-1)
            if self._sizes.get(largest):
                row = self._describe(largest, allocation.size, _role(allocation))
                is_donated = allocation.is_entry_computation_parameter and allocation.maybe_live_out
                alive.append(row | {"donated": is_donated})
        indefinite_bytes = sum(row["size_bytes"] for row in alive)
        alive += [
            self._describe(user, self._sizes[root], "temporary") | {"donated": False}
            for root, user in heap.alive.items()
        ]
        traced = {event.buffer_id for event in trace.events}
        untraced = (
            a for a in temporary if traced.isdisjoint(p.logical_buffer_id for p in a.assigned)
        )
        at = heap.peak_position
        peak = {
            "peak_bytes": indefinite_bytes + heap.peak_bytes,
            "unpadded_peak_bytes": sum(row["unpadded_bytes"] for row in alive),
            "indefinite_bytes": indefinite_bytes,
            "total_bytes": sum(allocation.size for allocation in allocations),
            "untraced_bytes": sum(allocation.size for allocation in untraced),
            "argument_bytes": sum(a.size for a in allocations if a.is_entry_computation_parameter),
            "output_bytes": sum(a.size for a in allocations if a.maybe_live_out),
            "peak_position": at,
            "peak_instruction": None if at is None else heap.sizes[at][0],
        }
        timeline = [
            {"position": position, "instruction": name, "size_bytes": indefinite_bytes + size}
            for position, (name, size) in enumerate(heap.sizes or [(None, 0)])
        ]
        added = {"memory_peaks": [peak], "memory_timeline": timeline, "peak_buffers": alive}
        for table, rows in added.items():
            self._tables[table] += [row | {"memory_space": space} for row in rows]

    def _describe(self, buffer: int, size_bytes: int, role: str) -> Row:
        place = self._logical[buffer].defined_at
        name = self._name(place)
        instruction = self._instructions.get(name)
        shape: Shape | None = parse_shape(instruction.shape) if instruction else None
        for index in place.shape_index:
            shape = shape[index] if isinstance(shape, tuple) and 0 <= index < len(shape) else None
        logical_bytes = shape.logical_bytes if isinstance(shape, Array) else size_bytes
        return {
            "buffer": buffer,
            "role": role,
            "size_bytes": size_bytes,
            "unpadded_bytes": min(logical_bytes, size_bytes),
            "instruction": name,
            "shape_index": list(place.shape_index),
            "shape": None if shape is None else format_shape(shape),
            "opcode": instruction and instruction.opcode,
            "scope": instruction and instruction.scope,
            "source_line": instruction and instruction.source_line,
        }
