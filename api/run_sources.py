"""Runs to compare, whether they are in a store or still in a profile's folder."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..basics.errors import InputError
from ..compare import load_rules
from ..compare.nightly.loading import load_runs
from ..compare.nightly.runs import Run
from ..compare.saving import Stamp
from ..ingest.distant import may_exist
from ..model import Hardware, load_hardware
from ..store import Store, is_store_file
from ..texts import text
from .detailing import Detailing
from .gathering import Gathered, gather
from .inputs import StepsLike, to_steps
from .keeping import open_store
from .main_job import Job


@dataclass
class Jobs:
    """The main job for each of many profiles. A bad option is refused before any is read."""

    steps: StepsLike | None = None
    device: str | Path | Hardware | None = None
    module: str | None = None
    rule_files: Iterable[str | Path] = ()
    thresholds: Mapping[str, float] | None = None
    scope: str | None = None

    def __post_init__(self) -> None:
        self.steps = None if self.steps is None else to_steps(self.steps)
        self.device = None if self.device is None else load_hardware(self.device)
        self.rule_files = list(self.rule_files)
        load_rules(self.rule_files, self.thresholds)

    def of(self, found: Gathered) -> Job:
        return Job(
            found.profile,
            self.steps or found.steps,
            self.device,
            found.run,
            self.module,
            self.rule_files,
            dict(self.thresholds or {}),
            self.scope,
        )


@dataclass
class StoredRuns:
    store: Store
    runs: list[Run]
    """Oldest first."""

    def find(self, reference: str) -> list[Run]:
        ids = {row["run_id"] for row in self.store.find_runs(reference)}
        return [run for run in self.runs if run.info.run_id in ids]

    def one(self, reference: str | None) -> Run:
        run_id = self.store.find_run(reference)["run_id"]
        return next(run for run in self.runs if run.info.run_id == run_id)

    def labelled(self, labels: Mapping[str, str] | None) -> list[Run]:
        wanted = {f"{key}={value}" for key, value in (labels or {}).items()}
        return [run for run in self.runs if wanted <= set(run.info.labels)]


@dataclass
class RunSources:
    """Use it in a `with` block: the stores stay open for reading until its end."""

    jobs: Jobs
    estimates: bool = False
    wait_s: float | None = None
    detailed: bool = False
    warnings: list[str] = field(default_factory=list[str])
    _stores: dict[Path, StoredRuns] = field(default_factory=dict[Path, StoredRuns])
    _open: ExitStack = field(default_factory=ExitStack[bool | None])

    def __enter__(self) -> "RunSources":
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def stored(self, db: Path) -> StoredRuns:
        if (key := db.resolve()) not in self._stores:
            store = self._open.enter_context(open_store(db, wait_s=self.wait_s))
            self._stores[key] = StoredRuns(store, self._loaded(store))
        return self._stores[key]

    def series_with(self, run: Run) -> list[Run]:
        """The stored runs of its name, oldest first."""
        stored = next((s.runs for s in self._stores.values() if run in s.runs), [])
        return [other for other in stored if other.info.name == run.info.name]

    def _loaded(self, store: Store) -> list[Run]:
        return [run.as_estimate() if self.estimates else run for run in load_runs(store)]

    def analyzed(self, found: Gathered, name: str | None = None) -> Run:
        stamp = Stamp(name or found.name, time=found.time)
        job = replace(self.jobs.of(found), detailing=Detailing() if self.detailed else None)
        with job.analyzed(keep_events=False, stamp=stamp) as analyzed:
            (run,) = self._loaded(analyzed.store)
            details, totals = run.details, run.load_kernel_totals()  # while the store is open
        run.load_details, run.load_kernel_totals = lambda: details, lambda: totals
        run.info.path, run.info.is_stored = found.path, False
        run.detail = analyzed.analysis.detail
        if found.steps and self.jobs.steps is None:
            self.warnings.append(text("ingest.own-steps", path=found.steps))
        if analyzed.analysis.status == "ok":
            self.warnings += [f"{stamp.name}: {warning}" for warning in analyzed.analysis.warnings]
        return run

    def in_store(
        self, operand: str | Path, db: Path | None
    ) -> tuple[StoredRuns, str | None] | None:
        """The store and the reference that an operand names: FILE, FILE:RUN, or RUN with `db`."""
        if is_store_file(Path(operand)):
            return self.stored(Path(operand)), None
        if isinstance(operand, Path):
            return None
        for at in (at for at, letter in enumerate(operand) if letter == ":"):
            if is_store_file(Path(operand[:at])):
                return self.stored(Path(operand[:at])), operand[at + 1 :] or None
        # A folder that is there may hold a newer capture than the one that was stored from it.
        found = self.stored(db).find(operand) if db else []
        is_stored = any(
            operand not in (run.info.folder, run.info.path) or operand == run.info.name
            for run in found
        )
        if db and (is_stored or not may_exist(operand)):
            return self.stored(db), operand
        return None

    def one(self, operand: str | Path, db: Path | None) -> Run:
        if place := self.in_store(operand, db):
            return place[0].one(place[1])
        if not str(operand).strip() or not may_exist(operand):
            raise InputError(f"{operand}: no such file or folder; a stored run needs --db FILE")
        *others, newest = gather(operand)
        if len({found.name for found in (*others, newest)}) > 1:
            names = f"{others[0].path} and {newest.path}"
            raise InputError(
                f"{operand}: it holds {len(others) + 1} runs, such as {names}; name one"
            )
        if others:
            self.warnings.append(text("diff.newest", count=len(others) + 1, path=newest.path))
        return self.analyzed(newest)
