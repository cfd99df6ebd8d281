"""List scheduling: whenever a unit and registers are free, the most urgent ready op starts."""

import heapq
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...results.micro import StallReason
from .graph import UNITS, Op


@dataclass(slots=True)
class Placement:
    start_ns: float
    end_ns: float
    unit: int
    """Which of the units of its kind."""
    groups: list[int]
    reason: StallReason | None
    stall_ns: float
    blocker: int | None
    """The op whose end let it start."""


def makespan_ns(placements: Sequence[Placement]) -> float:
    return max(placement.end_ns for placement in placements)


def by_longest_path(ops: Sequence[Op]) -> list[float]:
    """Priorities, lowest first: the op with the most still to follow it is the most urgent."""
    following_ns = [0.0] * len(ops)
    for at in reversed(range(len(ops))):
        op = ops[at]
        following_ns[at] += op.duration_ns
        for earlier in (*op.needs, *op.slot_users):
            following_ns[earlier] = max(following_ns[earlier], following_ns[at] + op.latency_ns)
    # Rounded, so that equal paths stay equal however long the grid is.
    return [-round(time_ns, 3) for time_ns in following_ns]


def in_program_order(ops: Sequence[Op]) -> list[float]:
    """Inputs first, since a result can wait in its slot."""
    return [op.tile + 1.5 * (op.kind == "dma_out") for op in ops]


def last_stage_first(ops: Sequence[Op]) -> list[float]:
    """Finishing what is begun keeps two pieces of one stage from taking all the registers."""
    stages = 1 + max(op.subject for op in ops)
    in_order = zip(ops, in_program_order(ops), strict=True)
    return [place - bool(op.groups) * op.subject / (2 * stages) for op, place in in_order]


PRIORITIES = (by_longest_path, in_program_order, last_stage_first)


def schedule(
    ops: Sequence[Op], capacity: Mapping[str, int], priorities: Sequence[float]
) -> list[Placement]:
    """Each op comes after those that it waits for in `ops`, and needs no more than there is."""
    followers: list[list[int]] = [[] for _ in ops]
    unmet = [len(op.needs) + len(op.slot_users) for op in ops]
    for at, op in enumerate(ops):
        for earlier in (*op.needs, *op.slot_users):
            followers[earlier].append(at)
    placed: dict[int, Placement] = {}
    free = {unit: list(range(count)) for unit, count in capacity.items()}
    last_on: dict[tuple[str, int], int] = {}
    # By what they need: a unit of some kind, and register groups.
    ready: dict[tuple[str, int], list[tuple[float, int]]] = defaultdict(list)
    # An event is an op's end, or the end of its latency.
    events = [(op.latency_ns, False, at) for at, op in enumerate(ops) if not unmet[at]]
    heapq.heapify(events)
    while events:
        now_ns, freed_registers = events[0][0], None
        while events and events[0][0] <= now_ns:
            _, has_ended, at = heapq.heappop(events)
            if not has_ended:
                heapq.heappush(ready[UNITS[ops[at].kind], ops[at].groups], (priorities[at], at))
                continue
            free[UNITS[ops[at].kind]].append(placed[at].unit)
            free["REG"] += placed[at].groups
            freed_registers = at if placed[at].groups else freed_registers
            for follower in followers[at]:
                unmet[follower] -= 1
                if not unmet[follower]:
                    heapq.heappush(events, (now_ns + ops[follower].latency_ns, False, follower))
        while startable := [
            queue
            for (kind, groups), queue in ready.items()
            if queue and free[kind] and len(free["REG"]) >= groups
        ]:
            _, at = heapq.heappop(min(startable, key=lambda queue: queue[0]))
            op, kind = ops[at], UNITS[ops[at].kind]
            free["REG"].sort()
            groups, free["REG"] = free["REG"][: op.groups], free["REG"][op.groups :]
            unit = free[kind].pop(0)
            stall = _stall(op, now_ns, placed, last_on.get((kind, unit)), freed_registers)
            placed[at] = Placement(now_ns, now_ns + op.duration_ns, unit, groups, *stall)
            last_on[kind, unit] = at
            heapq.heappush(events, (placed[at].end_ns, True, at))
    return [placed[at] for at in range(len(ops))]


def _stall(
    op: Op,
    now_ns: float,
    placed: dict[int, Placement],
    before: int | None,
    freed_registers: int | None,
) -> tuple[StallReason | None, float, int | None]:
    """The last thing that held the op back, and for how long nothing else did."""

    def latest(ops: Sequence[int], latency_ns: float) -> tuple[float, int | None]:
        at = max(ops, key=lambda at: placed[at].end_ns, default=None)
        return (0 if at is None else placed[at].end_ns) + latency_ns, at

    holds: dict[StallReason, tuple[float, int | None]] = {
        "WAIT_DATA": latest(op.needs, op.latency_ns),
        "WAIT_VMEM": latest(op.slot_users, op.latency_ns if op.slot_users else 0),
        "WAIT_UNIT": latest([] if before is None else [before], 0),
    }
    if all(time_ns < now_ns for time_ns, _ in holds.values()):
        holds["WAIT_REG"] = now_ns, freed_registers
    reason, runner_up, *_ = sorted(holds, key=lambda reason: -holds[reason][0])
    return reason if now_ns else None, now_ns - holds[runner_up][0], holds[reason][1]


def stalls_ns(
    ops: Sequence[Op], placements: Sequence[Placement]
) -> dict[tuple[str, StallReason], float]:
    """The scalar unit waits for every tile, which is no stall."""
    totals: dict[tuple[str, StallReason], float] = defaultdict(float)
    for op, placement in zip(ops, placements, strict=True):
        if placement.reason and op.kind != "grid_step":
            totals[UNITS[op.kind], placement.reason] += placement.stall_ns
    return totals
