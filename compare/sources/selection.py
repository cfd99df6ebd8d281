"""Which of a capture's programs to analyse."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from ...basics.errors import InputError, suggestion
from ...model import Steps
from ...store import Row, Store
from ...texts import text
from ..case import listing
from ..matching.fit import Fit, fit_of
from ..rules import Rules
from .measurements import (
    Measurements,
    Places,
    combined,
    from_evaluation,
    from_steps,
    from_timeline,
    of_ops,
)
from .program import Program
from .scopes import ScopePattern
from .scoping import Scoped, restrict
from .timed_program import step_program, timed_program

_CANDIDATES = """
    WITH timed AS (
        SELECT program_id, any_value(module) AS name, sum(duration_ns) AS time_ns
        FROM _stored.executions WHERE run_id = $1 GROUP BY ALL
    ), sizes AS (
        SELECT module_id, sum(estimated_cycles) AS cycles, sum(padded_bytes) AS size_bytes
        FROM _stored.hlo_instructions WHERE run_id = $1 GROUP BY ALL
    )
    SELECT program_id, coalesce(t.name, nullif(m.name, ''), 'program') AS name, t.time_ns,
        m.* EXCLUDE (program_id, name)
    FROM timed t FULL JOIN (FROM _stored.hlo_modules WHERE run_id = $1) m USING (program_id)
    LEFT JOIN sizes USING (module_id)
    ORDER BY t.time_ns DESC NULLS LAST, size_bytes DESC NULLS LAST, cycles DESC, name, program_id
"""
_STEP_LEADER = """
    SELECT program_id FROM _stored.step_times
    WHERE run_id = $1 AND counted AND EXISTS (FROM _stored.op_kernels WHERE run_id = $1)
    GROUP BY ALL ORDER BY sum(duration_ns) DESC, program_id LIMIT 1
"""


@dataclass
class StoredProgram:
    """A program of the capture. Its ops and its measurements are loaded when first asked for."""

    store: Store
    run_id: str
    row: Row
    steps: Steps | None
    scope: ScopePattern | None = None
    places: Places = None
    label: str = field(init=False)

    def __post_init__(self) -> None:
        program_id = self.row["program_id"]
        is_number = program_id and program_id.isdigit()
        self.label = f"{self.row['name']}({program_id})" if is_number else self.row["name"]

    @cached_property
    def measurements(self) -> Measurements:
        if self.row["time_ns"] is None:
            return Measurements()
        return from_timeline(self.store, self.run_id, self.row["program_id"], self.places)

    @cached_property
    def scoped(self) -> Scoped | None:
        return self.scope and restrict(self.whole_program, self.scope, self.steps)

    @property
    def program(self) -> Program:
        return self.scoped.program if self.scoped else self.whole_program

    @cached_property
    def whole_program(self) -> Program:
        return timed_program(self.store, self.run_id, self.row, self.measurements)

    @cached_property
    def fit(self) -> Fit | None:
        """None where there are no steps, or no shapes to hold them against."""
        return fit_of(self.steps, self.program) if self.steps and self.program.buffers else None

    def fits(self, rules: Rules) -> bool:
        return self.fit is not None and not rules["steps-mismatch"].holds(self.fit.metrics)


class StoredStep(StoredProgram):
    """A GPU's whole step. `row` is the costliest program in it."""

    @cached_property
    def measurements(self) -> Measurements:
        return from_steps(self.store, self.run_id, self.row["program_id"], self.places)

    @cached_property
    def members(self) -> list[StoredProgram]:
        """The programs that it runs, its own first."""
        ran = self.measurements.executions_per_step
        members = [c for c in all_programs(self.store, self.run_id) if c.row["program_id"] in ran]
        return sorted(members, key=lambda c: c.row["program_id"] != self.row["program_id"])

    @cached_property
    def whole_program(self) -> Program:
        modules = {member.row["program_id"]: member.row for member in self.members}
        modules.setdefault("", {"program_id": "", "module_id": None, "name": ""})  # the copies
        return step_program(self.store, self.run_id, list(modules.values()), self.measurements)


def whole_step(store: Store, run_id: str, steps: Steps | None = None) -> StoredStep | None:
    """None unless the run is an XLA profile of a GPU."""
    for leader in store.rows(_STEP_LEADER, run_id):
        for row in store.rows(_CANDIDATES, run_id):
            if row["program_id"] == leader["program_id"]:
                return StoredStep(store, run_id, row, steps)
    return None


