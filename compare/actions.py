"""For a program that reads findings: each one's id, and its fix as data."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, cast

from ..basics.files import read_settings
from ..results import Finding
from ..results.analysis import Action
from .case import CandidateFinding, Case, Figure

_GRADES = {"large-headroom": "headroom", "step-gap": "idle-device", "short-idle": "idle-device"}
"""Rules that are grades of one finding, which keeps its id as it grows."""
_HASH_LENGTH = 6


def finding_id(rule_id: str, places: Iterable[object]) -> str:
    """The rule alone, for a finding of the whole run or of many places."""
    name = _GRADES.get(rule_id, rule_id)
    if len(spelled := {repr(place) for place in places if place is not None}) != 1:
        return name
    digest = hashlib.sha256(spelled.pop().encode()).hexdigest()
    return f"{name}-{digest[:_HASH_LENGTH]}"


def number_twins(findings: Sequence[Finding]) -> None:
    """Places that look alike are told apart by their order in the source, not by their times."""
    seen = Counter[str]()

    def order(finding: Finding) -> tuple[str, int, str, list[str]]:
        line = finding.source_line or ""
        return line.rpartition(":")[0], len(line), line, sorted(finding.ops)

    for finding in sorted(findings, key=order):
        seen[finding.id] += 1
        if (count := seen[finding.id]) > 1:
            finding.id += f"-{count}"


@cache
def _table() -> dict[str, dict[str, dict[str, Any]]]:
    return read_settings(Path(__file__).parent / "tables" / "actions.toml")


def has_own_action(candidate: CandidateFinding) -> bool:
    return candidate.fix in _table()["fixes"]


def action_of(case: Case, candidate: CandidateFinding) -> Action:
    """The table's entry, filled in, and what the detector adds. What is unknown is left out."""
    rule, table = case.rule(candidate), _table()
    if not rule.is_built_in:
        return {"kind": "custom"}
    entry = (
        table["fixes"].get(candidate.fix or "")
        or table["rules"].get(rule.id)
        or table["causes"].get(rule.cause, {"kind": "custom"})
    )

    def filled(value: Any) -> Any:
        if isinstance(value, dict):
            by_system = cast(dict[str | None, Any], value)
            program = case.program
            return by_system.get(program.framework, by_system.get(program.platform)) or None
        if isinstance(value, str) and value.startswith("$"):
            fact = candidate.facts.get(value[1:])
            return fact.value if isinstance(fact, Figure) else fact or None
        return value

    action = {key: filled(value) for key, value in entry.items()} | candidate.action
    return {key: value for key, value in action.items() if value is not None}
