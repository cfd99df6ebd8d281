"""What the rules are given: one execution's kernels on one device. And what they give back."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from ...basics.expressions import ExpressionError, parse_expression
from ...basics.metrics import unit_of_metric
from ...results import Source
from ...store import Store
from ..case import Figure
from ..rules import Rule, Rules
from .table import Table

TIMED = ("kernel", "collective", "transfer")
Values = dict[str, float | None]


def evaluate(formula: str, values: Values) -> float | None:
    """None where it depends on what is unknown, or where its `if` does not hold."""
    value, _, condition = formula.partition(" if ")
    known = defaultdict(lambda: None, values)
    try:
        return (
            parse_expression(value)(known)
            if not condition or parse_expression(condition)(known)
            else None
        )
    except ExpressionError:
        return None  # a ratio of zeros, say


@dataclass
class Metrics:
    table: Table
    values: Values
    _modelled: set[str] = field(default_factory=set[str])

    def derive(self) -> None:
        for name, formulas in self.table.derived.items():
            for formula in formulas:
                if (
                    self.values.get(name) is None
                    and (value := evaluate(formula, self.values)) is not None
                ):
                    self.values[name] = float(value)
                    used = parse_expression(formula.partition(" if ")[0]).names
                    if any(self.figure(each).source == "model" for each in used):
                        self._modelled.add(name)

    def figure(self, name: str) -> Figure:
        source: Source = "compiler" if name in self.table.compiled else "measured"
        is_modelled = name in self._modelled or name in self.table.modelled
        return Figure(
            self.values.get(name), unit_of_metric(name), "model" if is_modelled else source
        )

    def known(self) -> dict[str, float]:
        return {name: value for name, value in self.values.items() if value is not None}


@dataclass(eq=False)
class Kernel:
    name: str
    metrics: Metrics
    kind: str = "kernel"
    task_id: int = 0
    family: str = ""
    shape: str | None = None
    scope: str | None = None
    source_line: str | None = None
    limiter: str | None = None
    occurrences: float | None = None
    time_ns: float | None = None
    share: float | None = None
    """Of the execution's time. Some tools give this with no time."""
    steps: list[str] = field(default_factory=list[str])
    spare_ns: float | None = None
    """Its time above what its steps need."""

    def __post_init__(self) -> None:
        for name, pattern in self.metrics.table.names.items():
            self.metrics.values[name] = bool(re.search(pattern, f"{self.name} {self.family}", re.I))

    def get(self, name: str) -> float | None:
        return self.metrics.values.get(name)


@dataclass
class Work:
    store: Store
    run_id: str
    device: str
    program: str
    rules: Rules
    kernels: list[Kernel]
    """The costliest first."""
    metrics: Metrics
    time_ns: float | None


@dataclass(eq=False)
class Sign:
    """A rule that holds at one place."""

    rule: Rule
    kernels: list[Kernel]
    facts: dict[str, Figure | str | int]
    """The values for its texts."""
    evidence: list[str]
    fix: str = "fix"
    claim_ns: float | None = None
    """The most that it could cost, if nothing else were wrong."""
    in_ledger: bool = True
    weight: float | None = None
    """The share of the time that grades it, where that is not its cost."""
    is_note: bool = False
    is_unsure: bool = False
    """No counter shows how near the kernel is to a roof."""
    cost_ns: float | None = None
