"""Whether a run is slower than its baseline, as a whole, by more than chance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from .levels import LASTING, Levels
from .noise import Floats, error_of_median, scatter, t_critical, to_log
from .policy import Method, Policy
from .runs import Run

_SHARE_OF_FALSE_ALARMS = 1 / 4
"""For the whole, and as much for the ops. The rest is for lasting shifts, and to spare."""
_BORROWED_FREEDOM = 3
"""Two or three runs show their scatter poorly, but the samples' test stands beside it."""
SUPPORTING_CHANCE = 0.05
_SPIKE_REACH = 1.4
LEAST_PART = 1 / 3
"""Of a change in the period, for the idle time or the device's work to be a cause of it."""


def levels_of(runs: Sequence[Run], policy: Policy, least_noise: float = 0) -> Levels:
    floor = 0.0
    if runs[-1].is_measured:
        errors = [run.error for run in runs[-policy.method.enough_runs :]]
        floor = median(
            math.hypot(e or 0, _unseen_noise(runs[-1], e, len(runs), policy)) for e in errors
        )
    logs = np.log([run.time_ns for run in runs])
    return Levels(logs, max(floor, least_noise), policy.min_effect_pct, policy.method)


def steady_levels(passed: Sequence[Run], policy: Policy) -> Levels:
    """Of nights that passed. Among the first few of one program, a faster one is more likely the
    machine's noise than a speed-up, and it must not set a bar that the next nights then fail."""
    is_young = len(passed) <= 2 * LASTING and len({run.outline for run in passed}) == 1
    is_wary = is_young and passed[-1].is_measured
    return levels_of(passed, policy, to_log(policy.method.unknown_noise_pct) * is_wary)


def _best_level(history: Sequence[Run], levels: Levels, policy: Policy) -> Sequence[Run]:
    """So a slowdown does not become the baseline by lasting, and a speed-up is not lost again."""
    first, last = levels.levels[0], levels.levels[-1]
    lasting = [
        x for x in levels.levels if x in (first, last) or len(x) >= policy.method.enough_runs
    ]
    best = min(lasting, key=lambda level: level.log)
    if last.log - best.log < to_log(policy.min_effect_pct):
        best = last
    return history[best.start : best.stop]


def _unseen_noise(run: Run, error: float | None, runs: int, policy: Policy) -> float:
    """A host's clock also times whatever else the host was doing that night."""
    says_little = error is None or run.info.timing_source == "host"
    is_unknown = says_little and runs < policy.method.enough_runs
    return to_log(policy.method.unknown_noise_pct if is_unknown else policy.method.run_noise_pct)


def _untrimmed_scatter(levels: Levels) -> float:
    """The slowest nights failed and are left out, but the fastest show how far noise reaches."""
    faster = levels.deviations[levels.deviations < 0]
    return max(levels.scatter(), float(scatter(faster, 0)) if len(faster) >= LASTING else 0)


def _recurring_spike(deviations: Floats, ops: int, method: Method) -> float:
    """On a machine with a habit of slow nights, one more of them proves nothing.

    Where there are no ops to catch a real slowdown meanwhile, it takes more to show that habit.
    """
    habit = method.spikes_for_habit
    if ops < method.fewest_ops_for_speed:
        habit = max(habit + 1, math.ceil(len(deviations) * method.spikes_for_habit_pct / 100))
    return _SPIKE_REACH * float(np.sort(deviations)[-habit]) if len(deviations) > habit else 0


