"""Prices the candidates, so that no time is counted twice and the lines add up.

Each op has a load on the MXU, the VPU and HBM, scaled so that the largest equals the op's time.
A cause costs what the op would gain without it. Causes are charged in this order:

1. Ops that the math does not need are charged their whole time.
2. Ops that other kernels would replace are charged their time, less those kernels' attainable time.
3. Spills are charged the bundles by which they lengthen a loop.
4. Other causes lighten an op's loads, which are scaled only up to the limit in the rule `pricing`.
5. Costs with no simple fix come next, such as a narrow dimension in the math itself. Those that
   good kernels pay too are part of the practical limit.
6. Counters, and an op's distance from its attainable time, are charged only what is left.

If the costs add up to more than the gap, the later ones are scaled down first.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import comb, prod
from typing import NamedTuple

from ..basics.units import ratio
from ..model import Hardware
from ..model.roofline import Load, by_group, total_load
from ..results import LedgerLine
from .case import CandidateFinding, Case
from .op_cost import load_of
from .sources import Op

NO_CAUSE = "headroom"
"""It says that an op is slow, and not why. So its time counts as unexplained."""


@dataclass(eq=False, slots=True)
class Charge:
    candidate: CandidateFinding
    op: Op | None
    time_ns: float


class Limits(NamedTuple):
    ideal_ns: float | None = None
    attainable_ns: float | None = None

    @property
    def practical_ns(self) -> float:
        if self.ideal_ns is None or self.attainable_ns is None:
            return 0
        return max(self.attainable_ns - self.ideal_ns, 0)

    def budget(self, case: Case, ops: Iterable[Op], time_ns: float) -> "Budget":
        """The compiler's estimate owes nothing to a real kernel's rates."""
        reserved_ns = self.practical_ns if case.time_source != "compiler" else 0
        return Budget(set(ops), time_ns - (self.ideal_ns or 0), reserved_ns)


@dataclass
class Budget:
    """Some ops, and the most that causes may take from them: their time less their ideal."""

    ops: set[Op]
    limit_ns: float
    reserved_ns: float
    """The part of that which is the practical limit."""


def charges_by_op(charges: Iterable[Charge]) -> dict[Op | None, list[Charge]]:
    of_op: dict[Op | None, list[Charge]] = defaultdict(list)
    for charge in charges:
        of_op[charge.op].append(charge)
    return of_op


def _charged(
    case: Case, candidates: Sequence[CandidateFinding], times_ns: dict[Op, float], stretch: float
) -> "_Pricer":
    """What the fixes that were read from the program gain, if its ops take `times_ns`."""
    pricer = _Pricer(case, times_ns, stretch)
    for candidate in (c for c in candidates if c.after_ns is not None and c.goes_first):
        pricer.price_replacement(candidate)
    for candidate in (c for c in candidates if c.removes_ops):
        for op in candidate.ops:
            pricer.charge(candidate, op, pricer.left_ns.get(op, 0))
    for candidate in (c for c in candidates if c.after_ns is not None and not c.goes_first):
        pricer.price_replacement(candidate)
    changes = [c for c in candidates if not (c.takes_ops_away or c.from_counter)]
    if case.hardware:
        pricer.price_changes(case.hardware, changes)
    return pricer


def attainable_after_fixes_ns(case: Case, candidates: Sequence[CandidateFinding]) -> float | None:
    """With no steps: good kernels for the program's ops, less what the fixes gain on those."""
    if not case.attainable_ns:
        return None
    fixable = [c for c in candidates if c.in_ledger and not case.rule(c).within_limit]
    most = case.rules["pricing"].thresholds["max_measured_stretch"]
    return sum(_charged(case, fixable, case.attainable_ns, most).left_ns.values())


def price(
    case: Case, candidates: Sequence[CandidateFinding], budgets: Sequence[Budget]
) -> list[Charge]:
    """The last budget is the whole run's."""
    candidates = [candidate for candidate in candidates if candidate.in_ledger]
    kind = "measured" if case.ops_are_measured else "estimated"
    most = case.rules["pricing"].thresholds[f"max_{kind}_stretch"]
    pricer = _charged(case, candidates, case.op_times_ns, most)
    # A distance from a good kernel names the least, so it comes last.
    counted = (c for c in candidates if c.ops and c.from_counter)
    for candidate in sorted(counted, key=lambda c: "over_healthy" in c.facts):
        pricer.price_counted(candidate)
    within_limit = [charge for charge in pricer.charges if case.is_within_limit(charge.candidate)]
    charges = [charge for charge in pricer.charges if not case.is_within_limit(charge.candidate)]
    of_op = charges_by_op(charges)
    for budget in budgets[:-1]:
        _fit(case, [charge for op in budget.ops for charge in of_op[op]], budget)
    _fit(case, charges, budgets[-1])

    # A figure of the whole run takes only what the ops' own causes have left.
    for candidate in (s for s in candidates if not s.ops and s.saves_ns is not None):
        left_ns = (
            budgets[-1].limit_ns
            - budgets[-1].reserved_ns
            - sum(charge.time_ns for charge in charges)
        )
        charges.append(Charge(candidate, None, max(0, min(candidate.saves_ns or 0, left_ns))))
    return charges + within_limit


