"""Theory alone, whole: the roofline, then fusion, tiling, advice and the micro-op schedule."""

from collections import defaultdict
from collections.abc import Sequence

from ..basics.errors import InputError
from ..basics.units import format_bytes
from ..results import TheoryReport
from ..results.tiling import KernelTiling
from ..texts import text
from .advice import tiling_advice
from .devices import Hardware
from .fits import memory_fit
from .fusion import against_the_table, costly_fusions, fusion_pairs, judge_fusions
from .roofline import model_steps
from .scopes import roll_up
from .steps import Steps
from .tiling.core import core_of
from .tiling.kernels import MAX_SEARCHED_STEPS, Kernel, Planner
from .tiling.pins import pin_blocks
from .tiling.summary import roofline_ns, tensor_bytes, tiling_of
from .workload import throughput


def roofline_model(
    steps: Steps, hardware: Hardware, *, device_assumed: bool = False
) -> TheoryReport:
    """All that needs no search: times, memory and throughput."""
    report = model_steps(steps, hardware, device_assumed=device_assumed)
    report.memory, report.scopes = memory_fit(steps, hardware), roll_up(report.steps)
    if steps.workload:
        report.throughput = throughput(steps.workload, steps.mesh, report.theory, hardware)
    if report.theory.link_time_ns is None:
        report.warnings.append(text("tiling.no-links", device=hardware.name))
    return report


def full_model(
    steps: Steps,
    hardware: Hardware,
    *,
    device_assumed: bool = False,
    needs_tiling: bool = False,
    blocks: Sequence[str] = (),
    micro_tiles: int | None = None,
) -> TheoryReport:
    """With `micro_tiles`, also the schedule, which lists the micro-ops of that many tiles."""
    report = roofline_model(steps, hardware, device_assumed=device_assumed)
    report.show_tiling = needs_tiling or bool(blocks)
    is_asked = report.show_tiling or micro_tiles is not None
    if steps.workload and not is_asked:  # nobody writes each kernel of a whole model
        return report
    pairs = fusion_pairs(steps, [step.theory for step in report.steps], hardware)
    report.fusion, report.advice = list(pairs.values()), list(against_the_table(pairs, steps))
    if (core := core_of(hardware)) is None:
        if is_asked:
            raise InputError(
                f"{hardware.name}: tiling needs a TPU's [per_core] and [kernels] figures, which"
                ' this hardware file lacks; base = "v7x" in it would supply them'
            )
        return report

    planner = Planner(steps, hardware, core)
    kernels = list(planner.kernels())
    if planner.is_exhausted:
        problem = text("tiling.too-many", limit=MAX_SEARCHED_STEPS, count=len(kernels))
        if micro_tiles is not None:
            raise InputError(f"{steps.name}: {problem}")
        report.warnings.append(problem)
    for kernel in (kernel for kernel in kernels if not kernel.plan.fits):
        problem = text(
            "tiling.no-fit",
            step=kernel.plan.nest.works[0].name,
            needed=format_bytes(kernel.plan.vmem_bytes),
            capacity=format_bytes(core.vmem_bytes),
        )
        if is_asked:
            raise InputError(f"{steps.name}: {problem}")
        report.warnings.append(problem)
        return report
    for spelling in blocks:
        pin_blocks(kernels, spelling)
    report.advice += judge_fusions(pairs, kernels, planner)
    costly = {tuple(advice.steps): advice for advice in costly_fusions(kernels, planner)}
    report.advice += costly.values()

    alike: dict[object, list[Kernel]] = defaultdict(list)
    for kernel in kernels:
        alike[kernel.plan.nest, *(plan.blocks for plan in kernel.pinned)].append(kernel)
    for same in alike.values():
        report.tiling.append(_described(same, steps))
        is_costly = tuple(report.tiling[-1].steps) in costly
        saved_bytes = 0 if is_costly else _saved_bytes(same[0], steps, report)
        report.advice += tiling_advice(report.tiling[-1], same[0].in_use, saved_bytes)
    if micro_tiles is not None:
        from .micro.summary import micro_report

        report.micro = micro_report(
            report, [same[0].in_use for same in alike.values()], core, micro_tiles
        )
    return report


def _saved_bytes(kernel: Kernel, steps: Steps, report: TheoryReport) -> int:
    """Over running each of its steps alone."""
    if len(kernel.members) == 1:
        return 0
    theories = (report.steps[at].theory for at in kernel.members)
    alone_bytes = sum((its.hbm_bytes or 0) + (its.fusion_saved_bytes or 0) for its in theories)
    return alone_bytes - steps.steps[kernel.members[0]].repeat * tensor_bytes(kernel.plan)


def _described(same: list[Kernel], steps: Steps) -> KernelTiling:
    names = [[steps.steps[at].name for at in kernel.members] for kernel in same]
    return KernelTiling(
        steps=names[0],
        same_kernels=names[1:],
        runs=sum(steps.steps[kernel.members[0]].repeat for kernel in same),
        structure_known=not same[0].plan.nest.is_stream,
        roofline_ns=roofline_ns(same[0].plan),
        best=tiling_of(same[0].plan),
        pinned=[tiling_of(plan) for plan in same[0].pinned],
    )
