"""What was measured of one program: from its timeline, or from eval_result.json."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from statistics import median
from typing import TYPE_CHECKING

from ...basics.units import format_time
from ...results import MeasuredCost
from ...store import Row, Store
from ...texts import first_few, text
from .program import Op

if TYPE_CHECKING:
    from ...results.comm import Straggler

Places = Collection[tuple[str, str]] | None
"""The hosts and devices to choose from; None for all."""

_NOTABLE_SPREAD = 1.1
_NOISY_SPREAD = 1.5
_CLOCKS_DIFFER = 2
"""An op is timed by the device's clock, and an execution may be by the host's."""

_MEDIANS = """
    SELECT host, device, median(coalesce(active_ns, duration_ns)) FILTER (counted) AS time_ns,
        count(*) FILTER (counted) AS executions, bool_or(inferred) AS inferred,
        sum(duration_ns) AS total_ns
    FROM _stored.executions WHERE run_id = ? AND program_id = ?
    GROUP BY ALL HAVING executions > 0 ORDER BY time_ns, host, device
"""
_STEP_MEDIANS = """
    SELECT host, device, median(active_ns) AS time_ns, count(*) AS executions,
        bool_or(marked) AS marked, median(period_ns) AS period_ns,
        -- Where events were dropped, lost time is not idle time.
        if(bool_or(dropped_events), NULL, coalesce(median(idle_ns + gap_ns), median(idle_ns)))
            AS idle_ns
    FROM _stored.step_times
    LEFT JOIN (SELECT run_id, host, dropped_events FROM _stored.timelines) USING (run_id, host)
    WHERE run_id = ? AND program_id = ? AND counted
    GROUP BY ALL ORDER BY time_ns, host, device
