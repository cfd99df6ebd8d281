"""What each profiler is called and how it is run, and the commands for one capture."""

import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from ..basics.errors import InputError, suggestion
from ..basics.files import read_settings
from ..basics.validation import validate

Command = list[str]


class Profiler(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str
    platform: str
    programs: list[str]
    """Its name on the PATH, and then where it is usually installed."""
    install: str
    report: str = ""
    environment: dict[str, str] = {}
    launch_skip: int = 0
    clock_controls: list[str] = []
    """The first is the default."""
    collect: list[list[str]] = []
    """Each command as groups of words. A group with a `{name}` that has no value is left out."""
    metrics: dict[str, str] = {}
    named_metrics: str = ""
    exports: dict[str, str] = {}
    """The command for each file. It writes to `{file}`, or else to its standard output."""
    extras: dict[str, str] = {}
    """The same, for files that are kept but not read."""
    remedies: dict[str, str] = {}
    """By a pattern in its output."""

    def locate(self) -> str | None:
        name, *places = self.programs
        installed = (
            str(path)
            for place in places
            for path in sorted(Path("/").glob(place[1:]), reverse=True)
        )
        return shutil.which(name) or next(filter(shutil.which, installed), None)

    def export_commands(
        self, report: Path, folder: Path, *, extras: bool = False
    ) -> dict[Path, Command]:
        places = {"report": str(report), "report_folder": str(report.parent)}
        return {
            folder / name: [
                self.programs[0],
                *_filled(words, places | {"file": str(folder / name)}),
            ]
            for name, words in (self.extras if extras else self.exports).items()
        }


@cache
def profilers() -> dict[str, Profiler]:
    paths = sorted(Path(__file__).parent.glob("*.toml"))
    return {
        path.stem: validate(Profiler, {"name": path.stem} | read_settings(path), str(path))
        for path in paths
    }


def profiler_for(platform: str, tool: str | None) -> Profiler:
    """By default, the one that reads the most counters."""
    able = [profiler for profiler in profilers().values() if profiler.collect]
    own = {profiler.name: profiler for profiler in able if profiler.platform == platform.lower()}
    if not own:
        hint = suggestion(platform.lower(), {profiler.platform for profiler in able})
        raise InputError(f"cannot capture on {platform!r}; {hint}")
    if tool is None:
        return max(own.values(), key=lambda profiler: len(profiler.metrics))
    for profiler in own.values():
        if tool.lower() in (profiler.name, profiler.programs[0]):
            return profiler
    raise InputError(f"--tool {tool} is not one of {platform}'s; {suggestion(tool.lower(), own)}")


def _filled(words: str, values: Mapping[str, str | Command | None]) -> Command:
    """A value is one argument, or a list of them, whatever it holds."""
    filled: Command = []
    for word in words.split():
        named = [values[name] for name in re.findall(r"\{(\w+)\}", word)]
        if None in named:
            return []
        filled += named[0] if named and isinstance(named[0], list) else [word.format_map(values)]
    return filled


@dataclass(frozen=True)
class Plan:
    profiler: Profiler
    folder: Path
    collecting: list[Command]
    exporting: dict[Path, Command]
    extras: dict[Path, Command]

    @property
    def commands(self) -> list[Command]:
        return [*self.collecting, *self.exporting.values(), *self.extras.values()]


def plan_capture(
    profiler: Profiler,
    command: Command,
    folder: Path,
    kernel: str | None,
    metrics: Sequence[str],
    skip: int,
    clock_control: str | None = None,
) -> Plan:
    if clock_control and clock_control not in profiler.clock_controls:
        choices = " or ".join(profiler.clock_controls) or "no such option"
        raise InputError(f"--clock-control {clock_control}: {profiler.name} takes {choices}")
    values = {
        "clocks": clock_control or next(iter(profiler.clock_controls), None),
        "command": command,
        "folder": str(folder),
        "kernel": kernel,
        "metrics": _metric_arguments(profiler, metrics),
        "skip": str(skip) if skip else None,
    }
    collecting = [
        [profiler.programs[0], *(word for group in groups for word in _filled(group, values))]
        for groups in profiler.collect
    ]
    report = Path(profiler.report.format(folder=folder))
    exporting, extras = (
        profiler.export_commands(report, folder, extras=flag) for flag in (False, True)
    )
    return Plan(profiler, folder, collecting, exporting, extras)


def _metric_arguments(profiler: Profiler, metrics: Sequence[str]) -> Command:
    if not profiler.metrics:
        return []
    names = [name for name in metrics if name.lower() not in profiler.metrics]
    groups = [name.lower() for name in metrics if name not in names] if metrics else ["all"]
    for name in names:
        if not profiler.named_metrics or not re.fullmatch(r"\w+(__|:)[\w.:*|()^$\[\]+-]+", name):
            hint = suggestion(name, profiler.metrics)
            raise InputError(f"--metrics {name}: unknown to {profiler.name}; {hint}")
    words = [word for group in groups for word in profiler.metrics[group].split()]
    words += _filled(profiler.named_metrics, {"names": ",".join(names) or None})
    pairs = dict.fromkeys(zip(words[::2], words[1::2], strict=True))
    if not profiler.named_metrics and len(pairs) > 1:
        raise InputError(f"--metrics: {profiler.name} collects one group of metrics in a run")
    return [word for pair in pairs for word in pair]
