"""Takes runs out of a store."""

import json
from collections import Counter as Tally
from collections import defaultdict
from functools import cache, partial

from ...basics.errors import InputError
from ...model import find_hardware
from ...results import Finding
from ...results.nightly import RunInfo
from ...store import Row, Store
from ...store.references import folder_of
from .. import analyze
from ..run_summary import RunSummary
from .runs import Counter, Details, IdleSpan, KernelTotal, OpCost, Outline, Run, StepGroup

_RUNS = """
    SELECT h.*, r.* EXCLUDE (
            run_id, name, commit, run_at, path, status, error, device, time_ns, ideal_time_ns,
            period_ns, analysis_version, content_id, warnings
        ),
        coalesce(r.content_id, r.run_id) AS content_id, r.content_id IS NULL AS is_from_format_1,
        d.chip, d.platform, x.run_id IS NOT NULL AS is_export,
        e.devices, e.inferred, s.marked, o.outline
    FROM history h JOIN _stored.runs r USING (run_id)
    LEFT JOIN (SELECT DISTINCT run_id FROM _stored.exports) x USING (run_id)
    LEFT JOIN (
        SELECT run_id, min(chip) AS chip, max(platform) AS platform
        FROM _stored.devices GROUP BY ALL
    ) d USING (run_id)
    LEFT JOIN (
        SELECT run_id, count(DISTINCT (host, device)) AS devices, bool_or(inferred) AS inferred
        FROM _stored.executions GROUP BY ALL
    ) e USING (run_id)
    LEFT JOIN (
        SELECT run_id, bool_or(marked) AS marked FROM _stored.step_times GROUP BY ALL
    ) s USING (run_id)
    LEFT JOIN (
        SELECT run_id, [
            count(nullif(measured_time_ns, 0)), sum(occurrences), sum(flops), sum(hbm_bytes)
        ] AS outline
        FROM _stored.op_costs GROUP BY ALL
    ) o USING (run_id)
    ORDER BY h.run_at, r.stored_at, h.number
"""
_IDLE_SPANS = """
    SELECT name, min(activity) AS activity, min(source_line) AS source_line, sum(idle_ns) / (
        SELECT count(DISTINCT (host, device)) FROM _stored.idle_spans WHERE run_id = $1
    ) AS idle_ns
    FROM _stored.idle_spans WHERE run_id = $1 GROUP BY name ORDER BY name
"""
_COUNTERS = """
    SELECT op, name, min(unit) AS unit,
        avg(if(unit IN ('%', 'ratio'), value, value / coalesce(nullif(executions, 0), 1))) AS value
    FROM _stored.counters
    WHERE run_id = ? AND value IS NOT NULL AND (op IS NOT NULL OR device IS NULL) GROUP BY op, name
"""
# Neither depends on how kernels are put into ops, or on how a capture is divided into steps.
_KERNEL_TOTALS = """
    WITH on_streams AS (
        SELECT name, sum(events) AS launches, sum(total_time_ns) AS time_ns FROM _stored.event_kinds
        WHERE run_id = $1 AND plane LIKE '/device:GPU%' AND line LIKE 'Stream%' GROUP BY ALL
    )
    FROM on_streams UNION ALL
    SELECT name, sum(occurrences), sum(self_time_ns) FROM _stored.ops
    WHERE run_id = $1 AND NOT EXISTS (FROM on_streams) GROUP BY ALL
"""
_START_GAPS = """
    SELECT lead(start_ns) OVER (ORDER BY start_ns) - start_ns AS gap_ns FROM (
        FROM _stored.executions
        WHERE run_id = $1 AND counted AND coalesce(ends_with($2, '(' || program_id || ')'), true)
        QUALIFY dense_rank() OVER (ORDER BY host, device) = 1
    ) QUALIFY gap_ns > 0 ORDER BY start_ns LIMIT 1000
"""
_AS_STORED = (
    *("stored_at", "content_id", "input_shapes", "step_shapes", "module", "platform"),
    *("compiled_time_ns", "compiled_hbm_bytes", "measured_hbm_bytes"),
)


