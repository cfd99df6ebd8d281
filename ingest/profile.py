"""A capture's content, as rows for the store's tables."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..store import EVENT_TABLES, Store, Table, needing_room, spill

Rows = Table | list[dict[str, Any]]
_HELD_BYTES = 32 << 20
"""Over all hosts. Large tables that come after this wait on disk."""
_SMALL_BYTES = 1 << 16


@dataclass
class Profile:
    path: Path
    capture: str | None
    digest: str = ""
    """Of the files' content, whatever their names and places."""
    steps_files: list[Path] = field(default_factory=list[Path])
    """Found among the profile's files, and not read."""
    partial: bool = False
    warnings: list[str] = field(default_factory=list[str])
    batches: list[tuple[str, Rows, dict[str, object]]] = field(
        default_factory=list[tuple[str, Rows, dict[str, object]]]
    )
    """A table's name, rows for it, and values that all those rows share."""
    _held_bytes: int = 0

    def add(self, table: str, rows: Rows, **constants: object) -> None:
        if len(rows):
            self.batches.append(
                (table, self.held(rows) if isinstance(rows, Table) else rows, constants)
            )

    def held(self, rows: Table) -> Table:
        """The same rows, on disk if there is no more room for them in memory."""
        if (
            isinstance(rows, pa.Table)
            and (size_bytes := rows.get_total_buffer_size()) > _SMALL_BYTES
        ):
            self._held_bytes += size_bytes
            with needing_room(self.path):
                return spill(rows) if self._held_bytes > _HELD_BYTES else rows
        return rows

    def has(self, table: str) -> bool:
        return any(name == table for name, _, _ in self.batches)

    def write(self, store: Store, run_id: str) -> None:
        for table, rows, constants in self.batches:
            store.insert(table, rows, run_id=run_id, **constants)

    def write_summaries(self, store: Store, run_id: str) -> None:
        """All but the events, which no analysis reads."""
        self.without(EVENT_TABLES).write(store, run_id)

    def only(self, tables: Collection[str]) -> "Profile":
        return replace(self, batches=[batch for batch in self.batches if batch[0] in tables])

    def without(self, tables: Collection[str]) -> "Profile":
        return self.only({batch[0] for batch in self.batches}.difference(tables))
