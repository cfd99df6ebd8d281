"""Intermediates that are written to HBM and read back."""

import math
from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import chain

from ...basics.shapes import Array
from ...model import Hardware
from ...model.dataflow import always_fusable
from ...texts import text
from ..case import CandidateFinding, Case, Facts, compiled, listing, modelled
from ..matching.sizes import ByArray
from ..sources import Buffer, Op


def round_trips(case: Case, hardware: Hardware, computing: list[Op]) -> Iterator[CandidateFinding]:
    ops = set(computing)
    trips = [
        buffer
        for buffer in case.program.buffers
        if buffer.producer in ops
        and buffer.writes
        and (not buffer.is_output or buffer.is_loop_state)
        if any(read.op in ops for read in buffer.reads)
    ]
    expected = _declared(case, trips) if case.steps else set[Buffer]()
    ratio = case.rules["round-trip"].thresholds["size_over_floor"]
    for buffer in trips:
        touching = [access.op for access in buffer.writes + buffer.reads]
        described = case.steps and all(case.has_steps(op) for op in touching if op in ops)
        moved_bytes = buffer.array.logical_bytes * len(touching)
        is_huge = moved_bytes > ratio * (case.theory.min_hbm_bytes or math.inf)
        if not described and not (case.program.is_whole and (is_huge or _xla_could_fuse(buffer))):
            expected.add(buffer)
        # XLA runs a gather or a sort by itself, on a SparseCore where it can.
        if buffer.producer and (
            buffer.producer.started_at or buffer.producer.opcodes & {"gather", "sort"}
        ):
            expected.add(buffer)
        # On a GPU it also splits a small matmul along K, so that every core has work.
        own = case.steps_of(touching) if case.program.platform == "gpu" else ()
        if described and len(own) == 1 and all(case.step(step).on_mxu for step in own):
            expected.add(buffer)
    for rule, wanted in (("round-trip", False), ("boundary-round-trip", True)):
        for buffers in _connected([b for b in trips if (b in expected) == wanted], ops):
            yield _candidate(case, rule, buffers, ops)


def _xla_could_fuse(buffer: Buffer) -> bool:
    """Into one plain elementwise reader. Any other pair may need a hand-written kernel."""
    readers = {read.op for read in buffer.reads}
    if len(readers) > 1 or buffer.is_loop_state or not buffer.producer:
        return False
    (reader,) = readers
    hard = {"reduce", "reduce-window", "sort", "gather", "scatter", "dynamic-update-slice"}
    is_plain = not (reader.dots or (reader.opcodes | buffer.producer.opcodes) & hard)
    is_plain &= not (buffer.producer.family and buffer.producer.opcode == "custom-call")
    return is_plain and reader.cost_known and reader.runs == buffer.producer.runs


def _declared(case: Case, trips: list[Buffer]) -> set[Buffer]:
    """For each intermediate that the steps send through HBM, one of the program's of its size.

    Sizes are compared, not places: the compiler may cut a chain at another link than the steps do.
    """
    groups = case.fusion_groups
    ordered = sorted(trips, key=lambda b: (not any(r.op.dots for r in b.reads), b.array.bits))
    ranks = {buffer: rank for rank, buffer in enumerate(ordered)}
    # Layers repeat a few kinds of array many times, so the kinds are compared and not the arrays.
    kinds: dict[tuple[Array, int], deque[Buffer]] = defaultdict(deque)
    before_matmuls: dict[int, list[Buffer]] = defaultdict(list)
    for buffer in ordered:
        kinds[buffer.array, _turns(buffer)].append(buffer)
        if buffer.producer and any(read.op.dots for read in buffer.reads):
            for step in case.steps_of([buffer.producer]):
                before_matmuls[step].append(buffer)
    by_turns = {
        turns: ByArray((kind[0], kind) for kind in kinds if kind[1] == turns)
        for turns in {turns for _, turns in kinds}
    }
    allowed: set[Buffer] = set()
    for value in case.values:
        if (producer := value.producer) is None or not value.is_intermediate:
            continue
        if not any(
            groups[reader] != groups[producer]
            and not (
                len(value.readers) == 1 and always_fusable(*map(case.step, (producer, reader)))
            )
            for reader in value.readers
        ):
            continue
        wanted = value.tensor.array
        parts = (its.parts_of(wanted, case.shards * turns) for turns, its in by_turns.items())
        as_large = (its.of_size(wanted.elements) for its in by_turns.values())
        fitting = kinds.keys() & chain(*parts) or kinds.keys() & chain(*as_large)
        own = (b for b in before_matmuls[producer] if (b.array, _turns(b)) in fitting)
        firsts = (kinds[kind][0] for kind in fitting)
        chosen = next((b for b in own if b not in allowed), None)
        if chosen := chosen or min(firsts, key=ranks.__getitem__, default=None):
            allowed.add(chosen)
            left = kinds[kind := (chosen.array, _turns(chosen))]
            while left and left[0] in allowed:
                left.popleft()
            if not left:
                del kinds[kind]
    return allowed


