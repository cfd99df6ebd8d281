"""Whether one run is slower than its baseline: in the device's work, or by the user's clock."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median

from ...results.nightly import OpChange
from .levels import LASTING, Level, Move
from .more_work import more_work
from .runs import Run, by_period, typical
from .slow_ops import slower_ops
from .slowdown import Comparison, levels_of


@dataclass
class Trend:
    """One figure of a run, in the light of the nights before it."""

    comparison: Comparison
    nights: Sequence[Run]
    """Passed or failed, oldest first. Empty with a named baseline."""
    failing: Sequence[Run]
    """The last of them, as far as they failed."""

    @cached_property
    def rise(self) -> tuple[Move | None, Level | None]:
        """The first of the slowdowns that lead up to this run, and the level that they reach."""
        if not self.nights:
            return None, None
        levels = levels_of([*self.nights, self.comparison.run], self.comparison.policy)
        first = None
        for move in reversed(levels.moves()):
            if move.after.log < move.before.log:
                break
            first = move
        return first, levels.levels[-1] if first else None

    def _is_near(self, level_log: float, run: Run) -> bool:
        """Whether a level is slow, and a run is nearer to it than to the baseline."""
        baseline_log = math.log(self.comparison.baseline_ns)
        is_slow = level_log - baseline_log >= self.comparison.least
        return is_slow and math.log(run.time_ns) >= (level_log + baseline_log) / 2

    @property
    def has_lasted(self) -> bool:
        """Several runs together show what one cannot."""
        if self.comparison.change < self.comparison.least / 2:
            return False
        level = self.rise[1]
        return bool(
            level and len(level) >= LASTING and self._is_near(level.log, self.comparison.run)
        )

    @property
    def is_unfixed(self) -> bool:
        """After a night that failed, it is the fix that needs evidence."""
        comparison, run = self.comparison, self.comparison.run
        if not self.failing or comparison.change + comparison.margin < comparison.least:
            return False
        if self.failing[-1].outline != run.outline == comparison.recent[-1].outline:
            return False  # the program is again what it was
        level_log = median(math.log(other.time_ns) for other in self.failing)
        # Where noise could have given this night, it takes two to end a slowdown that has lasted.
        may_be_luck = (
            len(self.failing) >= LASTING and level_log - math.log(run.time_ns) < comparison.margin
        )
        return self._is_near(level_log, run) or (
            may_be_luck and self._is_near(level_log, self.failing[-1])
        )

    @cached_property
    def reason(self) -> str | None:
        if self.comparison.is_slower:
            return "slower"
        return "lasting" if self.has_lasted else "unfixed" if self.is_unfixed else None

    @property
    def began(self) -> Run | None:
        """The first run that was slower, where the levels show one."""
        if not (move := self.rise[0]):
            return None
        run = [*self.nights, self.comparison.run][move.start]
        return run.period_of or run


class Verdict:
    def __init__(
        self,
        time: Comparison,
        period: Comparison | None,
        nights: Sequence[Run] = (),
        failing: Sequence[Run] = (),
    ) -> None:
        self.run, self.failing = time.run, failing
        self.time = Trend(time, nights, failing)
        self.period = period and Trend(period, by_period(nights), by_period(failing))

    @cached_property
    def _ops(self) -> tuple[list[OpChange], bool]:
        return slower_ops(self.time.comparison)

    @property
    def ops(self) -> list[OpChange]:
        """Those that are surely slower, the most first."""
        return self._ops[0]

    @cached_property
    def more_work(self) -> str | None:
        return more_work(self.time.comparison)

    @cached_property
    def stall(self) -> Trend | None:
        """The period, where it is slower because the device idles for longer."""
        period = self.period
        if not period or not period.comparison.policy.fail_when_idle_grows:
            return None
        return period if period.comparison.idle_grew and period.reason else None

    @cached_property
    def reason(self) -> str | None:
        """Why the device's work counts as slower. The cheapest test comes first."""
        if self.time.reason in ("slower", "lasting"):
            return self.time.reason
        return "more-work" if self.more_work else "ops-slower" if self._ops[1] else self.time.reason

    @property
    def fails(self) -> bool:
        return bool(self.stall or self.reason)

    @property
    def trend(self) -> Trend:
        """Of the figure that fails."""
        return self.time if self.reason else self.stall or self.time

    @property
    def began(self) -> Run:
        """The first run of the slowdown. It may have passed, where one night could not show it."""
        starts = {*self.failing[:1], self.trend.began if self.trend.has_lasted else None}
        return next((run for run in self.time.nights if run in starts), self.run)

    @property
    def typical(self) -> Run:
        """Of the baseline."""
        run = typical(self.trend.comparison.baseline)
        return run.period_of or run

    @property
    def is_drift(self) -> bool:
        move = self.trend.rise[0]
        return bool(move and move.is_drift)
