"""The report of `comm`."""

from collections.abc import Iterator

from ...basics.units import format_bytes, format_time
from ...results.comm import CollectiveGroup, CommReport, Straggler
from ...texts import text
from ..cells import share, short
from ..dispatch import blocks_of
from ..document import Block, Paragraph
from .compute import SPARSECORE, what_a_step_is
from .tables import Cell, Layout, closing, table, title

_TIMED: dict[str, str | Cell] = {
    "size": "size_bytes",
    "in-flight": "in_flight_ns",
    "exposed": "exposed_ns",
    "floor": "floor_ns",
    "bus": "bus_bytes_per_s",
    "of-peak": "utilization_pct",
}
_OVERLAP: dict[str, str | Cell] = {
    "device": lambda row: f"{short(row.host, 12)} {row.device.removeprefix('/device:')}",
    "compute": "compute_ns",
    "in-flight": "in_flight_ns",
    "exposed": "exposed_ns",
    "hidden": "overlap_pct",
}


def _kind(group: CollectiveGroup) -> str:
    return group.kind + " (SC)" * (group.core == "SparseCore")


LAYOUTS = {
    "by_axis": Layout({"collective": _kind, "axis": "axis", **_TIMED}, ("size_bytes",)),
    "collectives": Layout({"op": lambda item: item.op, "axis": "axis", **_TIMED}),
    "steps": Layout({"step": lambda row: row.step, **_OVERLAP}),
    "devices": Layout({**_OVERLAP, "barrier": "barrier_ns"}),
    "sparsecore": SPARSECORE,
}


@blocks_of.register
def comm_blocks(report: CommReport, *, complete: bool) -> Iterator[Block]:
    mesh = ",".join(f"{name}={size}" for name, size in report.mesh.items())
    yield title(report, "comm", report.device, mesh)
    yield Paragraph([_headline(report)], "bold")
    if lines := list(_lines(report)):
        yield Paragraph(lines)
    shown = {"by_axis": 8, "collectives": 6, "devices": 8, "sparsecore": 4}
    for name in report.tables() if complete else shown:
        yield from table(report, name, None if complete else shown[name])
    yield from closing(report, complete=complete)


def _headline(report: CommReport) -> str:
    if not report.collectives:
        return text("comm.unknown" if report.missing_inputs else "comm.none")
    count, overlap = len(report.collectives), report.overlap
    if overlap and overlap.in_flight_ns:
        return text(
            "comm.exposed",
            exposed=format_time(overlap.exposed_ns),
            share=share(100 * overlap.exposed_ns / (overlap.duration_ns or 1)),
            in_flight=format_time(overlap.in_flight_ns),
            hidden=share(overlap.overlap_pct),
        )
    if report.time_source == "measured":
        return text("comm.outside-steps", count=count)
    sent = [
        c.bus_bytes * (c.occurrences or 0) for c in report.collectives if c.bus_bytes is not None
    ]
    key = "sent" if len(sent) == count else "sent-partial" if sent else "sent-unknown"
    return text(f"comm.{key}", count=count, size=format_bytes(sum(sent)))


def _straggler_sentence(straggler: Straggler) -> str:
    return text(
        f"straggler.{straggler.reason}",
        who=straggler.who,
        lead_ns=format_time(straggler.lead_ns),
        share_pct=share(straggler.share_pct),
        extra=format_time(straggler.extra_compute_ns),
    )


def _lines(report: CommReport) -> Iterator[str]:
    if report.step_summary:
        yield from what_a_step_is(report.step_summary)
    if report.overlap and "scope" in report.filters:
        yield text("comm.whole-step")
    if report.straggler:
        yield _straggler_sentence(report.straggler)
    elif len(report.devices) > 1:
        yield text("comm.no-straggler", count=len(report.devices))
    if report.collectives:
        yield text(f"comm.{report.time_source}-tables")
