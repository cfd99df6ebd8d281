"""What every reader gives: devices, and the tasks that ran on them."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from ...basics.units import total
from ..idle import HostSpan
from .ranges import Step

Kind = Literal["kernel", "collective", "transfer", "stage", "queue", "host"]
Metrics = Mapping[str, float | None]
"""A name ends in its unit: `_pct`, `_ns`, `_bytes` or `_per_s`. Any other is a count."""


def known(metrics: Metrics) -> dict[str, float]:
    return {name: value for name, value in metrics.items() if value is not None}


class Input(NamedTuple):
    """An argument of an operator, or one tensor of an argument that is a list."""

    position: int
    type: str
    dims: tuple[int, ...] | None = None
    """None for what is no tensor."""
    strides: tuple[int, ...] | None = None
    value: str | None = None


@dataclass(eq=False, slots=True)
class OperatorCall:
    """What the host asked for when it launched some kernels, or some copies."""

    start_ns: float
    operator: str | None = None
    inputs: tuple[Input, ...] | None = None
    inputs_inferred: bool = False
    scope: str = ""
    phase: str | None = None
    source_line: str | None = None
    collective: str | None = None
    size_bytes: int | None = None
    group_size: int | None = None


class Launch(Struct, eq=False, gc=False):
    start_ns: float | None
    duration_ns: float | None
    launches: int
    step: Step | str | None
    """The tool's own mark of the execution that it is in."""
    launched_by: Hashable = None
    """The host's call, which all the kernels of a graph share."""
    call: OperatorCall | None = None


@dataclass(eq=False)
class Task:
    name: str
    device: str
    kind: Kind
    shape: str
    scope: str
    program: str
    family: str | None = None
    source_line: str | None = None
    limiter: str | None = None
    launches: list[Launch] = field(default_factory=list[Launch])
    _sums: dict[str, tuple[float, float]] = field(default_factory=dict[str, tuple[float, float]])

    def launch(
        self,
        duration_ns: float | None,
        metrics: Metrics | None = None,
        *,
        start_ns: float | None = None,
        count: int = 1,
        step: Step | str | None = None,
        launched_by: Hashable = None,
        call: OperatorCall | None = None,
    ) -> None:
        """With a `count`, the duration is of all those launches and the metrics are of one."""
        self.launches.append(Launch(start_ns, duration_ns, count, step, launched_by, call))
        if metrics:
            self.measure(metrics, duration_ns, count)

    def measure(self, metrics: Metrics, duration_ns: float | None = None, count: int = 1) -> None:
        for name, value in known(metrics).items():
            weight = (duration_ns or 1) if name.endswith(("_pct", "_per_s")) else count
            weighted, weights = self._sums.get(name, (0, 0))
            self._sums[name] = weighted + value * weight, weights + weight

    @property
    def metrics(self) -> dict[str, float]:
        """Shares and rates are means over time, and the rest are means over launches."""
        return {name: float(f"{a / b:.12g}") for name, (a, b) in self._sums.items() if b}

    @property
    def count(self) -> int:
        return sum(launch.launches for launch in self.launches)

    @property
    def total_ns(self) -> float | None:
        return total(launch.duration_ns for launch in self.launches)


Member = tuple[Task, Launch]


@dataclass
class Device:
    chip: str | None = None
    metrics: dict[str, float] = field(default_factory=dict[str, float])
    """Its own figures, and those of the whole run on it."""
    memory_bytes: int | None = None


@dataclass
class Export:
    processor: Literal["gpu", "npu", "cpu"]
    devices: dict[str, Device] = field(default_factory=dict[str, Device])
    tasks: dict[tuple[str, ...], Task] = field(default_factory=dict[tuple[str, ...], Task])
    program: str = ""
    """The one to analyse, where there are several."""
    tables: dict[str, list[dict[str, Any]]] = field(default_factory=dict[str, list[dict[str, Any]]])
    """Rows for other tables of the store."""
    warnings: list[str] = field(default_factory=list[str])
    partial: bool = False
    host_spans: list[HostSpan] = field(default_factory=list[HostSpan])

    def task(
        self,
        name: str,
        device: str = "0",
        kind: Kind = "kernel",
        *,
        shape: str = "",
        scope: str = "",
        program: str = "",
    ) -> Task:
        """The one task with this name, place and shape."""
        key = name, device, kind, shape, scope, program
        if (task := self.tasks.get(key)) is None:
            task = self.tasks[key] = Task(name, device, kind, shape, scope, program)
            self.device(device)
        return task

    def device(self, name: str = "0") -> Device:
        return self.devices.setdefault(name, Device())
