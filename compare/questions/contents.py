"""What is in a profile, and what its capture lacks."""

from collections.abc import Iterator

from ...results.contents import HealthCheck, InspectReport
from ...texts import first_few, text
from .run_selection import RunSelection
from .steps import Steps

_KIND_OF_PLANE = r"regexp_replace(plane, '([:\s])\d+', '\1*', 'g')"
_QUERIES = {
    "files": "FROM _stored.sources WHERE run_id = $1 ORDER BY source_id",
    "devices": """
        WITH ran AS (
            SELECT host, device, count(*) AS executions FROM _stored.executions
            WHERE run_id = $1 GROUP BY ALL
        ), marked AS (
            SELECT host, device, count(*) AS steps FROM _stored.step_times
            WHERE run_id = $1 AND marked GROUP BY ALL
        ), worked AS (
            SELECT host, device, count(*) AS ops, sum(self_time_ns) AS busy_ns FROM _stored.ops
            WHERE run_id = $1 GROUP BY ALL
        )
        SELECT host, device, platform, chip, coalesce(executions, 0) AS executions,
            coalesce(steps, 0) AS steps, coalesce(ops, 0) AS ops, busy_ns
        FROM _stored.devices LEFT JOIN ran USING (host, device)
        LEFT JOIN marked USING (host, device) LEFT JOIN worked USING (host, device)
        WHERE run_id = $1 ORDER BY ops = 0, host, length(device), device
    """,
    "modules": """
        WITH ran AS (
            SELECT program_id, any_value(module) AS module, max(execution) AS executions,
                median(duration_ns) FILTER (counted) AS median_ns, sum(duration_ns) AS total_time_ns
            FROM _stored.executions WHERE run_id = $1 GROUP BY ALL
        ), sizes AS (
            SELECT module_id, count(*) AS instructions FROM _stored.hlo_instructions
            WHERE run_id = $1 GROUP BY ALL
        ), peaks AS (
            SELECT module_id, peak_bytes AS peak_hbm_bytes FROM _stored.memory_peaks
            WHERE run_id = $1 AND memory_space = 0
        )
        SELECT coalesce(r.module, m.name, '') AS module, program_id, executions, median_ns,
            total_time_ns, form AS hlo, instructions, devices, peak_hbm_bytes
        FROM ran r FULL JOIN (FROM _stored.hlo_modules WHERE run_id = $1) m USING (program_id)
        LEFT JOIN sizes USING (module_id) LEFT JOIN peaks USING (module_id)
        ORDER BY total_time_ns DESC NULLS LAST, instructions DESC, program_id
    """,
    "lines": """
        FROM _stored.timeline_lines WHERE run_id = $1
        ORDER BY events = 0, plane NOT LIKE '/device%', host, plane_number, events DESC, line
    """,
    "events": f"""
        SELECT {_KIND_OF_PLANE} AS plane, if(starts_with(plane, '/host'), NULL, line) AS line, name,
            sum(events) AS events, sum(total_time_ns) AS total_time_ns
        FROM _stored.event_kinds WHERE run_id = $1 GROUP BY 1, 2, 3 ORDER BY events DESC, 1, 2, 3
    """,
    "stats": f"""
        SELECT {_KIND_OF_PLANE} AS plane, name, owner, sum(stats) AS stats, min(value) AS value
        FROM _stored.stat_kinds WHERE run_id = $1 GROUP BY 1, 2, 3 ORDER BY stats DESC, 1, 2, 3
    """,
}


def contents(run: RunSelection) -> InspectReport:
    tables = {name: run.store.rows(sql, run.run_id) for name, sql in _QUERIES.items()}
    report = InspectReport.model_validate(tables)
    report.hosts = list(dict.fromkeys(file.host for file in report.files if file.host))
    report.health = list(_health(run, report))
    report.warnings = [text("timeline.format-1")] * run.is_from_format_1
    return report


def _check(run: RunSelection, name: str, ok: bool | None, **values: object) -> HealthCheck:
    key = "health.unknown" if ok is None else f"health.{name}-{'ok' if ok else 'bad'}"
    advice = run.advice(f"health.{name}-advice") if ok is False else None
    return HealthCheck(check=name, ok=ok, summary=text(key, **values), advice=advice)


def _health(run: RunSelection, report: InspectReport) -> Iterator[HealthCheck]:
    """The worst losses first."""
    timelines = run.rows("timelines")
    is_known = None if run.is_from_format_1 else True
    if timelines or run.is_from_format_1:
        lossy = [row["host"] for row in timelines if row["dropped_events"]]
        yield _check(run, "dropped", is_known and not lossy, names=first_few(lossy, 3))
        cut = [row["host"] for row in timelines if row["cut_short"]]
        yield _check(run, "whole", is_known and not cut, names=first_few(cut, 3))
    skipped = [file.path for file in report.files if file.problem]
    yield _check(run, "files", not skipped, names=first_few(skipped, 3))
    working = [d for d in report.devices if d.executions and d.platform != "cpu"]
    yield _check(run, "device", bool(working), count=len(working), all=len(report.devices))

    ran = [module for module in report.modules if module.executions] or report.modules
    lacking = [module.module for module in ran if module.hlo in (None, "ops")]
    if not run.export:
        yield _check(run, "hlo", bool(ran) and not lacking, names=first_few(lacking, 3) or "–")
        yield _check(run, "buffers", run.has("buffers"))
    elif run.export["tool"] == "pytorch":
        yield _check(run, "shapes", run.has("operator_calls", "inputs IS NOT NULL"))
    if not run.is_timed:
        return
    steps = Steps(run, next(iter(run.programs), None))
    yield _check(run, "steps", is_known and steps.marked)
    yield _check(run, "repeats", bool(steps.summary and steps.summary.count > 1))
    if not run.export:
        yield _check(run, "counters", run.has("counters"))
    yield _check(run, "allocators", is_known and run.had_allocator_events)
    if len(run.places) > 1:
        problems = list(steps.warnings())
        yield _check(run, "agreement", not problems, problems="; ".join(problems))
    if wanted := max((module.devices or 0 for module in ran), default=0):
        yield _check(run, "coverage", len(run.places) >= wanted, count=len(run.places), all=wanted)
