"""A program's collectives, each counted once however it is wrapped, split or offloaded."""

import re
from collections import defaultdict
from collections.abc import Iterator

from ...basics.shapes import Shape, parse_shape, total_bytes
from ...store import Row
from .flights import HALF, Collective, Flights
from .module import Instruction, Module
from .replica_groups import Groups, listed_groups
from .selection import Program

_KINDS = (
    "ragged-all-to-all|all-reduce-scatter|reduce-scatter|all-reduce|all-gather|all-to-all"
    "|collective-permute|collective-broadcast|send|recv"
)
_OPCODE = re.compile(rf"({_KINDS})(?:-start)?")
_MENTION = re.compile(rf"(?<![a-z_])({_KINDS}|async-collective)(?![a-z_])")
_POINT_TO_POINT = ("send", "recv")


def collective_rows(module: Module, program: Program | None) -> dict[str, list[Row]]:
    """`program` is what a timeline shows of the module."""
    found = _Finder(module, program).collectives()
    numbers: dict[Groups, int] = {}
    devices = module.devices or 1
    everyone = listed_groups([range(devices)] if found and devices > 1 else [])
    rows: list[Row] = []
    for item in found:
        # Groups of replicas, in a program that has only one, span all of its partitions.
        is_all = item.groups is not None and item.groups.members in ((), ((0,),))
        groups = everyone if is_all else item.groups
        offloaded = "sparse" in (item.op.placement or item.inner.placement or "")
        rows.append(
            {
                "program_id": module.program_id,
                "op": item.op.name,
                "done_op": item.done,
                "paired_by": item.paired_by,
                "kind": item.kind,
                "is_async": item.is_async,
                "core": "SparseCore" if offloaded else "TensorCore",
                "network": "DCN" if item.inner.placement == "dcn" else "ICI",
                "size_bytes": item.size_bytes,
                "group_size": groups.size if groups else item.group_size,
                "groups_id": groups and numbers.setdefault(groups, len(numbers)),
                "scope": item.op.scope or item.inner.scope,
                "source_line": item.op.source_line or item.inner.source_line,
            }
        )
    described = [
        {
            "groups_id": number,
            "members": [list(group) for group in groups.members],
            "axis_names": list(groups.axis_names) or None,
        }
        for groups, number in numbers.items()
    ]
    return {"collectives": rows, "replica_groups": described}


def _part(shape: Shape, index: int) -> Shape:
    return shape[index] if isinstance(shape, tuple) and index < len(shape) else shape


