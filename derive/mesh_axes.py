"""What an axis of `--mesh` splits, which its name says."""

from collections.abc import Iterable

from ..basics.errors import InputError, suggestion
from ..basics.validation import keyword

_ROLES = {
    **dict.fromkeys(("data", "dp", "replica"), "DP"),
    "fsdp": "FSDP",
    **dict.fromkeys(("tensor", "tp", "model"), "TP"),
    **dict.fromkeys(("expert", "ep"), "EP"),
}


def axes_by_role(names: Iterable[str]) -> dict[str, str]:
    axes: dict[str, str] = {}
    for axis in names:
        if (role := _ROLES.get(keyword(axis))) is None:
            hint = suggestion(keyword(axis), _ROLES)
            raise InputError(f"--mesh: the name {axis} does not say what it splits; {hint}")
        if role in axes:
            raise InputError(f"--mesh: {axes[role]} and {axis} split the same thing")
        axes[role] = axis
    return axes
