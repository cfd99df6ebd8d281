"""Finds the turns of a loop among launches that no marker divides."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable
from itertools import pairwise
from typing import NamedTuple

from .export import Member, Task

_FEWEST_WITH_A_FLAW = 3
"""Two whole turns must vouch for the pattern."""
_GRAPH_SHARE = 0.9
_Role = tuple[Task, str | None]
"""A task, and the operator that launched it: several operators may share a kernel."""


class Turns(NamedTuple):
    turns: list[list[Member]]
    incomplete: int | None = None
    """The turn that lacks some launches."""
    stray: Member | None = None
    """A launch that belongs to no turn."""


def by_graph_launch(members: list[Member]) -> Turns | None:
    """Where nearly all the work is replays of one graph, each of them begins a turn."""
    launched: dict[Hashable, list[Member]] = defaultdict(list)
    for member in members:
        if member[1].launched_by is not None and member[1].start_ns is not None:
            launched[member[1].launched_by].append(member)
    graphs: dict[frozenset[Task], list[list[Member]]] = defaultdict(list)
    for replay in (replay for replay in launched.values() if len(replay) > 1):
        graphs[frozenset(task for task, _ in replay)].append(replay)
    main = max(
        graphs, key=lambda tasks: sum(map(_time_ns, graphs[tasks])), default=frozenset[Task]()
    )
    replays = [replay for tasks, its in graphs.items() if tasks <= main for replay in its]
    if not replays or sum(map(_time_ns, replays)) < _GRAPH_SHARE * _time_ns(members):
        return None
    if any(not tasks <= main for tasks in graphs):
        return None  # a model that is captured in pieces replays one graph for each layer
    ordered = sorted(members, key=_start_ns)
    firsts = {id(min(replay, key=_start_ns)) for replay in replays}
    bounds = [at for at, member in enumerate(ordered) if id(member) in firsts]
    turns = [ordered[start:end] for start, end in pairwise([0, *bounds[1:], len(ordered)])]
    is_cut = len(max(replays, key=lambda replay: _start_ns(replay[0]))) < len(graphs[main][0])
    return Turns(turns, len(turns) - 1 if is_cut else None)


def by_repetition(members: list[Member]) -> Turns | None:
    """The most turns that have the same launches; failing that, the most but for one flaw.

    A flaw is one extra launch, one missing launch, or a first or last turn that is cut off.
    """
    counts = Counter(map(_role, members))
    is_placed = all(launch.start_ns is not None for _, launch in members)
    ordered = sorted(members, key=_start_ns)
    exact = [math.gcd(*counts.values())]
    for turns in (n for n in exact + _possible_turns(sorted(counts.values())) if n > 1):
        for rounded in (math.floor, math.ceil):
            each = +Counter({role: rounded(count / turns) for role, count in counts.items()})
            surplus = len(members) - turns * each.total()
            is_short = -each.total() < surplus < 0 and (is_placed or surplus == -1)
            if surplus and (turns < _FEWEST_WITH_A_FLAW or not (surplus == 1 or is_short)):
                continue
            in_order = ordered if is_placed else _dealt(members, each)
            if found := _divided(in_order, each, turns, surplus):
                return found
    return None


def _possible_turns(counts: list[int]) -> list[int]:
    """The rarest task may be the extra launch, and the commonest the one that is not cut off."""
    near = {count + off for count in (*counts[:2], *counts[-1:]) for off in (-1, 0, 1)}
    small = ((n, d) for n in near for d in range(1, math.isqrt(n) + 1) if n % d == 0)
    return sorted({turns for n, d in small for turns in (d, n // d)}, reverse=True)


def _dealt(members: list[Member], each: Counter[_Role]) -> list[Member]:
    """With no timeline, a task's first launches are the first turn's."""
    seen: Counter[_Role] = Counter()

    def turn_of(member: Member) -> float:
        role = _role(member)
        seen[role] += 1
        return (seen[role] - 1) // each[role] if each[role] else math.inf

    return sorted(members, key=turn_of)


def _divided(ordered: list[Member], each: Counter[_Role], turns: int, surplus: int) -> Turns | None:
    roles, length = [*map(_role, ordered)], each.total()
    first = roles[:length]
    starts = range(0, turns * length, length)
    # Where the order first changes, or on several streams where the launches first do.
    reordered = (at for at in starts if roles[at : at + length] != first)
    changed = (at for at in starts if Counter(roles[at : at + length]) != each)
    for flaws in (reordered, changed):
        flaw_at = next(flaws, starts[-1])
        bounds = [at + surplus * (at > flaw_at) for at in (*starts, turns * length)]
        whole = (roles[a:b] for a, b in pairwise(bounds) if a != flaw_at or not surplus)
        if not all(Counter(turn) == each for turn in whole):
            continue
        found, flawed = [ordered[a:b] for a, b in pairwise(bounds)], flaw_at // length
        if surplus == 1:
            return _without_stray(found, flawed, each)
        if surplus >= -1 or flawed in (0, turns - 1):
            return Turns(found, flawed if surplus else None)
    return None


def _without_stray(turns: list[list[Member]], flawed: int, each: Counter[_Role]) -> Turns | None:
    (extra,) = Counter(map(_role, turns[flawed])) - each
    stray = [member for member in turns[flawed] if _role(member) == extra][-1]
    turns[flawed] = [member for member in turns[flawed] if member is not stray]
    # A launch that outweighs the loop is the work itself, and the loop is its helper.
    is_the_work = stray[0].kind == "kernel" and _time_ns([stray]) > sum(map(_time_ns, turns))
    has_kernels = any(task.kind == "kernel" for task, _ in each)
    return Turns(turns, stray=stray) if has_kernels and not is_the_work else None


def _role(member: Member) -> _Role:
    task, launch = member
    return task, launch.call.operator if launch.call else None


def _start_ns(member: Member) -> float:
    return member[1].start_ns or 0


def _time_ns(members: list[Member]) -> float:
    return sum(launch.duration_ns or 0 for _, launch in members)
