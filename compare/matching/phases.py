"""The pass of training that a step says it is in, which tells alike ops apart."""

from ...model import Step

_PHASES = ("forward", "recompute", "backward")


def phase_of_step(step: Step) -> str | None:
    """From a name such as `backward/layers/mlp/up`, as the steps of a config.json have."""
    first = step.name.partition("/")[0]
    return first if first in _PHASES else None
