"""Follows a Mosaic kernel's scalar control flow, to count the work of one grid step.

Integers are computed where they can be. Anything loaded from memory is unknown (None), and so is
all that depends on it. Where branches depend on data, the costliest way through them counts.
"""

import math
import operator
import random
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ...basics.dtypes import BITS
from .mlir import Block, Operation, Type, Value

Scalar = int | None
_MAX_OPERATIONS = 400_000
"""After this many, loops are no longer walked turn by turn."""

_COMPARISONS = (
    *(operator.eq, operator.ne),
    *(operator.lt, operator.le, operator.gt, operator.ge) * 2,  # signed, then unsigned
)
_ARITHMETIC: dict[str, Callable[..., int]] = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "andi": operator.and_,
    "ori": operator.or_,
    "xori": operator.xor,
    **dict.fromkeys(("divsi", "divui"), lambda a, b: int(a / b)),
    **dict.fromkeys(("remsi", "remui"), lambda a, b: int(math.fmod(a, b))),
    **dict.fromkeys(("maxsi", "maxui"), max),
    **dict.fromkeys(("minsi", "minui"), min),
    **dict.fromkeys(("extui", "extsi", "trunci", "index_cast", "assume_multiple"), int),
}
_WORLDS = 128
"""So many guesses are made at all the conditions that depend on data, one bit for each."""
_EVERY_WORLD = (1 << _WORLDS) - 1
_NOT_ARITHMETIC = {"constant", "bitcast", "extf", "truncf"}
_REDUCTIONS = {"multi_reduction", "reduction", "reduce", "reduce_index"}


class Matmul(NamedTuple):
    batch: int
    m: int
    n: int
    k: int
    lhs_dtype: str
    rhs_dtype: str
    precision: str


@dataclass
class Work:
    matmuls: Counter[Matmul] = field(default_factory=Counter[Matmul])
    vector_flops: int = 0
    dma_bytes: Counter[tuple[Value, bool]] = field(default_factory=Counter[tuple[Value, bool]])
    """Moved by the kernel's own DMAs, by operand in HBM and whether it is written."""

    @property
    def size(self) -> int:
        """Only for telling which of two is more."""
        products = sum(math.prod(shape[:4]) * count for shape, count in self.matmuls.items())
        return products + self.vector_flops + self.dma_bytes.total()

    def add(self, other: "Work", times: int = 1) -> None:
        self.vector_flops += other.vector_flops * times
        for shape, count in other.matmuls.items():
            self.matmuls[shape] += count * times
        for end, size in other.dma_bytes.items():
            self.dma_bytes[end] += size * times


def short_name(operation: Operation) -> str:
    return operation.name.rpartition(".")[2]


def size_bytes(kind: Type) -> int:
    return math.prod(kind.dims or ()) * BITS.get(kind.dtype, 32) // 8


