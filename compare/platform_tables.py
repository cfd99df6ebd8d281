"""A platform's diagnosis table: compare/tables/platforms/NAME.toml, with the parts it includes."""

import re
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from ..basics.files import read_settings
from ..basics.validation import validate
from .rules import Rule, Rules
from .sources import Launch

_FOLDER = Path(__file__).parent / "tables" / "platforms"


class PlatformTable(BaseModel):
    model_config = ConfigDict(extra="forbid")

    measured: list[str] = []
    """The metrics that the platform's readers give."""
    compiled: list[str] = []
    modelled: list[str] = []
    """Those that they work out from shapes, or that the analysis adds from steps and hardware."""
    names: dict[str, str] = {}
    """Metrics that are 1 where a kernel's name has the pattern, for libraries' conventions."""
    derived: dict[str, list[str]] = {}
    """Where a metric is not given, the first formula that is known; each may end in `if ...`."""
    limiters: dict[str, str] = {}
    """A kernel's limiter is the first whose condition holds."""
    shown: list[str] = []
    rule: list[Rule] = []

    @property
    def metrics(self) -> set[str]:
        return {*self.measured, *self.compiled, *self.modelled, *self.names, *self.derived}

    def from_name(self, launch: Launch) -> dict[str, float | None]:
        label = f"{launch.name} {launch.family}"
        return {name: _has_words(label, words) for name, words in self.names.items()}


@lru_cache(maxsize=1 << 14)
def _has_words(label: str, words: str) -> bool:
    return bool(re.search(words, label, re.I))


def _content(name: str) -> dict[str, Any]:
    """A table's own entries come before those that it includes, which may use them."""
    content: dict[str, Any] = read_settings(_FOLDER / f"{name}.toml")
    for included in map(_content, content.pop("include", ())):
        for key, part in included.items():
            own = content.get(key, type(part)())
            content[key] = own + part if isinstance(part, list) else own | part | own
    return content


@cache
def table_of(platform: str) -> PlatformTable:
    return validate(PlatformTable, _content(platform), f"{platform}.toml")


def _tables() -> list[PlatformTable]:
    return [table_of(path.stem) for path in sorted(_FOLDER.glob("*.toml"))]


@cache
def every_rule() -> Rules:
    return {rule.id: rule for table in _tables() for rule in table.rule}


def every_metric() -> set[str]:
    return {name for table in _tables() for name in table.metrics}


def rules_in_force(table: PlatformTable, rules: Rules) -> Rules:
    """The table's rules as the user changed them, the user's own, and the shared settings."""
    own = {rule.id: rule for rule in rules.values() if not rule.is_built_in}
    listed = {rule.id: rules.get(rule.id, rule) for rule in table.rule}
    return listed | own | {"severity": rules["severity"]}
