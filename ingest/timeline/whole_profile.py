"""The tables that the main job does without: contents, allocators, and what steps are made of."""

from typing import Protocol

from ...basics.wanted import Wanted
from ...store import Table
from .scratch import Scratch

_CONTENTS = ("timeline_lines", "event_kinds", "stat_kinds")
_INTERVALS = ("step_marks", "op_names", "op_labels", "other_intervals")


class Events(Protocol):
    """A timeline's events, of which `events` may hold only some."""

    def count(self) -> None:
        """Makes the views of counts.sql."""

    def look_at(self, spans: str) -> None:
        """`events` then has at least those in a query's (line, from_ps, until_ps)."""


class AllEvents:
    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch

    def count(self) -> None:
        self._scratch.run("counts")

    def look_at(self, spans: str) -> None:
        pass


def whole_profile_tables(
    scratch: Scratch, events: Events, wanted: Wanted, *, of_gpus: bool
) -> tuple[dict[str, Table], dict[str, Table]]:
    """The tables for the store, and those for `reduce_steps`. A GPU's steps come from gpu/."""
    tables: dict[str, Table] = {}
    intervals: dict[str, Table] = {}
    if wanted.contents:
        events.count()
        tables |= scratch.results("contents", *_CONTENTS)
    if wanted.allocators and scratch.has("FROM picked_types WHERE pick = 'allocator'"):
        tables |= scratch.results("allocators", "allocator_events")
    if wanted.steps and scratch.has("FROM timed WHERE platform = 'sparsecore'"):
        tables |= scratch.results("sparsecore", "sparsecore_ops")
    if wanted.steps and not of_gpus:
        intervals = scratch.results("intervals", *_INTERVALS)
        if "samples" in scratch.ran:
            intervals |= scratch.results("op_intervals", "op_intervals")
        if wanted.host_activity and scratch.has("FROM watched_lines"):
            events.look_at("FROM watched_lines")
            intervals["host_events"] = scratch.table("FROM tpu_host_events")
    if wanted.op_spans and not of_gpus:
        scratch.run("op_spans")
        events.look_at("FROM shown_lines")
        on_cpu = " UNION ALL FROM shown('inferred_ops')" * ("samples" in scratch.ran)
        tables["raw_op_spans"] = scratch.table(f"FROM shown('tpu_ops'){on_cpu}")
    return tables, intervals
