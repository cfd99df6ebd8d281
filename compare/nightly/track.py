"""The nights of one series, each judged in its turn.

Only a night that passed can become the baseline, or count as noise. A check stores nothing, so the
verdicts of earlier nights are worked out again, and follow the budgets as they are now.
"""

import math
from collections.abc import Iterable, Sequence

from .levels import LASTING
from .limits import gaps_in_evidence, growth_outcomes
from .noise import to_log
from .policy import Policy
from .runs import Run, by_period
from .slowdown import Comparison
from .verdict import Verdict


class Track:
    def __init__(self, runs: Iterable[Run], policy: Policy, peers: int = 1) -> None:
        """The runs compare with each other, oldest first. The gate checks `peers` series."""
        self.policy, self.peers = policy, peers
        self.nights: list[Run] = []
        self.passed: list[Run] = []
        self.failing: list[Run] = []
        """The newest nights, as far as they were slower."""
        self._last_pass: Verdict | None = None
        for run in runs:
            self.add(run)

    def judge(self, run: Run, named: Sequence[Run] | None = None) -> Verdict | None:
        """Against the `named` baseline, else the best nights. None where there is neither."""
        passed = self._without_fluke(run)[-self.policy.window :]
        if not (passed if named is None else named):
            return None
        time, period = Comparison(run, named or (), self.policy, passed, self.peers), None
        named_periods, periods = by_period(named or ()), by_period(passed)
        if run.by_period and (periods if named is None else named_periods):
            period = Comparison(run.by_period, named_periods, self.policy, periods, self.peers)
        if named is not None:
            return Verdict(time, period)
        in_view = {*passed, *self.nights[-self.policy.window :]}
        return Verdict(time, period, [x for x in self.nights if x in in_view], [*self.failing])

    def add(self, run: Run, verdict: Verdict | None = None) -> None:
        """`verdict` spares judging it again."""
        if self.policy.fail_when_partial and any(gaps_in_evidence(run, self.passed)):
            return
        is_as_before = verdict is None and self._is_as_before(run, self._last_pass)
        verdict = self._last_pass if is_as_before else verdict or self.judge(run)
        self.passed = self._without_fluke(run)
        self.nights.append(run)
        if verdict and verdict.fails:
            self.failing.append(run)
            self._last_pass = None
            # Its first nights may have passed, since one night could not show it.
            if verdict.trend.has_lasted:
                self.failing = self.nights[self.nights.index(verdict.began) :]
                slow = set(self.failing)
                self.passed = [x for x in self.passed if x not in slow] or self.passed[:1]
            return
        self.failing = []
        self._last_pass = verdict if self._is_as_before(run, verdict) else None
        baseline = verdict.time.comparison.baseline if verdict else ()
        if not any(
            o.status in ("over-budget", "new-cause")
            for o in growth_outcomes(run, baseline, self.policy)
        ):
            self.passed.append(run)

    def _is_as_before(self, run: Run, last: Verdict | None) -> bool:
        """Such a night neither fails nor moves the baseline. It keeps a long history quick."""
        if not last or run.outline != last.run.outline:
            return False
        policy = self.policy
        reach = to_log(min(policy.min_effect_pct, policy.min_op_effect_pct or math.inf)) / 2
        if abs(math.log(run.time_ns / last.time.comparison.baseline_ns)) >= reach:
            return False
        if not run.by_period or not last.period:
            return not run.by_period
        period = last.period.comparison
        return abs(math.log(run.by_period.time_ns / period.baseline_ns)) < period.least / 2

    def _without_fluke(self, run: Run) -> list[Run]:
        """A night or two on which the same program was faster set no bar, once it is as it was."""
        if len(self.failing) != LASTING - 1 or not run.is_measured:
            return self.passed
        slow_ns = min(x.time_ns for x in (*self.failing, run))
        reach = math.exp(to_log(self.policy.min_effect_pct))
        for count in range(1, LASTING):
            rest, lucky = self.passed[:-count], self.passed[-count:]
            if (
                rest
                and all(x.time_ns * reach < slow_ns and x.outline == run.outline for x in lucky)
                and rest[-1].time_ns * reach >= slow_ns
            ):
                return rest
        return self.passed
