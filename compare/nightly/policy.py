"""The budgets file: what the gate allows, for all runs and for each by name."""

import re
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Annotated, Any, cast

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from ...basics.errors import InputError, suggestion
from ...basics.files import read_settings
from ...basics.validation import normalize_keys, validate

_TIME_UNITS = {"ns": 1, "us": 1e3, "µs": 1e3, "μs": 1e3, "ms": 1e6, "s": 1e9}
_SIZE_UNITS = {"b": 1, "": 1} | {
    f"{prefix}{binary}b": (1024 if binary else 1000) ** power
    for power, prefix in enumerate("kmgt", start=1)
    for binary in ("", "i")
}
_QUANTITY = re.compile(r"(\d{1,3}(?:,\d{3})+(?:\.\d*)?|[\d_]*\.?\d+(?:e[-+]?\d+)?)\s*(\D*)")


def _in_units(units: Mapping[str, float], example: str) -> Callable[[Any], float]:
    def parse(value: Any) -> float:
        found = _QUANTITY.fullmatch(str(value).strip().lower())
        if not found or found[2] not in units:
            raise ValueError(f'{value!r} is not a number with its unit, such as "{example}"')
        return float(found[1].replace(",", "").replace("_", "")) * units[found[2]]

    return parse


def _marked(*marks: str) -> BeforeValidator:
    return BeforeValidator(_in_units(dict.fromkeys(("", *marks), 1), f"5 {marks[0]}"))


def _undotted(table: Any) -> Any:
    """TOML reads the key `fusion.12`, unquoted, as a table within a table."""
    if not isinstance(table, dict):
        return table
    flat: dict[str, Any] = {}
    for key, value in cast(dict[str, Any], table).items():
        if isinstance(value, dict):
            flat |= {f"{key}.{rest}": limit for rest, limit in _undotted(value).items()}
        else:
            flat[key] = value
    return flat


Time = Annotated[float, BeforeValidator(_in_units(_TIME_UNITS, "120 us"))]
Size = Annotated[float, BeforeValidator(_in_units(_SIZE_UNITS, "1.5 GiB"))]
Percent = Annotated[float, _marked("%")]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Method(_Table):
    run_noise_pct: Percent
    young_noise_pct: Percent
    unknown_noise_pct: Percent
    idle_jitter_pct: Percent
    dispatch_jitter_pct: Percent
    dispatch_time: Time
    enough_runs: Annotated[int, Field(ge=2)]
    most_freedom: Annotated[int, Field(ge=2, le=1000)]
    shift_sds: Annotated[float, Field(gt=0)]
    lone_jump_sds: Annotated[float, Field(gt=0)]
    op_runs: Annotated[int, Field(ge=1)]
    fewest_ops_for_speed: Annotated[int, Field(ge=3)]
    spikes_for_habit: Annotated[int, Field(ge=1)]
    spikes_for_habit_pct: Percent
    same_night_hours: Annotated[float, Field(ge=0)]


class Policy(_Table):
    """For the runs of one name."""

    min_effect_pct: Annotated[Percent, Field(gt=0)]
    min_op_effect_pct: Annotated[Percent, Field(gt=0)] | None = None
    false_alarm_pct: Annotated[Percent, Field(ge=1e-3, le=50)]
    too_noisy_pct: Percent
    window: Annotated[int, Field(ge=1, strict=True)]
    since: str | None = None
    max_age_hours: Annotated[float, Field(gt=0)] | None = None
    every_night: bool = True
    skip: bool = False
    fail_when_noisy: bool
    fail_when_incomparable: bool
    fail_when_partial: bool
    fail_when_idle_grows: bool
    fail_on_new_causes: bool
    max_time: Time | None = None
    max_op_time: Annotated[dict[str, Time], BeforeValidator(_undotted)] = {}
    max_ratio_to_ideal: Annotated[float, _marked("x", "×")] | None = None
    max_hbm_bytes: Size | None = None
    max_peak_memory: Size | None = None
    max_hbm_growth_pct: Percent | None = None
    max_peak_memory_growth_pct: Percent | None = None
    method: Method


@cache
def _defaults() -> dict[str, Any]:
    return read_settings(Path(__file__).with_name("defaults.toml"))


class Budgets:
    """Later settings win: the defaults, the file's top, its patterns, its exact name, the flags."""

    def __init__(self, path: Path | None = None, flags: Mapping[str, object] | None = None) -> None:
        self._place = str(path or "the settings")
        self._flags = {key: value for key, value in (flags or {}).items() if value is not None}
        self._top = self._table(read_settings(path) if path else {}, self._place, "runs")
        named = self._top.pop("runs", {})
        if not isinstance(named, dict):
            raise InputError(f"{self._place}: runs should be tables, as in [runs.NAME]")
        self._runs = {
            name: self._table(table, f"{self._place}, [runs.{name}]")
            for name, table in cast(dict[str, Any], named).items()
        }
        _merged(self._place, self._top)
        for name, table in self._runs.items():
            _merged(f"{self._place}, [runs.{name}]", self._top, table)
        _merged("the options", self._flags)

    @staticmethod
    def _table(content: Any, place: str, *also: str) -> dict[str, Any]:
        if not isinstance(content, dict):
            raise InputError(f"{place}: expected a table of budgets, but found {content!r:.60}")
        table: dict[str, Any] = normalize_keys(content)
        for key, value in table.items():
            if key not in (known := [*Policy.model_fields, *also]):
                hint = suggestion(key, known)
                if isinstance(value, dict) and not hint.endswith("?"):
                    hint = 'a run\'s budgets go under [runs.NAME], or [runs."NAME.WITH.DOTS"]'
                raise InputError(f"{place}: unknown key {key}; {hint}")
        return table

    @property
    def names(self) -> list[str]:
        """The names and patterns that the file has budgets for."""
        return list(self._runs)

    def of(self, name: str | None = None) -> Policy:
        fitting = [key for key in self._runs if name is not None and matches(name, key)]
        tables = (self._runs[key] for key in sorted(fitting, key=lambda key: key == name))
        return _merged(self._place, self._top, *tables, self._flags)


def matches(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)


def _merged(place: str, *tables: Mapping[str, Any]) -> Policy:
    merged = dict(_defaults())
    for key, value in (item for table in tables for item in table.items()):
        are_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merged[key] | value if are_tables else value
    return validate(Policy, merged, place)
