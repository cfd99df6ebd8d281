"""Whether the steps fit in a device's memory."""

from collections.abc import Iterator

from ..basics.units import format_bytes
from ..results import TheoryReport
from ..results.fits import MemoryFit, MemoryPart
from ..texts import text
from .document import Block, Paragraph

_UNLABELLED = ("inputs", "outputs", "temporaries")
_LEAST_SHARE = 0.005


def fit_verdict(report: TheoryReport) -> Iterator[str]:
    if memory := report.memory:
        key = {True: "yes", False: "no", None: "unknown"}[report.theory.fits]
        needed, capacity = format_bytes(memory.needed_bytes), format_bytes(memory.capacity_bytes)
        yield text(f"fits.{key}", needed=needed, capacity=capacity)


def memory_blocks(report: TheoryReport) -> Iterator[Block]:
    """What is in the memory, and how many chips that takes."""
    if not (memory := report.memory):
        return
    fits = report.theory.fits
    shown = [part for part in memory.parts if part.size_bytes >= _LEAST_SHARE * memory.needed_bytes]
    parts = text("fits.between-parts").join(_part(part, is_named=not fits) for part in shown)
    lines = [text("fits.parts", step=memory.peak_step, parts=parts)]
    if fits is False or (memory.least_devices or 0) > 1:
        lines.append(_least(memory, report.device))
    passing_bytes = sum(part.size_bytes for part in memory.parts if part.holds == "temporaries")
    if fits is False and memory.needed_bytes - passing_bytes <= (memory.capacity_bytes or 0):
        lines.append(text("fits.without-temporaries"))
    yield Paragraph(lines)


def _part(part: MemoryPart, *, is_named: bool) -> str:
    label = f"{text(f'fits.{part.holds}')} {format_bytes(part.size_bytes)}"
    return (
        f"{label} ({', '.join(part.largest)})" if is_named and part.holds in _UNLABELLED else label
    )


def _least(memory: MemoryFit, device: str) -> str:
    values = {"total": format_bytes(memory.total_bytes), "chips": memory.least_chips}
    if memory.least_chips == memory.least_devices:
        return text("fits.least-chips", device=device, **values)
    return text("fits.least-devices", device=device, devices=memory.least_devices, **values)
