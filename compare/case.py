"""What the detectors are given, and what they give back."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from ..basics.units import format_quantity, total
from ..model import Hardware, Step, Steps
from ..model.dataflow import Value, declared_groups, values_of
from ..results import Confidence, Finding, Severity, Source, Theory
from ..results.analysis import Action
from ..texts import first_few, has_text, text
from .matching import Matching
from .matching.sizes import ByArray
from .op_cost import attainable_op_ns
from .rules import Rule, Rules, find_rule
from .sources import Access, Op, OpKind, Program
from .sources.measurements import Measurements

if TYPE_CHECKING:
    from .ledger import Charge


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
    source_line: str | None = None
    """Where it has no op to give one."""
    in_ledger: bool = True
    """False for idle time, and for a choice that changes the math."""
    share: float | None = None
    """The share of the time that grades it, where that is not its cost."""
    max_severity: Severity = "high"
    evidence: list[str] | None = None
    """The facts to list, where that is not all of its figures."""
    summary: str | None = None
    """A catalogue key, where the summary is not the rule's usual one."""
    remark: str | None = None
    """A catalogue key, for a sentence after the summary."""
    action: Action = field(default_factory=Action)
    """What the fix needs as data, besides the facts that tables/actions.toml names."""
    after_by_op_ns: dict[Op, float] = field(default_factory=dict[Op, float])
    """The parts of `after_ns`, where each op is replaced by itself. Else all shrink alike."""

    @property
    def takes_ops_away(self) -> bool:
        return self.removes_ops or self.after_ns is not None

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
    device_assumed: bool = False
    needless_accesses: set[Access] = field(default_factory=set[Access])
    """Of tensors that should not be in HBM at all."""
    program_id: str | None = None
    charges: "list[Charge]" = field(default_factory=list["Charge"])
    folded: list[tuple[Finding, list[CandidateFinding]]] = field(
        default_factory=list[tuple[Finding, list[CandidateFinding]]]
    )
    """What is behind the ledger, and behind each finding, once the case is diagnosed."""

    @cached_property
    def attainable_ns(self) -> dict[Op, float]:
        """What a good kernel takes for each op as it is. No measurement goes into it."""
        if not (hardware := self.hardware):
            return {}
        known = (op for op in self.program.ops if op.cost_known and op.runs)
        working = (op for op in known if op.kind.computes or op.kind is OpKind.MOVEMENT)
        return {op: op.least_share * attainable_op_ns(op, hardware) for op in working}

    def needed_accesses(self, ops: Iterable[Op]) -> dict[Op, list[Access]]:
        """A tensor that should not be in HBM is not blamed for its size or its re-reads too."""
        return {op: [a for a in op.accesses if a not in self.needless_accesses] for op in ops}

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
        """Those with no cost or only a range, and no step to give them one. The costliest first."""
        ops = [op for op in self.op_times_ns if not op.is_fully_costed and not self.has_steps(op)]
        ops = [op for op in ops if not op.name.startswith("infeed")]
        return sorted(ops, key=lambda op: -self.op_times_ns[op])

    def time_of(self, *ops: Op) -> Figure:
        source = "compiler" if any(op.estimated_cycles or op.schedule for op in ops) else "model"
        time_ns = total(map(self.op_times_ns.get, ops))
        return Figure(time_ns, "ns", "measured" if self.ops_are_measured else source)

    def wording(self, key: str, facts: Facts) -> str:
        """For the user's framework or kind of chip, where the catalogue tells them apart."""
        variants = (f"{key}-on-{part}" for part in (self.program.framework, self.program.platform))
        return text(next(filter(has_text, variants), key), **facts)

    def holds(self, candidate: CandidateFinding) -> bool:
        return self.rule(candidate).holds(candidate.metrics)

    def is_within_limit(self, candidate: CandidateFinding) -> bool:
        """Whether its cost is a part of `practical-limit`, and so has no line of its own."""
        has_limit = self.time_source != "compiler" and self.theory.attainable_time_ns is not None
        return has_limit and self.rule(candidate).within_limit

    def rule(self, candidate: CandidateFinding) -> Rule:
        return find_rule(self.rules, candidate.rule)
