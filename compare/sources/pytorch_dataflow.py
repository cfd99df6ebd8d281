"""A trace names no buffers, so an operator's inputs are found among the earlier results by size."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...basics.shapes import Array
from .program import Buffer, Op, Operand

_LOOKED_BACK = 64


class Dataflow:
    def __init__(self) -> None:
        self.buffers: list[Buffer] = []
        self._results: dict[tuple[int, int], list[Buffer]] = defaultdict(list)
        """By their elements and the bits of one, as a list's tensors have no stated type."""

    def read(self, op: Op, array: Array, strides: Sequence[int]) -> Operand:
        """An axis with a stride of 0 is a broadcast, and takes no memory."""
        extents = [math.prod(pair) for pair in zip(array.dims, strides, strict=False)]
        if 0 in strides:
            dims = (size if stride else 1 for size, stride in zip(array.dims, strides, strict=True))
            array = replace(array, dims=tuple(dims))
        # A slice's strides show the size of what it is cut from.
        sizes = dict.fromkeys([max([array.elements, *extents]), array.elements])
        earlier = (buffer for size in sizes for buffer in self._candidates(op, array, size))
        buffer = next(earlier, None) or self.new("input", array)
        buffer.is_output = False
        if buffer not in op.inputs:
            op.inputs.append(buffer)
        return buffer, array

    def _candidates(self, op: Op, array: Array, elements: int) -> Iterator[Buffer]:
        """The latest result if nothing has read it, as it is often reshaped; else equal dims."""
        recent = self._results[elements, array.bits][: -_LOOKED_BACK - 1 : -1]
        if elements == array.elements:
            recent = [buffer for buffer in recent if buffer not in op.inputs]
        yield from (buffer for buffer in recent[:1] if buffer.is_output)
        yield from (buffer for buffer in recent if buffer.array.dims == array.dims)
        yield from recent

    def write(self, op: Op, array: Array) -> Operand:
        """It is an output of the step until something reads it."""
        buffer = self.new((op.operator or "result").rpartition("::")[2], array)
        buffer.producer, buffer.is_input, buffer.is_output = op, False, True
        self._results[array.elements, array.bits].append(buffer)
        op.outputs.append(buffer)
        return buffer, array

    def new(self, name: str, array: Array) -> Buffer:
        number = len(self.buffers)
        self.buffers.append(Buffer(f"{name[:40]}.{number}", array, number, is_input=True))
        return self.buffers[-1]
