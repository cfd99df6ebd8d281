"""The first tiles of a schedule as Mermaid: a Gantt chart of storage, and a flowchart for each."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from ..basics.terminal import printable, shortened
from ..basics.units import format_time
from ..results import TheoryReport
from ..results.micro import Diagram, Fragment, KernelSchedule, MicroOp
from .micro import op_label, shape_label
from .tiling import kernel_name, shown_kernels

_SPECIAL = re.compile(r"[^\w .,+×µ/=-]|(?<![^\W_])_|_(?![^\W_])")
_MAX_NAME_LENGTH = 60
_GANTT_SETTINGS = '{"gantt": {"displayMode": "compact", "leftPadding": 150, "useWidth": 1600}}'
Span = tuple[float, float]


def _escaped(name: str) -> str:
    """As Mermaid's numeric entities, which no part of its grammar can mistake for syntax."""
    name = shortened(printable(name), _MAX_NAME_LENGTH)
    return _SPECIAL.sub(lambda found: f"#{ord(found[0])};", name)


def mermaid_diagrams(report: TheoryReport, *, complete: bool = False) -> list[Diagram]:
    """For the costliest kernels, or with `complete` for all. It needs the micro level."""
    diagrams: list[Diagram] = []
    for at in shown_kernels(report, complete=complete) if report.micro else ():
        assert report.micro
        kernel, name = report.micro.kernels[at], f"kernel{at + 1}"
        diagrams.append(Diagram(name=f"{name}-gantt", mermaid="\n".join(_gantt(kernel))))
        diagrams += [
            Diagram(name=f"{name}-tile{tile}", mermaid="\n".join(_flowchart(kernel, tile)))
            for tile in range(kernel.ops[-1].tile + 1)
        ]
    return diagrams


def _joined(spans: Iterable[Span]) -> list[Span]:
    joined: list[Span] = []
    for start_ns, end_ns in sorted(spans):
        if joined and start_ns <= joined[-1][1] + 1:
            joined[-1] = joined[-1][0], max(joined[-1][1], end_ns)
        else:
            joined.append((start_ns, end_ns))
    return joined


def _gantt(kernel: KernelSchedule) -> Iterator[str]:
    yield "gantt"
    yield f"    %%{{init: {_GANTT_SETTINGS}}}%%"
    yield f"    title {_escaped(kernel_name(kernel.steps))} (ns)"
    yield from ("    dateFormat x", "    axisFormat %Q", "    todayMarker off")
    uses: dict[str, dict[tuple[str, int], list[Span]]] = defaultdict(lambda: defaultdict(list))
    stalls: dict[tuple[str, str], list[Span]] = defaultdict(list)
    headings: dict[str, str] = {}
    for op in kernel.ops:
        for fragment in (kernel.fragments[at] for at in op.reads + op.writes):
            for slot in fragment.slots:
                span = op.start_ns - op.latency_ns, op.end_ns
                uses[slot][op_label(op.kind, op.name), op.tile].append(span)
                held = f" {_escaped(fragment.tensor)}" * (fragment.space == "VMEM")
                headings[slot] = f"{fragment.space} {slot}{held}"
        if op.stall_reason:
            unit = op.unit.rstrip("0123456789")
            stalls[unit, op.stall_reason].append((op.start_ns - op.stall_ns, op.start_ns))

    def bar(label: str, span: Span, tag: str = "") -> str:
        start_ns = round(span[0])
        return f"    {label} :{tag}{start_ns}, {max(round(span[1]), start_ns + 1)}"

    for slot in sorted(uses, key=lambda slot: (slot[0] != "v", len(slot), slot)):
        yield f"    section {headings[slot]}"
        for (name, tile), spans in uses[slot].items():
            label, tag = f"{slot} [{_escaped(name)}]", "active, " * (tile % 2)
            yield from (bar(label, span, tag) for span in _joined(spans))
    for (unit, reason), spans in sorted(stalls.items()):
        yield f"    section {unit} {reason}"
        yield from (bar(reason, span, "crit, ") for span in _joined(spans))


def _flowchart(kernel: KernelSchedule, tile: int) -> Iterator[str]:
    yield "flowchart TD"
    yield f'    subgraph tile["{_escaped(kernel_name(kernel.steps))} · tile {tile}"]'
    yield "    direction TD"
    stages: dict[tuple[str, object], list[MicroOp]] = defaultdict(list)
    for op in kernel.ops:
        if op.tile == tile and op.kind != "grid_step":
            stages[op.kind, op.id if op.unit == "DMA" else op.name].append(op)
    nodes: dict[str, str] = {}
    edges: list[str] = []

    def node(fragment: Fragment, slots: Iterable[str] = ()) -> str:
        place = " ".join([fragment.space, *(slots or fragment.slots)])
        label = f"{place}<br/>{_escaped(fragment.tensor)} {_escaped(shape_label(fragment))}"
        opening, closing = {"HBM": ("[(", ")]"), "VMEM": ("[", "]"), "REG": ("([", "])")}[
            fragment.space
        ]
        nodes[f"f{fragment.id}"] = f'{opening}"{label}"{closing}'
        return f"f{fragment.id}"

    def arrow(source: str, kind: str, time_ns: float, target: str) -> None:
        edges.append(f'{source} -->|"{kind} {format_time(time_ns)}"| {target}')

    for ops in stages.values():
        first = ops[0]
        reads, writes = (
            [kernel.fragments[at] for at in side] for side in (first.reads, first.writes)
        )
        busy_ns = math.fsum(op.end_ns - op.start_ns for op in ops)
        if first.unit == "DMA":
            arrow(node(reads[0]), "DMA", first.latency_ns + busy_ns, waiter := node(writes[0]))
        else:
            groups = sorted({slot for op in ops for slot in kernel.fragments[op.writes[-1]].slots})
            units = " ".join(sorted({op.unit for op in ops}))
            nodes[waiter := f"op{first.id}"] = f'{{{{"{units}<br/>{_escaped(first.name)}"}}}}'
            result = node(writes[-1], groups)
            total_bytes = sum(fragment.size_bytes for fragment in reads)
            for fragment in reads:
                load_ns = first.load_ns * len(ops) * fragment.size_bytes / total_bytes
                arrow(node(fragment), "VMEM→REG", load_ns, waiter)
            arrow(waiter, first.kind.upper(), busy_ns / len(units.split()), result)
            for fragment in writes[:-1]:
                arrow(
                    result, "REG→VMEM", first.store_ns * len(ops) / len(writes[:-1]), node(fragment)
                )
        waits: dict[str, list[Span]] = defaultdict(list)
        for op in (op for op in ops if op.stall_reason):
            waits[op.stall_reason or ""].append((op.start_ns - op.stall_ns, op.start_ns))
        for reason, spans in waits.items():
            waited_ns = sum(end_ns - start_ns for start_ns, end_ns in _joined(spans))
            nodes[stall := f"{waiter}_{reason}"] = f'>"{format_time(waited_ns)}"]:::stall'
            edges.append(f'{stall} -.->|"{reason}"| {waiter}')
    yield from (f"    {name}{shape}" for name, shape in nodes.items())
    yield from (f"    {edge}" for edge in edges)
    yield from ("    end", "    classDef stall fill:#fdd,stroke:#c33", "    style tile fill:none")
