"""The answer of `inspect`."""

from .base import Result
from .whole_profile import ProfileReport


class HealthCheck(Result):
    check: str
    ok: bool | None
    """Null where it cannot be told."""
    summary: str
    advice: str | None = None


class SourceFile(Result):
    path: str
    kind: str
    size_bytes: int | None
    host: str | None
    problem: str | None


class DeviceContents(Result):
    host: str | None
    device: str | None
    platform: str | None
    chip: str | None
    executions: int
    steps: int
    """On its Steps line."""
    ops: int
    """Different ones."""
    busy_ns: float | None


class LineContents(Result):
    host: str
    plane: str
    line: str | None
    """Null for a plane that has no lines."""
    events: int
    event_kinds: int
    span_ns: float | None


class EventKind(Result):
    """Summed over hosts, over devices of a kind, and over a host's threads."""

    plane: str
    line: str | None
    name: str | None
    events: int
    total_time_ns: float | None


class StatKind(Result):
    plane: str
    name: str
    owner: str
    stats: int
    value: str | None
    """For a plane's own stat."""


class ModuleContents(Result):
    module: str
    program_id: str | None
    executions: int | None
    """On the device that ran it most often."""
    median_ns: float | None
    total_time_ns: float | None
    """Summed over devices."""
    hlo: str | None
    """proto, text, or ops where only the timeline's quotations are there."""
    instructions: int | None
    devices: int | None
    peak_hbm_bytes: int | None


class InspectReport(ProfileReport):
    REPORT = "whole_profile.contents"
    MAIN_TABLE = "lines"

    capture: str | None = None
    hosts: list[str] = []
    health: list[HealthCheck] = []
    files: list[SourceFile] = []
    devices: list[DeviceContents] = []
    modules: list[ModuleContents] = []
    lines: list[LineContents] = []
    events: list[EventKind] = []
    stats: list[StatKind] = []
