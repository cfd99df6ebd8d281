"""What was measured of one program: from its timeline, or from eval_result.json."""

from dataclasses import dataclass, field
from statistics import median

from ...basics.units import format_time
from ...results import MeasuredCost
from ...store import Row, Store
from ...texts import text
from .program import Op

_NOTABLE_SPREAD = 1.1
_NOISY_SPREAD = 1.5

_MEDIANS = """
    SELECT host, device, median(duration_ns) AS time_ns, count(*) AS executions,
        bool_or(inferred) AS inferred
    FROM _stored.executions WHERE run_id = ? AND program_id = ? AND counted
    GROUP BY ALL ORDER BY time_ns, host, device
"""
_PERIODS = """
    WITH running AS (
        SELECT *, sum(duration_ns) OVER (ORDER BY start_ns ROWS UNBOUNDED PRECEDING) - duration_ns
            AS busy_before_ns
        FROM _stored.executions WHERE run_id = $1 AND host = $3 AND device = $4
    ), gaps AS (
        SELECT lead(start_ns) OVER by_time - start_ns AS period_ns,
            period_ns - (lead(busy_before_ns) OVER by_time - busy_before_ns) AS idle_ns
        FROM running WHERE program_id = $2 AND counted WINDOW by_time AS (ORDER BY start_ns)
    )
    SELECT median(period_ns) AS period_ns,
        -- Where events were dropped, lost time is not idle time.
        median(greatest(idle_ns, 0)) FILTER (
            NOT EXISTS (FROM _stored.timelines WHERE run_id = $1 AND host = $3 AND dropped_events)
        ) AS idle_ns
    FROM gaps WHERE period_ns IS NOT NULL
"""
_OF_PROGRAM = "WHERE run_id = $1 AND program_id = $2 AND host = $3 AND device = $4"


@dataclass
class Measurements:
    cost: MeasuredCost = field(default_factory=MeasuredCost)
    ops: dict[str, Row] = field(default_factory=dict[str, Row])
    op_counters: dict[str, dict[str, float]] = field(default_factory=dict[str, dict[str, float]])
    """Per execution."""
    counters: dict[str, float] = field(default_factory=dict[str, float])
    """Of the whole run, as eval_result.json counts them."""
    idle_ns: float | None = None
    inferred: bool = False
    """The profile marks no executions."""
    place: tuple[str, str] | None = None
    """The host and the device."""
    warnings: list[str] = field(default_factory=list[str])


def from_timeline(store: Store, run_id: str, program_id: str) -> Measurements:
    """Of the device with the median time. Devices that run one program together differ little."""
    devices = store.rows(_MEDIANS, run_id, program_id)
    if not devices:
        return Measurements()
    shown = devices[len(devices) // 2]
    key = run_id, program_id, shown["host"], shown["device"]
    (gaps,) = store.rows(_PERIODS, *key)
    found = Measurements(
        MeasuredCost(
            time_ns=shown["time_ns"],
            timing="device",
            executions=shown["executions"],
            period_ns=gaps["period_ns"],
        ),
        {
            op["name"]: op
            for op in store.rows(f"FROM _stored.ops {_OF_PROGRAM} ORDER BY name", *key)
        },
        idle_ns=gaps["idle_ns"],
        inferred=shown["inferred"],
        place=(shown["host"], shown["device"]),
    )
    totals: dict[str, float] = {}
    for counter in store.rows(f"FROM _stored.counters {_OF_PROGRAM} AND value IS NOT NULL", *key):
        name, value = counter["name"], counter["value"]
        is_share = counter["unit"] == "%"
        found.op_counters.setdefault(counter["op"], {})[name] = (
            value if is_share else value / counter["executions"]
        )
        op_time_ns = found.ops.get(counter["op"], {}).get("self_time_per_execution_ns") or 0
        weight = op_time_ns / (shown["time_ns"] or 1) if is_share else 1
        totals[name] = totals.get(name, 0) + value * weight
    _add_counters(found.cost, totals, shown["executions"])

    fastest, slowest = devices[0]["time_ns"], devices[-1]["time_ns"]
    if slowest > _NOTABLE_SPREAD * fastest:
        times = {"fastest": format_time(fastest), "slowest": format_time(slowest)}
        name = f"{shown['host'] or text('export.device')} {shown['device']}"
        found.warnings.append(text("warning.devices-differ", device=name, **times))
    if shown["inferred"]:
        found.warnings.append(text("warning.executions-inferred"))
    if shown["executions"] == 1:
        found.warnings.append(text("warning.one-execution"))
    return found


def of_ops(whole: Measurements, ops: list[Op]) -> Measurements:
    """Of a part of the program, whose time is that of its ops."""
    if whole.cost.time_ns is None:
        return whole
    time_ns = sum(op.measured_ns or 0 for op in ops)
    cost = MeasuredCost(time_ns=time_ns, timing="device", executions=whole.cost.executions)
    return Measurements(cost, whole.ops, place=whole.place, warnings=whole.warnings)


def from_evaluation(store: Store, run_id: str, evaluation: Row) -> Measurements:
    samples_ns: list[float] = evaluation["samples_ns"] or []
    time_ns = evaluation["time_ns"] or (median(samples_ns) if samples_ns else None)
    rows = store.rows("FROM _stored.counters WHERE run_id = ? AND device IS NULL", run_id)
    found = Measurements(
        MeasuredCost(
            time_ns=time_ns, timing=evaluation["timing"], executions=len(samples_ns) or None
        ),
        counters={row["name"]: row["value"] for row in rows},
    )
    executions = next(
        (row["executions"] for row in rows if row["unit"] in ("spills", "fills")), None
    )
    _add_counters(found.cost, found.counters, executions)
    if evaluation["timing"] == "host":
        found.warnings.append(text("warning.host-time"))
    if samples_ns and max(samples_ns) > _NOISY_SPREAD * min(samples_ns):
        times = {"fastest": format_time(min(samples_ns)), "slowest": format_time(max(samples_ns))}
        found.warnings.append(text("warning.noisy", **times))
    return found


def combined(timeline: Measurements, evaluation: Measurements) -> Measurements:
    """The timeline's figures come first. eval_result.json fills in the counters that it lacks."""
    if timeline.cost.time_ns is None:
        return evaluation
    if not timeline.op_counters:
        timeline.counters = evaluation.counters
        _add_counters(timeline.cost, evaluation.counters, evaluation.cost.counted_executions)
    return timeline


def _add_counters(cost: MeasuredCost, counters: dict[str, float], executions: int | None) -> None:
    def whole(name: str) -> int | None:
        return round(counters[name]) if name in counters else None

    cost.mxu_utilization_pct, cost.hbm_bytes = counters.get("MXU"), whole("HBM traffic")
    cost.vector_spills, cost.vector_fills = whole("Vector Spills"), whole("Vector Fills")
    if executions and (cost.vector_spills, cost.vector_fills) != (None, None):
        cost.counted_executions = executions
        cost.vector_spills_per_execution, cost.vector_fills_per_execution = (
            None if count is None else count / executions
            for count in (cost.vector_spills, cost.vector_fills)
        )