def _fit(case: Case, charges: list[Charge], budget: Budget) -> None:
    """Causes that can be fixed have the first claim on the gap, and what names none the last.

    Ops that a fix removes or replaces cost their time even where others beat the attainable rates.
    """

    def rank(charge: Charge) -> int:
        rule = case.rule(charge.candidate)
        if budget.reserved_ns and not rule.advisory and charge.candidate.takes_ops_away:
            return 0
        return 3 if rule.cause == NO_CAUSE else 1 + rule.advisory

    limit_ns, ranks = budget.limit_ns, list(map(rank, charges))
    for at in range(4):
        claims = [charge for charge, own in zip(charges, ranks, strict=True) if own == at]
        claimed_ns = sum(charge.time_ns for charge in claims)
        for charge in claims if claimed_ns > limit_ns else ():
            charge.time_ns *= max(limit_ns, 0) / claimed_ns if claimed_ns else 0
        limit_ns = max(limit_ns - claimed_ns - (0 if at else budget.reserved_ns), 0)


def ledger_lines(
    case: Case, time_ns: float, limits: Limits, charges: Iterable[Charge]
) -> list[LedgerLine]:
    by_cause: dict[str, float] = defaultdict(float)
    for charge in (charge for charge in charges if not case.is_within_limit(charge.candidate)):
        by_cause[case.rule(charge.candidate).cause] += charge.time_ns
    by_cause.pop(NO_CAUSE, None)
    lines = sorted((item for item in by_cause.items() if item[1] > 0), key=lambda item: -item[1])
    rest_ns = time_ns - (limits.ideal_ns or 0) - sum(by_cause.values())
    if (practical_ns := min(limits.practical_ns, rest_ns)) > 0:
        lines.insert(0, ("practical-limit", practical_ns))
        rest_ns -= practical_ns
    lines = [("ideal", limits.ideal_ns), *lines, ("unexplained", max(rest_ns, 0))]  # max: rounding
    return [LedgerLine(cause=cause, time_ns=cost_ns) for cause, cost_ns in lines]


