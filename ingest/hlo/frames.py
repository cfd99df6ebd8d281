"""An op's source line: the innermost frame of its stack that is the user's own."""

import re
from collections.abc import Mapping
from typing import NamedTuple

_FRAMEWORKS = (
    "jax|jaxlib|flax|haiku|equinox|keras|optax|chex|jaxtyping|typeguard|einops|torch|torchax"
)
_FRAMEWORK_FILE = re.compile(
    rf"-packages/({_FRAMEWORKS})/|/_src/|/flax/(linen|nnx|core)/|/transformer_engine/"
    r"|/lib/python3[.\d]*/[^/]+$|^<frozen"
)


class Frame(NamedTuple):
    source_line: str
    parent: int
    """The id of its caller. It is below the frame's own, and 0 for the outermost."""


def user_lines(frames: Mapping[int, Frame]) -> dict[int, str]:
    """By frame id. A stack with nothing of the user's keeps its innermost line."""
    own: dict[int, str | None] = {}
    for key, frame in sorted(frames.items()):
        is_framework = _FRAMEWORK_FILE.search(frame.source_line)
        own[key] = own.get(frame.parent) if is_framework else frame.source_line
    return {key: line or frames[key].source_line for key, line in own.items()}
