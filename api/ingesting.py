"""Adding runs to a store, and thinning it out again."""

import math
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from ..basics.errors import InputError, NoRoomError
from ..compare.saving import Stamp
from ..results.nightly import IngestedRun, IngestReport, PruneReport
from ..store import Row, Store
from ..texts import first_few, text
from .gathering import Gathered, gather, namesakes, to_utc
from .keeping import open_store, refuse_unless_writable
from .run_sources import Jobs


def ingest_all(
    roots: Sequence[str | Path], db: Path, stamp: Stamp, jobs: Jobs, wait_s: float | None
) -> IngestReport:
    refuse_unless_writable(db)
    report = IngestReport(db=str(db), runs=[])
    warned: dict[str, list[str]] = defaultdict(list)
    pending = deque(found for root in roots for found in gather(root))
    for name, (one, other) in () if stamp.name else namesakes(pending).items():
        warned[text("ingest.namesakes", one=one, other=other)].append(name)
    while pending:
        found = pending.popleft()
        own = replace(stamp, name=stamp.name or found.name, time=stamp.time or found.time)
        is_read = False
        try:
            with jobs.of(found).analyzed(keep_events=True, stamp=own) as run:
                is_read, analysis = True, run.analysis
                stored_id = run.keep_in(db, wait_s)
        except InputError as error:
            if is_read or isinstance(error, NoRoomError):  # the store or the machine failed
                done = f" ({len(report.runs)} runs before {found.path} were dealt with)"
                raise InputError(f"{error}{done * bool(report.runs)}") from None
            report.runs.append(IngestedRun(path=found.path, outcome="unreadable", error=str(error)))
            continue
        if stored_id and analysis.status == "failed" and own.time is None:
            with open_store(db, wait_s=wait_s) as store:
                good, failure = _recovery(store, own), store.find_run(stored_id)
            if good and _came_from(good, found):  # overwritten since, so it has failed anew
                pending.appendleft(replace(found, time=to_utc(datetime.now(UTC))))
                continue
            if good and not _came_from(failure, found):
                warned[text("ingest.same-failure")].append(analysis.name)
        source = analysis.measured.timing or analysis.time_source if analysis.time_ns else None
        report.runs.append(
            IngestedRun(
                path=found.path,
                outcome="already-stored" if stored_id else "added",
                run_id=stored_id or analysis.run_id,
                refreshed=run.is_refreshed,
                timing_source="device" if source == "measured" else source,
                **analysis.model_dump(include={"name", "status", "error", "time_ns"}),
            )
        )
        if found.steps and jobs.steps is None:
            warned[text("ingest.own-steps", path=found.steps.name)].append(analysis.name)
        for warning in analysis.warnings if analysis.status == "ok" else ():
            warned[warning].append(analysis.name)
    report.warnings = [
        f"{first_few([*dict.fromkeys(names)], 2)}: {warning}" for warning, names in warned.items()
    ]
    return report


def _recovery(store: Store, stamp: Stamp) -> Row | None:
    """The newest run of this name, commit and labels, unless it failed."""
    like = stamp.name, stamp.commit, {f"{key}={value}" for key, value in stamp.labels.items()}
    runs = (r for r in store.find_runs() if (r["name"], r["commit"], set(r["labels"])) == like)
    return newest if (newest := next(runs, None)) and newest["status"] == "ok" else None


def _came_from(run: Row, found: Gathered) -> bool:
    is_same_capture = found.run in (None, run["capture"])
    return is_same_capture and Path(run["path"]).resolve() == Path(found.profile).resolve()


def prune_runs(
    db: Path,
    keep: int | None,
    older_than_days: float | None,
    forget: Sequence[str],
    wait_s: float | None,
) -> PruneReport:
    drops_events = keep is not None or older_than_days is not None
    if not drops_events and not forget:
        raise InputError("say which runs keep their events: --keep N, --older-than DAYS, or both")
    for flag, value in (("--keep", keep), ("--older-than", older_than_days)):
        if value is not None and (math.isnan(value) or value < 0):
            raise InputError(f"{flag} {value:g}: expected 0 or more")
    open_store(db, wait_s=wait_s).close()  # a writer would create the file
    now = datetime.now(UTC).replace(tzinfo=None)
    with open_store(db, write=True, wait_s=wait_s) as store, store.transaction():
        forgotten = [*dict.fromkeys(store.find_run(reference)["run_id"] for reference in forget)]
        store.drop_runs(forgotten)
        timelines = store.rows(
            "SELECT run_id FROM _stored.raw_planes UNION SELECT run_id FROM _stored.launches"
        )
        with_events = {row["run_id"] for row in timelines}
        newer: dict[str, int] = defaultdict(int)
        old: list[str] = []
        for run in (run for run in store.find_runs() if run["run_id"] in with_events):
            is_old = (now - run["run_at"]) / timedelta(days=1) > (older_than_days or -math.inf)
            if drops_events and is_old and newer[run["name"]] >= (keep or 0):
                old.append(run["run_id"])
            newer[run["name"]] += 1
        events = store.drop_events(old)
    kept = len(with_events) - len(old)
    return PruneReport(db=str(db), pruned=old, events=events, kept_runs=kept, forgotten=forgotten)
