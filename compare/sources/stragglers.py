"""The device or host that the others wait for. Only durations are compared, never clocks."""

from statistics import median

from ...results.comm import Straggler
from ...store import Row, Store
from ..rules import Rules

_DEVICES = """
    WITH waits AS (
        SELECT unnest([op, done_op]) AS name FROM _stored.collectives
        WHERE run_id = $1 AND program_id = $2
    ), work AS (
        SELECT host, device, sum(self_time_per_execution_ns) AS work_ns
        FROM _stored.ops ANTI JOIN waits USING (name)
        WHERE run_id = $1 AND program_id = $2 GROUP BY ALL
    ), timed AS (
        SELECT host, device, any_value(module) AS module, median(duration_ns) AS time_ns,
            count(*) AS executions
        FROM _stored.executions WHERE run_id = $1 AND program_id = $2 AND counted GROUP BY ALL
    )
    SELECT *, time_ns - coalesce(work_ns, 0) AS wait_ns
    FROM timed LEFT JOIN work USING (host, device)
    WHERE EXISTS (FROM waits) ORDER BY wait_ns, host, device
"""


def find_straggler(store: Store, run_id: str, program_id: str, rules: Rules) -> Straggler | None:
    """The last device to reach a collective is the one that waits least in it."""
    devices = store.rows(_DEVICES, run_id, program_id)
    if len(devices) < 2:
        return None
    first = devices[0]
    on_host = [device for device in devices if device["host"] == first["host"]]
    for behind in (on_host, [first]):
        others = [device for device in devices if device not in behind]
        if others and (found := _judged(behind, others, rules)):
            return found
    return None


def _judged(behind: list[Row], others: list[Row], rules: Rules) -> Straggler | None:
    def middle(devices: list[Row], key: str) -> float:
        return median(device[key] or 0 for device in devices)

    last = behind[-1]
    lead_ns = middle(others, "wait_ns") - last["wait_ns"]
    share_pct = 100 * lead_ns / (middle(others, "time_ns") or 1)
    if not rules["straggler"].holds({"share_pct": share_pct, "lead_ns": lead_ns}):
        return None
    extra_ns = middle(behind, "work_ns") - middle(others, "work_ns")
    return Straggler(
        module=last["module"],
        host=last["host"],
        device=None if len(behind) > 1 else last["device"],
        reason="compute" if extra_ns >= lead_ns / 2 else "late",
        lead_ns=lead_ns,
        share_pct=share_pct,
        extra_compute_ns=extra_ns,
        executions=last["executions"],
    )