def _turns(buffer: Buffer) -> int:
    return max(1, round(buffer.producer.runs)) if buffer.producer else 1


def _connected(buffers: list[Buffer], ops: set[Op]) -> Iterator[list[Buffer]]:
    by_op: dict[Op, list[Buffer]] = defaultdict(list)
    for buffer in buffers:
        for access in buffer.writes + buffer.reads:
            by_op[access.op].append(buffer)
    seen: set[Buffer] = set()
    for first in (buffer for buffer in buffers if buffer not in seen):
        seen.add(first)
        linked = [first]
        for buffer in linked:
            for op in (access.op for access in buffer.writes + buffer.reads if access.op in ops):
                for other in (other for other in by_op.pop(op, []) if other not in seen):
                    seen.add(other)
                    linked.append(other)
        yield linked


def _candidate(case: Case, rule: str, buffers: list[Buffer], ops: set[Op]) -> CandidateFinding:
    factors = {read: 0.0 for buffer in buffers for read in buffer.reads if read.op in ops}
    for buffer in buffers:
        needed_elsewhere = buffer.is_output or any(read.op not in ops for read in buffer.reads)
        for write in buffer.writes:
            factors[write] = min(1, 1 / write.passes) if needed_elsewhere and write.passes else 0
    joined = sorted(
        {access.op for access in factors if access.op in ops}, key=case.positions.__getitem__
    )
    whole_reads = (a for op in joined if not op.dots for a in op.accesses if not a.is_write)
    seen: set[Buffer] = set()
    for read in (read for read in whole_reads if read.passes == read.op.runs):
        if read.buffer in seen:  # one kernel would read an input of several of these ops once
            factors[read] = 0
        seen.add(read.buffer)
    moved_bytes = sum(op.hbm_bytes for op in joined)
    saved_bytes = sum(access.hbm_bytes * (1 - factor) for access, factor in factors.items())
    buffers.sort(key=lambda buffer: -sum(access.hbm_bytes for access in buffer.writes))
    names = [case.step(step).name for step in case.steps_of(joined)] or [op.name for op in joined]
    more = len(buffers) - 1
    facts: Facts = {
        "tensor": buffers[0].label_beside_producer,
        "producer": buffers[0].writes[0].op.name,
        "readers": listing(read.op.name for read in buffers[0].reads),
        "others": text("round-trip.others" if more > 1 else "round-trip.one-other", count=more)
        if more
        else "",
        "steps": listing(names, 4),
        "moved": compiled(moved_bytes, "bytes"),
        "needed": modelled(max(moved_bytes - saved_bytes, 0), "bytes"),
    }
    return CandidateFinding(
        rule,
        joined,
        facts,
        [buffer.label for buffer in buffers],
        "high" if case.steps else "medium",
        f"round-trip.{_fix_for(buffers[0])}" if rule == "round-trip" else None,
        traffic_factors=factors,
        joins_ops=True,
    )


def _fix_for(buffer: Buffer) -> str:
    if buffer.is_loop_state:
        return "fix-loop"
    if any(access.op.is_users_kernel for access in buffer.writes + buffer.reads):
        return "fix-kernel"
    return "fix-barrier" if _xla_could_fuse(buffer) else "fix"