def load_runs(store: Store) -> list[Run]:
    """Oldest first. The store must stay open while their details are used."""
    rows = store.query(_RUNS).rows()
    folders = Tally((row["name"], folder_of(row)) for row in rows)
    runs: list[Run] = []
    chips: dict[str | None, str | None] = {None: None}
    for row in rows:
        if (chip := row["chip"]) not in chips:
            chips[chip] = hardware.name if (hardware := find_hardware(chip)) else chip
        row["run_at"] = row["run_at"].isoformat(timespec="seconds") + "Z"
        row["folder"] = folder_of(row) if folders[row["name"], folder_of(row)] == 1 else None
        is_of_steps = row["is_export"] or row["platform"] == "gpu"
        runs.append(
            Run(
                RunInfo.model_validate(row),
                partial(_load_details, store, row),
                place=len(runs),
                samples_ns=row["samples_ns"] or (),
                period_samples_ns=row["period_samples_ns"] or (),
                chip=chips[chip],
                partial=bool(row["partial"]),
                time_is_partial=bool(row["time_is_partial"]),
                devices=row["devices"] or 0,
                has_marked_steps=bool(row["marked"]) if is_of_steps else not row["inferred"],
                stored_outline=Outline(*(round(total or 0) for total in row["outline"] or [0] * 4)),
                load_kernel_totals=partial(_kernel_totals, store, row["run_id"]),
                load_start_gaps_ns=partial(_start_gaps_ns, store, row),
                recompute_ops=cache(partial(_recomputed_ops, store, row)),
                **{key: row[key] for key in _AS_STORED},
            )
        )
    return runs


def _load_details(store: Store, run: Row) -> Details:
    def rows(table: str, order: str) -> list[Row]:
        statement = f"SELECT * EXCLUDE (run_id) FROM _stored.{table} WHERE run_id = ?"
        return store.rows(f"{statement} ORDER BY {order}", run["run_id"])

    ledgers: dict[int, dict[str, float]] = defaultdict(dict)
    for line in rows("step_ledger", "group_id, cause"):
        ledgers[line["group_id"]][line["cause"]] = line["time_ns"] or 0
    ops = [OpCost(**op) for op in rows("op_costs", "name")]
    return Details(
        ops=_recomputed_ops(store, run) if run["is_from_format_1"] else ops,
        ledger={line["cause"]: line["time_ns"] or 0 for line in rows("ledger", "position")},
        findings=[
            Finding.model_validate(
                {key: value for key, value in row.items() if value is not None}
                | {"action": json.loads(row["action"] or "{}")}
            )
            for row in rows("findings", "rank")
        ],
        groups=[
            StepGroup(
                row["steps"],
                row["measured_hbm_bytes"] or row["compiled_hbm_bytes"],
                ledgers[row["group_id"]],
            )
            for row in rows("raw_groups", "group_id")
        ],
        idle=[IdleSpan(**row) for row in store.rows(_IDLE_SPANS, run["run_id"])],
        counters={
            Counter(row["op"], row["name"], row["unit"]): row["value"]
            for row in store.rows(_COUNTERS, run["run_id"])
        },
    )


def _kernel_totals(store: Store, run_id: str) -> dict[str, KernelTotal]:
    rows = store.rows(_KERNEL_TOTALS, run_id)
    return {row["name"]: KernelTotal(row["launches"], row["time_ns"] or 0) for row in rows}


def _start_gaps_ns(store: Store, run: Row) -> list[float]:
    return [row["gap_ns"] for row in store.rows(_START_GAPS, run["run_id"], run["module"])]


def _recomputed_ops(store: Store, run: Row) -> list[OpCost]:
    """Every format keeps all that they are made from. Format 1 kept no op_costs."""
    hardware = find_hardware(run["device"]) if run["device"] else None
    try:
        analysis = analyze(store, run["run_id"], hardware=hardware, module=run["module"])
    except InputError:
        return []
    return [OpCost(**op) for op in RunSummary(store, analysis).op_costs()]
