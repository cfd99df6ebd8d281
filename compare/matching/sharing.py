"""Many steps that fit the same many ops."""

from collections.abc import Sequence

from ..sources import Op

_MAX_PAIRS = 50_000


def share_of(ops: Sequence[Op], position: int, steps: int) -> Sequence[Op]:
    """The ops of one of `steps` steps: all of them, unless that makes too many pairs to list.

    Then each takes its stretch in order. Stretches overlap, so the steps are one group either way.
    """
    if len(ops) * steps <= _MAX_PAIRS:
        return ops
    return ops[position * len(ops) // steps : (position + 1) * len(ops) // steps + 1]
