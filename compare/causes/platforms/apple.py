"""What shows only in the order of an Apple GPU's work."""

from collections.abc import Iterator
from itertools import groupby

from ...case import CandidateFinding
from ..formulas import candidate_of
from ..metering import MeteredRun, Metrics

_SWITCHES = """
    WITH spans AS (
        SELECT t.program_id, l.start_ns, l.start_ns + l.duration_ns AS end_ns
        FROM _stored.launches l JOIN _stored.tasks t USING (run_id, task_id) WHERE run_id = $1
    ), gaps AS (
        SELECT program_id, lag(program_id) OVER by_time AS before,
            start_ns - max(end_ns) OVER (
                by_time ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
            ) AS gap_ns
        FROM spans WINDOW by_time AS (ORDER BY start_ns)
    )
    SELECT count(*) AS switches, sum(gap_ns) AS switching_ns,
        mode(if(program_id = $2, before, program_id)) AS other,
        (SELECT sum(end_ns - start_ns) FROM spans WHERE program_id = $2) AS own_ns
    FROM gaps WHERE (program_id = $2) != (before = $2) AND gap_ns BETWEEN $3 AND $4
"""
_DRIFTS = """
    WITH ordered AS (
        SELECT task_id, duration_ns, ntile(3) OVER by_time AS third,
            row_number() OVER by_time AS turn,
            rank() OVER (PARTITION BY task_id ORDER BY duration_ns) AS rank
        FROM _stored.launches WHERE run_id = ?
        WINDOW by_time AS (PARTITION BY task_id ORDER BY start_ns)
    )
    SELECT task_id, count(*) AS samples, median(duration_ns) FILTER (third = 1) AS early_ns,
        median(duration_ns) FILTER (third = 3) AS late_ns, nullif(corr(turn, rank), 'nan') AS trend
    FROM ordered GROUP BY task_id
"""


def detect(run: MeteredRun) -> Iterator[CandidateFinding]:
    yield from _context_switches(run)
    yield from _slowing(run)
    yield from _memory_bound_chains(run)


def _context_switches(run: MeteredRun) -> Iterator[CandidateFinding]:
    rule = run.rules["context-switches"]
    limits = rule.thresholds["min_gap_ns"], rule.thresholds["max_gap_ns"]
    (switches,) = run.store.rows(_SWITCHES, run.run_id, run.program_id, *limits)
    other, own_ns = switches.pop("other"), switches.pop("own_ns")
    if rule.holds(switches) and own_ns and run.time_ns:
        found = candidate_of(rule, Metrics(run.metrics.table, switches), [], switches)
        found.facts["other"], found.saves_ns = (
            other,
            switches["switching_ns"] / own_ns * run.time_ns,
        )
        yield found


def _slowing(run: MeteredRun) -> Iterator[CandidateFinding]:
    rule, kernels = run.rules["thermal-throttling"], {k.task_id: k for k in run.kernels}
    for drift in run.store.rows(_DRIFTS, run.run_id):
        if (kernel := kernels.get(drift.pop("task_id"))) and kernel.time_ns and rule.holds(drift):
            found = candidate_of(rule, Metrics(run.metrics.table, drift), [kernel])
            found.saves_ns = kernel.time_ns * max(
                1 - drift["early_ns"] / (kernel.get("launch_ns") or 1), 0
            )
            found.share = (kernel.share or 0) * (1 - drift["early_ns"] / drift["late_ns"])
            yield found


def _memory_bound_chains(run: MeteredRun) -> Iterator[CandidateFinding]:
    rule = run.rules["memory-bound-chain"]
    in_order = sorted(run.kernels, key=lambda kernel: kernel.task_id)
    for is_bound, members in groupby(in_order, lambda kernel: bool(kernel.get("memory_on_top"))):
        chain = list(members)
        if is_bound and rule.holds(length := {"chain_length": float(len(chain))}):
            found = candidate_of(rule, Metrics(run.metrics.table, {**length}), chain)
            found.facts["last"] = chain[-1].name
            found.share = sum(1 / len(in_order) if k.share is None else k.share for k in chain)
            yield found
