"""Finds the files of one capture under whatever the user points at."""

import os
import re
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from ..basics.errors import InputError, suggestion
from ..basics.files import describe_os_error
from ..texts import text
from .recognize import (
    Kind,
    export_in,
    is_archive,
    is_own_trace,
    kind_by_name,
    unreadable_reason,
    xla_kind,
)
from .walking import walk

if TYPE_CHECKING:
    from .exports.grouping import Files

_TIMELINES = (Kind.XPLANE, Kind.TRACE)
_EXPECTED = (
    "*.xplane.pb, *.trace.json.gz, *.hlo_proto.pb, HLO text, eval_result.json, or an export of"
    " NVIDIA's, Intel's, Tenstorrent's, Ascend's or Apple's profilers"
)
OBSTACLES_SHOWN = 3
_TABLES = {".csv", ".tsv", ".sqlite", ".xml"}
_WRITINGS = {".md", ".rst", ".py", ".pyc", ".ipynb", ".sh", ".c", ".cc", ".cpp", ".cu", ".h", ".so"}
"""In a folder, these are not exports, though they may quote one."""


@dataclass(frozen=True)
class Found:
    path: Path
    kind: Kind
    problem: str | None = None


@dataclass(frozen=True)
class Capture:
    root: Path
    name: str | None
    """Set where there was a choice."""
    files: list[Found]
    notes: list[str]
    steps_files: list[Path]
    export: "Files | None" = None
    """Set in place of `files`, for another vendor's profiler."""


def discover(profile: Path, run: str | None = None) -> Capture:
    try:
        is_folder = profile.is_dir()
        profile.stat()
    except OSError as error:
        raise InputError(describe_os_error(profile, error)) from None
    paths, obstacles = walk(profile) if is_folder else ([profile], [])
    found, exports = _survey(paths)
    if not (is_folder or found or exports) and profile.suffix.lower() == ".json":
        found = [Found(profile, Kind.EVAL_RESULT)]  # named outright, it needs no telling keys
    files = [item for item in found if item.kind is not Kind.STEPS]
    if not is_folder and found and not files:
        raise InputError(
            f"{profile}: a steps file, where a profile is needed. The profile comes first:"
            " tpuperf-gap PROFILE_DIR STEPS.json. For theory alone: tpuperf-gap model STEPS.json"
        )
    folders = _capture_folders(files, beside_exports=bool(exports))
    notes = [
        text("inputs.not-searched", obstacle=obstacle) for obstacle in obstacles[:OBSTACLES_SHOWN]
    ]
    if not folders and not exports:
        if notes:
            raise InputError(f"{profile}: no profile in what can be read; {'; '.join(notes)}")
        if archive := next(filter(is_archive, paths), None):
            raise InputError(f"{archive}: an archive; unpack it, and give the folder that it holds")
        what = "no profile in this folder" if is_folder else "not a profile that is known"
        reason = None if is_folder or not profile.is_file() else unreadable_reason(profile)
        empty = next((path for path in paths if path.is_file() and not path.stat().st_size), None)
        hint = f". {empty.name} is empty; if it is still being written, wait" if empty else ""
        raise InputError(f"{profile}: {reason or f'{what}; expected {_EXPECTED}{hint}'}")
    by_lead = {export.lead.path: export for export in exports}
    root = profile if is_folder else profile.parent
    # A report that is a folder is named by its parent.
    root = next((lead.parent for lead in by_lead if root.is_relative_to(lead)), root)
    names = {place.relative_to(root).as_posix(): place for place in [*folders, *by_lead]}
    name = _choose(names, files, run, profile)
    if len(names) > 1 and run is None:
        others = [other for other in names if other != name]
        listed = ", ".join(others[-3:]) + (", ..." if len(others) > 3 else "")
        notes.append(text("inputs.newest-capture", count=len(names), name=name, others=listed))
    export = by_lead.get(names[name])
    chosen = [] if export else [f for f in files if names[name] in _nearest(f.path.parent, folders)]
    steps_files = [item.path for item in found if item.kind is Kind.STEPS]
    return Capture(root, name if len(names) > 1 else None, chosen, notes, steps_files, export)


