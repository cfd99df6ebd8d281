"""Holds an export's kernels against the steps: the ideal of the whole, and of each group."""

from dataclasses import dataclass, field

from ...basics.metrics import short_kernel_name
from ...basics.units import format_time, total
from ...model import Hardware, Steps, theory_of
from ...model.dataflow import hbm_bytes_per_step, values_of
from ...model.roofline import add_theories
from ...results import Theory
from ...results.exports import ExportAnalysis
from ...texts import text
from ..case import listing
from ..matching.by_kernels import Group, Match, groups_of, match_steps, recurs
from .work import TIMED, Kernel, Work


@dataclass
class Needs:
    theories: list[Theory] = field(default_factory=list[Theory])
    matches: dict[int, Match] = field(default_factory=dict[int, Match])
    groups: list[Group] = field(default_factory=list[Group])
    ideals_ns: list[float] = field(default_factory=list[float])
    """Each group's share of the floor. Empty where there is no ideal."""
    unfused_ns: list[float] = field(default_factory=list[float])
    """What each group needs above that, because it passes tensors on through memory."""


def time_of(kernels: list[Kernel]) -> float | None:
    return total(kernel.time_ns for kernel in kernels)


def dram_bytes_of(kernels: list[Kernel]) -> float | None:
    """Unknown unless every kernel's was counted."""
    sizes = [(k.get("dram_bytes"), k.occurrences or 1) for k in kernels if k.kind == "kernel"]
    is_known = sizes and all(size is not None for size, _ in sizes)
    return sum((size or 0) * count for size, count in sizes) if is_known else None


def hold_against(
    work: Work, steps: Steps, hardware: Hardware | None, analysis: ExportAnalysis, *, inferred: bool
) -> Needs:
    """`inferred` executions are themselves turns of a loop."""
    timed = [kernel for kernel in work.kernels if kernel.kind in TIMED]
    matches, turns = match_steps(steps, timed, work.rules["export-matching"].thresholds)
    needs = Needs(theory_of(steps, hardware), matches, groups_of(matches))
    analysis.theory, analysis.theory_from = add_theories(needs.theories), "steps"
    analysis.unmatched_steps = [
        step.name for at, step in enumerate(steps.steps) if at not in matches
    ]
    if not matches:
        analysis.warnings.append(text("export.no-match"))
        return needs
    for index, match in sorted(matches.items()):
        for kernel in match.kernels:
            kernel.steps.append(steps.steps[index].name)
    repeat = max(steps.steps[index].repeat for index in matches)
    every_turn = turns * ((analysis.measured.executions or 0) + 1 if inferred else 1)
    _keep_one_turn(work, turns, 1 if every_turn % repeat else repeat, analysis)
    if analysis.unmatched_steps:
        analysis.warnings.append(
            text("warning.unmatched-steps", names=listing(analysis.unmatched_steps))
        )
    if guessed := [
        steps.steps[at].name for at, match in matches.items() if match.confidence == "low"
    ]:
        analysis.warnings.append(text("export.guessed", names=listing(guessed)))
    if work.time_ns:
        analysis.steps_time_share = (
            time_of([k for k in work.kernels if k.steps]) or 0
        ) / work.time_ns
    if hardware and work.time_ns:
        boost = work.rules["export-targets"].thresholds["boost"]
        analysis.steps_fit = _set_ideals(steps, hardware, boost, needs, analysis.warnings)
    return needs


def _keep_one_turn(work: Work, turns: int, repeat: int, analysis: ExportAnalysis) -> None:
    """The steps are one turn of the capture's loop, or `repeat` turns if they say so."""
    setting_up = [
        k for k in work.kernels if k.kind in TIMED and not k.steps and not recurs(k, turns)
    ]
    scale = repeat / turns
    if turns > 1:
        analysis.warnings.append(text("export.turns", count=turns))
    if setting_up:
        names = listing(short_kernel_name(kernel.name) for kernel in setting_up)
        analysis.warnings.append(
            text("export.setting-up", names=names, time=format_time(time_of(setting_up)))
        )
        work.metrics.values |= {"idle_ns": None, "longest_gap_ns": None}
    left_out = set(setting_up)
    work.kernels = [kernel for kernel in work.kernels if kernel not in left_out]
    for kernel in work.kernels:
        kernel.time_ns = kernel.time_ns and kernel.time_ns * scale
        kernel.occurrences = kernel.occurrences and kernel.occurrences * scale
    if idle_ns := work.metrics.values.get("idle_ns"):
        work.metrics.values["idle_ns"] = idle_ns * scale
    if setting_up or scale != 1:
        work.time_ns = time_of(work.kernels)


def _set_ideals(
    steps: Steps, hardware: Hardware, boost: float, needs: Needs, warnings: list[str]
) -> bool:
    """False where the kernels do the matrix work faster than the chip can."""
    group_of = {step: at for at, group in enumerate(needs.groups) for step in group.steps}
    grouping = [group_of.get(index, -1) for index in range(len(steps.steps))]
    traffic = hbm_bytes_per_step(
        values_of(steps.steps), grouping, [step.repeat for step in steps.steps]
    )
    theories = [
        add_theories([needs.theories[step] for step in group.steps]) for group in needs.groups
    ]
    times_ns = [time_of(group.kernels) or 0 for group in needs.groups]
    for theory, time_ns in zip(theories, times_ns, strict=True):
        if (theory.mxu_time_ns or 0) > boost * time_ns:
            shown = {"time": format_time(time_ns), "ideal": format_time(theory.mxu_time_ns)}
            warnings.insert(0, text("export.too-fast", device=hardware.name, **shown))
            return False
    for group, theory, time_ns in zip(needs.groups, theories, times_ns, strict=True):
        needed_bytes = sum(traffic[step] for step in group.steps)
        compute_ns = max(theory.mxu_time_ns or 0, theory.vpu_time_ns or 0)
        memory_ns = hardware.hbm_time_ns(needed_bytes)
        own_ns = min(max(compute_ns, memory_ns), time_ns)
        if memory_ns > time_ns:  # a cache or on-chip memory held some of its tensors
            warnings.append(
                text("export.cached", names=listing(steps.steps[s].name for s in group.steps))
            )
        needs.ideals_ns.append(min(theory.min_time_ns or 0, own_ns))
        needs.unfused_ns.append(own_ns - needs.ideals_ns[-1] if len(needs.groups) > 1 else 0)
        moved_bytes = dram_bytes_of(group.kernels)
        for kernel in group.kernels if time_ns else ():
            kernel.spare_ns = (kernel.time_ns or 0) * (1 - own_ns / time_ns)
            kernel.metrics.values |= {
                "ideal_pct": 100 * own_ns / time_ns,
                "needed_compute_pct": 100 * compute_ns / time_ns,
                "needs_compute": compute_ns >= own_ns,
                "needed_bytes": needed_bytes,
                "traffic_ratio": moved_bytes and needed_bytes and moved_bytes / needed_bytes,
            }
    return True
