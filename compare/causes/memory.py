"""A static HBM peak that is too high, or that holds what it need not. These cost no time."""

from ...basics.shapes import HBM, VMEM
from ...model import Hardware
from ...store import Row, Store
from ..case import CandidateFinding, Case, Facts, Figure, compiled

_PEAK = """
    WITH sized AS (
        SELECT size_bytes, count(*) FILTER (role = 'parameter') AS arguments,
            count(*) FILTER (role = 'output') AS outputs
        FROM _stored.peak_buffers
        WHERE run_id = $1 AND module_id = $2 AND memory_space = 0 AND NOT donated
        GROUP BY size_bytes
    )
    SELECT *,
        (SELECT sum(size_bytes * least(arguments, outputs))::DOUBLE FROM sized) AS undonated_bytes
    FROM _stored.memory_peaks WHERE run_id = $1 AND module_id = $2 AND memory_space = 0
"""


def capacity_bytes(hardware: Hardware | None, space: int = HBM) -> float | None:
    if hardware and space == HBM and (size_bytes := hardware.per_chip.hbm_bytes):
        return size_bytes * hardware.cores_per_device / hardware.cores_per_chip
    return hardware.per_core.vmem_bytes if hardware and space == VMEM else None


def hbm_peak(store: Store, run_id: str, module_id: int | None) -> Row:
    """Empty with no buffer assignment."""
    return next(iter(store.rows(_PEAK, run_id, module_id)), {})


def memory_candidates(case: Case, peak: Row) -> list[CandidateFinding]:
    capacity, peak_bytes = capacity_bytes(case.hardware), peak.get("peak_bytes")
    if not capacity or not peak_bytes:
        return []

    def percent(part_bytes: float, whole_bytes: float) -> Figure:
        return compiled(round(100 * part_bytes / whole_bytes, 1), "%")

    facts: Facts = {
        "peak": compiled(peak_bytes, "bytes"),
        "total": compiled(peak["total_bytes"], "bytes"),
        "capacity": compiled(capacity, "bytes"),
        "used_pct": percent(peak["total_bytes"], capacity),
    }
    found = [CandidateFinding("hbm-nearly-full", [], facts)]
    wasted = {
        "undonated-arguments": peak["undonated_bytes"] or 0,
        "padded-peak": peak_bytes - peak["unpadded_peak_bytes"],
    }
    for rule, size_bytes in wasted.items() if case.is_whole_model else ():
        sizes: Facts = {
            "size": compiled(size_bytes, "bytes"),
            "share_pct": percent(size_bytes, peak_bytes),
        }
        found.append(CandidateFinding(rule, [], facts | sizes))
    return list(filter(case.holds, found))
