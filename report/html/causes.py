"""A ledger line's colour, which is the same in every picture of a page."""

from collections.abc import Iterable
from itertools import cycle

from .chart import BLUE, GREY, PALE_BLUE

_FIXED = {"ideal": BLUE, "practical-limit": PALE_BLUE, "unexplained": GREY, "idle": "var(--idle)"}
_PALETTE = [f"var(--cause-{number})" for number in range(1, 8)]


def cause_colors(causes: Iterable[str]) -> dict[str, str]:
    """The costliest come first, and so get the strongest colours."""
    named = [cause for cause in dict.fromkeys(causes) if cause not in _FIXED]
    return _FIXED | dict(zip(named, cycle(_PALETTE), strict=False))
