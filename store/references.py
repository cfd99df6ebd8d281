"""How people name a stored run.

`latest`; an id or its start; a name; a commit or its start; a label as KEY=VALUE; or NAME@COMMIT,
where a label may stand for the commit. So may the folder that a run came from, such as night_08.
`~N` after any of them goes N runs of that name back.
"""

import re
from typing import Any

from ..basics.errors import InputError, suggestion

Run = dict[str, Any]
_SHORTEST_PREFIX = 4

ALL_RUNS = """
    SELECT * REPLACE (coalesce(run_at, stored_at) AS run_at, coalesce(labels, []) AS labels)
    FROM _stored.runs LEFT JOIN (
        SELECT run_id, list(key || '=' || value ORDER BY key) AS labels
        FROM _stored.labels GROUP BY run_id
    ) USING (run_id)
    ORDER BY coalesce(run_at, stored_at) DESC, stored_at DESC, run_id
"""


def _begins(whole: str | None, start: str) -> bool:
    return len(start) >= _SHORTEST_PREFIX and (whole or "").lower().startswith(start.lower())


def folder_of(run: Run) -> str | None:
    """The folder or file that says which night it was: `night_08`, or `2026-03-01` above `mlp`."""
    parts = re.split(r"[/\\]", f"{run['path'] or ''}/{run['capture'] or ''}")
    telling = [part for part in parts if part not in ("", ".", "..", "plugins", "profile")]
    if telling and run["name"] not in (telling[-1], telling[-1].partition(".")[0]):
        return telling[-1]
    return next((part for part in telling[-2:-1] if re.search(r"\d", part)), None)


def _marked(runs: list[Run], mark: str) -> list[Run]:
    """A commit may have been stored in its short form, and be asked for in its long one."""
    if exact := [run for run in runs if mark == run["commit"] or mark in run["labels"]]:
        return exact
    hashed = runs if re.fullmatch(r"[\da-fA-F]+", mark) else []
    return [
        run for run in hashed if _begins(run["commit"], mark) or _begins(mark, run["commit"] or "")
    ] or [run for run in runs if mark == folder_of(run)]


def matching_runs(runs: list[Run], reference: str | None) -> list[Run]:
    """`runs` are newest first, and so is the answer."""
    if reference is None:
        return runs
    if found := [run for run in runs if reference in (run["run_id"], run["name"])]:
        return found
    if reference == "latest":
        return runs
    if found := _marked(runs, reference) or [r for r in runs if _begins(r["run_id"], reference)]:
        return found
    if back := re.fullmatch(r"(.+)~(\d{0,9})", reference):
        earlier: list[Run] = []
        for run in {r["name"]: r for r in reversed(matching_runs(runs, back[1]))}.values():
            series = [other for other in runs if other["name"] == run["name"]]
            earlier += series[series.index(run) + int(back[2] or 1) :][:1]
        return [run for run in runs if run in earlier]
    name, at_sign, mark = reference.rpartition("@")
    return _marked([run for run in runs if name in ("", run["name"])], mark) if at_sign else []


def one_run(runs: list[Run], reference: str | None, place: str) -> Run:
    """The newest match. A reference that fits runs of several names is ambiguous."""
    if not runs:
        raise InputError(f"{place}: it holds no runs")
    stem, back = re.findall(r"(?s)\A(.*?)(~\d*)?\Z", reference or "latest")[0]
    if stem == "latest" and not any(run["name"] == stem for run in runs):
        found = matching_runs(runs, runs[0]["run_id"] + back)
    else:
        found = matching_runs(runs, reference)
    if not found and back and matching_runs(runs, stem):
        raise InputError(f"{place}: {reference} is before the first run of that name")
    if not found:
        known = {word for run in runs for word in (run["name"], run["commit"]) if word}
        raise InputError(f"{place}: no run {reference!r}; {suggestion(stem, known)}")
    by_id = all(_begins(run["run_id"], stem) for run in found)
    if len(found) > 1 and (by_id or len({run["name"] for run in found}) > 1):
        listed = ", ".join(f"{run['run_id']} ({run['name']})" for run in found[:8])
        raise InputError(f"{place}: {reference} could be any of {listed}; use NAME@COMMIT or an id")
    return found[0]
