"""An op's source line: the innermost frame of its stack that is the user's own."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from ..user_code import is_library_frame

_BARE_LIBRARY_FILE = re.compile(r"(_(?!_)\w+|update)\.py$")
"""JAX can be told to leave folders out. A private module is a library's, as is Optax's update."""


class Frame(NamedTuple):
    source_line: str
    parent: int
    """The id of its caller. It is below the frame's own, and 0 for the outermost."""


def user_lines(frames: Mapping[int, Frame]) -> dict[int, str]:
    """By frame id. A stack with nothing of the user's keeps its innermost line."""
    own: dict[int, str | None] = {}
    in_library: set[int] = set()
    users_files: set[str] = set()
    for key, (line, parent) in sorted(frames.items()):
        file = line.rpartition(":")[0]
        # What a library calls is its own too, unless a folder or an earlier frame says otherwise.
        is_its_callee = parent in in_library and "/" not in file and file not in users_files
        if is_its_callee or _BARE_LIBRARY_FILE.match(file):
            in_library.add(key)
        if key in in_library or is_library_frame(line):
            own[key] = own.get(parent)
        else:
            own[key] = line
            users_files.add(file)
    return {key: line or frames[key].source_line for key, line in own.items()}
