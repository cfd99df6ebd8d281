"""What the pictures of a run need beyond its result. It is worked out only on request."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from .theory import DeviceDescription

Lane = Literal["compute", "communication", "transfer"]


@dataclass(slots=True)
class OpDetail:
    """Its figures are for all its runs in one step. Unknown is None."""

    name: str
    label: str
    """For people: a PyTorch op's operator, and not its kernel."""
    kind: str
    layer: tuple[str, ...]
    """The scopes around it, which it shares with the same op of the other layers."""
    scope: str | None
    source_line: str | None
    runs: float | None
    time_ns: float | None
    flops: float | None
    """Those of its matmuls, where it has any."""
    hbm_bytes: float | None
    ideal_ns: float | None = None
    """Its work as it was compiled, at the published peaks (model)."""
    attainable_ns: float | None = None
    """What a good kernel takes for it, or less where a fix leaves less (model)."""
    costs_ns: dict[str, float] = field(default_factory=dict[str, float])
    """Its part of each line of the ledger that names a cause."""
    cause: str | None = None
    """The costliest of those, if that is a notable part of its time."""


@dataclass
class SourceLine:
    place: str | None
    """file:line; None for the ops that have none."""
    share: float
    ops: int
    file: str | None = None
    """Where it was found, under the folder that the user gave."""
    text: list[tuple[int, str]] = field(default_factory=list[tuple[int, str]])
    """The line and its neighbours, each with its number."""


@dataclass
class FindingDetail:
    ops: list[int]
    """Positions in the run's ops."""
    source_lines: list[SourceLine]
    ops_ns: float | None = None
    """The time of its ops."""
    own_ns: float = 0
    """The part of the step's time that is charged to it, and to no other finding."""


class OpSpan(NamedTuple):
    op: int | str
    """A position in the run's ops, or the name of what is not among them."""
    lane: Lane
    start_ns: float
    duration_ns: float
    is_async: bool = False
    """It is in flight, while the device may work or wait."""


@dataclass
class StepTimeline:
    """One measured step of one device, from its start to that of the next where there is one."""

    device: str
    length_ns: float
    spans: list[OpSpan]
    is_cut: bool = False
    """The step has too many events to show, so this is its beginning."""


@dataclass
class RunDetail:
    hardware: DeviceDescription | None
    ops: list[OpDetail]
    findings: list[FindingDetail] = field(default_factory=list[FindingDetail])
    """One for each of the result's findings."""
    timeline: StepTimeline | None = None
