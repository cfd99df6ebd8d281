"""The cost library: an op's name, shapes, dtypes and attributes give its work."""

from .work import Attention, Call, Dot, Family, Traffic, Work

__all__ = ["Attention", "Call", "Dot", "Family", "Traffic", "Work"]
