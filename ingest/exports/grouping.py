"""Which exports in a folder tree are captures of their own, and which go with another."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from .formats import ExportFile, Tool

_RANK_FOLDER = re.compile(r"(?i)(?<=/)(?:rank|worker|node|host|gpu)[-_]?\d+(?=/|$)")


@dataclass(frozen=True)
class Files:
    """One capture: the file that leads it, and then the same tool's files that go with it."""

    members: list[ExportFile]

    @property
    def lead(self) -> ExportFile:
        return self.members[0]

    @property
    def tool(self) -> Tool:
        return self.lead.tool

    def paths(self, *kinds: str) -> list[Path]:
        return [member.path for member in self.members if member.format.kind in kinds]

    def by_host(self) -> "dict[str, Files]":
        """Each rank of a job is a host. The only host has no name."""
        ranks = {f"rank{m.worker.rank}": Files([m]) for m in self.members if m.worker}
        return ranks if len(ranks) > 1 else {"": self}


def _closeness(one: Path, other: Path) -> tuple[int, int]:
    folders = len(set(one.parents) & set(other.parents))
    pairs = zip(one.name, other.name, strict=False)
    return folders, len([*takewhile(lambda pair: pair[0] == pair[1], pairs)])


def captures_of(files: list[ExportFile]) -> list[Files]:
    """A file goes with the nearest richer one that is beside it, above it or below it."""
    captures: list[Files] = []
    for file in sorted(dict.fromkeys(files), key=lambda file: (file.rank, file.path)):
        richer = [
            capture
            for capture in captures
            if capture.tool == file.tool
            and capture.lead.rank < file.rank
            and (
                file.format.is_companion
                or file.path.is_relative_to(capture.lead.path.parent)
                or capture.lead.path.is_relative_to(file.path.parent)
            )
        ]
        closeness = [_closeness(capture.lead.path, file.path) for capture in richer]
        nearest = max(closeness, default=None)
        for capture, close in zip(richer, closeness, strict=True):
            if close == nearest:
                capture.members.append(file)
        if not richer:
            captures.append(Files([file]))
    return _ranks_joined(captures)


def _ranks_joined(captures: list[Files]) -> list[Files]:
    """The ranks of one job are in one folder, or in a folder each that is named after the rank.

    Where the job was captured several times, the nth file of each rank goes with the others' nth.
    """
    jobs: dict[object, list[ExportFile]] = {}
    seen: Counter[object] = Counter()
    for capture in captures:
        lead, job = capture.lead, capture.lead.path
        if lead.worker:
            folder = _RANK_FOLDER.sub("", lead.path.parent.as_posix())
            seen[folder, lead.worker] += 1
            job = folder, lead.worker.world_size, seen[folder, lead.worker]
        jobs.setdefault(job, []).extend(capture.members)
    return [
        Files(sorted(members, key=lambda member: member.worker or (0, 0)))
        for members in jobs.values()
    ]
