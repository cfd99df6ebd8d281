"""A steps document, and its text in a form that is short enough to edit."""

import json
from dataclasses import dataclass, field
from typing import Any

Entry = dict[str, Any]


@dataclass
class DerivedSteps:
    document: list[Entry] | Entry
    """What `model` and `analyze` take as their steps."""
    warnings: list[str] = field(default_factory=list[str])
    notes: list[str] = field(default_factory=list[str])
    """What was assumed, where nothing is amiss."""

    def text(self) -> str:
        if isinstance(self.document, list):
            return _steps(self.document) + "\n"
        header = (f' "{key}": {_json(v)},\n' for key, v in self.document.items() if key != "steps")
        return f'{{\n{"".join(header)} "steps": {_steps(self.document["steps"])}\n}}\n'


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _steps(steps: list[Entry]) -> str:
    """One line for a step's own keys, and one for each tensor."""

    def lines(step: Entry) -> str:
        own = _json({key: v for key, v in step.items() if key not in ("inputs", "outputs")})
        sides = (
            f'   "{key}": [' + f",\n{' ' * (len(key) + 8)}".join(map(_json, step[key])) + "]"
            for key in ("inputs", "outputs")
        )
        return ",\n".join([f"  {own[:-1]}", *sides]) + "}"

    return "[\n" + ",\n".join(map(lines, steps)) + "\n]"
