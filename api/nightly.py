"""The history of runs, and the gate over it.

`wait_s` is how long to wait for a store that is in use.
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, Unpack

from ..basics.errors import InputError
from ..model import Hardware
from .inputs import StepsLike

if TYPE_CHECKING:
    from ..results.nightly import CheckReport, Diff, History, IngestReport, PruneReport


class ProfileOptions(TypedDict, total=False):
    """As for `analyze`. They apply to each profile that is read."""

    steps: StepsLike | None
    device: str | Path | Hardware | None
    module: str | None
    scope: str | None
    rule_files: Iterable[str | Path]
    thresholds: Mapping[str, float] | None


def _listed(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _refuse_blank(**values: object) -> None:
    """As an unset shell variable leaves them."""
    for name, value in values.items():
        if isinstance(value, str) and not value.strip():
            raise InputError(f"the {name} is empty")


def ingest(
    profiles: str | Path | Iterable[str | Path],
    db: str | Path,
    *,
    name: str | None = None,
    commit: str | None = None,
    time: datetime | str | None = None,
    labels: Mapping[str, str] | None = None,
    wait_s: float | None = None,
    **options: Unpack[ProfileOptions],
) -> "IngestReport":
    """Adds each capture under these paths to the store. One that cannot be read is listed so."""
    from ..compare.saving import Stamp
    from .gathering import to_utc
    from .ingesting import ingest_all
    from .run_sources import Jobs

    roots = [profiles] if isinstance(profiles, str | Path) else list(profiles)
    for root in roots:
        _refuse_blank(path=root)
    _refuse_blank(name=name, commit=commit)
    stamp = Stamp(
        name,
        commit and commit.strip(),
        None if time is None else to_utc(time),
        {str(key): str(value) for key, value in (labels or {}).items()},
    )
    return ingest_all(roots, Path(db), stamp, Jobs(**options), wait_s)


def prune(
    db: str | Path,
    *,
    keep: int | None = None,
    older_than_days: float | None = None,
    forget: str | Sequence[str] = (),
    wait_s: float | None = None,
) -> "PruneReport":
    """Drops the events of old runs, but for the newest `keep` of each name. Summaries stay.

    `forget` names runs to delete whole.
    """
    from .ingesting import prune_runs

    return prune_runs(Path(db), keep, older_than_days, _listed(forget), wait_s)


def history(
    db: str | Path,
    names: str | Sequence[str] = (),
    *,
    labels: Mapping[str, str] | None = None,
    op: str | None = None,
    last: int | None = None,
    budgets: str | Path | None = None,
    estimates: bool = False,
    wait_s: float | None = None,
) -> "History":
    """Each series of runs, and where it changed. `names` and `op` may be patterns."""
    from ..compare.nightly.policy import Budgets
    from .comparing import history_of
    from .run_sources import Jobs, RunSources

    settings = Budgets(None if budgets is None else Path(budgets))
    with RunSources(Jobs(), estimates, wait_s) as sources:
        return history_of(sources, Path(db), _listed(names), labels, op, last, settings)


def diff(
    before: str | Path,
    after: str | Path,
    *,
    db: str | Path | None = None,
    estimates: bool = False,
    wait_s: float | None = None,
    detailed: bool = False,
    **options: Unpack[ProfileOptions],
) -> "Diff":
    """Each is a profile, `FILE:RUN`, or with `db` a reference to a stored run.

    `detailed` adds what the pictures of the HTML report need.
    """
    from ..compare.detail.ops import stored_detail
    from ..compare.nightly.diff import diff_in_series
    from ..compare.nightly.policy import Budgets
    from .run_sources import Jobs, RunSources

    with RunSources(Jobs(**options), estimates, wait_s) as sources:
        sources.detailed = detailed and not estimates
        old, new = (sources.one(run, None if db is None else Path(db)) for run in (before, after))
        result = diff_in_series(old, new, Budgets().of(), sources.series_with(old))
        if detailed:
            # A store names a PyTorch op by its kernel, so both runs must come from one place.
            fresh = old.detail and new.detail and [old.detail, new.detail]
            result.details = fresh or [stored_detail(old), stored_detail(new)]
    result.warnings += dict.fromkeys(sources.warnings)
    return result


def check(
    source: str | Path,
    *,
    baseline: str | Path | None = None,
    db: str | Path | None = None,
    budgets: str | Path | None = None,
    names: str | Sequence[str] = (),
    commit: str | None = None,
    labels: Mapping[str, str] | None = None,
    since: str | None = None,
    min_effect_pct: float | None = None,
    max_age_hours: float | None = None,
    estimates: bool = False,
    wait_s: float | None = None,
    **options: Unpack[ProfileOptions],
) -> "CheckReport":
    """The gate, over a store's newest runs or over a profile. See `passed`; it changes no file.

    The baseline is the one named, else the history: the store's own, or for a profile `db`'s.
    """
    from ..compare.nightly.policy import Budgets
    from .comparing import check_runs
    from .run_sources import Jobs, RunSources

    _refuse_blank(path=source, baseline=baseline, commit=commit)
    flags = {"since": since, "min_effect_pct": min_effect_pct, "max_age_hours": max_age_hours}
    settings = Budgets(None if budgets is None else Path(budgets), flags)
    store = None if db is None else Path(db)
    with RunSources(Jobs(**options), estimates, wait_s) as sources:
        report = check_runs(
            sources, source, store, baseline, settings, _listed(names), commit, labels
        )
    report.warnings = [*dict.fromkeys(report.warnings)]
    return report
