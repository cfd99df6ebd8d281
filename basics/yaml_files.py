"""YAML within limits: a few lines of aliases can stand for billions of values."""

from pathlib import Path
from typing import Any

import yaml

from .errors import InputError

MAX_DEPTH = 100
MAX_ALIASED_VALUES = 100_000


class _Loader(yaml.SafeLoader):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._depth = self._values = self._aliased = 0
        self._sizes: dict[yaml.Node, int] = {}

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        is_alias, before = self.check_event(yaml.AliasEvent), self._values
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise self._past(f"it is nested deeper than the limit of {MAX_DEPTH}")
        node = super().compose_node(parent, index)
        self._depth -= 1
        if not is_alias:
            self._values += 1
            self._sizes[node] = self._values - before
            return node
        size = self._sizes.get(node, MAX_ALIASED_VALUES + 1)  # absent: it holds itself
        self._values, self._aliased = self._values + size, self._aliased + size
        if self._aliased > MAX_ALIASED_VALUES:
            raise self._past(
                f"its aliases repeat more than the limit of {MAX_ALIASED_VALUES:,} values"
            )
        return node

    def _past(self, problem: str) -> yaml.YAMLError:
        return yaml.MarkedYAMLError(problem=problem, problem_mark=self.get_mark())


def parse_yaml(text: str, path: Path) -> Any:
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f", line {mark.line + 1}" if mark else ""
        cause = " ".join(str(getattr(error, "problem", error)).split())
        raise InputError(f"{path}{place}: not valid YAML: {cause}") from None
