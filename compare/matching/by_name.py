"""The ops that a step names: with its `match`, or by having the name of their scope."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cache, cached_property

from ...model import Step
from ..sources import Op, OpKind, Program
from .sharing import share_of


def assign_by_name(steps: list[Step], program: Program) -> Iterator[tuple[int, Op, str]]:
    """Each step and op that belong together, with the method."""
    # A fusion holds ops of several scopes, and a matmul step is named by the matmul's own.
    by_name: dict[tuple[str, bool], list[Op]] = defaultdict(list)
    for op in program.ops:
        own_name = {re.sub(r"\.\d+$", "", op.name)} if op.kind is OpKind.KERNEL else set[str]()
        of_dots = {dot.scope for dot in op.dots if dot.scope} or op.scopes
        for on_mxu, scopes in ((True, of_dots), (False, op.scopes)):
            for name in own_name | _scope_names(scopes):
                by_name[name, on_mxu].append(op)
    ops_matching = cache(_Labels(program.ops).ops_matching)
    askers, served = Counter(tuple(step.match) for step in steps), Counter[tuple[str, ...]]()
    for index, step in enumerate(steps):
        globs = tuple(step.match)
        if explicit := share_of(ops_matching(globs), served[globs], askers[globs]):
            served[globs] += 1
            yield from ((index, op, "explicit") for op in explicit)
        else:
            yield from ((index, op, "scope") for op in by_name.get((step.name, step.on_mxu), ()))


def _scope_names(scopes: set[str]) -> set[str]:
    # `jvp(name)` is the forward pass under autodiff. `transpose(jvp(name))` is other work.
    forward = [scope.split("/") for scope in scopes if "transpose(jvp" not in scope]
    # The first segment is the jitted function, and the last is the primitive.
    return {re.sub(r"^(?:\w+\()+|\)+$", "", name) for path in forward for name in path[1:-1]}


def _trigrams(text: str) -> set[str]:
    return {text[at : at + 3] for at in range(len(text) - 2)}


class _Labels:
    """The texts that a glob may fit. It is tried on those that hold its rarest three letters."""

    def __init__(self, ops: list[Op]) -> None:
        self._ops = ops

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = defaultdict(list)
        for position, op in enumerate(self._ops):
            line = op.source_line or ""
            segments = (segment for scope in op.scopes for segment in scope.split("/"))
            for label in {op.name, line, line.rpartition("/")[2], *op.scopes, *segments}:
                positions[label].append(position)
        return positions

    @cached_property
    def _holding(self) -> dict[str, list[str]]:
        holding: dict[str, list[str]] = defaultdict(list)
        for label in self._positions:
            for trigram in _trigrams(label):
                holding[trigram].append(label)
        return holding

    def _fitting(self, glob: str) -> list[str]:
        literals = re.split(r"[*?]|\[.*\]", glob, flags=re.S)
        if len(literals) == 1:
            return [glob] if glob in self._positions else []
        holders = (self._holding[part] for literal in literals for part in _trigrams(literal))
        labels = min(holders, key=len, default=self._positions)
        return [label for label in labels if fnmatchcase(label, glob)]

    def ops_matching(self, globs: tuple[str, ...]) -> list[Op]:
        labels = (label for glob in globs for label in self._fitting(glob))
        positions = {position for label in labels for position in self._positions[label]}
        return [self._ops[position] for position in sorted(positions)]
