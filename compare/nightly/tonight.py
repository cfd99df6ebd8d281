"""Which runs a gate checks, which of them are missing, and what each is held against."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from ...results.nightly import CheckReport, RunCheck
from ...texts import text
from .gate import check_run, missing
from .history import split_series
from .policy import Budgets, Policy, matches
from .runs import Run


@dataclass
class Gate:
    budgets: Budgets
    history: Sequence[Run]
    """Oldest first."""
    find: Callable[[str], list[Run]]
    """The stored runs that a reference matches, oldest first."""
    baseline: Sequence[Run] | None = None
    """None for the history."""
    is_for_all: bool = False
    """Whether the baseline, which then has one name, serves for runs of other names."""
    names: Sequence[str] = ()
    """Patterns. Each must have a run, and no other run is checked."""
    warnings: list[str] = field(default_factory=list[str])

    def check_stored(self, commit: str | None) -> CheckReport:
        """Each name's newest run; with `commit`, its newest of that commit."""
        wanted = set(filter(self.is_wanted, {run.info.name for run in self.history}))
        runs = [run for run in self.history if run.info.name in wanted]
        if self.is_for_all:  # a name whose newest run is the baseline is not expected to run again
            lasts = {run.info.name: run for run in runs}
            runs = [
                run for run in runs if lasts[run.info.name] not in (self.baseline or ())
            ] or runs
        chosen = set(runs if commit is None else self.find(f"@{commit}"))
        nightly = {
            name for name in {r.info.name for r in runs} if self.budgets.of(name).every_night
        }
        newest = next((r for r in reversed(runs) if r in chosen and r.info.name in nightly), None)
        found: list[Run] = []
        absent: dict[str, str] = {}
        for name in dict.fromkeys(run.info.name for run in runs):
            own, policy = [run for run in runs if run.info.name == name], self.budgets.of(name)
            last = next((run for run in reversed(own) if run in chosen), None)
            last = last or (None if policy.every_night else own[-1])
            if last is None:
                if newest is None or own[0].place < newest.place:
                    absent[name] = text("check.not-at-commit", commit=commit, **_when(own[-1]))
            elif reason := _why_stale(last, newest or last, policy):
                absent[name] = reason
            else:
                if (
                    commit is None
                    and (stored := max(reversed(own), key=lambda r: r.stored_at)) is not last
                ):
                    self.warnings.append(
                        text("check.backdated", name=name, checked=last.info.mark, **_when(stored))
                    )
                found += _of_that_night(own[: own.index(last) + 1], policy)
        return self.check(found, absent)

    def check(self, runs: Sequence[Run], absent: dict[str, str]) -> CheckReport:
        """`absent` says why each name that is known to be missing is."""
        runs = [run for run in runs if self.is_wanted(run.info.name)]
        present = {run.info.name for run in runs} | absent.keys()
        for pattern in self.names or self.budgets.names:
            if not any(matches(name, pattern) for name in present) and self.is_wanted(pattern):
                absent[pattern] = text("check.absent")
        if not runs and not absent:
            absent["*"] = text("check.nothing")
        checks = [missing(name, self.budgets.of(name), why) for name, why in absent.items()]
        checks += [self._check_one(run, runs) for run in runs]
        checks.sort(key=lambda check: (check.passed, check.name))
        passed = all(check.passed for check in checks)
        return CheckReport(passed=passed, checks=checks, warnings=self.warnings)

    def is_wanted(self, name: str) -> bool:
        is_named = not self.names or any(matches(name, pattern) for pattern in self.names)
        return is_named and not self.budgets.of(name).skip

    def _check_one(self, run: Run, tonight: Sequence[Run]) -> RunCheck:
        name, policy = run.info.name, self.budgets.of(run.info.name)
        own = [other for other in self.history if other.info.name == name]
        if run in own:
            earlier = own[: own.index(run)]
        else:  # a profile, which may have been ingested already
            earlier = [x for x in own if not run.is_measured or x.content_id != run.content_id]
        if policy.since is not None:
            if first := first_accepted(self.find(policy.since), policy.since, name):
                earlier = [other for other in earlier if other.place >= first.place]
            else:
                self.warnings.append(text("check.since-unknown", name=name, since=policy.since))
        named = None
        if self.baseline is not None:
            theirs = {other.info.name for other in self.baseline}
            is_for_all = self.is_for_all and theirs.isdisjoint(x.info.name for x in tonight)
            named = [
                x for x in self.baseline if x is not run and (is_for_all or x.info.name == name)
            ]
            labelled = set(self.history)  # one commit may have runs of other labels too
            named = [x for x in named if x in labelled] or named
        check, warnings = check_run(run, earlier, policy, named=named, peers=len(tonight))
        self.warnings += warnings
        return check


def first_accepted(accepted: list[Run], reference: str, name: str) -> Run | None:
    """Of the runs that `since` matches. It may be of another name, if this one did not run then."""
    if reference in ("latest", *(run.info.name for run in accepted)):
        accepted = accepted[
            ::-1
        ]  # these name the newest, where a commit or a label names the first
    return next((run for run in accepted if run.info.name == name), next(iter(accepted), None))


def _time_of(run: Run) -> datetime:
    return datetime.fromisoformat(run.info.run_at)


def _when(run: Run) -> dict[str, str]:
    return {"run": run.info.mark, "time": f"{_time_of(run):%Y-%m-%d %H:%M}"}


def _is_same_night(run: Run, later: Run, policy: Policy) -> bool:
    commits = {run.info.commit, later.info.commit} - {None}
    night = timedelta(hours=policy.method.same_night_hours)
    # One profiler's folder gives the time of the capture, and another's gives none.
    came_together = run.info.commit and abs(later.stored_at - run.stored_at) <= night
    return len(commits) < 2 and bool(came_together or _time_of(later) - _time_of(run) <= night)


def _why_stale(run: Run, newest: Run, policy: Policy) -> str | None:
    """Yesterday's run must not pass for tonight's."""
    hours, limit = (datetime.now(UTC) - _time_of(run)) / timedelta(hours=1), policy.max_age_hours
    if limit is not None and hours > limit:
        return text("check.too-old", hours=hours, limit=limit, **_when(run))
    if policy.every_night and not _is_same_night(run, newest, policy):
        return text("check.left-behind", newest=newest.info.mark, **_when(run))
    return None


def _of_that_night(own: Sequence[Run], policy: Policy) -> list[Run]:
    """The last run, and any other device's or shape's that was made with it."""
    lasts = (series[-1] for series in split_series(own))
    return [
        run
        for run in lasts
        if run is own[-1] or (run.info.commit and _is_same_night(run, own[-1], policy))
    ]
