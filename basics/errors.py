"""The errors that are the user's to fix."""

from collections.abc import Iterable
from difflib import get_close_matches

_MAX_COMPARED = 1000


class InputError(Exception):
    """Bad input or usage. The message names the file, the place and the cause."""


class NoRoomError(InputError):
    """Memory or the disk ran out. The input is not at fault, so it must not be skipped."""


class LimitError(ValueError):
    """Input past a stated limit, found by a reader that does not know the file's name."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """The closing words of a message about an unknown name: the nearest one, or all of them."""
    names = sorted(known)
    if close := get_close_matches(word[:_MAX_COMPARED], names, n=1, cutoff=0.7):
        return f"did you mean {close[0]}?"
    shown = ", ".join(names[:24]) + (", ..." if len(names) > 24 else "")
    return f"known: {shown or 'none'}"
