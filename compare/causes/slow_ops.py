"""In a whole model: measured ops that fall further short of their roofline than healthy ones do."""

from collections.abc import Iterator

from ...model import Hardware
from ..case import CandidateFinding, Case, Facts, compiled, measured, modelled
from ..op_cost import load_of
from ..sources import Op


def healthy_times_ns(case: Case, hardware: Hardware, *, device_assumed: bool) -> dict[Op, float]:
    """What each op of known cost would take if nothing were wrong with it."""
    limits, slack = case.rules["slow-op"].thresholds, hardware.estimator_slack
    mxu, hbm = (slack.mxu, slack.hbm) if slack else (limits["default_slack"],) * 2
    ops = [op for op in case.op_times_ns if op.kind.computes and op.cost_known and op.exact]
    loads = {op: load_of(op, hardware) for op in ops}
    healthy = {
        op: max(mxu * load.mxu_ns, mxu * load.vpu_ns, hbm * load.hbm_ns)
        for op, load in loads.items()
    }
    if not device_assumed:
        return healthy
    # The peaks may be another chip's, so only what this program's best matmul shows is asked for.
    longest_ns = max(healthy.values(), default=0)
    large = (op for op in ops if op.dots and healthy[op] > longest_ns / 10)
    best = min((case.op_times_ns[op] / healthy[op] for op in large), default=None)
    return {} if best is None else {op: ns * max(best, 1) for op, ns in healthy.items()}


def slow_ops(
    case: Case, hardware: Hardware, healthy_ns: dict[Op, float]
) -> Iterator[CandidateFinding]:
    for op, expected_ns in healthy_ns.items():
        load, time_ns = load_of(op, hardware), case.op_times_ns[op]
        if not expected_ns or time_ns <= expected_ns:
            continue
        facts: Facts = {
            "time": case.time_of(op),
            "roofline": modelled(max(load), "ns"),
            "healthy": modelled(expected_ns, "ns"),
            "efficiency_pct": measured(round(100 * max(load) / time_ns), "%"),
            "over_healthy": measured(time_ns / expected_ns, "ratio"),
            "flops": compiled(op.mxu_flops + op.vpu_flops, "flops"),
            "moved": compiled(op.hbm_bytes, "bytes"),
            "operands": ", ".join(buffer.array.label for buffer in op.inputs[:2]),
        }
        rule = "slow-matmul" if op.dots and load.binding == 0 else "slow-op"
        fix = "slow-op.fix-kernel" if op.is_users_kernel else None
        yield CandidateFinding(
            rule,
            [op],
            facts,
            confidence="medium",
            fix=fix,
            saves_ns=time_ns - expected_ns,
            from_counter=True,
        )
