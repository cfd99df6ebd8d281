"""The runs under whatever is pointed at: one capture, a night's kernels, or a whole search."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import takewhile
from pathlib import Path

from ..basics.errors import InputError
from ..ingest.discover import capture_folders
from ..ingest.distant import is_url
from ..ingest.distant.mirror import mirrored

_DATE = re.compile(
    r"(\d{4})([-_]?)(\d\d)\2(\d\d)(?:[T_ -](\d\d)[-_:]?(\d\d)(?:[-_:]?(\d\d))?)?(Z?)"
)
_SAYS_NOTHING = re.compile(
    r"eval_result|module|plugins|profiles?|traces?|logs?|logdir|xprof|tensorboard|hlo|(xla_?)?dumps?"
    r"|(night|nightly|day|run|build|module)?[-_]?\d[-\d_.:TZ]*|(?=.*\d[a-f])[\da-f]{7,40}"
)
"""Names that change every night, or never."""


@dataclass
class Gathered:
    profile: Path | str
    """A URL is text."""
    run: str | None
    """Which capture, where `profile` holds several."""
    name: str
    time: datetime | None
    """In UTC, where a folder is named after it."""
    steps: Path | None
    """A steps.json that lies with it."""
    within: tuple[str, ...]
    """The folders on the way whose names say something."""

    @property
    def path(self) -> str:
        if isinstance(self.profile, str):
            return f"{self.profile.rstrip('/')}/{self.run}" if self.run else self.profile
        return str(self.profile / (self.run or ""))


def gather(root: str | Path) -> list[Gathered]:
    """In the order of their paths, with night_9 before night_10."""
    if not is_url(root):
        return _gather(Path(root))
    try:
        with mirrored(str(root)) as mirror:
            if not mirror.path.is_relative_to(mirror.scratch):  # file://
                return _gather(mirror.path)
            return [
                replace(found, profile=mirror.url_of(Path(found.profile)), steps=None)
                for found in _gather(mirror.path, mirror.scratch)
            ]
    except InputError:  # as with a folder that is absent, reading it says why
        return [Gathered(str(root), None, Path(root).name, None, None, ())]


def _gather(root: Path, top: Path | None = None) -> list[Gathered]:
    """Only the folders below `top` name a run."""
    places = capture_folders(root) if root.is_dir() else []
    if len(places) < 2:
        return [_described(root, None, next(iter(places), root), top)]
    holding = Counter(folder for place in places for folder in (place, *place.parents))
    # Beside timelines, a folder of HLO is taken to be theirs, unless `compile` wrote it.
    for folder in sorted(path.parent for path in root.rglob("compile_info.json")):
        if holding[folder] == 0 and all(holding[parent] != 1 for parent in folder.parents):
            places.append(folder)
    holding = Counter(folder for place in places for folder in (place, *place.parents))
    found: list[Gathered] = []
    for place in sorted(places, key=_natural_order):
        own = next((p for p in reversed((place, *place.parents)) if holding[p] == 1), None)
        if own and own.parent.parts[-2:] != ("plugins", "profile"):
            found.append(_described(own, None, place, top))
        else:  # one of a log folder's captures, which share the files beside them
            shared = own.parents[2] if own else place
            shared = shared if shared.is_relative_to(root) else root
            found.append(_described(shared, place.relative_to(shared).as_posix(), place, top))
    return found


def namesakes(gathered: Iterable[Gathered]) -> dict[str, tuple[str, str]]:
    """Two paths for each name that more than the night tells apart, as in v6e/mlp and v7x/mlp."""
    first: dict[str, Gathered] = {}
    return {
        found.name: (first[found.name].path, found.path)
        for found in gathered
        if first.setdefault(found.name, found).within != found.within
    }


def _natural_order(path: Path) -> list[str]:
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), part) for part in path.parts]


def _described(profile: Path, run: str | None, place: Path, top: Path | None) -> Gathered:
    whole = Path(os.path.normpath(place.absolute()))
    above = takewhile(lambda folder: folder != top, (whole, *whole.parents))
    folders = [folder for folder in above if folder.name and not folder.is_file()]
    named = next((f for f in folders if not _SAYS_NOTHING.fullmatch(f.name)), whole)
    near = [folder for folder in folders if folder.is_relative_to(named)]
    steps = next((f / "steps.json" for f in near if (f / "steps.json").is_file()), None)
    times = (_time_in(folder.name) for folder in (*near, named.parent))
    # Several exports in one folder are told apart only by their own names. XLA's are the host's.
    stem = re.sub(r"[-_]\d{4}[-_]?\d{2}[-\d_T]{2,}$", "", profile.name.partition(".")[0])
    is_telling = profile.is_file() and not _SAYS_NOTHING.fullmatch(stem)
    name = stem if is_telling and not re.search(r"\.(xplane|trace)\.", profile.name) else named.name
    within = tuple(f.name for f in folders if not _SAYS_NOTHING.fullmatch(f.name))
    return Gathered(profile, run, name, next(filter(None, times), None), steps, within)


def _time_in(folder_name: str) -> datetime | None:
    """A profiler names its folder in local time. A date alone is its midnight in UTC."""
    if not (found := _DATE.fullmatch(folder_name)):
        return None
    year, _, *parts, zone = found.groups()
    try:
        month, day, hour, minute, second = (int(part or 0) for part in parts)
        time = datetime(int(year), month, day, hour, minute, second)
        return time.astimezone(UTC).replace(tzinfo=None) if parts[2] and not zone else time
    except (ValueError, OverflowError):
        return None


def to_utc(time: datetime | str) -> datetime:
    """ISO 8601, or seconds since 1970. A time with no zone is in UTC."""
    try:
        if isinstance(time, str) and re.fullmatch(r"@?\d{9,10}(\.\d+)?", time.strip()):
            time = datetime.fromtimestamp(float(time.strip().lstrip("@")), UTC)
        elif isinstance(time, str):
            time = datetime.fromisoformat(re.sub(r" (?=[-+]\d{4}$)| ?UTC$", "", time.strip()))
        return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
    except (ValueError, OverflowError):
        raise InputError(
            f"--time {time}: expected ISO 8601, such as 2026-03-30 or 2026-03-30T21:05:00+08:00"
        ) from None
