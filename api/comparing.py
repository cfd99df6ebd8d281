"""From the paths and names that a user gives, to a history or a gate's report."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ..basics.errors import InputError, suggestion
from ..compare.nightly.history import series_of, split_series
from ..compare.nightly.policy import Budgets, matches
from ..compare.nightly.runs import Run, only_ops
from ..compare.nightly.tonight import Gate, first_accepted
from ..ingest.distant import is_url, may_exist
from ..results.nightly import CheckReport, History
from ..store import is_store_file
from ..texts import first_few, text
from .gathering import Gathered, gather, namesakes
from .run_sources import RunSources


def history_of(
    sources: RunSources,
    db: Path,
    names: Sequence[str],
    labels: Mapping[str, str] | None,
    op: str | None,
    last: int | None,
    budgets: Budgets,
) -> History:
    if last is not None and last < 1:
        raise InputError(f"--last {last}: expected 1 or more")
    runs = sources.stored(db).labelled(labels)
    if not runs:
        raise InputError(f"{db}: it holds no runs" + " with those labels" * bool(labels))
    known = {run.info.name for run in runs}
    for pattern in names:
        if not any(matches(name, pattern) for name in known):
            raise InputError(f"{db}: no run is named {pattern!r}; {suggestion(pattern, known)}")
    runs = [run for run in runs if any(matches(run.info.name, p) for p in names or ["*"])]
    parts = [series[-(last or len(series)) :] for series in split_series(runs)]
    if op is not None:
        ops = {cost.name for series in parts for cost in series[-1].details.ops}
        parts = [[only_ops(run, op) for run in series] for series in parts]
        if not (parts := [series for series in parts if any(run.time_ns for run in series)]):
            raise InputError(f"--op {op}: no run has a time for such an op; {suggestion(op, ops)}")
    history = History(op=op, series=[])
    for series in parts:
        name = series[0].info.name
        policy = budgets.of(name)
        since = policy.since
        first = first_accepted(sources.stored(db).find(since), since, name) if since else None
        history.series.append(series_of(series, policy, first.place if first else 0))
        if len({run.info.analysis_version for run in series}) > 1:
            history.warnings.append(text("history.versions", name=name))
    for name in sorted(known):
        if (count := sum(series.name == name for series in history.series)) > 1:
            history.warnings.append(text("history.split", name=name, count=count))
    return history


def check_runs(
    sources: RunSources,
    source: str | Path,
    db: Path | None,
    baseline: str | Path | None,
    budgets: Budgets,
    names: Sequence[str],
    commit: str | None,
    labels: Mapping[str, str] | None,
) -> CheckReport:
    file = Path(source)
    is_stored = is_store_file(file)
    if is_stored and db and db.resolve() != file.resolve():
        raise InputError(f"{source}: a database has its own history, so --db is for a profile")
    is_profile = not is_stored and (is_url(source) or (file.exists() and file.stat().st_size))
    if commit is not None and is_profile:
        raise InputError(f"--commit picks among stored runs, and {source} is a profile")
    db = file if is_stored else db
    if db and not (db.exists() and db.stat().st_size):
        sources.warnings.append(text("check.no-store", db=db))
        baseline = baseline if baseline and may_exist(baseline) else None
        db = None
    stored = sources.stored(db) if db else None
    gate = Gate(
        budgets,
        stored.labelled(labels) if stored else [],
        stored.find if stored else lambda _: [],
        names=names,
        warnings=sources.warnings,
    )
    if not may_exist(source):
        return gate.check([], {str(source): text("check.no-source")})
    # Of several captures under one name, the newest.
    gathered = {} if is_stored else {found.name: found for found in _told_apart(source)}
    if len(gathered) == len(names) == 1 and set(names[0]).isdisjoint("*?"):
        gathered = dict(zip(names, gathered.values(), strict=True))
    is_picked = False
    if baseline is not None:
        gate.baseline, is_picked = _baseline(sources, baseline, db, has_tonight=is_stored)
    theirs = {run.info.name for run in gate.baseline or ()}
    ours = gathered.keys() or {run.info.name for run in gate.history}
    gate.is_for_all = len(theirs) == 1 and (is_picked or theirs.isdisjoint(ours))
    if is_stored:
        if commit is None and (baseline == "latest" or ours == {baseline}):
            raise InputError(f"--baseline {baseline}: that is what is checked; use {baseline}~1")
        return gate.check_stored(commit)

    runs: list[Run] = []
    absent: dict[str, str] = {}
    for name, found in gathered.items():
        try:
            runs += [sources.analyzed(found, name)] if gate.is_wanted(name) else []
        except InputError as error:
            absent[name] = str(error)
    for name in filter(gate.is_wanted, sorted(theirs - gathered.keys())):
        if len(theirs) > 1 and not names:
            absent[name] = text("check.only-in-baseline")
    if stored and baseline is None and (known := {run.info.name for run in gate.history}):
        for name in sorted({run.info.name for run in runs} - known):
            sources.warnings.append(
                text("check.new-name", name=name, known=first_few(sorted(known), 4))
            )
    return gate.check(runs, absent)


def _told_apart(root: str | Path) -> list[Gathered]:
    """Else one of two namesakes would pass for an older run of the other, and go unchecked."""
    gathered = gather(root)
    for name, (one, other) in namesakes(gathered).items():
        raise InputError(f"{one} and {other} each hold a run named {name}; check each on its own")
    return gathered


def _baseline(
    sources: RunSources, operand: str | Path, db: Path | None, *, has_tonight: bool
) -> tuple[list[Run], bool]:
    """Its runs, and whether they were picked by name or id, as no commit or label picks them.

    A baseline that is named and not found is an error, unless nothing was ever stored before.
    """
    if not (place := sources.in_store(operand, db)):
        if not str(operand).strip() or not may_exist(operand):
            raise InputError(
                f"--baseline {operand}: no such file or folder, and no --db to look in"
            )
        return [sources.analyzed(found) for found in _told_apart(operand)], False
    stored, reference = place
    if reference in (None, "latest"):
        return list({run.info.name: run for run in stored.runs}.values()), False
    if found := stored.find(reference):
        if found[-1].info.name == reference:
            return found[-1:], True
        return found, not (reference.startswith("latest~") or stored.find(f"@{reference}"))
    is_one_night = len({run.info.name for run in stored.runs}) == len(stored.runs)
    if not stored.runs or (
        has_tonight and is_one_night and len({r.info.commit for r in stored.runs}) == 1
    ):
        sources.warnings.append(text("check.baseline-unknown", baseline=reference))
        return [], False
    return [stored.one(reference)], True  # which says why not