@dataclass
class Selection:
    candidate: StoredProgram | None
    measurements: Measurements
    notes: list[str]


def select(
    store: Store,
    run_id: str,
    steps: Steps | None,
    module: str | None,
    rules: Rules,
    evaluation: Row,
    scope: str | None = None,
    places: Places = None,
) -> Selection:
    """The program, and what was measured of it. `evaluation` is empty with no eval_result.json."""
    candidate, notes = _choose_program(store, run_id, steps, module, rules, scope, places)
    found = candidate.measurements if candidate else Measurements()
    if candidate and candidate.scoped:
        return Selection(candidate, of_ops(found, candidate.program.ops), notes)
    if not evaluation:
        return Selection(candidate, found, notes)
    is_hlo_alone = found.cost.time_ns is None and module is None
    if candidate and is_hlo_alone and not _was_timed(candidate, evaluation, rules):
        candidate, notes = None, [text("warning.hlo-unrelated", module=candidate.label)]
    return Selection(candidate, combined(found, from_evaluation(store, run_id, evaluation)), notes)


def _was_timed(candidate: StoredProgram, evaluation: Row, rules: Rules) -> bool:
    """The HLO beside a result is often another program's, or one kernel's of several."""
    named = evaluation["modules"] or []
    if evaluation["timing"] == "host" or (named and candidate.row["name"] not in named):
        return False
    return candidate.fits(rules) if candidate.steps else len(set(named)) <= 1


def all_programs(store: Store, run_id: str, steps: Steps | None = None) -> list[StoredProgram]:
    """The costliest first."""
    return [StoredProgram(store, run_id, row, steps) for row in store.rows(_CANDIDATES, run_id)]


def named_programs(everything: list[StoredProgram], module: str) -> list[StoredProgram]:
    named = [c for c in everything if module in (c.label, c.row["name"], c.row["program_id"])]
    if not named:
        hint = suggestion(module, (candidate.label for candidate in everything))
        raise InputError(f"--module {module}: the profile has no such program; {hint}")
    return named


def _holding(scope: ScopePattern, candidates: list[StoredProgram]) -> list[StoredProgram]:
    for candidate in candidates:
        candidate.scope = scope
    if holding := [candidate for candidate in candidates if candidate.scoped]:
        return holding
    raise scope.refusal(op.scope for c in candidates for op in c.whole_program.ops)


def _choose_program(
    store: Store,
    run_id: str,
    steps: Steps | None,
    module: str | None,
    rules: Rules,
    scope: str | None,
    places: Places,
) -> tuple[StoredProgram | None, list[str]]:
    """The one that `module` names, else the one that the steps match, else the costliest.

    On a GPU the whole step comes before any one program.
    """
    everything = all_programs(store, run_id, steps)
    step = whole_step(store, run_id, steps) if module is None else None
    if module is None:
        candidates = [c for c in everything if c.row["time_ns"] is not None] or everything
    else:
        candidates = named_programs(everything, module)
    for candidate in filter(None, (step, *candidates)):
        candidate.places = places
    if places is not None:  # devices may run different programs
        candidates = [c for c in candidates if c.measurements.place] or candidates
    if step:
        alone = step.row["program_id"] if len(step.members) == 1 else None
        candidates = [step, *(c for c in candidates if c.row["program_id"] != alone)]
    if scope is not None:
        candidates = _holding(ScopePattern(scope), candidates)
    if len(candidates) <= 1:
        return next(iter(candidates), None), []
    fitting = [candidate for candidate in candidates if steps and candidate.fits(rules)]
    chosen = min(fitting, key=lambda c: c.fit.distance if c.fit else 0, default=candidates[0])
    if step and chosen is step and len(step.members) > 1:
        names = listing(member.label for member in step.members)
        return step, [text("measuring.whole-step", count=len(step.members), names=names)]
    stems = Counter(candidate.label.partition("(")[0] for candidate in candidates)

    def name(candidate: StoredProgram) -> str:
        """With its id only where that tells it from another."""
        stem = candidate.label.partition("(")[0]
        return stem if stems[stem] == 1 else candidate.label

    note = text(
        "warning.module-chosen",
        count=len(candidates),
        module=name(chosen),
        reason=text("warning.by-steps" if fitting else "warning.by-cost"),
        others=listing(name(candidate) for candidate in candidates if candidate is not chosen),
    )
    return chosen, [note]
