"""Whether the arrays of some steps fit in a device's memory. Every figure is from the model."""

from .base import Result


class MemoryPart(Result):
    holds: str
    """weights, optimizer, gradients, activations, kv_cache; else inputs, outputs, temporaries."""
    size_bytes: int
    largest: list[str]
    """The names of its largest arrays."""


class MemoryFit(Result):
    """One device's memory at the step where it is fullest, with the declared fusion."""

    needed_bytes: int
    capacity_bytes: int | None
    peak_step: str
    parts: list[MemoryPart]
    """Largest first. They add up to `needed_bytes`."""
    total_bytes: int
    """The most that all devices hold together, with an array that several hold counted once."""
    least_chips: int | None
    """That hold `total_bytes`, were every array split evenly among them."""
    least_devices: int | None
    """The same in devices, which differs where each core of a chip is a device."""
