"""The lists of devices and of rules."""

from collections.abc import Iterator, Sequence

from ..basics.units import format_bytes, format_count, format_quantity
from ..results import DeviceDescription, RuleDescription
from ..texts import text
from .document import Block, Item, Paragraph, Table, Title


def _labels(*keys: str) -> list[str]:
    return [text(f"catalogue.{key}") for key in keys]


def device_blocks(devices: Sequence[DeviceDescription]) -> Iterator[Block]:
    if len(devices) == 1:
        yield Title(devices[0].name)
        rows = [[p.name, format_quantity(p.value, p.unit), p.origin] for p in devices[0].peaks]
        yield Table(_labels("peak", "one-device", "origin"), rows, {1})
        yield Paragraph(_notes(devices[0]))
        return
    columns = ("MXU bf16", "VPU", "HBM")
    rows: list[list[str]] = []
    for device in devices:
        peaks = {peak.name: format_quantity(peak.value, peak.unit) for peak in device.peaks}
        ridge = format_count(device.ridge_flops_per_byte)
        figures = [*(peaks[name] for name in columns), ridge, format_bytes(device.memory_bytes)]
        rows.append([device.name, str(device.cores), *figures])
    header = [*_labels("device", "cores"), *columns, *_labels("ridge"), text("rates.memory-size")]
    yield Table(header, rows, set(range(1, 7)))


def _notes(device: DeviceDescription) -> list[str]:
    memory = f"{text('rates.memory-size')}: {format_bytes(device.memory_bytes)}"
    return [memory, *filter(None, [device.attainable_note])]


def rule_blocks(rules: Sequence[RuleDescription], *, explained: bool) -> Iterator[Block]:
    if not explained:
        rows = [[rule.id, rule.cause, rule.max_severity] for rule in rules]
        yield Table(_labels("rule", "cause", "at-most"), rows)
        return
    for number, rule in enumerate(rules, start=1):
        lines = [rule.why]
        if rule.when != "1":
            lines.append(text("catalogue.when", when=rule.when))
        if rule.thresholds:
            listed = ", ".join(f"{name} = {value:g}" for name, value in rule.thresholds.items())
            lines.append(text("catalogue.thresholds", thresholds=listed))
            lines.append(text("catalogue.source", source=rule.source))
        severity = rule.max_severity and text("catalogue.up-to", severity=rule.max_severity)
        yield Item(number, " · ".join(filter(None, (rule.id, rule.cause, severity))), lines, "bold")