class _Finder:
    def __init__(self, module: Module, program: Program | None) -> None:
        self._module, self._categories = module, program.categories if program else {}
        self._by_name: dict[tuple[str, str], Instruction] = {}
        self._computations: dict[str, list[Instruction]] = defaultdict(list)

    def collectives(self) -> list[Collective]:
        module = self._module
        is_quoted = module.form == "ops"
        if not is_quoted and not any(_OPCODE.fullmatch(i.opcode) for i in module.instructions):
            return []
        for instruction in module.instructions:
            self._by_name[instruction.computation, instruction.name] = instruction
            self._computations[instruction.computation].append(instruction)
        if not is_quoted:
            return [found for body in self._running() for found in self._in_computation(body)]
        # A timeline may name an op without quoting it. Its categories are in running order.
        ops = [
            self._by_name.get((module.entry, name)) or Instruction(module.entry, name, "", "()", [])
            for name in self._categories
        ]
        return self._in_computation(ops)

    def _running(self) -> Iterator[list[Instruction]]:
        """The computations whose instructions are ops of their own."""
        names, seen = [self._module.entry], {self._module.entry}
        for name in names:
            yield self._computations[name]
            for instruction in self._computations[name]:
                if instruction.opcode in ("while", "call", "conditional"):
                    names += dict.fromkeys(
                        c for c in instruction.called_computations if c not in seen
                    )
                    seen.update(instruction.called_computations)

    def _inside(self, op: Instruction) -> list[Instruction]:
        """The op, and everything that it wraps."""
        found, seen = [op], set[str]()
        for item in found:
            is_wrapper = item.opcode == "fusion" or item.opcode.endswith("-start")
            if is_wrapper or (item is not op and item.opcode in ("call", "while")):
                for name in (c for c in item.called_computations if c not in seen):
                    seen.add(name)
                    found += self._computations.get(name, ())
        return found

    def _in_computation(self, ops: list[Instruction]) -> list[Collective]:
        found: list[Collective] = []
        flights = Flights(ops)
        for op in ops:
            inside = self._inside(op)
            inner = [i for i in inside if _OPCODE.fullmatch(i.opcode) and i.placement != "host"]
            targets = {i.attributes.get("custom_call_target") for i in inside}
            half = HALF.search(op.opcode if op.opcode not in ("", "fusion") else op.name)
            stage = half[1] if half else None
            if stage == "done" or "AsyncCollectiveDone" in targets:
                self._finish(op, inner, flights)
                continue
            is_start = stage == "start" or "AsyncCollectiveStart" in targets
            if stage == "update" or (not is_start and flights.continues(op, inner)):
                continue
            started = [self._seen(op, item, is_start) for item in inner] or self._unseen(op, stage)
            found += started
            flights.start(item for item in started if item.is_async)
        return found

    def _finish(self, op: Instruction, inner: list[Instruction], flights: Flights) -> None:
        source: Instruction | None = op
        names: set[str] = set()
        while source and source.operands and source.operands[0] not in names:
            names.add(source.operands[0])
            source = self._by_name.get((op.computation, source.operands[0]))
            if source and (source.opcode.endswith("-start") or flights.all_began_after(source)):
                break
        flights.finish(op, names, inner)

    def _operands(self, instruction: Instruction) -> list[Shape]:
        shapes = instruction.operand_shapes or [
            operand.shape
            for name in instruction.operands
            if (operand := self._by_name.get((instruction.computation, name)))
        ]
        return [parse_shape(shape) for shape in shapes]

    def _seen(self, op: Instruction, inner: Instruction, is_start: bool) -> Collective:
        kind, operands = inner.opcode.removesuffix("-start"), self._operands(inner)
        size_bytes = _payload_bytes(kind, inner, operands)
        size = inner.groups and inner.groups.size
        is_sliced = (
            size and size > 1 and total_bytes(parse_shape(op.shape)) * size < 1.5 * size_bytes
        )
        if kind == "all-reduce" and op.opcode == "fusion" and is_sliced and not is_start:
            # A TPU writes a reduce-scatter as a fusion: pad, all-reduce, keep one's own slice.
            kind, size_bytes = "reduce-scatter", min(size_bytes, total_bytes(*self._operands(op)))
        is_async = is_start or kind in _POINT_TO_POINT
        groups = None if kind in _POINT_TO_POINT and not size else inner.groups
        return Collective(op, kind, size_bytes or None, groups, is_async, inner)

    def _unseen(self, op: Instruction, stage: str | None) -> list[Collective]:
        """Without a wrapper's contents, XLA's category and names still say what it holds."""
        is_wrapper = op.opcode in ("", "fusion", "call-start", "async-start", "fusion-start")
        category = self._categories.get(op.name) or ""
        mention = _MENTION.search(" ".join([*op.called_computations, category, op.name]))
        if self._module.form != "ops" or not is_wrapper or not mention or "host" in category:
            return []
        kind = mention[1].replace("all-reduce-scatter", "reduce-scatter")
        size_bytes = _payload_bytes(kind, op, self._operands(op))
        is_async = stage == "start" or kind in _POINT_TO_POINT
        if kind == "async-collective":
            return [Collective(op, kind, None, None, is_async, op)]
        found = Collective(op, kind, size_bytes or None, None, is_async, op)
        result = parse_shape(op.shape)
        shard = {
            "all-gather": self._operands(op)[:1],
            "reduce-scatter": [_part(result, 1) if is_async else result],
        }
        if shard_bytes := total_bytes(*shard.get(kind, ())):
            found.group_size = round(size_bytes / shard_bytes) or None
        return [found]


def _payload_bytes(kind: str, instruction: Instruction, operands: list[Shape]) -> int:
    result = parse_shape(instruction.shape)
    if kind == "all-gather":
        is_start = bool(HALF.search(instruction.opcode + instruction.name))
        return total_bytes(_part(result, 1) if is_start else result)
    if kind == "recv":
        return total_bytes(_part(result, 0))
    # A ragged one's other operands are offsets, and a buffer for the result.
    return total_bytes(*operands[: 1 if kind == "ragged-all-to-all" else None])
