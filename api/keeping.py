"""Opening a store's file, and moving a run from memory into it."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ..basics.errors import InputError
from ..store import BULK_TABLES, WAIT_S, Row, Store, is_store_file
from ..texts import text

if TYPE_CHECKING:
    from ..compare.saving import Stamp
    from ..ingest import Profile
    from ..results import Analysis

# A run from format 1 has no content_id: its run_id is one.
_SAME_CONTENT = """
    SELECT run_id, name, commit, run_at, stored_at, analysis_version,
        (SELECT list([key, value]) FROM _stored.labels l WHERE l.run_id = r.run_id) AS labels
    FROM _stored.runs r WHERE run_id = $1 OR coalesce(content_id, run_id) = $2
    ORDER BY run_id <> $1
"""
_KEEP_PLACE = "UPDATE _stored.runs SET run_at = ?, stored_at = ?, name = ?"


def open_store(path: Path, *, write: bool = False, wait_s: float | None = None) -> Store:
    limit_s = WAIT_S if wait_s is None else wait_s

    def say_so() -> None:
        logging.getLogger("tpuperf_gap").warning(text("store.waiting", db=path, seconds=limit_s))

    return Store(path, read_only=not write, wait_s=limit_s, on_wait=say_so)


def refuse_unless_writable(db: Path) -> None:
    """Before the long job, not after it."""
    if not db.parent.is_dir():
        raise InputError(f"{db}: there is no folder {db.parent}")
    if db.is_dir() or (db.exists() and db.stat().st_size and not is_store_file(db)):
        raise InputError(f"{db}: not a DuckDB file")


@dataclass
class AnalyzedRun:
    analysis: "Analysis"
    store: Store
    """In memory. It holds the whole run but for its bulk: events and the like."""
    profile: "Profile"
    stamp: "Stamp"
    is_refreshed: bool = False

    def write_events(self, store: Store, run_id: str | None = None) -> None:
        self.profile.only(BULK_TABLES).write(store, run_id or self.analysis.run_id)

    def keep_in(self, db: Path, wait_s: float | None = None) -> str | None:
        """Writes the run, or else returns the id under which the file has it already.

        Where an earlier version stored it, it gets the new figures, and keeps its id and place.
        """
        from ..compare.saving import ANALYSIS_VERSION

        with open_store(db, write=True, wait_s=wait_s) as file, file.transaction():
            stored = self._stored_in(file)
            if stored and (stored["analysis_version"] or 1) >= ANALYSIS_VERSION:
                return stored["run_id"]
            stored_id = stored["run_id"] if stored else None
            if stored:
                file.drop_runs([stored["run_id"]])
                self.store.rows(_KEEP_PLACE, stored["run_at"], stored["stored_at"], stored["name"])
                self.is_refreshed = True
            file.copy_run(self.store, self.analysis.run_id, stored_id)
            self.write_events(file, stored_id)
        return stored_id

    def _stored_in(self, file: Store) -> Row | None:
        for row in file.rows(_SAME_CONTENT, self.analysis.run_id, self.stamp.content_id):
            if row["run_id"] == self.analysis.run_id or (
                (row["name"], row["commit"]) == (self.analysis.name, self.stamp.commit)
                and dict(row["labels"] or []) == self.stamp.labels
                and self.stamp.time in (None, row["run_at"])
            ):
                return row
        return None
