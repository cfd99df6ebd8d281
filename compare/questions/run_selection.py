"""The part of a stored run that a question is about."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from ...basics.errors import InputError, suggestion
from ...model import Hardware, find_hardware
from ...store import Row, Store
from ...texts import has_text, text
from ..device import DeviceChoice, choose_device
from ..rules import Rules
from ..sources.scopes import ScopePattern
from ..sources.selection import StoredProgram, all_programs, named_programs

_T = TypeVar("_T")
_LIST = "string_split(?, chr(0))"
"""DuckDB converts a long Python list slowly, and one string at once."""


def as_list(names: Iterable[str]) -> str:
    return "\0".join(names)


def among(column: str) -> str:
    """A condition whose parameter is `as_list` of the values."""
    return f"{column} IN (SELECT unnest({_LIST}))"


def grouped(items: Iterable[_T], keys: Iterable[object]) -> list[list[_T]]:
    groups: dict[object, list[_T]] = {}
    for item, key in zip(items, keys, strict=True):
        groups.setdefault(key, []).append(item)
    return list(groups.values())


@dataclass(frozen=True)
class Filters:
    step: str | None = None
    """`7` or `5-9`."""
    host: str | None = None
    plane: str | None = None
    """`0`, `TPU:0` or `/device:TPU:0`."""
    module: str | None = None
    scope: str | None = None

    @property
    def given(self) -> dict[str, str]:
        return {name: value for name, value in vars(self).items() if value is not None}

    @property
    def step_range(self) -> tuple[int, int] | None:
        if self.step is None:
            return None
        found = re.fullmatch(r"\s*(\d{1,18})\s*(?:(?:-|:|\.\.)\s*(\d{1,18})\s*)?", self.step)
        if not found:
            raise InputError(f"--step {self.step}: expected a number, or a range like 5-9")
        return int(found[1]), int(found[2] or found[1])


@dataclass
class RunSelection:
    store: Store
    run_id: str
    rules: Rules
    filters: Filters = Filters()
    hardware: Hardware | None = None
    """The user's."""
    stored: Row = field(default_factory=dict[str, object])
    """Its row of `runs`, for a run from a store file."""
    list_steps: bool = True
    """Whether the answer has a row for each step. A long capture has millions."""

    @property
    def events_pruned(self) -> bool:
        return bool(self.stored.get("events_pruned"))

    def rows(self, table: str, rest: str = "", *parameters: object) -> list[Row]:
        sql = f"FROM _stored.{table} WHERE run_id = ? {rest}"
        return self.store.rows(sql, self.run_id, *parameters)

    def has(self, table: str, condition: str = "true") -> bool:
        return bool(self.rows(table, f"AND {condition} LIMIT 1"))

    @cached_property
    def programs(self) -> list[StoredProgram]:
        """Those that `--module` names, or all. The costliest is first."""
        everything = all_programs(self.store, self.run_id)
        if self.filters.module is None or self.export:  # an export's source names its own
            return everything
        return named_programs(everything, self.filters.module)

    @cached_property
    def export(self) -> Row:
        """Its row of `exports`; empty for XLA's profiles."""
        return next(iter(self.rows("exports")), {})

    def advice(self, key: str, **values: object) -> str:
        """For the tool that made the profile, where the catalogue tells them apart."""
        tool = "pytorch" if self.export.get("tool") == "pytorch" else "export"
        on = tool if self.export else "gpu" if self.has("devices", "platform = 'gpu'") else "tpu"
        return text(f"{key}-on-{on}" if has_text(f"{key}-on-{on}") else key, **values)

    @cached_property
    def is_timed(self) -> bool:
        return bool(self.export) or any(p.row["time_ns"] is not None for p in self.programs)

    @cached_property
    def scope(self) -> ScopePattern | None:
        return None if self.filters.scope is None else ScopePattern(self.filters.scope)

    @cached_property
    def all_places(self) -> list[tuple[str, str]]:
        """The hosts and devices that ran anything."""
        sql = "SELECT DISTINCT host, device FROM _stored.executions WHERE run_id = ?"
        found = [
            (row["host"] or "", row["device"] or "") for row in self.store.rows(sql, self.run_id)
        ]
        return sorted(found, key=lambda place: (place[0], len(place[1]), place[1]))

    @cached_property
    def places(self) -> list[tuple[str, str]]:
        """The chosen ones."""
        found, host, plane = self.all_places, self.filters.host, self.filters.plane
        if host is not None and host not in (hosts := {name for name, _ in found}):
            raise InputError(f"--host {host}: nothing ran on it; {suggestion(host, hosts)}")
        ending = re.compile(rf"(^|[:/]){re.escape((plane or '').strip())}$", re.I)
        chosen = [
            p for p in found if host in (None, p[0]) and (plane is None or ending.search(p[1]))
        ]
        if plane is not None and not chosen:
            names = {device for _, device in found}
            raise InputError(f"--plane {plane}: no such device ran; {suggestion(plane, names)}")
        return chosen

    def on_places(self, table: str = "", only: tuple[str, str] | None = None) -> tuple[str, str]:
        """A condition for the chosen devices, or for `only` one, and its parameter."""
        if self.filters.host is None and self.filters.plane is None and only is None:
            return "? = ''", ""
        place = f"concat({table}host, ' ', {table}device)"
        places = [only] if only else self.places
        return among(place), as_list(f"{host} {device}" for host, device in places)

    @cached_property
    def step_range(self) -> tuple[int, int] | None:
        return self.filters.step_range

    @cached_property
    def device(self) -> DeviceChoice:
        """The user's, else the one that the run was stored with, else the profile's."""
        place = next(iter(self.places), None)
        choice = choose_device(self.store, self.run_id, self.hardware, place)
        name = None if self.stored.get("device_assumed") else self.stored.get("device")
        is_stated = choice.hardware and choice.hardware.name == name and not choice.assumed
        if self.hardware or not name or is_stated:
            return choice
        if hardware := find_hardware(name):
            return choose_device(self.store, self.run_id, hardware, place)
        choice.warnings.append(text("timeline.own-hardware", device=name))
        return choice

    @property
    def comparable_hardware(self) -> Hardware | None:
        return self.device.hardware if self.device.comparable else None

    @cached_property
    def lost_events(self) -> bool:
        return self.has("timelines", "dropped_events")

    @cached_property
    def had_allocator_events(self) -> bool:
        """Pruning drops the events, and keeps their count."""
        named = "name IN ('MemoryAllocation', 'MemoryDeallocation')"
        return self.has("allocator_events") or self.has("event_kinds", named)

    @cached_property
    def is_from_format_1(self) -> bool:
        """Its timeline was stored before steps, lines and collectives were."""
        is_timeline = "host IS NOT NULL AND kind SIMILAR TO '.*(xplane|trace).*'"
        return not self.export and self.has("sources", is_timeline) and not self.has("timelines")

    def warnings(self) -> list[str]:
        return [*self.device.warnings, *[text("timeline.format-1")] * self.is_from_format_1]

    def losses(self) -> list[str]:
        """What reading the profile warned of, for a run from a store file."""
        skipped = self.rows("sources", "AND problem IS NOT NULL")
        return [text("timeline.skipped", problem=row["problem"]) for row in skipped] + [
            text(f"timeline.{key}-warning", file=row["host"])
            for row in self.rows("timelines")
            for key, column in (("dropped", "dropped_events"), ("cut", "cut_short"))
            if row[column]
        ]
