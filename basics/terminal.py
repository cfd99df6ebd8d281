"""Text that is safe to show."""

import re

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Names come from users' files, and may hold escape sequences or line breaks."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


class Shortened(str):
    """A name that was cut for a terminal. A page has room for the whole."""

    whole: str


def cut_to(shown: str, whole: str) -> str:
    name = Shortened(shown)
    name.whole = whole
    return name


def shortened(name: str, most: int | None) -> str:
    return name if most is None or len(name) <= most else cut_to(name[: most - 1] + "…", name)
