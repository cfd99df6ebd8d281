"""Op times by group, as a tree of scopes, and as an audit of what only moves data."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

from ...basics.shapes import Array, arrays_in
from ...basics.units import ratio, total
from ...results.compute import Movement, OpTime, ScopeTime, TimeGroup
from ..sources import Buffer, Op, OpKind
from ..sources.scopes import layer_of, path_of, stem_of, without_layer_numbers
from ..sources.xla.fusion import MOVES, STRUCTURE
from .op_times import TimedOp
from .run_selection import grouped

NO_SCOPE = "(no scope)"
_OF_A_STEP = ("time_ns", "share_pct", "flops", "roofline_ns", "shortfall_ns")
_SUMMED = (
    *("self_time_ns", "flops", "hbm_bytes", "roofline_ns", "shortfall_ns"),
    *(f"step_{name}" for name in _OF_A_STEP),
)
_amounts_of = attrgetter(*_SUMMED, "step_occurrences")
_NO_ARITHMETIC = MOVES | STRUCTURE | {"broadcast"}


def _sums(ops: Sequence[OpTime], all_ns: float) -> dict[str, Any]:
    """`ops` has the costliest first. A step has tens of thousands, so they are summed by column."""
    *columns, occurrences = zip(*map(_amounts_of, ops), strict=True)
    sums = dict(zip(_SUMMED, map(total, columns), strict=True))
    for of in ("", "step_"):
        rated_ns = total((sums[f"{of}roofline_ns"], sums[f"{of}shortfall_ns"]))
        sums[f"{of}efficiency_pct"] = ratio(sums[f"{of}roofline_ns"], rated_ns, 100)
    del sums["roofline_ns"]
    return sums | {
        "ops": len(ops),
        "step_ops": sum(map(bool, occurrences)),
        "share_pct": ratio(sums["self_time_ns"], all_ns, 100),
        "top_op": ops[0].label,
    }


def time_by(ops: Sequence[OpTime], key: Callable[[OpTime], str | None]) -> list[TimeGroup]:
    all_ns = sum(op.self_time_ns for op in ops)
    groups = (
        TimeGroup(name=key(its[0]) or "unknown", **_sums(its, all_ns))
        for its in grouped(ops, (key(op) or "unknown" for op in ops))
    )
    return sorted(groups, key=lambda group: -group.self_time_ns)


def _site_name(op: OpTime) -> str:
    """Many calls share an operator's name, and their shapes tell them apart."""
    return f"{op.label} {op.shape}" if op.label == op.operator and op.shape else op.label


def time_by_site(ops: Sequence[OpTime]) -> list[TimeGroup]:
    def site(op: OpTime) -> object:
        flops = ratio(op.flops, op.occurrences)
        return (
            op.module,
            op.category,
            op.family,
            _site_name(op) if op.label == op.operator else None,
            layer_of(op.scope) or stem_of(op.name),
            flops and f"{flops:.2g}",
        )

    all_ns = sum(op.self_time_ns for op in ops)
    groups = (
        TimeGroup(name=_site_name(its[0]), **_sums(its, all_ns))
        for its in grouped(ops, map(site, ops))
    )
    return sorted(groups, key=lambda group: -group.self_time_ns)


