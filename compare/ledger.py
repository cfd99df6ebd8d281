"""Prices the suspects, so that no time is counted twice and the lines add up.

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
    suspect: CandidateFinding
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
    case: Case, suspects: Sequence[CandidateFinding], budgets: Sequence[Budget]
) -> list[Charge]:
    """The last budget is the whole run's."""
    pricer = _Pricer(case)
    for suspect in (s for s in suspects if s.removes_ops):
        for op in suspect.ops:
            pricer.charge(suspect, op, pricer.left_ns.get(op, 0))
    if case.hardware:
        pricer.price_changes(case.hardware, [s for s in suspects if not s.removes_ops])
    charges = pricer.charges
    of_op = charges_by_op(charges)
    for budget in budgets[:-1]:
        _fit(case, [charge for op in budget.ops for charge in of_op[op]], budget.limit_ns)
    _fit(case, charges, budgets[-1].limit_ns)

    # A figure of the whole run takes only what the ops' own causes have left.
    for suspect in (s for s in suspects if not s.ops and s.saves_ns is not None):
        left_ns = budgets[-1].limit_ns - sum(charge.time_ns for charge in charges)
        charges.append(Charge(suspect, None, max(0, min(suspect.saves_ns or 0, left_ns))))
    return charges


def _fit(case: Case, charges: list[Charge], limit_ns: float) -> None:
    """Causes that can be fixed have the first claim on the gap."""
    for advisory in (False, True):
        claims = [c for c in charges if case.rules[c.suspect.rule].advisory == advisory]
        claimed_ns = sum(charge.time_ns for charge in claims)
        for charge in claims if claimed_ns > limit_ns else ():
            charge.time_ns *= max(limit_ns, 0) / claimed_ns if claimed_ns else 0
        limit_ns = max(limit_ns - claimed_ns, 0)


def ledger_lines(
    case: Case, time_ns: float, ideal_ns: float | None, charges: Iterable[Charge]
) -> list[LedgerLine]:
    costs = ((case.rules[charge.suspect.rule].cause, charge.time_ns) for charge in charges)
    return ledger_of(time_ns, ideal_ns, costs)


def ledger_of(
    time_ns: float, ideal_ns: float | None, costs: Iterable[tuple[str, float | None]]
) -> list[LedgerLine]:
    by_cause: dict[str, float] = defaultdict(float)
    for cause, cost_ns in costs:
        by_cause[cause] += cost_ns or 0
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

    def charge(self, suspect: CandidateFinding, op: Op, time_ns: float) -> None:
        time_ns = max(0, min(time_ns, self.left_ns.get(op, 0)))
        self.left_ns[op] = self.left_ns.get(op, 0) - time_ns
        self.charges.append(Charge(suspect, op, time_ns))

    def price_changes(self, hardware: Hardware, suspects: list[CandidateFinding]) -> None:
        case = self._case
        loads = {op: load_of(op, hardware) for op, left_ns in self.left_ns.items() if left_ns > 0}
        outright = [s for s in suspects if s.saves_ns is not None and s.ops]
        counted = [s for s in outright if s.from_counter]
        # The schedule's own cost is the part of an op's time that lies above its roofline.
        for suspect in (s for s in outright if not s.from_counter):
            op = suspect.ops[0]
            above_ns = self.left_ns.get(op, 0) - max(loads.get(op, (0,)))
            self.charge(suspect, op, min(suspect.saves_ns or 0, above_ns))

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

        changes = [s for s in suspects if s.saves_ns is None]
        on_one_op: dict[Op, list[CandidateFinding]] = defaultdict(list)
        in_turn: dict[tuple[bool, bool, str], list[CandidateFinding]] = defaultdict(list)
        for suspect in changes:
            advisory = case.rules[suspect.rule].advisory
            if advisory or suspect.joins_ops:
                in_turn[advisory, suspect.joins_ops, suspect.rule].append(suspect)
            elif suspect.ops[0] in self._loads:
                on_one_op[suspect.ops[0]].append(suspect)
        for op, its_suspects in on_one_op.items():
            for first in (True, False):
                self._share_fairly(op, [s for s in its_suspects if s.goes_first == first])
        for key in sorted(in_turn):
            self._remove_together(in_turn[key])

        # Counters say how long, not why: they take what the causes above have left.
        for suspect in counted:
            op = suspect.ops[0]
            needed_ns = max(self._changed(op, loads[op], self._removed[op])) if op in loads else 0
            self.charge(
                suspect, op, min(suspect.saves_ns or 0, self.left_ns.get(op, 0) - needed_ns)
            )

    def _changed(self, op: Op, load: Load, suspects: Sequence[CandidateFinding]) -> Load:
        if not suspects:
            return load
        kept_bytes = sum(
            access.hbm_bytes * prod(s.traffic_factors.get(access, 1) for s in suspects)
            for access in op.accesses
        )
        return Load(
            load.mxu_ns * prod(suspect.mxu_factor for suspect in suspects),
            load.vpu_ns * prod(suspect.vpu_factor for suspect in suspects),
            load.hbm_ns * kept_bytes / op.hbm_bytes if kept_bytes else 0,
        )

    def _share_fairly(self, op: Op, suspects: list[CandidateFinding]) -> None:
        """One cause can hide another, so each gets its mean gain over all orders of removal."""

        def time_without(removed: Sequence[CandidateFinding]) -> float:
            return max(self._changed(op, self._loads[op], [*self._removed[op], *removed]))

        for suspect in suspects:
            others = [other for other in suspects if other is not suspect]
            gain_ns = sum(
                (time_without(before) - time_without([*before, suspect])) / comb(len(others), size)
                for size in range(len(suspects))
                for before in combinations(others, size)
            )
            self.charge(suspect, op, gain_ns / len(suspects))
        self._removed[op] += suspects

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

    def _remove_together(self, suspects: list[CandidateFinding]) -> None:
        """Ops that are joined run as one, so their units overlap."""
        before = self._shares_ns()
        blamed = {op: suspect for suspect in suspects for op in suspect.ops if op in self._loads}
        leaders: dict[CandidateFinding, Op] = {}
        for op, suspect in blamed.items():
            self._removed[op].append(suspect)
            if suspect.joins_ops:
                self._cluster[self._root(op)] = self._root(leaders.setdefault(suspect, op))
        after = self._shares_ns()
        gains_ns: dict[Op, float] = defaultdict(float)
        weights: dict[Op, float] = defaultdict(float)
        for op in self._loads:
            root, gain_ns = self._root(op), before[op] - after[op]
            gains_ns[root] += gain_ns
            weights[root] += max(gain_ns, 0) if op in blamed else 0
        for op, suspect in blamed.items():
            root = self._root(op)
            share = max(before[op] - after[op], 0) / weights[root] if weights[root] else 0
            self.charge(suspect, op, gains_ns[root] * share)
