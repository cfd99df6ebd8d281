"""Steps rolled up by scope: a step named `forward/mlp/up` is in `forward` and in `forward/mlp`."""

from collections.abc import Sequence

from ..results.theory import ScopeTheory, StepTheory, Theory
from .roofline import add_theories, share_floor

MAX_DEPTH = 4


def roll_up(steps: Sequence[StepTheory]) -> list[ScopeTheory]:
    """In the order of their first steps, each scope before those inside it."""
    members: dict[tuple[str, ...], list[Theory]] = {}
    for step in steps:
        path = tuple(step.name.split("/", MAX_DEPTH)[:-1])
        for depth in range(1, len(path) + 1):
            members.setdefault(path[:depth], []).append(step.theory)
    position = {path: at for at, path in enumerate(members)}

    def tree_order(path: tuple[str, ...]) -> list[int]:
        return [position[path[:depth]] for depth in range(1, len(path) + 1)]

    return [
        ScopeTheory(name="/".join(path), theory=_alone(add_theories(members[path])))
        for path in sorted(members, key=tree_order)
    ]


def _alone(theory: Theory) -> Theory:
    share_floor([theory])
    return theory
