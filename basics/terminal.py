"""Text that is safe to show."""

import re

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Names come from users' files, and may hold escape sequences or line breaks."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def shortened(name: str, most: int | None) -> str:
    return name if most is None or len(name) <= most else name[: most - 1] + "…"
