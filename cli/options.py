"""Options that mean the same on every command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ..basics.errors import InputError

DeviceOption = Annotated[
    str | None,
    Option("--device", help="See `devices`; or a hardware file. Default: the profile's."),
]
RunOption = Annotated[str | None, Option("--run", help="Which capture. Default: the newest.")]
ModuleOption = Annotated[
    str | None,
    Option(
        "--module", help="Which program, by name or id. Default: the steps', else the costliest."
    ),
]
FormatOption = Annotated[
    str | None,
    Option("--format", "-f", help="text, json, markdown, html; csv for a table. Default: by -o."),
]
OutputOption = Annotated[Path | None, Option("--output", "-o", help="Write to this file.")]
AllOption = Annotated[bool, Option("--all", help="Fold nothing away.")]
RulesOption = Annotated[
    list[Path] | None,
    Option("--rules", metavar="FILE", help="A TOML file that changes or adds rules."),
]
ThresholdOption = Annotated[
    list[str] | None, Option("--threshold", metavar="RULE.NAME=VALUE", help="Change a threshold.")
]


ScopeOption = Annotated[
    str | None, Option("--scope", help="Only the ops under this JAX scope, range or kernel.")
]
StepsOption = Annotated[Path | None, Option("--steps", help="steps.json, as an option.")]
SetOption = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="Change a variable of steps.json.")
]


def named_numbers(flag: str, settings: list[str] | None, name: str = "NAME") -> dict[str, float]:
    numbers: dict[str, float] = {}
    for setting in settings or ():
        key, _, value = setting.partition("=")
        try:
            numbers[key.strip()] = float(value)
        except ValueError:
            raise InputError(f"{flag} {setting}: expected {name}=NUMBER") from None
    return numbers


def named_number_lists(flag: str, settings: list[str] | None) -> dict[str, list[float]]:
    """From `NAME=1,8,64`."""
    lists: dict[str, list[float]] = {}
    for setting in settings or ():
        key, _, values = setting.partition("=")
        try:
            lists[key.strip()] = [float(value) for value in values.split(",")]
        except ValueError:
            raise InputError(f"{flag} {setting}: expected NAME=NUMBER, or NAME=1,8,64") from None
    return lists


def listed_devices(spelling: str | None) -> list[str]:
    """From `v6e,v7x`. A hardware file may have a comma in its name."""
    if spelling and Path(spelling).is_file():
        return [spelling]
    return [name.strip() for name in spelling.split(",")] if spelling else []


def thresholds_of(settings: list[str] | None) -> dict[str, float]:
    return named_numbers("--threshold", settings, "RULE.NAME")


def one_steps_file(argument: Path | None, option: Path | None) -> Path | None:
    if argument and option:
        raise InputError(f"two steps files are given: {argument}, and --steps {option}")
    return argument or option
