"""The report of `inspect`."""

from collections.abc import Iterator

from ...basics.units import format_bytes
from ...results.contents import InspectReport
from ...texts import text
from ..dispatch import blocks_of
from ..document import Block, Bullets, Paragraph
from .tables import Layout, closing, table, title

LAYOUTS = {
    "health": Layout(
        {"check": "check", "ok": "ok", "finding": lambda c: f"{c.summary} {c.advice or ''}"}
    ),
    "files": Layout({"file": "path", "kind": "kind", "size": "size_bytes", "host": "host"}),
    "devices": Layout(
        {
            "host": "host",
            "device": "device",
            "chip": "chip",
            "steps": "steps",
            "ops": "ops",
            "busy": "busy_ns",
        }
    ),
    "modules": Layout(
        {
            "module": "module",
            "id": lambda module: module.program_id,
            "executions": "executions",
            "median": "median_ns",
            "hlo": "hlo",
            "peak": "peak_hbm_bytes",
        }
    ),
    "lines": Layout(
        {
            "plane": "plane",
            "line": "line",
            "events": "events",
            "kinds": "event_kinds",
            "span": "span_ns",
        },
        ("events",),
    ),
    "events": Layout(
        {
            "event": "name",
            "line": lambda e: e.line or e.plane,
            "events": "events",
            "time": "total_time_ns",
        },
        ("events",),
    ),
    "stats": Layout(
        {"stat": "name", "plane": "plane", "owner": "owner", "count": "stats", "value": "value"}
    ),
}


@blocks_of.register
def contents_blocks(report: InspectReport, *, complete: bool) -> Iterator[Block]:
    yield title(report, "inspect")
    counts = {
        "files": len(report.files),
        "size": format_bytes(sum(file.size_bytes or 0 for file in report.files)),
        "hosts": len(report.hosts),
        "devices": sum(device.executions > 0 for device in report.devices),
        "modules": len(report.modules),
    }
    lines = [text("health.holds", **counts)]
    if report.lines:
        lines.append(
            text(
                "health.timeline",
                planes=len({(line.host, line.plane) for line in report.lines}),
                lines=sum(line.line is not None for line in report.lines),
                events=sum(line.events for line in report.lines),
                kinds=len(report.events),
                stats=len({stat.name for stat in report.stats}),
            )
        )
    yield Paragraph(lines, "bold")
    if faults := [f"{c.summary} {c.advice}" for c in report.health if c.ok is False]:
        yield Bullets(text("health.lacks"), faults)
    if sound := [check.summary for check in report.health if check.ok]:
        yield Paragraph([text("health.in-order", checks=" ".join(sound))])
    names = ("devices", "modules", "lines", "files", *("events", "stats") * complete)
    for name in names:
        yield from table(report, name, None if complete else 8)
    yield from closing(report, complete=complete)