"""
_PERIODS = """
    WITH running AS (
        SELECT *, coalesce(active_ns, duration_ns) AS work_ns,
            sum(work_ns) OVER (ORDER BY start_ns ROWS UNBOUNDED PRECEDING) - work_ns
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
_OF_ANY = _OF_PROGRAM.replace("program_id = $2", "($2::VARCHAR IS NULL OR program_id = $2)")
_LAUNCHES = f"""
    WITH steps AS (FROM _stored.step_times {_OF_PROGRAM} AND counted), launches AS (
        SELECT x.program_id, s.step_id, count(*) AS launches, bool_or(x.inferred) AS inferred
        FROM (FROM _stored.executions WHERE run_id = $1 AND host = $3 AND device = $4) x
        ASOF JOIN steps s ON x.start_ns >= s.start_ns
        WHERE x.start_ns <= s.start_ns + s.duration_ns GROUP BY ALL
    )
    SELECT program_id, median(launches) AS launches, bool_or(inferred) AS inferred
    FROM launches GROUP BY program_id
"""
_IDLE_SPANS = """
    SELECT * EXCLUDE (run_id, host, device) FROM _stored.idle_spans
    WHERE run_id = ? AND host = ? AND device = ? ORDER BY idle_ns DESC, name
"""
_LAST_IS_CUT = f"""
    SELECT 1 FROM _stored.{{table}} {_OF_PROGRAM}
    HAVING NOT arg_max(counted, start_ns) AND arg_max(busy_ns, start_ns) > 0
"""


@dataclass
class Measurements:
    cost: MeasuredCost = field(default_factory=MeasuredCost)
    ops: dict[str, Row] = field(default_factory=dict[str, Row])
    """Rows of `ops`, by the op's name in the Program, with `measured_ns` and perhaps `runs`."""
    op_counters: dict[str, dict[str, float]] = field(default_factory=dict[str, dict[str, float]])
    """Per execution."""
    counters: dict[str, float] = field(default_factory=dict[str, float])
    """Of the whole run, as eval_result.json counts them."""
    idle_ns: float | None = None
    """From one step's start to the next one's."""
    idle_spans: list[Row] = field(default_factory=list[Row])
    """What the host does in that time, the longest first."""
    launches_per_step: float | None = None
    """How many programs the host launches."""
    executions_per_step: dict[str, float] = field(default_factory=dict[str, float])
    """By program id, where a whole step was measured."""
    inferred: bool = False
    """The profile marks no executions."""
    place: tuple[str, str] | None = None
    """The host and the device."""
    places: list[tuple[str, str]] = field(default_factory=list[tuple[str, str]])
    """Those that it was chosen from."""
    straggler: "Straggler | None" = None
    warnings: list[str] = field(default_factory=list[str])


def _among(devices: list[Row], places: Places) -> list[Row]:
    return [row for row in devices if places is None or (row["host"], row["device"]) in places]


def from_timeline(
    store: Store, run_id: str, program_id: str, places: Places = None
) -> Measurements:
    """One execution, on the device with the median time. Those that run together differ little."""
    devices = _among(store.rows(_MEDIANS, run_id, program_id), places)
    if not devices:
        return Measurements()
    shown = devices[len(devices) // 2]
    key = run_id, program_id, shown["host"], shown["device"]
    (gaps,) = store.rows(_PERIODS, *key)
    found = _of_device(devices, shown | gaps)
    found.launches_per_step, found.idle_spans = 1, _idle_spans(store, run_id, found)
    for row in _op_rows(store, run_id, shown, program_id):
        row["measured_ns"], runs = (
            row["self_time_per_execution_ns"],
            row["occurrences_per_execution"],
        )
        # The time in a step leaves out what other streams hide.
        if row["occurrences_per_step"] and row["time_per_step_ns"] is not None:
            row["measured_ns"] = row["time_per_step_ns"] / row["occurrences_per_step"] * (runs or 0)
        # On the CPU an op may be several events, so its occurrences are not its runs.
        if row["expression"] or "kernels" in row:
            row["runs"] = runs or 0
        found.ops[row["name"]] = row
    _add_op_counters(
        found, store.rows(f"FROM _stored.counters {_OF_PROGRAM} AND value IS NOT NULL", *key)
    )
    _doubt_impossible_ops(found, shown["total_ns"])
    found.warnings += _untied_warnings(store, run_id, found)
    if store.rows(_LAST_IS_CUT.format(table="executions"), *key):
        found.warnings.append(text("measuring.last-cut"))
    if shown["inferred"]:
        found.warnings.append(text("warning.executions-inferred"))
    return found


def from_steps(store: Store, run_id: str, program_id: str, places: Places = None) -> Measurements:
    """A GPU's typical step, of those that this program leads, with all the programs in it."""
    devices = _among(store.rows(_STEP_MEDIANS, run_id, program_id), places)
    if not devices:
        return Measurements()
    shown = devices[len(devices) // 2]
    key = run_id, program_id, shown["host"], shown["device"]
    launched = store.rows(_LAUNCHES, *key)
    shown["inferred"] = not shown["marked"] and any(row["inferred"] for row in launched)
    found = _of_device(devices, shown)
    rows = [row for row in _op_rows(store, run_id, shown, None) if row["occurrences_per_step"]]
    uses = Counter(row["name"] for row in rows)
    twins = Counter((row["module"], row["name"]) for row in rows)
    seen_launched = {row["program_id"] for row in launched if not row["inferred"]}
    for row in rows:
        row["measured_ns"], row["runs"] = row["time_per_step_ns"], row["occurrences_per_step"]
        row["launches_are_known"] = "kernels" in row and row["program_id"] in seen_launched
        name, module = row["name"], row["module"]
        if module and uses[name] > 1:
            name = (
                f"{module}({row['program_id']})/{name}"
                if twins[module, name] > 1
                else f"{module}/{name}"
            )
        found.ops[name] = row
    ran = {row["program_id"] for row in rows}
    found.executions_per_step = {
        r["program_id"]: r["launches"] for r in launched if r["program_id"] in ran
    }
    found.launches_per_step = sum(found.executions_per_step.values())
    found.idle_spans = _idle_spans(store, run_id, found)
    found.warnings += _untied_warnings(store, run_id, found)
    if store.rows(_LAST_IS_CUT.format(table="step_times"), *key):
        found.warnings.append(text("measuring.last-cut"))
    if found.inferred:
        found.warnings.append(text("warning.executions-inferred"))
    return found


def _of_device(devices: list[Row], shown: Row) -> Measurements:
    cost = MeasuredCost(
        time_ns=shown["time_ns"],
        timing="device",
        executions=shown["executions"],
        period_ns=shown["period_ns"],
    )
    place = shown["host"], shown["device"]
    found = Measurements(cost, idle_ns=shown["idle_ns"], inferred=shown["inferred"], place=place)
    found.places = [(row["host"], row["device"]) for row in devices]
    fastest, slowest = devices[0]["time_ns"], devices[-1]["time_ns"]
    if slowest > _NOTABLE_SPREAD * fastest:
        times = {"fastest": format_time(fastest), "slowest": format_time(slowest)}
        name = f"{shown['host'] or text('export.device')} {shown['device']}"
        found.warnings.append(text("warning.devices-differ", device=name, **times))
    if shown["executions"] == 1:
        found.warnings.append(text("warning.one-execution"))
    return found


def _idle_spans(store: Store, run_id: str, found: Measurements) -> list[Row]:
    return [] if found.idle_ns is None else store.rows(_IDLE_SPANS, run_id, *found.place or ())


def _op_rows(store: Store, run_id: str, shown: Row, program_id: str | None) -> list[Row]:
    """With `kernels`, where an op has any."""
    key = run_id, program_id, shown["host"], shown["device"]
    rows = {
        (op["program_id"], op["name"]): op
        for op in store.rows(f"FROM _stored.ops {_OF_ANY} ORDER BY name, program_id", *key)
    }
    for kernel in store.rows(
        f"FROM _stored.op_kernels {_OF_ANY} ORDER BY total_time_ns DESC, name", *key
    ):
        rows[kernel["program_id"], kernel["op"]].setdefault("kernels", []).append(kernel)
    return list(rows.values())


def _add_op_counters(found: Measurements, counters: list[Row]) -> None:
    totals: dict[str, float] = {}
    for counter in counters:
        name, value, op = counter["name"], counter["value"], found.ops.get(counter["op"], {})
        if "kernels" in op:  # they describe its launches, and go with those
            continue
        is_share = counter["unit"] == "%"
        found.op_counters.setdefault(counter["op"], {})[name] = (
            value if is_share else value / counter["executions"]
        )
        weight = (op.get("measured_ns") or 0) / (found.cost.time_ns or 1) if is_share else 1
        totals[name] = totals.get(name, 0) + value * weight
    _add_counters(found.cost, totals, found.cost.executions)


def _doubt_impossible_ops(found: Measurements, executions_ns: float) -> None:
    """A TPU runs one op at a time, so none takes longer than the executions that hold it."""
    named: list[str] = []
    for name, row in found.ops.items():
        is_of_a_tpu = row["device"].startswith("/device:TPU") and row["occurrences_per_execution"]
        if is_of_a_tpu and row["self_time_ns"] > _CLOCKS_DIFFER * executions_ns:
            named.append(f"{name} ({format_time(row['self_time_ns'])})")
            if (row["measured_ns"] or 0) > (found.cost.time_ns or 0):
                row["measured_ns"] = None
    if named:
        found.warnings.append(text("measuring.impossible-events", events=first_few(named, 3)))


def _untied_warnings(store: Store, run_id: str, found: Measurements) -> list[str]:
    graphs = {
        name: row
        for name, row in found.ops.items()
        if "kernels" in row and row["name"].startswith("command_buffer")
    }
    share = sum(row["measured_ns"] for row in graphs.values()) / (found.cost.time_ns or 1)
    if not share:
        return []
    modules = store.rows("SELECT program_id FROM _stored.hlo_modules WHERE run_id = ?", run_id)
    has_hlo = {row["program_id"] for row in graphs.values()} & {m["program_id"] for m in modules}
    key = "measuring.untied" if has_hlo else "measuring.untied-no-hlo"
    return [text(key, share=f"{100 * share:.3g} %", names=first_few(list(graphs), 3))]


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
