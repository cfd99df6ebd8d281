"""Reads one capture: every file through its reader. A bad file among good ones is skipped."""

from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path

from ..basics.chores import while_waiting
from ..basics.errors import InputError
from ..basics.wanted import EVERYTHING, Wanted
from ..texts import text
from .compiler_files import read_compile_info, read_hlo, read_schedules
from .digests import hashing
from .discover import discover
from .distant import is_url
from .distant.mirror import Mirror, mirrored
from .distant.timelines import distant_timelines
from .eval_result import read_eval_result
from .profile import Profile
from .reading import Reading
from .recognize import Kind
from .timeline_files import read_timelines

_NO_DEVICE_OPS = (
    "no device plane with ops in it. Trace around calls that run on the device, and wait for their"
    " results (block_until_ready) before the trace stops"
)


def read_profile(
    path: str | Path,
    *,
    run: str | None = None,
    keep_events: bool = True,
    accept_empty: bool = False,
    op_spans: bool = False,
    wanted: Wanted | None = None,
    with_digest: bool = True,
) -> Profile:
    """Without `keep_events`, a timeline's events are reduced to ops and then dropped.

    With `accept_empty`, a timeline with no device ops is a warning and not an error.
    With `op_spans`, it keeps when each op ran, in one typical execution at the least.
    `wanted` says in more detail what `keep_events` says.
    The digest takes every byte of every file, so leave it out where nothing needs it.
    """
    wanted = wanted or (EVERYTHING if keep_events else Wanted())
    wanted = replace(wanted, op_spans=True) if op_spans else wanted
    if not str(path).strip():
        raise InputError("the profile's path is empty")
    if not is_url(path):
        return _read(Path(path), None, run, wanted, accept_empty, with_digest)
    with mirrored(str(path)) as mirror:
        profile = _read(mirror.path, mirror, run, wanted, accept_empty, with_digest)
    mirror.rename(profile)
    return profile


def _read(
    path: Path,
    mirror: Mirror | None,
    run: str | None,
    wanted: Wanted,
    accept_empty: bool,
    with_digest: bool,
) -> Profile:
    capture = discover(path, run)
    reading = Reading(path, capture, wanted)
    members = [member.path for member in capture.export.members] if capture.export else []
    paths = [item.path for item in capture.files]
    paths += [file for member in members for file in (member, *member.rglob("*"))]
    with distant_timelines(reading, mirror) as distant:
        sent_away = set(distant.paths if distant else ())
        nearby = [each for each in paths if each not in sent_away]
        if mirror:
            mirror.fetch(nearby)
        with hashing(nearby if with_digest else []) as digest:
            if capture.export:
                from .exports.capture import read_export

                read_export(reading.profile, capture.export, capture.root)
            else:
                with while_waiting(partial(import_module, ".hlo.proto", __package__)):
                    read_timelines(reading, distant)
                for read in (read_hlo, _read_evaluation, read_schedules, read_compile_info):
                    read(reading)
                _conclude(reading, accept_empty=accept_empty)
            if with_digest:
                reading.profile.digest = digest(distant.digests() if distant else ())
    return reading.profile


def _read_evaluation(reading: Reading) -> None:
    # The JSON file before a log that repeats it.
    paths = sorted(reading.files(Kind.EVAL_RESULT), key=lambda p: p.name != "eval_result.json")
    for path in paths:
        with reading.skipping(path):
            evaluation = read_eval_result(path)
            reading.profile.add("evaluations", [evaluation.row])
            reading.profile.add("counters", evaluation.counters)
            reading.profile.warnings += evaluation.notes
            if len(paths) > 1:
                reading.profile.warnings.append(
                    text("reading.several-results", count=len(paths), file=path.name)
                )
            return


def _size_bytes(path: Path) -> int | None:
    try:
        return path.stat().st_size
    except OSError:
        return None


def _conclude(reading: Reading, *, accept_empty: bool) -> None:
    profile, problems = reading.profile, list(reading.problems.values())
    if reading.hosts and not profile.has("executions"):
        problems.append(f"{next(iter(reading.hosts))}: {_NO_DEVICE_OPS}")
    usable = ("executions", "hlo_modules", "evaluations", *(["timelines"] if accept_empty else []))
    if not any(map(profile.has, usable)):
        more = f" (and {len(problems) - 1} more like it)" if len(problems) > 1 else ""
        problem = problems[0] + more if problems else f"{profile.path}: nothing to read"
        raise InputError(". ".join([problem, *reading.capture.notes]))
    skipped = [text("timeline.skipped", problem=problem) for problem in reading.problems.values()]
    profile.warnings[:0] = skipped + problems[len(skipped) :]
    profile.partial |= bool(problems)
    sources = [
        {
            "source_id": source_id,
            "path": item.path.relative_to(reading.capture.root).as_posix(),
            "kind": str(item.kind),
            "size_bytes": _size_bytes(item.path),
            "host": reading.hosts.get(item.path),
            "problem": reading.problems.get(item.path),
        }
        for source_id, item in enumerate(reading.capture.files)
    ]
    profile.add("sources", sources)
