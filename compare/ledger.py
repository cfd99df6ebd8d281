"""Prices the candidates, so that no time is counted twice and the lines add up.

Each op has a load on the MXU, the VPU and HBM, scaled so that the largest equals the op's time.
A cause costs what the op would gain without it. docs/ledger.md gives the order and the reasons.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import comb, prod

from ..model import Hardware
from ..model.roofline import Load, by_group, total_load
from ..results import LedgerLine
from .case import CandidateFinding, Case
from .op_cost import load_of
from .sources import Op


@dataclass(eq=False)
class Charge:
    candidate: CandidateFinding
    op: Op | None
    time_ns: float


@dataclass
class Budget:
    """Some ops, and the most that causes may take from them: their time less their ideal."""

    ops: set[Op]
    limit_ns: float


def charges_by_op(charges: Iterable[Charge]) -> dict[Op | None, list[Charge]]:
    of_op: dict[Op | None, list[Charge]] = defaultdict(list)
    for charge in charges:
        of_op[charge.op].append(charge)
    return of_op


def price(
    case: Case, candidates: Sequence[CandidateFinding], budgets: Sequence[Budget]
) -> list[Charge]:
    """The last budget is the whole run's."""
    pricer, candidates = _Pricer(case), [c for c in candidates if c.in_ledger]
    for candidate in (s for s in candidates if s.removes_ops):
        for op in candidate.ops:
            pricer.charge(candidate, op, pricer.left_ns.get(op, 0))
    if case.hardware:
        pricer.price_changes(case.hardware, [s for s in candidates if not s.removes_ops])
    for candidate in (c for c in candidates if c.ops and c.from_counter):
        pricer.price_counted(candidate)
    charges = pricer.charges
    of_op = charges_by_op(charges)
    for budget in budgets[:-1]:
        _fit(case, [charge for op in budget.ops for charge in of_op[op]], budget.limit_ns)
    _fit(case, charges, budgets[-1].limit_ns)

    # A figure of the whole run takes only what the ops' own causes have left.
    for candidate in (s for s in candidates if not s.ops and s.saves_ns is not None):
        left_ns = budgets[-1].limit_ns - sum(charge.time_ns for charge in charges)
        charges.append(Charge(candidate, None, max(0, min(candidate.saves_ns or 0, left_ns))))
    return charges


def _fit(case: Case, charges: list[Charge], limit_ns: float) -> None:
    """Causes that can be fixed have the first claim on the gap."""
    for advisory in (False, True):
        claims = [c for c in charges if case.rule(c.candidate).advisory == advisory]
        claimed_ns = sum(charge.time_ns for charge in claims)
        for charge in claims if claimed_ns > limit_ns else ():
            charge.time_ns *= max(limit_ns, 0) / claimed_ns if claimed_ns else 0
        limit_ns = max(limit_ns - claimed_ns, 0)


def ledger_lines(
    case: Case, time_ns: float, ideal_ns: float | None, charges: Iterable[Charge]
) -> list[LedgerLine]:
    by_cause: dict[str, float] = defaultdict(float)
    for charge in charges:
        by_cause[case.rule(charge.candidate).cause] += charge.time_ns
    causes = sorted((item for item in by_cause.items() if item[1] > 0), key=lambda item: -item[1])
    rest_ns = time_ns - (ideal_ns or 0) - sum(by_cause.values())
    lines = [("ideal", ideal_ns), *causes, ("unexplained", max(rest_ns, 0))]  # max: rounding only
    return [LedgerLine(cause=cause, time_ns=cost_ns) for cause, cost_ns in lines]


class _Pricer:
    def __init__(self, case: Case) -> None:
        self.charges: list[Charge] = []
        self.left_ns = dict(case.op_times_ns)
        self._case = case
        self._loads: dict[Op, Load] = {}
        self._removed: dict[Op, list[CandidateFinding]] = defaultdict(list)
        self._cluster: dict[Op, Op] = {}

    def charge(self, candidate: CandidateFinding, op: Op, time_ns: float) -> None:
        time_ns = max(0, min(time_ns, self.left_ns.get(op, 0)))
        self.left_ns[op] = self.left_ns.get(op, 0) - time_ns
        self.charges.append(Charge(candidate, op, time_ns))

    def price_changes(self, hardware: Hardware, candidates: list[CandidateFinding]) -> None:
        case = self._case
        loads = {op: load_of(op, hardware) for op, left_ns in self.left_ns.items() if left_ns > 0}
        outright = [s for s in candidates if s.saves_ns is not None and s.ops]
        # The schedule's own cost is the part of an op's time that lies above its roofline.
        for candidate in (s for s in outright if not s.from_counter):
            op = candidate.ops[0]
            above_ns = self.left_ns.get(op, 0) - max(loads.get(op, (0,)))
            self.charge(candidate, op, min(candidate.saves_ns or 0, above_ns))

        kind = "measured" if case.ops_are_measured else "estimated"
        most = case.rules["pricing"].thresholds[f"max_{kind}_stretch"]
        for op, load in loads.items():
            if max(load) > 0:
                stretch = min(self.left_ns[op] / max(load), most)
                # Vector FLOPs are a rough count, so they stretch only where they set the pace.
                vpu_stretch = stretch if load.binding == 1 else min(stretch, 1)
                self._loads[op] = Load(
                    load.mxu_ns * stretch, load.vpu_ns * vpu_stretch, load.hbm_ns * stretch
                )

        changes = [s for s in candidates if s.saves_ns is None and not s.from_counter]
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
        return max(self._changed(op, load_of(op, hardware), self._removed[op]))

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
