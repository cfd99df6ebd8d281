"""The tools that the platforms declare, and which of their formats a file is in."""

import pkgutil
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from .. import platforms


@dataclass(frozen=True)
class Format:
    kind: str
    words: str = ""
    """A pattern for the start of the file, in lower case, with one space between its words."""
    path: str = ""
    """Or a pattern for the path, which ends where the report's name does. For binary reports."""
    is_report: bool = False
    """Only the vendor's tool can read it; `profilers` has the commands that export it."""
    is_companion: bool = False
    """It describes a run without measuring it, so it may be kept anywhere in the folder tree."""
    is_trace: bool = False
    """It is in Chrome's trace format. No other format is tried on a file with that structure."""


class Worker(NamedTuple):
    """Which process of a distributed job wrote a file."""

    rank: int
    world_size: int


@dataclass(frozen=True)
class Tool:
    name: str
    reader: str
    """The module whose `read(files)` gives an Export. It is imported only when it is needed."""
    formats: tuple[Format, ...]
    """The richest first. The best one in a folder leads a capture, and the others go with it."""
    worker_of: Callable[[str], Worker | None] | None = None
    """From the start of a file."""

    @property
    def platform(self) -> str:
        return self.reader.split(".")[-2]


@dataclass(frozen=True)
class ExportFile:
    path: Path
    tool: Tool
    format: Format
    worker: Worker | None = None

    @property
    def rank(self) -> int:
        return self.tool.formats.index(self.format)


def line_with(*phrases: str) -> str:
    """A pattern for a header that has all these columns, in any order."""
    return "^" + "".join(rf"(?=.*\b(?:{phrase.replace(' ', ' ?')})\b)" for phrase in phrases)


def as_words(text: str) -> str:
    return re.sub(r"(?:[^\w\n]|_)+", " ", text.lower())


@cache
def tools() -> list[Tool]:
    names = sorted(module.name for module in pkgutil.iter_modules(platforms.__path__))
    return [tool for name in names for tool in import_module(f"{platforms.__name__}.{name}").TOOLS]


def recognize_export(path: Path, head: str, *, is_trace: bool) -> ExportFile | None:
    """A report that is a folder is known by any file in it."""
    formats = [(tool, entry) for tool in tools() for entry in tool.formats]
    for tool, entry in formats:
        if entry.path and (found := re.search(entry.path, path.as_posix(), re.I)):
            return ExportFile(Path(found.string[: found.end()]), tool, entry)
    words = as_words(head)
    for tool, entry in formats:
        if entry.words and (entry.is_trace or not is_trace) and re.search(entry.words, words, re.M):
            return ExportFile(path, tool, entry, tool.worker_of(head) if tool.worker_of else None)
    return None
