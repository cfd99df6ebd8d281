"""The report of the model alone: the time to expect, and then the levels that explain it."""

from collections.abc import Iterator

from ..results import TheoryReport
from .dispatch import blocks_of
from .document import Block, Code
from .expected import expected_blocks
from .micro import micro_blocks
from .roofline import roofline_blocks
from .tiling import advice_blocks, kernel_blocks, shown_kernels, tiling_blocks


@blocks_of.register
def theory_blocks(report: TheoryReport, *, complete: bool = False) -> Iterator[Block]:
    yield from expected_blocks(report, complete=complete)
    if complete or not (report.scopes and report.throughput):
        yield from roofline_blocks(report, complete=complete)
    yield from kernel_blocks(report, complete=complete)
    yield from advice_blocks(report, complete=complete)
    if report.show_tiling:
        yield from tiling_blocks(report, complete=complete)
    if report.micro:
        shown = shown_kernels(report, complete=complete)
        yield from micro_blocks(report.micro, shown, complete=complete)
    yield from (Code(diagram.mermaid.split("\n"), "mermaid") for diagram in report.diagrams)
