"""Each op with its share of the ledger, and each finding with its ops and source lines."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby

from ...basics.metrics import short_kernel_name
from ...basics.terminal import shortened
from ...model import find_hardware
from ...results import Analysis
from ...results.detail import FindingDetail, OpDetail, RunDetail, SourceLine
from ..case import CandidateFinding, Case
from ..ledger import NO_CAUSE, Charge, charges_by_op
from ..nightly.runs import Run
from ..op_cost import dot_time_ns, load_of
from ..sources import Op, OpKind
from ..sources.scopes import layer_of, plain_names

_NOTABLE_SHARE = 0.1
"""Of an op's time. A smaller cause does not colour the op."""
_LONGEST_LABEL, _LONGEST_SCOPE = 80, 60


def listed_ops(case: Case) -> list[Op]:
    """In the program's order. Bookkeeping that took no time is left out, unless it is blamed."""
    blamed = {op for _, folded in case.folded for candidate in folded for op in candidate.ops}
    minor = (OpKind.OTHER, OpKind.TRANSFER)
    return [
        op
        for op in case.program.ops
        if op.kind not in minor or op.measured_ns or op.accesses or op in blamed
    ]


def run_detail(case: Case, analysis: Analysis, ops: Sequence[Op]) -> RunDetail:
    of_op, positions = charges_by_op(case.charges), {op: at for at, op in enumerate(ops)}
    folded = {id(finding): candidates for finding, candidates in case.folded}
    findings = [
        _finding(case, folded.get(id(finding), []), finding.source_line, of_op, positions)
        for finding in analysis.findings
    ]
    return RunDetail(analysis.hardware, [_op(case, op, of_op[op]) for op in ops], findings)


def stored_detail(run: Run) -> RunDetail:
    """A store keeps its ops' times and work, but not their prices or their places in time."""
    hardware = find_hardware(run.info.device) if run.info.device else None
    is_measured = run.is_measured and any(op.measured_time_ns for op in run.details.ops)
    ops = [
        OpDetail(
            op.name,
            short_kernel_name(op.name, _LONGEST_LABEL),
            op.kind or OpKind.OTHER,
            _layer(op.scope),
            op.scope,
            op.source_line,
            op.occurrences,
            op.time_ns(is_measured),
            op.flops,
            op.hbm_bytes,
        )
        for op in run.details.ops
    ]
    return RunDetail(hardware.describe() if hardware else None, ops)


@lru_cache(maxsize=1 << 12)
def _layer(scope: str | None) -> tuple[str, ...]:
    names = plain_names(layer_of(scope).split("/"))
    return tuple(shortened(name, _LONGEST_SCOPE) for name, _ in groupby(names))


def _op(case: Case, op: Op, charges: Sequence[Charge]) -> OpDetail:
    time_ns, is_known = case.op_times_ns.get(op), op.is_fully_costed
    costs_ns: dict[str, float] = defaultdict(float)
    for charge in charges:
        cause = case.rule(charge.candidate).cause
        if charge.time_ns > 0 and cause != NO_CAUSE and not case.is_within_limit(charge.candidate):
            costs_ns[cause] += charge.time_ns
    attainable_ns = case.attainable_ns.get(op) if is_known else None
    if time_ns is not None and (costs_ns or attainable_ns is not None):
        left_ns = max(time_ns - sum(costs_ns.values()), 0)
        attainable_ns = left_ns if attainable_ns is None else min(attainable_ns, left_ns)
    notable = [cause for cause, ns in costs_ns.items() if ns >= _NOTABLE_SHARE * (time_ns or 0)]
    # Outside XLA, a scope does not end with the op's own name.
    scope = op.scope if case.program.is_xla else op.scope and op.scope + "/op"
    return OpDetail(
        op.name,
        op.label,
        op.kind,
        _layer(scope),
        op.scope,
        op.source_line,
        op.runs,
        time_ns,
        (op.mxu_flops or op.vpu_flops) if is_known else None,
        op.hbm_bytes if is_known else None,
        _ideal_ns(case, op),
        attainable_ns,
        dict(costs_ns),
        max(notable, key=costs_ns.__getitem__, default=None),
    )


def _ideal_ns(case: Case, op: Op) -> float | None:
    if not (hardware := case.hardware) or not op.is_fully_costed or op not in case.attainable_ns:
        return None
    matmuls_ns = sum(dot_time_ns(dot, hardware) for dot in op.dots)
    return max(matmuls_ns, hardware.vpu_time_ns(op.vpu_flops) or 0, load_of(op, hardware).hbm_ns)


def _finding(
    case: Case,
    folded: Sequence[CandidateFinding],
    source_line: str | None,
    of_op: dict[Op | None, list[Charge]],
    positions: dict[Op, int],
) -> FindingDetail:
    """A line's share is of the finding's cost, or with no cost of its ops' time."""
    candidates = set(folded)
    ops = list(dict.fromkeys(op for each in folded for op in each.ops if op in positions))
    costs_ns = [sum(c.time_ns for c in of_op[op] if c.candidate in candidates) for op in ops]
    times_ns = [case.op_times_ns.get(op, 0) for op in ops]
    weights = next((each for each in (costs_ns, times_ns) if any(each)), [1.0] * len(ops))
    whole, lines = sum(weights), dict[str | None, SourceLine]()
    for op, weight in zip(ops, weights, strict=True):
        line = lines.setdefault(op.source_line, SourceLine(op.source_line, 0, 0))
        line.share, line.ops = line.share + weight / whole, line.ops + 1
    if not any(lines):
        lines = {source_line: SourceLine(source_line, 1, len(ops))} if source_line else {}
    return FindingDetail(
        [positions[op] for op in ops],
        sorted(lines.values(), key=lambda line: -line.share),
        ops_ns=sum(times_ns),
        own_ns=sum(
            charge.time_ns
            for charge in case.charges
            if charge.candidate in candidates and not case.is_within_limit(charge.candidate)
        ),
    )
