"""Writes an analysis into the store, beside the profile that it is of."""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime

from ..basics.errors import InputError
from ..model import Steps
from ..model.flops import MAX_FLOPS
from ..results import Analysis
from ..store import Store
from .run_summary import RunSummary

ANALYSIS_VERSION = 2
"""Raise it with a release that gives the same files other figures. `nightly/versions.py` says how
the runs of an earlier version are then compared."""


@dataclass
class Stamp:
    """Where a run stands in a history."""

    name: str | None = None
    commit: str | None = None
    time: datetime | None = None
    """In UTC. None is the moment at which it is stored."""
    labels: dict[str, str] = field(default_factory=dict[str, str])
    content_id: str | None = None


def save_analysis(
    store: Store, analysis: Analysis, steps: Steps | None, path: str, stamp: Stamp | None = None
) -> None:
    amounts = (analysis.theory, analysis.compiled)
    if any(max(cost.flops or 0, cost.hbm_bytes or 0) > MAX_FLOPS for cost in amounts):
        raise InputError(
            f"{path}: its FLOPs or bytes add up to over the store's limit of {MAX_FLOPS:.1e}"
        )
    stamp, summary = stamp or Stamp(), RunSummary(store, analysis)
    now = datetime.now(UTC).replace(tzinfo=None)
    theory, compiled, measured = analysis.theory, analysis.compiled, analysis.measured
    own = {"name", "capture", "status", "error", "partial", "module", "device", "device_assumed"}
    own |= {"time_ns", "time_source", "time_is_partial", "warnings"}
    run = analysis.model_dump(include=own) | {
        "analysis_version": ANALYSIS_VERSION,
        "path": path,
        "stored_at": now,
        "run_at": stamp.time or now,
        "commit": stamp.commit,
        "content_id": stamp.content_id or analysis.run_id,
        "events_pruned": False,
        **summary.run_columns(steps),
        "timing": measured.timing,
        "ideal_time_ns": analysis.ideal_ns,
        "theory_flops": theory.flops,
        "theory_hbm_bytes": theory.hbm_bytes,
        "theory_min_hbm_bytes": theory.min_hbm_bytes,
        "compiled_flops": compiled.flops,
        "compiled_hbm_bytes": compiled.hbm_bytes,
        "compiled_time_ns": compiled.time_ns,
        "measured_time_ns": measured.time_ns,
        "period_ns": measured.period_ns,
        "measured_hbm_bytes": measured.hbm_bytes,
        **measured.model_dump(include={"mxu_utilization_pct", "vector_spills", "vector_fills"}),
    }
    needs = {"flops", "mxu_flops", "hbm_bytes", "min_hbm_bytes", "time_ns", "min_time_ns", "bound"}
    given = steps.steps if steps else []
    tables = {
        "runs": [run],
        "labels": [{"key": key, "value": value} for key, value in stamp.labels.items()],
        "op_costs": summary.op_costs(),
        "steps": [
            {
                "position": at,
                "name": step.name,
                "op_type": given[at].op_type,
                "group_id": step.group,
            }
            | step.theory.model_dump(include=needs)
            for at, step in enumerate(analysis.steps)
        ],
        "matches": [
            {"step": s.name, "op": op, "method": s.match_method, "confidence": s.match_confidence}
            for s in analysis.steps
            for op in s.ops
        ],
        "raw_groups": [
            {
                "group_id": at,
                "steps": group.steps,
                "ops": group.ops,
                "compiled_flops": group.compiled.flops,
                "compiled_hbm_bytes": group.compiled.hbm_bytes,
                "compiled_time_ns": group.compiled.time_ns,
                "measured_hbm_bytes": group.measured.hbm_bytes,
                "measured_time_ns": group.measured.time_ns,
            }
            for at, group in enumerate(analysis.groups)
        ],
        "ledger": [{"position": at} | line.model_dump() for at, line in enumerate(analysis.ledger)],
        "step_ledger": [
            {"group_id": at, "steps": group.steps} | line.model_dump()
            for at, group in enumerate(analysis.groups)
            for line in group.ledger
        ],
        "findings": [
            {"rank": rank} | finding.model_dump() | {"action": json.dumps(finding.action)}
            for rank, finding in enumerate(analysis.findings, start=1)
        ],
    }
    for table, rows in tables.items():
        store.insert(table, rows, run_id=analysis.run_id)
