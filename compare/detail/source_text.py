"""The text of findings' source lines. A profile may name any path, so none is trusted."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

from ...basics.files import decode_text
from ...results.detail import SourceLine

_NEIGHBOURS, _LONGEST_LINE, _LARGEST_FILE_BYTES = 2, 240, 16 << 20
_INSTALLED = ("site-packages", "dist-packages")


def add_source_text(lines: Iterable[SourceLine], folder: Path) -> None:
    root = folder.resolve()

    @cache
    def read(spelling: str) -> tuple[str | None, list[str]]:
        for path in _candidates(spelling, root):
            # Links and `..` are followed first, so that neither leads out of the folder.
            with suppress(OSError, RuntimeError, ValueError):
                real = path.resolve()
                is_ours = real.is_relative_to(root) and real.is_file()
                if is_ours and real.stat().st_size <= _LARGEST_FILE_BYTES:
                    content = decode_text(real.read_bytes()).replace("\r\n", "\n")
                    return real.relative_to(root).as_posix(), content.removesuffix("\n").split("\n")
        return None, []

    for line in lines:
        spelling, _, digits = (line.place or "").rpartition(":")
        if spelling and digits.isdecimal() and len(digits) < 10:
            (file, content), number = read(spelling), int(digits)
            if 0 < number <= len(content):
                around = range(max(number - _NEIGHBOURS, 1), number + _NEIGHBOURS + 1)
                line.file = file
                line.text = [
                    (at, written.expandtabs(4)[:_LONGEST_LINE])
                    for at, written in zip(around, content[around.start - 1 :], strict=False)
                ]


def _candidates(spelling: str, root: Path) -> Iterator[Path]:
    """The profile was made in another folder, so ever shorter ends of its path are tried.

    A file of an installed package keeps its package's name, or a user's file could pass for it.
    """
    parts = [part for part in PurePosixPath(spelling.replace("\\", "/")).parts if part.strip("/")]
    installed = [at for at, part in enumerate(parts[:-1]) if part in _INSTALLED]
    last = len(parts) - 1
    if installed:
        last = installed[-1] + 1 + (parts[installed[-1] + 1] == root.name)
    return (root.joinpath(*parts[first:]) for first in range(last + 1))
