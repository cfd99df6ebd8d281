"""The report of `comm`."""

from collections.abc import Iterator, Sequence

from ...basics.metrics import short_kernel_name
from ...basics.terminal import shortened
from ...basics.units import format_bytes, format_time
from ...results.comm import Collective, CollectiveGroup, CommReport, Straggler
from ...texts import text
from ..cells import share
from ..dispatch import blocks_of
from ..document import Block, Paragraph
from .compute import SPARSECORE, device_name, what_a_step_is
from .tables import Cell, Layout, closing, tables, title

_RATES: dict[str, str | Cell] = {"bus": "step_bus_bytes_per_s", "of-peak": "step_utilization_pct"}
_OVERLAP: dict[str, str | Cell] = {
    "device": device_name,
    "compute": "compute_ns",
    "in-flight": "in_flight_ns",
    "hidden": "overlap_pct",
    "exposed": "exposed_ns",
}
_VISIBLE_SHARE = 0.0005


def _in_the_step(
    rows: Sequence[Collective | CollectiveGroup],
) -> list[Collective | CollectiveGroup]:
    """All of them, where none ran in the step."""
    own = [row for row in rows if row.step_occurrences] or rows
    return sorted(own, key=lambda row: -(row.step_exposed_ns or 0))


def _other_ops(report: CommReport) -> tuple[str, dict[str, float]] | None:
    exposed_ns = report.step and report.step.exposed_communication_ns
    if not exposed_ns or "scope" in report.filters:
        return None
    left_ns = exposed_ns - sum(item.step_exposed_ns or 0 for item in report.collectives)
    is_visible = left_ns > _VISIBLE_SHARE * exposed_ns
    return (text("table.other-stages"), {"step_exposed_ns": left_ns}) if is_visible else None


def _op(item: Collective) -> str:
    """One NCCL kernel does several kinds of collective, so its name says little."""
    is_a_kernel = "(" in item.op
    return (
        f"{item.kind} {short_kernel_name(item.op, 16)}" if is_a_kernel else shortened(item.op, 28)
    )


def _kind(group: CollectiveGroup) -> str:
    return group.kind + " (SC)" * (group.core == "SparseCore")


LAYOUTS = {
    "by_axis": Layout(
        {
            "collective": _kind,
            "axis": "axis",
            "count": "step_occurrences",
            "size": "step_size_bytes",
            "exposed": "step_exposed_ns",
            **_RATES,
        },
        ("step_occurrences", "step_size_bytes", "step_exposed_ns"),
        rows=_in_the_step,
        rest=_other_ops,
    ),
    "collectives": Layout(
        {
            "op": _op,
            "count": "step_occurrences",
            "size": "size_bytes",
            "time": "step_in_flight_ns",
            "exposed": "step_exposed_ns",
            **_RATES,
        },
        ("step_occurrences", "step_exposed_ns"),
        rows=_in_the_step,
        rest=_other_ops,
    ),
    "steps": Layout({"step": lambda row: row.step, **_OVERLAP}),
    "devices": Layout({**_OVERLAP, "barrier": "barrier_ns"}, if_any=("barrier",)),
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
    if len(report.devices) < 2:
        del shown["devices"]
    yield from tables(report, shown, complete=complete)
    yield from closing(report, complete=complete)


def _headline(report: CommReport) -> str:
    if not report.collectives:
        return text("comm.unknown" if report.missing_inputs else "comm.none")
    count, step = len(report.collectives), report.step
    if step and step.time_ns and step.exposed_communication_ns is not None:
        exposed_ns = step.exposed_communication_ns
        return text(
            "comm.exposed" if report.time_source == "measured" else "comm.exposed-estimated",
            exposed=format_time(exposed_ns),
            share=share(100 * exposed_ns / step.time_ns),
            time=format_time(step.time_ns),
        )
    key = "comm.outside-steps" if report.time_source == "measured" else "comm.count"
    return text(key, count=count)


def _sent(report: CommReport) -> str:
    own = [item for item in report.collectives if item.step_occurrences]
    sent = [c.bus_bytes * (c.step_occurrences or 0) for c in own if c.bus_bytes is not None]
    key = "sent-unknown" if not sent else "sent" if len(sent) == len(own) else "sent-partial"
    return text(f"comm.{key}", size=format_bytes(sum(sent)))


def _straggler_sentence(straggler: Straggler) -> str:
    return text(
        f"straggler.{straggler.reason}",
        who=straggler.who,
        lead_ns=format_time(straggler.lead_ns),
        share_pct=share(straggler.share_pct),
        extra=format_time(straggler.extra_compute_ns),
    )


def _lines(report: CommReport) -> Iterator[str]:
    if not report.collectives:
        return
    if report.straggler:
        yield _straggler_sentence(report.straggler)
    yield from what_a_step_is(report)
    yield _sent(report)
    if (overlap := report.overlap) and overlap.in_flight_ns:
        in_flight, hidden = format_time(overlap.in_flight_ns), share(overlap.overlap_pct)
        yield text("comm.in-flight", in_flight=in_flight, hidden=hidden)
    if report.overlap and "scope" in report.filters:
        yield text("comm.whole-step")
    if not report.straggler and len(report.devices) > 1:
        yield text("comm.no-straggler", count=len(report.devices))
    if any(item.step_bus_bytes_per_s for item in report.collectives):
        yield text("comm.bandwidth")