class _Pricer:
    def __init__(self, case: Case, times_ns: dict[Op, float], max_stretch: float) -> None:
        self.charges: list[Charge] = []
        self.left_ns = dict(times_ns)
        self._case, self._max_stretch = case, max_stretch
        self._loads: dict[Op, Load] = {}
        self._removed: dict[Op, list[CandidateFinding]] = defaultdict(list)
        self._cluster: dict[Op, Op] = {}

    def charge(self, candidate: CandidateFinding, op: Op, time_ns: float) -> None:
        time_ns = max(0, min(time_ns, self.left_ns.get(op, 0)))
        self.left_ns[op] = self.left_ns.get(op, 0) - time_ns
        self.charges.append(Charge(candidate, op, time_ns))

    def price_replacement(self, candidate: CandidateFinding) -> None:
        left_ns = {op: self.left_ns.get(op, 0) for op in candidate.ops}
        saved_share = 1 - (candidate.after_ns or 0) / (sum(left_ns.values()) or 1)
        for op, time_ns in left_ns.items():
            after_ns = candidate.after_by_op_ns.get(op)
            saved_ns = saved_share * time_ns if after_ns is None else time_ns - after_ns
            self.charge(candidate, op, saved_ns)

    def price_changes(self, hardware: Hardware, candidates: list[CandidateFinding]) -> None:
        case = self._case
        loads = {op: load_of(op, hardware) for op, left_ns in self.left_ns.items() if left_ns > 0}
        outright = [s for s in candidates if s.saves_ns is not None and s.ops]
        # The schedule's own cost is the part of an op's time that lies above its roofline.
        for candidate in outright:
            op = candidate.ops[0]
            above_ns = self.left_ns.get(op, 0) - max(loads.get(op, (0,)))
            self.charge(candidate, op, min(candidate.saves_ns or 0, above_ns))

        for op, load in loads.items():
            if max(load) > 0:
                stretch = min(self.left_ns[op] / max(load), self._max_stretch)
                # Vector FLOPs are a rough count, so they stretch only where they set the pace.
                vpu_stretch = stretch if load.binding == 1 else min(stretch, 1)
                self._loads[op] = Load(
                    load.mxu_ns * stretch, load.vpu_ns * vpu_stretch, load.hbm_ns * stretch
                )

        changes = [s for s in candidates if s.saves_ns is None]
        on_one_op: dict[Op, list[CandidateFinding]] = defaultdict(list)
        in_turn: dict[tuple[bool, bool, str], list[CandidateFinding]] = defaultdict(list)
        for candidate in changes:
            advisory = case.rules[candidate.rule].advisory
            if advisory or candidate.joins_ops:
                in_turn[advisory, candidate.joins_ops, candidate.rule].append(candidate)
            elif candidate.ops[0] in self._loads:
                on_one_op[candidate.ops[0]].append(candidate)
        for op, its_candidates in on_one_op.items():
            for first in (True, False):
                self._share_fairly(op, [s for s in its_candidates if s.goes_first == first])
        for key in sorted(in_turn):
            self._remove_together(in_turn[key])

    def price_counted(self, candidate: CandidateFinding) -> None:
        """Counters say how long, not why: they take what the other causes have left."""
        spare_ns = {op: self.left_ns.get(op, 0) - self._needed_ns(op) for op in candidate.ops}
        spare_ns = {op: time_ns for op, time_ns in spare_ns.items() if time_ns > 0}
        share = min(1, (candidate.saves_ns or 0) / (sum(spare_ns.values()) or 1))
        for op, time_ns in spare_ns.items():
            self.charge(candidate, op, share * time_ns)

    def _needed_ns(self, op: Op) -> float:
        if not (hardware := self._case.hardware):
            return 0
        load = load_of(op, hardware)
        needed_ns = max(self._changed(op, load, self._removed[op]))
        # What a good kernel takes above its roofline is in the practical limit.
        return needed_ns * max(ratio(self._case.attainable_ns.get(op), max(load)) or 1, 1)

    def _changed(self, op: Op, load: Load, candidates: Sequence[CandidateFinding]) -> Load:
        if not candidates:
            return load
        kept_bytes = sum(
            access.hbm_bytes * prod(s.traffic_factors.get(access, 1) for s in candidates)
            for access in op.accesses
        )
        return Load(
            load.mxu_ns * prod(candidate.mxu_factor for candidate in candidates),
            load.vpu_ns * prod(candidate.vpu_factor for candidate in candidates),
            load.hbm_ns * kept_bytes / op.hbm_bytes if kept_bytes else 0,
        )

    def _share_fairly(self, op: Op, candidates: list[CandidateFinding]) -> None:
        """One cause can hide another, so each gets its mean gain over all orders of removal."""

        def time_without(removed: Sequence[CandidateFinding]) -> float:
            return max(self._changed(op, self._loads[op], [*self._removed[op], *removed]))

        for candidate in candidates:
            others = [other for other in candidates if other is not candidate]
            gain_ns = sum(
                (time_without(before) - time_without([*before, candidate]))
                / comb(len(others), size)
                for size in range(len(candidates))
                for before in combinations(others, size)
            )
            self.charge(candidate, op, gain_ns / len(candidates))
        self._removed[op] += candidates

    def _root(self, op: Op) -> Op:
        while (parent := self._cluster.get(op, op)) is not op:
            self._cluster[op] = self._cluster.get(parent, parent)
            op = parent
        return op

    def _shares_ns(self) -> dict[Op, float]:
        """Each op's load on the unit that binds its cluster."""
        loads = [self._changed(op, load, self._removed[op]) for op, load in self._loads.items()]
        roots = [self._root(op) for op in self._loads]
        binding = {root: total_load(its).binding for root, its in by_group(loads, roots).items()}
        members = zip(self._loads, loads, roots, strict=True)
        return {op: load[binding[root]] for op, load, root in members}

    def _remove_together(self, candidates: list[CandidateFinding]) -> None:
        """Ops that are joined run as one, so their units overlap."""
        before = self._shares_ns()
        blamed = {
            op: candidate for candidate in candidates for op in candidate.ops if op in self._loads
        }
        leaders: dict[CandidateFinding, Op] = {}
        for op, candidate in blamed.items():
            self._removed[op].append(candidate)
            if candidate.joins_ops:
                self._cluster[self._root(op)] = self._root(leaders.setdefault(candidate, op))
        after = self._shares_ns()
        gains_ns: dict[Op, float] = defaultdict(float)
        weights: dict[Op, float] = defaultdict(float)
        for op in self._loads:
            root, gain_ns = self._root(op), before[op] - after[op]
            gains_ns[root] += gain_ns
            weights[root] += max(gain_ns, 0) if op in blamed else 0
        for op, candidate in blamed.items():
            root = self._root(op)
            share = max(before[op] - after[op], 0) / weights[root] if weights[root] else 0
            self.charge(candidate, op, gains_ns[root] * share)
