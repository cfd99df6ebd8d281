"""A whole model: what it is, and its throughput."""

from ..basics.units import format_count, ratio
from ..results.workload import Throughput
from ..texts import text
from .cells import share
from .document import Paragraph


def throughput_line(throughput: Throughput) -> str:
    rates = [text("workload.rate", tokens=format_count(throughput.tokens_per_s))]
    if throughput.chips != 1:
        per_chip = format_count(ratio(throughput.tokens_per_s, throughput.chips))
        rates.append(text("workload.per-chip", tokens=per_chip))
    if throughput.mfu_pct:
        rates.append(text("workload.mfu", mfu=share(throughput.mfu_pct)))
    return "    ".join(rates)


def workload_paragraph(throughput: Throughput) -> Paragraph:
    model = [throughput.name, throughput.phase and text(f"workload.{throughput.phase}")]
    if throughput.parameters:
        model.append(text("workload.parameters", count=_billions(throughput.parameters)))
    if throughput.active_parameters and throughput.active_parameters != throughput.parameters:
        model.append(text("workload.active", count=_billions(throughput.active_parameters)))
    step = [text("workload.tokens", tokens=throughput.tokens)]
    if throughput.sequences:
        step.append(text("workload.batch", sequences=throughput.sequences))
    if throughput.mesh:
        mesh = ",".join(f"{axis}={size}" for axis, size in throughput.mesh.items())
        step.append(text("workload.mesh", mesh=mesh, chips=throughput.chips))
    return Paragraph([" · ".join(filter(None, words)) for words in (model, step) if any(words)])


def _billions(count: int) -> str:
    return f"{count / 1e9:,.2f} B" if count >= 1e9 else f"{count / 1e6:.1f} M"
