"""Collectives that no compute hides, and the kind of parallelism that each one serves."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from ...texts import text
from ..case import CandidateFinding, Case, Facts, compiled, modelled
from ..sources import Buffer, Op, OpKind, Program
from ..sources.xla.fusion import COLLECTIVES

_SUMS = ("all-reduce", "reduce-scatter")
_FORWARD = ("forward", "recompute")
_LONGEST_ROW = 1 << 16
"""A flat array with more elements than this is a whole tensor, and no norm's gain or bias."""


def collectives_with_helpers(ops: list[Op]) -> dict[Op, list[Op]]:
    """Each collective's end, with its start and the copies that only unpack its result."""
    collectives = {op: [op] for op in ops if op.kind is OpKind.COLLECTIVE}
    owner = {op: op for op in collectives}
    for op in ops if collectives else ():
        if op.started_at in collectives and op in collectives:
            collectives[op] += collectives.pop(op.started_at or op)
        sources = [owner[buffer.producer] for buffer in op.inputs if buffer.producer in owner]
        if op.kind is OpKind.MOVEMENT and sources and sources[0] in collectives:
            owner[op] = sources[0]
            collectives[sources[0]].append(op)
    return collectives


def _kind(op: Op) -> str:
    named = (name for name in COLLECTIVES if name in op.opcodes or op.opcode.startswith(name))
    return op.collective or next(named, op.opcode)


def _payload(buffers: list[Buffer]) -> Buffer | None:
    return max(buffers, key=lambda buffer: buffer.array.logical_bytes, default=None)


def exposed_collective(case: Case, op: Op, ops: list[Op]) -> CandidateFinding:
    kind, payload = _kind(op), _payload(op.inputs or op.outputs)
    devices = op.group_size or (case.program.devices if case.program.is_xla else None)
    facts: Facts = {
        "opcode": kind,
        "tensor": payload.label_for_a_sentence if payload else text("exposed-collective.its-data"),
        "sent": modelled(op.link_bytes or None, "bytes"),
        "devices": compiled(devices),
        "time": case.time_of(*ops),
    }
    fix = "fix-gather" if kind == "all-gather" else "fix"
    if kind in _SUMS and payload and payload.producer and payload.producer.dots:
        fix = "fix-sum"
    return CandidateFinding(
        "exposed-collective",
        ops,
        facts,
        [payload.label] if payload else [],
        "high" if case.ops_are_measured else "medium",
        f"exposed-collective.{fix}",
        removes_ops=True,
        remark="exposed-collective.sends" if op.link_bytes and devices else None,
    )


def name_parallelism(
    case: Case, candidates: Iterable[CandidateFinding], axis_of: Mapping[str, str]
) -> None:
    """Gives each its axis as its site, and the fix for what the axis is used for."""
    on_axis: dict[str, list[CandidateFinding]] = defaultdict(list)
    for candidate in candidates:
        named = (axis_of[op.name] for op in candidate.ops if op.name in axis_of)
        size = candidate.ops[0].group_size
        unnamed = text("parallelism.ranks", count=size) if size else text("parallelism.devices")
        on_axis[next(named, unnamed)].append(candidate)
    weights = _weight_shapes(case.program) if on_axis else set[tuple[int, ...]]()
    for axis, members in on_axis.items():
        uses = _uses([candidate.ops[0] for candidate in members], weights)
        for candidate, use in zip(members, uses, strict=True):
            candidate.facts["axis"] = axis
            spelled = text("parallelism.of-devices", axis=axis) if axis[0] == "{" else axis
            candidate.facts["devices_of_axis"] = spelled
            candidate.site = text(f"parallelism.{use or 'unknown'}", **candidate.facts)
            if use:
                candidate.fix = f"parallelism.fix-{use}"


def _sides(dims: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(sorted(set(dims) - {1}))


def _weight_shapes(program: Program) -> set[tuple[int, ...]]:
    """A weight is an argument that comes back updated. A scan stacks its layers' along axis 0."""
    edges = [
        {b.array.dims[skip:] for b in program.buffers if getattr(b, side) for skip in (0, 1)}
        for side in ("is_input", "is_output")
    ]
    return set(map(_sides, edges[0] & edges[1]))


def _uses(ops: list[Op], weights: set[tuple[int, ...]]) -> Iterator[str | None]:
    """Of the collectives on one axis. Those whose own shape says little follow the others."""

    def moves_weights(op: Op) -> bool:
        payload = _payload(op.inputs if _kind(op) == "all-gather" else op.outputs)
        dims = payload.array.dims if payload else ()
        return len(dims) > 1 and _sides(dims) in weights

    def is_large(op: Op) -> bool:
        """Losses, norms and counts are summed under any kind of parallelism."""
        payload = _payload(op.inputs)
        return not payload or len(payload.array.dims) > 1 or payload.array.elements > _LONGEST_ROW

    is_training = any(op.phase in ("backward", "recompute") for op in ops) or bool(weights)
    sums = [op for op in ops if _kind(op) in _SUMS and is_large(op)]
    of_activations = {
        op
        for op in sums
        if op.phase in _FORWARD or (op.phase == "other" and op.inputs and not moves_weights(op))
    }
    gathers = [op for op in ops if _kind(op) == "all-gather"]
    scatters_gradients = any(_kind(op) == "reduce-scatter" for op in sums) and not of_activations
    is_sharded = any(map(moves_weights, gathers)) or bool(gathers and scatters_gradients)
    for op in ops:
        kind = _kind(op)
        if "all-to-all" in kind:
            yield "exchange"
        elif kind == "collective-permute":
            yield "fsdp" if is_sharded and not of_activations else "ring"
        elif op in of_activations or (of_activations and is_large(op) and not moves_weights(op)):
            yield "tensor"
        elif is_sharded:
            yield "fsdp"
        else:
            is_gradient = kind in _SUMS and is_training and op.phase in ("backward", None)
            yield "data" if is_gradient else None
