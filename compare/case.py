"""What the detectors are given, and what they give back."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from ..basics.units import format_quantity
from ..model import Hardware, Step, Steps
from ..model.dataflow import Value, declared_groups, values_of
from ..results import Confidence, Severity, Source, Theory
from ..texts import first_few, has_text, text
from .matching import Matching
from .matching.sizes import ByArray
from .rules import Rule, Rules, find_rule
from .sources import Access, Op, Program
from .sources.measurements import Measurements


@dataclass(frozen=True)
class Figure:
    value: float | None
    unit: str
    source: Source

    def __format__(self, spec: str) -> str:
        shown = format_quantity(self.value, self.unit)
        return text(f"source.{self.source}", figure=shown) if spec == "sourced" else shown


Facts = dict[str, Figure | str | int]


def compiled(value: float | None, unit: str = "count") -> Figure:
    return Figure(value, unit, "compiler")


def modelled(value: float | None, unit: str = "count") -> Figure:
    return Figure(value, unit, "model")


def measured(value: float | None, unit: str = "count") -> Figure:
    return Figure(value, unit, "measured")


def listing(names: Iterable[str], most: int = 3) -> str:
    return first_few(list(dict.fromkeys(names)), most)


@dataclass(eq=False)
class CandidateFinding:
    """A cause at a place, with what would change if it were removed. The ledger prices it."""

    rule: str
    ops: list[Op]
    facts: Facts
    """The rule's metrics, the finding's evidence, and the values for its texts."""
    tensors: list[str] = field(default_factory=list[str])
    confidence: Confidence = "high"
    fix: str | None = None
    """A catalogue key, where the fix is not the rule's usual one."""

    removes_ops: bool = False
    saves_ns: float | None = None
    """A cost that is known outright. Otherwise it follows from the factors below."""
    from_counter: bool = False
    mxu_factor: float = 1
    vpu_factor: float = 1
    traffic_factors: dict[Access, float] = field(default_factory=dict[Access, float])
    joins_ops: bool = False
    after_ns: float | None = None
    """The attainable time of what would replace its ops. All beyond that is its cost."""
    goes_first: bool = False
    """The steps rule it out in so many words, so it shares its gain with no other cause."""
    site: str | None = None
    """In a whole model, where it is. Suspects of one rule and site fold into one finding."""
    in_ledger: bool = True
    """False for idle time, and for a choice that changes the math."""
    share: float | None = None
    """The share of the time that grades it, where that is not its cost."""
    max_severity: Severity = "high"
    evidence: list[str] | None = None
    """The facts to list, where that is not all of its figures."""
    remark: str | None = None
    """A catalogue key, for a sentence after the summary."""

    @property
    def metrics(self) -> dict[str, float | None]:
        return {name: fact.value for name, fact in self.facts.items() if isinstance(fact, Figure)}


@dataclass
class Case:
    """One execution of one program, and what it is held against."""

    program: Program
    rules: Rules
    hardware: Hardware | None
    theory: Theory
    steps: Steps | None
    step_theories: list[Theory]
    shards: int
    same_inputs: bool
    same_outputs: bool
    found: Measurements
    matching: Matching = field(default_factory=lambda: Matching([], []))
    time_ns: float = 0
    """0 where no time is known."""
    time_source: Source = "model"
    op_times_ns: dict[Op, float] = field(default_factory=dict[Op, float])
    ops_are_measured: bool = False
    is_whole_model: bool = False
    """It has many layers' ops, or is a scope of such a program."""

    @cached_property
    def values(self) -> list[Value]:
        return values_of(self.steps.steps) if self.steps else []

    @cached_property
    def values_by_array(self) -> ByArray[Value]:
        return ByArray((value.tensor.array, value) for value in self.values)

    @cached_property
    def fusion_groups(self) -> list[int]:
        return declared_groups(self.steps.steps if self.steps else [])

    @cached_property
    def positions(self) -> dict[Op, int]:
        return {op: position for position, op in enumerate(self.program.ops)}

    def step(self, index: int) -> Step:
        assert self.steps
        return self.steps.steps[index]

    def steps_of(self, ops: Iterable[Op]) -> list[int]:
        return sorted({step for op in ops for step in self.matching.steps_of_op.get(op, ())})

    def has_steps(self, op: Op) -> bool:
        return op in self.matching.steps_of_op

    def uncovered_ops(self) -> list[Op]:
        """The ops that compute something which no step describes, the costliest first."""
        ops = [op for op in self.op_times_ns if op.kind.computes and not self.has_steps(op)]
        return sorted(ops, key=lambda op: -self.op_times_ns[op])

    def unknown_ops(self) -> list[Op]:
        """Those with no cost of their own and no step to give them one, the costliest first."""
        ops = [op for op in self.op_times_ns if not op.cost_known and not self.has_steps(op)]
        ops = [op for op in ops if not op.name.startswith("infeed")]
        return sorted(ops, key=lambda op: -self.op_times_ns[op])

    def time_of(self, op: Op) -> Figure:
        source = "compiler" if op.estimated_cycles or op.schedule else "model"
        return Figure(
            self.op_times_ns.get(op), "ns", "measured" if self.ops_are_measured else source
        )

    def wording(self, key: str, facts: Facts) -> str:
        """For the user's framework or kind of chip, where the catalogue tells them apart."""
        variants = (f"{key}-on-{part}" for part in (self.program.framework, self.program.platform))
        return text(next(filter(has_text, variants), key), **facts)

    def holds(self, candidate: CandidateFinding) -> bool:
        return self.rule(candidate).holds(candidate.metrics)

    def rule(self, candidate: CandidateFinding) -> Rule:
        return find_rule(self.rules, candidate.rule)
