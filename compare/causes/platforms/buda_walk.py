"""The walk along a pipeline's waits, to the place that causes them.

It starts from every op that waits: downstream if the op is back-pressured, and upstream if it is
starved. The op at which most walks end is reported. An epoch is stored as a kernel and its ops as
stages, whose times overlap.
"""

from collections import Counter, deque
from dataclasses import dataclass
from typing import Literal

from ..metering import MeteredKernel

State = Literal["blocked", "starved", "busy"]


@dataclass(eq=False)
class Edge:
    producer: str
    consumer: str
    operand: int
    bytes_per_s: float | None
    transfer_tiles: int | None
    link: str | None
    channels: list[int] | None


@dataclass(frozen=True)
class Stop:
    case: Literal["pipe", "fork", "math", "link"]
    op: str
    edge: Edge | None = None
    join: str = ""
    extra_ops: int = 0
    """How many more ops the longer branch has."""


class Pipeline:
    def __init__(
        self, stages: dict[str, MeteredKernel], edges: list[Edge], waiting_pct: float
    ) -> None:
        self.stages = stages
        # A queue that is loaded into L1 before the epoch keeps no op waiting.
        self.edges = [
            e for e in edges if (e.producer in stages or e.consumer in stages) and e.link != "l1"
        ]
        self.states: dict[str, State] = {}
        for name, stage in stages.items():
            blocked, starved = stage.get("blocked_pct"), stage.get("starved_pct")
            if max(blocked or 0, starved or 0) >= waiting_pct:
                self.states[name] = "blocked" if (blocked or 0) > (starved or 0) else "starved"
            elif blocked is not None and starved is not None:
                self.states[name] = "busy"

    def busy_pct(self, op: str) -> float:
        """The unpacker and the packer can wait at the same time."""
        return max(
            100 - max(self.stages[op].get(f"{wait}_pct") or 0 for wait in ("blocked", "starved")), 1
        )

    def likeliest_stop(self) -> Stop | None:
        """Where the walks from the most ops end. None where no op waits for another."""
        stops = Counter(
            stop
            for op, state in self.states.items()
            if state != "busy" and (stop := self._walk(op))
        )
        return stops.most_common(1)[0][0] if stops else None

    def _walk(self, op: str) -> Stop | None:
        """Downstream while back-pressured, and upstream while starved."""
        visited: set[str] = set()
        while op not in visited:
            visited.add(op)
            if (state := self.states[op]) == "busy":
                return Stop("math", op)
            if state == "blocked":
                ways = {edge: edge.consumer for edge in self.edges if edge.producer == op}
            else:
                ways = {edge: edge.producer for edge in self.edges if edge.consumer == op}
            local = {
                edge: to
                for edge, to in ways.items()
                if to in self.states and edge.link != "ethernet"
            }
            links = [
                edge
                for edge, to in ways.items()
                if to not in self.stages or edge.link == "ethernet"
            ]
            onward = [
                to
                for wanted in (state, "busy")
                for to in local.values()
                if self.states[to] == wanted
            ]
            if onward:
                alike = [to for to in onward if self.states[to] == self.states[onward[0]]]
                op = max(alike, key=self.busy_pct)
            elif state == "starved" and local:
                op = next(iter(local.values()))  # its other consumers may be what holds it up
            elif state == "blocked" and (fork := self._fork(op, [*local])):
                return fork
            elif links or local:
                edge = max(
                    links or local,
                    key=lambda edge: (-(edge.transfer_tiles or 1 << 20), edge.bytes_per_s or 0),
                )
                return Stop("link" if links else "pipe", op, edge)
            else:
                return None
        return None

    def _fork(self, op: str, branches: list[Edge]) -> Stop | None:
        """The nearest op that two branches reach, one of them sooner."""
        reach = {edge: self._distances(edge.consumer) for edge in branches}
        joins = [
            (far[join], Stop("fork", op, short, join, far[join] - near[join]))
            for short, near in reach.items()
            for far in reach.values()
            for join in near
            if far.get(join, 0) > near[join]
        ]
        return min(joins, key=lambda pair: pair[0])[1] if joins else None

    def _distances(self, start: str) -> dict[str, int]:
        distances, waiting = {start: 0}, deque([start])
        while waiting:
            op = waiting.popleft()
            for edge in self.edges:
                if (
                    edge.producer == op
                    and edge.consumer in self.stages
                    and edge.consumer not in distances
                ):
                    distances[edge.consumer] = distances[op] + 1
                    waiting.append(edge.consumer)
        return distances