def scope_tree(ops: Sequence[OpTime], *, fold_layers: bool) -> list[ScopeTime]:
    """Depth first, with the costlier child first."""
    all_ns = sum(op.self_time_ns for op in ops)
    nodes: list[ScopeTime] = []
    pending: list[tuple[tuple[str, ...], list[tuple[tuple[str, ...], OpTime]]]] = [
        ((), [(path_of(op.scope) or (NO_SCOPE,), op) for op in ops])
    ]
    while pending:
        path, members = pending.pop()
        depth = len(path)
        if path:
            node = ScopeTime(
                name="/".join(path),
                depth=depth - 1,
                own_time_ns=sum(op.self_time_ns for its, op in members if len(its) == depth),
                step_own_time_ns=sum(
                    op.step_time_ns or 0 for its, op in members if len(its) == depth
                ),
                repeats=len({its[depth - 1] for its, _ in members}),
                **_sums([op for _, op in members], all_ns),
            )
            nodes.append(node)
        children: dict[str, list[tuple[tuple[str, ...], OpTime]]] = defaultdict(list)
        for its, op in members:
            if len(its) > depth:
                children[its[depth]].append((its, op))
        for alike in (
            grouped(list(children), map(without_layer_numbers, children)) if fold_layers else ()
        ):
            if len(alike) > 1:
                joined = [member for name in alike for member in children.pop(name)]
                joined.sort(key=lambda member: -member[1].self_time_ns)
                children[without_layer_numbers(alike[0])] = joined
        by_time = sorted(
            children.items(), key=lambda child: sum(op.self_time_ns for _, op in child[1])
        )
        pending += (((*path, name), its) for name, its in by_time)
    return nodes


def _only_moves(timed: TimedOp) -> bool:
    """XLA calls a transpose that it has fused with a cast a loop fusion."""
    op, result = timed.op or Op(""), timed.result
    if result.kind == "movement" or op.kind is OpKind.MOVEMENT:
        return True
    if op.opcodes:
        return result.kind == "compute" and op.opcodes <= _NO_ARITHMETIC
    return result.category == "loop fusion" and result.flops == 0


def _largest(arrays: list[Array]) -> Array | None:
    return max(arrays, key=lambda array: array.elements, default=None)


def _neighbour(op: Op, readers: dict[Buffer, str]) -> str | None:
    source = max(op.inputs, key=lambda buffer: buffer.array.logical_bytes, default=None)
    maker = source and (source.producer.label if source.producer else source.name)
    return next((readers[buffer] for buffer in op.outputs if buffer in readers), maker)


def _movement(timed: TimedOp, readers: dict[Buffer, str]) -> Movement:
    op, result = timed.op or Op(""), timed.result
    inputs = list(op.operand_arrays) or [buffer.array for buffer in op.inputs]
    outputs = arrays_in(op.result_shape) or [buffer.array for buffer in op.outputs]
    before, after = _largest(inputs), _largest(outputs)
    is_wait = (result.category or "").endswith("-done")
    if is_wait and len(inputs) > 1 and result.category == "copy-done":
        before = inputs[1]  # a copy's state is its target, then its source
    changes_dtype = changes_layout = None
    if before and after:
        changes_dtype = before.dtype != after.dtype
        if len(before.dims) == len(after.dims) and before.minor_to_major and after.minor_to_major:
            is_retiled = before.tiles != after.tiles and not changes_dtype
            changes_layout = before.minor_to_major != after.minor_to_major or is_retiled
    return Movement(
        category=result.category or "unknown",
        source_line=result.source_line,
        neighbour=None if result.source_line else _neighbour(op, readers),
        shape_in=before and str(before),
        shape_out=after and str(after),
        changes_dtype=changes_dtype,
        changes_layout=changes_layout,
        is_wait=is_wait,
        ops=1,
        self_time_ns=result.self_time_ns,
        share_pct=None,
        top_op=result.label,
        step_time_ns=result.step_time_ns,
        step_share_pct=result.step_share_pct,
    )


def audit(ops: Sequence[TimedOp]) -> list[Movement]:
    all_ns = sum(op.result.self_time_ns for op in ops)
    readers = {buffer: t.result.label for t in reversed(ops) if t.op for buffer in t.op.inputs}
    moves = [_movement(op, readers) for op in ops if _only_moves(op)]
    keys = ((move.category, move.source_line, move.shape_in, move.shape_out) for move in moves)
    rows: list[Movement] = []
    for first, *others in grouped(moves, keys):
        first.ops += len(others)
        first.self_time_ns += sum(move.self_time_ns for move in others)
        first.share_pct = ratio(first.self_time_ns, all_ns, 100)
        first.step_time_ns = total(move.step_time_ns for move in (first, *others))
        first.step_share_pct = total(move.step_share_pct for move in (first, *others))
        rows.append(first)
    return sorted(rows, key=lambda move: -move.self_time_ns)