@dataclass
class Comparison:
    """A change counts only if it stands out from both the samples' spread and the runs' scatter."""

    run: Run
    baseline: Sequence[Run]
    """Left empty, it is the best level of the history."""
    policy: Policy
    history: Sequence[Run] = ()
    """Runs that passed, which show how much the time moves from one to the next."""
    peers: int = 1
    """How many runs this gate checks."""

    def __post_init__(self) -> None:
        levels = steady_levels(self.history, self.policy) if len(self.history) > 1 else None
        self._is_young = not self.baseline and len(self.history) < self.policy.method.enough_runs
        if not self.baseline:
            self.baseline = (
                _best_level(self.history, levels, self.policy) if levels else self.history
            )
        self.baseline_ns = median(run.time_ns for run in self.baseline)
        self.change = math.log(self.run.time_ns / self.baseline_ns)
        self.chance = self.policy.false_alarm_pct / 100 * _SHARE_OF_FALSE_ALARMS / self.peers
        self.recent = self.baseline[-self.policy.method.op_runs :]
        own = self.run.error
        known = [run.error for run in self.recent[-3:] if run.error is not None]
        self.error = own if own is not None else median(known) if known else None
        self._baseline_error = median(known) if known else self.error or 0
        self._samples = sum(max(len(r.samples_ns) - 1, 0) for r in (self.run, *self.recent))
        ops = self.run.outline.timed_ops
        self._scatter, self._freedom, spike = 0.0, 0, 0.0
        if self.run.is_measured and levels:
            self._scatter = _untrimmed_scatter(levels)
            self._freedom = len(self.history) - len(levels.levels)
            spike = _recurring_spike(levels.deviations, ops, self.policy.method)
        self.margin = max(spike, float(self._whole_margin(self.chance * (1 if ops > 1 else 2))))
        """The least change of the whole that is not put down to noise."""
        self.baseline_idle_ns = median(run.idle_ns or 0 for run in self.baseline)

    @property
    def least(self) -> float:
        """The least change that counts, however sure it is."""
        return max(
            to_log(self.policy.min_effect_pct), math.log1p(self._jitter_ns / self.baseline_ns)
        )

    @property
    def _jitter_ns(self) -> float:
        """A host is slower in one process than in the next, which no one capture's samples show."""
        method, idle_ns = self.policy.method, self.baseline_idle_ns
        is_known = len(self.history) >= method.enough_runs
        return max(
            min(idle_ns, method.dispatch_time) * method.dispatch_jitter_pct / 100,
            0 if is_known else idle_ns * method.idle_jitter_pct / 100,
        )

    @property
    def idle_grew(self) -> bool:
        """Of periods: by more than jitter, and by enough of the change to be a cause of it."""
        added_ns = (self.run.idle_ns or 0) - self.baseline_idle_ns
        change_ns = math.expm1(max(self.change, self.least)) * self.baseline_ns
        return added_ns >= max(LEAST_PART * change_ns, self._jitter_ns)

    def take_noise_from(self, other: "Comparison") -> None:
        """For two runs of a series whose noise the gate knows."""
        self.history, self._scatter, self._freedom = other.history, other._scatter, other._freedom
        self.margin = other.margin

    def _whole_margin(self, chance: float) -> Floats:
        is_wary = self._is_young and self.run.outline == self.baseline[-1].outline
        least_noise = to_log(self.policy.method.young_noise_pct) * is_wary
        return self.margin_at(
            chance, self.error or 0, self._scatter, self._freedom, len(self.baseline), least_noise
        )

    def margin_at(
        self,
        chance: float,
        error: Floats | float,
        between: Floats | float,
        freedom: int,
        runs: int,
        least_noise: float = 0,
    ) -> Floats:
        """For a time with this standard error, and this scatter between `runs` of a baseline."""
        if not self.run.is_measured:
            return np.zeros_like(error, dtype=np.float64)
        most = self.policy.method.most_freedom
        of_baseline = error_of_median(1, runs)
        noisier = max(1, self._baseline_error / self.error) if self.error else 1
        unseen = _unseen_noise(self.run, self.error, len(self.history), self.policy)
        unseen = max(unseen, least_noise)
        by_samples = np.hypot(
            t_critical(chance, min(max(self._samples, 2), most))
            * np.hypot(error, np.maximum(error * noisier, self._baseline_error) * of_baseline),
            t_critical(chance, 100) * unseen * math.hypot(1, of_baseline),
        )
        by_runs = t_critical(chance, min(freedom + _BORROWED_FREEDOM, most)) * between
        return np.maximum(by_samples, by_runs * math.hypot(1, of_baseline))

    @property
    def is_slower(self) -> bool:
        return self.change >= self.least and self.change > self.margin

    @property
    def is_faster(self) -> bool:
        return -self.change >= self.least and -self.change > self.margin

    @property
    def is_too_noisy(self) -> bool:
        """It looks slower but need not be, or the noise could hide a large slowdown."""
        worst = self.change + float(self._whole_margin(SUPPORTING_CHANCE))
        blind = to_log(max(self.policy.too_noisy_pct, self.policy.min_effect_pct))
        return self.change >= to_log(self.policy.min_effect_pct) or worst > blind

    def first_like_it(self, earlier: Sequence[Run]) -> int:
        """The place from which on all of these lie nearer to this run than to the baseline."""
        at = len(earlier)
        while at > 1 and (
            abs(math.log(earlier[at - 1].time_ns / self.run.time_ns)) < abs(self.change) / 2
        ):
            at -= 1
        return at
