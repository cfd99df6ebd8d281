"""Options of the commands that work on a store."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ..basics.errors import InputError
from .options import thresholds_of

if TYPE_CHECKING:
    from ..api.nightly import ProfileOptions

OwnStepsOption = Annotated[
    Path | None, Option("--steps", help="steps.json. Default: one of that name beside the profile.")
]
LabelFilter = Annotated[
    list[str] | None, Option("--label", metavar="KEY=VALUE", help="Only runs with this label.")
]
EstimatesOption = Annotated[
    bool, Option("--estimates", help="Use the compiler's estimates, even of measured runs.")
]
BudgetsOption = Annotated[Path | None, Option("--budgets", help="A TOML file of budgets.")]
DatabaseArgument = Annotated[Path, Argument(help="The DuckDB file.")]
WaitOption = Annotated[
    float | None,
    Option("--wait", metavar="SECONDS", help="For a database that is in use. Default: 120."),
]


def profile_options(
    steps: Path | None,
    device: str | None,
    module: str | None,
    scope: str | None,
    rule_files: list[Path] | None,
    threshold: list[str] | None,
) -> "ProfileOptions":
    return {
        "steps": steps,
        "device": device,
        "module": module,
        "scope": scope,
        "rule_files": rule_files or (),
        "thresholds": thresholds_of(threshold),
    }


def named_texts(flag: str, settings: list[str] | None) -> dict[str, str]:
    texts: dict[str, str] = {}
    for setting in settings or ():
        key, equals, value = setting.partition("=")
        if not equals or not key.strip():
            raise InputError(f"{flag} {setting}: expected NAME=VALUE")
        if texts.setdefault(key.strip(), value) != value:
            raise InputError(f"{flag} {key} is given twice, with two values")
    return texts
