"""Lists the files under a folder, through links, and says where it could not look."""

import errno
import os
from pathlib import Path

from ..basics.errors import InputError
from ..basics.files import describe_os_error
from .recognize import kind_by_name

MAX_FILES = 100_000
_NEVER_PROFILES = {"__pycache__", "node_modules", "site-packages", "lost+found"}


def walk(folder: Path) -> tuple[list[Path], list[str]]:
    """The files, and the obstacles: folders, links and locked files that may hide a capture."""
    paths: list[Path] = []
    obstacles: list[str] = []
    visited: set[Path] = set()

    def note(place: Path, error: OSError) -> None:
        if place == folder:
            raise InputError(describe_os_error(folder, error))
        obstacles.append(describe_os_error(place, error))

    for parent, children, names in os.walk(
        folder, onerror=lambda error: note(Path(error.filename), error), followlinks=True
    ):
        try:
            os.stat(f"{parent}/.")  # noqa: PTH116  # a folder may be listed and yet not entered
        except OSError as error:
            note(Path(parent), error)
            children.clear()
            continue
        if (real := Path(parent).resolve()) in visited:
            children.clear()
            continue
        visited.add(real)
        children[:] = sorted(c for c in children if c[0] != "." and c not in _NEVER_PROFILES)
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            paths.append(path)
            try:
                if not os.access(path, os.R_OK):
                    path.stat()  # for a link's own error
                    raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
            except OSError as error:
                if not kind_by_name(path):  # else its reader reports it
                    note(path, error)
        if len(paths) > MAX_FILES:
            raise InputError(f"{folder}: more than {MAX_FILES:,} files; name the profile's folder")
    return paths, obstacles
