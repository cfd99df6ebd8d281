"""The flow from end to end: read, store, compare, store."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Generator, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from ..basics.chores import while_waiting
from ..basics.errors import InputError
from ..basics.wanted import Wanted
from ..ingest import Profile, read_profile
from ..ingest.recognize import Kind, recognize
from ..model import Hardware, Steps, built_in_devices, load_hardware
from ..results import Analysis
from ..store import BULK_TABLES, QueryResult, Store, is_store_file
from ..texts import text
from .inputs import StepsLike, to_steps
from .keeping import AnalyzedRun, refuse_unless_writable

if TYPE_CHECKING:
    from ..compare import Rules
    from ..compare.case import Case
    from ..compare.saving import Stamp
    from .detailing import Detailing

_RUN_ID_LENGTH = 12
"""DuckDB keeps a string of up to 12 bytes inline, and every event carries this one."""


@dataclass
class Job:
    profile: str | Path
    steps: StepsLike | None
    device: str | Path | Hardware | None
    run: str | None
    module: str | None
    rule_files: Iterable[str | Path]
    thresholds: dict[str, float]
    scope: str | None = None
    detailing: "Detailing | None" = None
    with_run_id: bool = True

    def analyze(self, db: str | Path | None) -> Analysis:
        if db is None:
            with self.analyzed(keep_events=False, save=False) as run:
                return run.analysis
        refuse_unless_writable(Path(db))
        with self.analyzed(keep_events=True) as run:
            if stored_id := run.keep_in(Path(db)):
                key = "store.refreshed" if run.is_refreshed else "warning.already-stored"
                run.analysis.warnings.append(text(key, db=db, run_id=stored_id))
            return run.analysis

    def query(self, statement: str, parameters: Mapping[str, object] | None = None) -> QueryResult:
        with self.analyzed(keep_events=True) as run:
            run.write_events(run.store)
            result = run.store.query(statement, parameters)
        result.warnings = run.analysis.warnings
        return result

    @contextmanager
    def analyzed(
        self, *, keep_events: bool, save: bool = True, stamp: "Stamp | None" = None
    ) -> Generator[AnalyzedRun]:
        """In a store in memory, so that no file is locked while the work is done."""
        self._refuse_swapped_arguments()
        steps = None if self.steps is None else to_steps(self.steps)
        hardware = None if self.device is None else load_hardware(self.device)
        needs_id = self.with_run_id or save
        load_rules = cache(self._load_rules)
        with store_in_the_making() as store_when_made:
            with while_waiting(built_in_devices), while_waiting(load_rules):
                profile = read_profile(
                    self.profile,
                    run=self.run,
                    keep_events=keep_events or bool(self.detailing and self.detailing.trace_file),
                    op_spans=bool(self.detailing),
                    with_digest=needs_id,
                )
            from ..compare import analyze, save_analysis
            from ..compare.run_summary import memory_timeline
            from ..compare.saving import Stamp

            rules, store = load_rules(), store_when_made()
            run_id = content_id = (
                self._content_id(profile, steps, hardware, rules) if needs_id else ""
            )
            if stamp:
                facts = [stamp.name, stamp.commit, stamp.time, stamp.labels]
                run_id = _short_hash([content_id, *facts])
            stamp = replace(stamp or Stamp(), content_id=content_id)
            profile.without(BULK_TABLES).write(store, run_id)
            cases: list[Case] = []
            diagnose = partial(
                analyze,
                store,
                run_id,
                steps,
                hardware=hardware,
                module=None if self.module is None else str(self.module),
                rules=rules,
                scope=self.scope,
                on_diagnosed=cases.append if self.detailing else None,
            )
            analysis = diagnose()
            if not keep_events and self._add_host_activity(store, analysis):
                cases.clear()
                analysis = diagnose()
            analysis.name = stamp.name or run_name(profile)
            analysis.capture, analysis.partial = profile.capture, profile.partial
            analysis.warnings[:0] = profile.warnings
            if steps is None and profile.steps_files:
                analysis.warnings.append(text("warning.steps-unused", path=profile.steps_files[0]))
            analysis.memory_timeline = memory_timeline(store, analysis)
            if save:
                save_analysis(store, analysis, steps, str(self.profile), stamp)
            run = AnalyzedRun(analysis, store, profile, stamp)
            if self.detailing:
                self.detailing.add_to(run, *cases)
            yield run

    def _add_host_activity(self, store: Store, analysis: Analysis) -> bool:
        """A TPU's host has most of a capture's events, so they are read only if the TPU idles."""
        rules = ("idle-device", "step-gap")
        if not any(f.rule in rules and f.severity != "note" for f in analysis.findings):
            return False
        if store.rows("FROM _stored.idle_spans LIMIT 1"):
            return False
        wanted = Wanted(steps=True, host_activity=True)
        profile = read_profile(self.profile, run=self.run, wanted=wanted, with_digest=False)
        profile.only({"idle_spans"}).write(store, analysis.run_id)
        return bool(store.rows("FROM _stored.idle_spans LIMIT 1"))

    def _load_rules(self) -> "Rules":
        from ..compare import load_rules

        return load_rules(self.rule_files, self.thresholds)

    def _refuse_swapped_arguments(self) -> None:
        if is_store_file(Path(self.profile)):
            raise InputError(
                f"{self.profile}: a database, not a profile; use tpuperf-gap sql on it"
            )
        if not isinstance(self.steps, str | Path):
            return
        second = _kind_of(Path(self.steps))
        if Path(self.steps).is_dir() or second not in (None, Kind.STEPS):
            if _kind_of(Path(self.profile)) is Kind.STEPS:
                raise InputError(
                    f"the arguments are swapped: the profile ({self.steps}) comes first, then the"
                    f" steps ({self.profile})"
                )
            what = f"a profile's file ({second})" if second else "a folder"
            raise InputError(f"{self.steps}: {what}, where a steps.json file is needed")

    def _content_id(
        self, profile: Profile, steps: Steps | None, hardware: Hardware | None, rules: "Rules"
    ) -> str:
        """Built-in rules count only where the user changed them, so an upgrade keeps the id."""
        from ..compare import load_rules

        built_in = load_rules()
        content = [
            profile.digest,
            steps and [step.model_dump(exclude_defaults=True) for step in steps.steps],
            hardware and hardware.identity(),
            self.module,
            [rule.identity() for rule in rules.values() if rule != built_in.get(rule.id)],
            *([self.scope] if self.scope else []),
        ]
        return _short_hash(content)


@contextmanager
def store_in_the_making() -> Generator[Callable[[], Store]]:
    """Creating its tables takes as long as reading a small profile, and needs no GIL."""
    with ThreadPoolExecutor(1) as pool:
        store = pool.submit(Store)
        try:
            yield store.result
        finally:
            store.result().close()


def _short_hash(content: object) -> str:
    encoded = json.dumps(content, sort_keys=True, default=str).encode()
    return hashlib.sha256(encoded).hexdigest()[:_RUN_ID_LENGTH]


def _kind_of(path: Path) -> Kind | None:
    try:
        return recognize(path) if path.is_file() else None
    except OSError:
        return None  # its own reader reports that


def holds_measurements(path: Path) -> bool:
    """Whether a file is a profile's or a store, which no report may overwrite."""
    return is_store_file(path) or _kind_of(path) not in (None, Kind.STEPS)


def run_name(profile: Profile) -> str:
    """An export's file says more than its folder. XLA names its files after the host."""
    if profile.has("exports") and profile.path.is_file():
        return profile.path.name.partition(".")[0]
    return name_of(profile.path, profile.capture)


def name_of(path: Path, capture: str | None) -> str:
    """The nearest folder name that says something."""
    folder = path.absolute().parent if path.is_file() else path.absolute() / (capture or "")
    parts = Path(os.path.normpath(folder)).parts[1:]
    return next((p for p in reversed(parts) if not re.fullmatch(r"profile|plugins|[\d_]+", p)), "")
