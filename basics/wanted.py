"""What is wanted of a timeline besides its executions, ops and counters."""

from dataclasses import dataclass

EVERY_STEP = (-(1 << 63), (1 << 63) - 1)


@dataclass(frozen=True)
class Wanted:
    """Each costs time, so a command asks only for what it shows."""

    steps: bool = False
    """The time of each step, device and SparseCore op."""
    collectives: bool = False
    """With `steps`: each collective's time in each step."""
    step_ops: tuple[int, int] | None = None
    """With `steps`: each op's time in the steps from one number to another."""
    host_activity: bool = False
    """With `steps`: what the host does while a TPU is idle."""
    contents: bool = False
    """How many events and stats there are of each kind, and every counter."""
    allocators: bool = False
    op_spans: bool = False
    """When each op ran, in one typical execution at the least."""
    events: bool = False


EVERYTHING = Wanted(
    steps=True,
    collectives=True,
    step_ops=EVERY_STEP,
    host_activity=True,
    contents=True,
    allocators=True,
    events=True,
)
"""What a store keeps."""
