"""The result's tables: each kernel, each op, each group of steps and each step."""

from collections import defaultdict

from ...model import Steps
from ...model.roofline import add_theories
from ...results import CompiledCost, Group, MeasuredCost, OpResult, StepResult
from ...results.exports import ExportAnalysis, KernelResult
from ..ledger import ledger_of
from .ideal import Needs, dram_bytes_of, time_of
from .work import TIMED, Kernel, Sign, Work


def add_kernels(analysis: ExportAnalysis, work: Work) -> None:
    of_device = work.metrics.known()
    analysis.metrics, analysis.key_metrics = of_device, work.metrics.table.shown
    listed = [kernel for kernel in work.kernels if kernel.kind not in ("host", "queue")]
    repeated = {*of_device, *work.metrics.table.names, "time_share", "occurrences"}
    analysis.kernels = [
        KernelResult(
            **{
                key: getattr(kernel, key)
                for key in ("name", "kind", "shape", "scope", "occurrences", "time_ns", "limiter")
            },
            share_pct=None if kernel.share is None else 100 * kernel.share,
            metrics={
                name: value
                for name, value in kernel.metrics.known().items()
                if name not in repeated
            },
        )
        for kernel in listed
    ]
    named: dict[str, list[Kernel]] = defaultdict(list)
    for kernel in (kernel for kernel in listed if kernel.kind in TIMED):
        named[kernel.name].append(kernel)
    analysis.ops = [
        OpResult(
            name=name,
            kind=alike[0].kind,
            steps=[*dict.fromkeys(step for kernel in alike for step in kernel.steps)],
            source_line=alike[0].source_line,
            occurrences=sum(kernel.occurrences or 0 for kernel in alike),
            compiled=CompiledCost(),
            measured_time_ns=time_of(alike),
        )
        for name, alike in sorted(named.items(), key=lambda item: -(time_of(item[1]) or 0))
    ]


def add_steps(
    analysis: ExportAnalysis, steps: Steps, needs: Needs, signs: list[Sign], unfused: str | None
) -> None:
    """`unfused` is the cause that the tensors between groups are charged to, if they are."""
    analysis.steps = [
        StepResult(name=step.name, theory=theory)
        for step, theory in zip(steps.steps, needs.theories, strict=True)
    ]
    for index, match in needs.matches.items():
        result = analysis.steps[index]
        result.ops = [*dict.fromkeys(kernel.name for kernel in match.kernels)]
        result.match_method, result.match_confidence = match.method, match.confidence
    for number, members in enumerate(needs.groups):
        time_ns, moved_bytes = time_of(members.kernels), dram_bytes_of(members.kernels)
        costs = [
            (s.rule.cause, s.cost_ns)
            for s in signs
            if s.kernels and s.kernels[0] in members.kernels
        ]
        costs += [(unfused, needs.unfused_ns[number])] if unfused else []
        ideal_ns = needs.ideals_ns[number] if needs.ideals_ns else None
        group = Group(
            steps=[analysis.steps[step].name for step in members.steps],
            ops=[*dict.fromkeys(kernel.name for kernel in members.kernels)],
            theory=add_theories([needs.theories[step] for step in members.steps]),
            compiled=CompiledCost(),
            measured=MeasuredCost(
                time_ns=time_ns,
                timing=None if time_ns is None else "device",
                hbm_bytes=None if moved_bytes is None else round(moved_bytes),
            ),
            ledger=ledger_of(time_ns, ideal_ns, costs) if time_ns else [],
        )
        analysis.groups.append(group)
        for result in (analysis.steps[step] for step in members.steps):
            result.group = number
            if len(members.steps) == 1:
                result.measured, result.ledger = group.measured, group.ledger
    if needs.matches:
        analysis.unmatched_ops = [op.name for op in analysis.ops if not op.steps]
