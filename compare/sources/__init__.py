"""The store gives a Program: its ops, each with its time, its work, its scope and its source."""

from ...model.costs import Dot
from .program import Access, Buffer, Kernel, Launch, Loop, Op, OpKind, Program, Window

__all__ = [
    "Access",
    "Buffer",
    "Dot",
    "Kernel",
    "Launch",
    "Loop",
    "Op",
    "OpKind",
    "Program",
    "Window",
]