def capture_folders(profile: Path) -> list[Path]:
    """A path for each capture under a folder, which `discover` takes to mean that one alone."""
    found, exports = _survey(walk(profile)[0])
    files = [item for item in found if item.kind is not Kind.STEPS]
    folders = _capture_folders(files, beside_exports=bool(exports))
    places = [*folders, *(export.lead.path for export in exports)]
    for at, export in enumerate(exports, start=len(folders)):
        whole = Path(os.path.commonpath([member.path.parent for member in export.members]))
        if sum(place.is_relative_to(whole) for place in places) == 1:
            places[at] = whole
    return sorted(places)


def _survey(paths: list[Path]) -> tuple[list[Found], "list[Files]"]:
    """XLA's files, and other vendors' captures. The thousands of files in a dump are not tried."""
    found = {path: item for path in paths if (item := _look(path))}
    of_xla = {p.parent for p, item in found.items() if item.kind not in (Kind.TRACE, Kind.STEPS)}
    candidates = [
        path
        for path in paths
        if (path not in found or found[path].kind is Kind.TRACE)
        and (path.parent not in of_xla or path.suffix.lower() in _TABLES)
        and (len(paths) == 1 or path.suffix.lower() not in _WRITINGS)
        and os.access(path, os.R_OK)
        and path.is_file()
    ]
    exported = {path: file for path in candidates if (file := export_in(path))}
    if not exported:
        return list(found.values()), []
    from .exports.grouping import captures_of

    # Other vendors write timelines in Chrome's format too, beside the tables that we read.
    kept = [
        item
        for path, item in found.items()
        if path not in exported and (item.kind is not Kind.TRACE or ".trace." in path.name)
    ]
    return kept, captures_of(list(exported.values()))


def _look(path: Path) -> Found | None:
    named = kind_by_name(path)
    try:
        if path.exists() and not path.is_file():
            return None  # reading a pipe or a device could block for ever
        if kind := xla_kind(path):
            return Found(path, kind)
        if named is Kind.TRACE and is_own_trace(path):
            return None
        reason = unreadable_reason(path) if named else None
    except OSError as error:
        return Found(path, named, describe_os_error(path, error)) if named else None
    return Found(path, named, reason and f"{path}: {reason}") if named else None


def _capture_folders(files: list[Found], *, beside_exports: bool) -> list[Path]:
    """Folders with a timeline, and results with none near them. Failing all, folders with HLO."""

    def holding(*kinds: Kind) -> set[Path]:
        return {item.path.parent for item in files if item.kind in kinds}

    timelines = holding(*_TIMELINES)
    results = {
        folder
        for folder in holding(Kind.EVAL_RESULT)
        if not any(timeline.is_relative_to(folder) for timeline in timelines)
    }
    compiled = set[Path]() if beside_exports else holding(Kind.HLO_PROTO, Kind.HLO_TEXT)
    return sorted(timelines | results or compiled)


def _nearest(folder: Path, captures: list[Path]) -> list[Path]:
    """A file belongs to the captures with which it shares the most of its path."""
    if folder in captures:
        return [folder]
    ancestors = {folder, *folder.parents}
    shared = [len(ancestors & {capture, *capture.parents}) for capture in captures]
    most = max(shared)
    return [capture for capture, parts in zip(captures, shared, strict=True) if parts == most]


def _choose(names: dict[str, Path], files: list[Found], run: str | None, profile: Path) -> str:
    if run is None:
        return max(names, key=lambda name: (_captured_at(names[name], files), name))
    wanted = Path(run).as_posix()
    exact = [name for name, folder in names.items() if wanted in (name, folder.as_posix())]
    matching = exact or [name for name in names if f"/{wanted}/" in f"/{names[name].as_posix()}/"]
    if len(matching) == 1:
        return matching[0]
    if matching:
        raise InputError(f"{profile}: --run {run} could be any of {', '.join(matching[:8])}")
    raise InputError(f"{profile}: no capture {run!r}; {suggestion(run, names)}")


def _captured_at(folder: Path, files: list[Found]) -> float:
    """The profiler names its folder after the time, which survives copying; mtime does not."""
    if re.fullmatch(r"\d{4}(_\d\d){5}", folder.name):
        try:
            return datetime.strptime(folder.name, "%Y_%m_%d_%H_%M_%S").timestamp()
        except ValueError:
            pass
    own = [item.path for item in files if item.path.parent == folder] or [folder]  # an export
    return max(path.lstat().st_mtime for path in own)