class Tracer:
    def __init__(self, grid: Sequence[int] = ()) -> None:
        self.exact = True
        """False once a branch, a trip count or a size depended on data."""
        self.operations_run = 0
        self.written = Work()
        """The work in the blocks that were reached, each counted once."""
        self._grid = grid
        self._values: dict[Value, Scalar] = {}
        self._guesses: dict[Value, int] = {}
        self._random = random.Random(0)
        self._views: dict[Value, Value] = {}
        self._plans: dict[Block, tuple[Work, list[Operation]]] = {}

    def run(self, block: Block, arguments: Sequence[Scalar], work: Work) -> list[Scalar]:
        """Adds the block's work to `work`, and returns what the block yields."""
        for at, argument in enumerate(block.arguments):
            self._values[argument] = arguments[at] if at < len(arguments) else None
        fixed_work, steering = self._plan(block)
        work.add(fixed_work)
        self.operations_run += len(steering) + 1
        branches: list[tuple[int, Work]] = []
        for operation in steering:
            inputs = [self._values.get(operand) for operand in operation.operands]
            if not operation.regions:
                outputs = [self._scalar(operation, inputs)]
                if outputs[0] is None:
                    self._guesses[operation.results[0]] = self._guess(operation, inputs)
            elif short_name(operation) == "if" and inputs[0] is None:
                outputs = list[Scalar]()
                branches += self._branches(operation)
            else:
                outputs = self._control(operation, inputs, work)
            for at, result in enumerate(operation.results):
                self._values[result] = outputs[at] if at < len(outputs) else None
        for taken in _costliest(branches):
            work.add(taken)
        yielded = block.operations[-1].operands if block.operations else []
        return [self._values.get(value) for value in yielded]

    def _plan(self, block: Block) -> tuple[Work, list[Operation]]:
        """What the block does every time, and the operations that decide the rest."""
        if block not in self._plans:
            work = Work()
            steering: list[Operation] = []
            for operation in block.operations:
                is_scalar = bool(operation.results) and operation.results[0].type.dims is None
                if short_name(operation) == "constant" and is_scalar:
                    value = operation.attributes.get("value")
                    self._values[operation.results[0]] = value if isinstance(value, int) else None
                elif operation.regions or is_scalar:
                    steering.append(operation)
                else:
                    self._count(operation, work)
            self.written.add(work)
            self._plans[block] = work, steering
        return self._plans[block]

    def _count(self, operation: Operation, work: Work) -> None:
        name = short_name(operation)
        if name == "matmul":
            work.matmuls[_matmul(operation)] += 1
        elif name == "enqueue_dma":
            ends = [value for value in operation.operands if "semaphore" not in value.type.dtype]
            for end, is_written in zip(ends, (False, True), strict=False):
                if min(end.type.dims or (0,)) < 0:
                    self.exact = False
                else:
                    work.dma_bytes[self._views.get(end, end), is_written] += size_bytes(end.type)
        elif name.startswith("memref_") and operation.results:
            viewed = operation.operands[0]
            self._views[operation.results[0]] = self._views.get(viewed, viewed)
        elif name in _REDUCTIONS:
            work.vector_flops += math.prod(operation.operands[0].type.dims or ())
        elif re.search(r"\b(arith|math)\.", operation.name) and name not in _NOT_ARITHMETIC:
            work.vector_flops += math.prod(operation.results[0].type.dims or ())

    def _scalar(self, operation: Operation, inputs: list[Scalar]) -> Scalar:
        name = short_name(operation)
        if name == "select" and inputs[0] is not None:
            return inputs[1] if inputs[0] else inputs[2]
        if name == "iteration_bound":
            return self._grid[operation.attributes["dim"]]
        if None in inputs:
            return None
        if name == "cmpi":
            return int(_COMPARISONS[operation.attributes["predicate"]](*inputs))
        try:
            result = _ARITHMETIC[name](*inputs) if name in _ARITHMETIC else None
        except (ZeroDivisionError, ValueError):
            return None
        return result if result is not None and abs(result) < 1 << 63 else None

    def _worlds(self, condition: Value) -> int:
        """The guesses in which it is not zero."""
        if (known := self._values.get(condition)) is not None:
            return _EVERY_WORLD if known else 0
        return self._guesses.setdefault(condition, self._random.getrandbits(_WORLDS))

    def _guess(self, operation: Operation, inputs: list[Scalar]) -> int:
        """Logic is followed, so that `when(a)` and `when(not a)` never both run."""
        name, operands = short_name(operation), operation.operands
        if name in ("andi", "ori", "xori") and operation.results[0].type.dtype == "s1":
            return _ARITHMETIC[name](*map(self._worlds, operands))
        if name == "extui":
            return self._worlds(operands[0])
        if name == "cmpi" and inputs[1] == 0:
            comparison = _COMPARISONS[operation.attributes["predicate"]]
            if comparison in (operator.eq, operator.ne):
                return self._worlds(operands[0]) ^ (comparison is operator.eq) * _EVERY_WORLD
        return self._random.getrandbits(_WORLDS)

    def _branches(self, operation: Operation) -> list[tuple[int, Work]]:
        """Each side of an `if` that depends on data: the guesses in which it runs, and its work."""
        self.exact = False
        worlds = self._worlds(operation.operands[0])
        sides = [(worlds, Work()), (worlds ^ _EVERY_WORLD, Work())]
        for region, (_, work) in zip(operation.regions, sides, strict=False):
            self.run(region, [], work)
        return sides

    def _control(self, operation: Operation, inputs: list[Scalar], work: Work) -> list[Scalar]:
        name = short_name(operation)
        if name == "if":
            return self.run(operation.regions[0 if inputs[0] else 1], [], work)
        if name == "for" and None not in inputs[:3]:
            start, stop, step = (bound or 0 for bound in inputs[:3])
            return self._loop(operation.regions[0], range(start, stop, step or 1), inputs[3:], work)
        if name in ("for", "while", "index_switch"):
            self.exact = False
        for region in operation.regions:
            self.run(region, [], work)
        return []

    def _loop(self, body: Block, turns: range, carried: list[Scalar], work: Work) -> list[Scalar]:
        branches = any(operation.regions for operation in body.operations)
        for done, index in enumerate(turns):
            if branches and self.operations_run < _MAX_OPERATIONS:
                carried = self.run(body, [index, *carried], work)
                continue
            one_turn = Work()
            self.run(body, [index, *carried], one_turn)
            work.add(one_turn, len(turns) - done)
            self.exact &= not branches
            return []
        return carried


def _costliest(branches: list[tuple[int, Work]]) -> list[Work]:
    """Those that run together in the guess with the most work."""
    sized = [(worlds, size, work) for worlds, work in branches if (size := work.size)]

    def size_in(world: int) -> int:
        return sum(size for worlds, size, _ in sized if worlds >> world & 1)

    worst = max(range(_WORLDS if len(sized) > 1 else 1), key=size_in)
    return [work for worlds, _, work in sized if worlds >> worst & 1 or len(sized) == 1]


def _matmul(operation: Operation) -> Matmul:
    lhs, rhs = (operand.type for operand in operation.operands[:2])
    left, right, out = lhs.dims or (), rhs.dims or (), operation.results[0].type.dims or ()
    # The lists: contracting axes, free axes (left, right each), output order, batch axes.
    lists = re.findall(r"\[([\d, ]*)\]", str(operation.attributes.get("dimension_numbers")))
    axes = [[int(axis) for axis in re.findall(r"\d+", entry)] for entry in lists]
    contracted = axes[0] if axes else [0 if operation.attributes.get("transpose_lhs") else -1]
    k = math.prod(left[axis] for axis in contracted)
    batch = math.prod(left[axis] for axis in axes[5]) if len(axes) > 5 else 1
    n = math.prod(right) // (k * batch)
    precision = "highest" if "fp32" in str(operation.attributes.get("precision")) else "default"
    return Matmul(batch, math.prod(out) // (n * batch), n, k, lhs.dtype, rhs.dtype, precision)
