"""The pass of training that a step says it is in, which tells alike ops apart."""

from ...model import Step
from ..sources import Op

_PHASES = ("forward", "recompute", "backward")


def phase_of_step(step: Step) -> str | None:
    """From a name such as `backward/layers/mlp/up`, as the steps of a config.json have."""
    first = step.name.partition("/")[0]
    return first if first in _PHASES else None


def may_be_in(op: Op, phase: str | None) -> bool:
    """False only where both are known, and differ."""
    return phase is None or op.phase not in _PHASES or op.phase == phase
