"""What a platform's formula rules are given: each kernel's metrics and the device's, completed."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from ...basics.expressions import ExpressionError, parse_expression
from ...basics.metrics import unit_of_metric
from ...basics.units import ratio, total
from ...model import Hardware
from ...model.dataflow import hbm_bytes_per_step
from ...model.roofline import add_theories
from ...results import Source
from ...store import Store
from ..case import Case, Figure
from ..op_cost import load_of
from ..platform_tables import PlatformTable, rules_in_force, table_of
from ..rules import Rules
from ..sources import Launch, Op
from ..sources.exports import TIMED

Values = dict[str, float | None]


def evaluate(formula: str, values: Values) -> float | None:
    """None where it depends on what is unknown, or where its `if` does not hold."""
    value, _, condition = formula.partition(" if ")
    known = defaultdict(lambda: None, values)
    try:
        return (
            parse_expression(value)(known)
            if not condition or parse_expression(condition)(known)
            else None
        )
    except ExpressionError:
        return None  # a ratio of zeros, say


@dataclass
class Metrics:
    table: PlatformTable
    values: Values
    _modelled: set[str] = field(default_factory=set[str])

    def derive(self) -> None:
        for name, formulas in self.table.derived.items():
            for formula in formulas:
                if (
                    self.values.get(name) is None
                    and (value := evaluate(formula, self.values)) is not None
                ):
                    self.values[name] = float(value)
                    used = parse_expression(formula.partition(" if ")[0]).names
                    if any(self.figure(each).source == "model" for each in used):
                        self._modelled.add(name)

    def figure(self, name: str) -> Figure:
        source: Source = "compiler" if name in self.table.compiled else "measured"
        is_modelled = name in self._modelled or name in self.table.modelled
        return Figure(
            self.values.get(name), unit_of_metric(name), "model" if is_modelled else source
        )

    def known(self) -> dict[str, float]:
        return {name: value for name, value in self.values.items() if value is not None}


class MeteredKernel:
    """All launches of one kernel and shape in an execution, with the ops that make them."""

    def __init__(self, case: Case, table: PlatformTable, parts: list[tuple[Op, Launch]]) -> None:
        op, first = parts[0]
        self.ops = list(dict.fromkeys(op for op, _ in parts))
        self.name, self.kind, self.family = first.name, first.kind, first.family
        self.task_id, self.shape, self.limiter = first.task_id, first.shape, first.limiter
        self.scope = op.scope
        self.metrics = Metrics(table, first.metrics | table.from_name(first))
        self.occurrences = total(launch.occurrences for _, launch in parts)
        self.time_ns = total(_time_in_step_ns(case, *part) for part in parts)
        self.share = ratio(self.time_ns, case.time_ns)
        """Of the execution's time. Some tools give this with no time."""
        if self.share is None:
            self.share = ratio(self.get("cost_pct"), 100)
        self.spare_ns = self.time_ns
        """Its time above what its work needs."""

    def get(self, name: str) -> float | None:
        return self.metrics.values.get(name)


def _time_in_step_ns(case: Case, op: Op, launch: Launch) -> float | None:
    """The ops' medians were scaled to fit the executions' median."""
    return launch.time_ns and launch.time_ns * (
        ratio(case.op_times_ns.get(op), op.measured_ns) or 1
    )


@dataclass
class MeteredRun:
    store: Store
    run_id: str
    program_id: str
    platform: str
    rules: Rules
    kernels: list[MeteredKernel]
    """The costliest first."""
    metrics: Metrics
    time_ns: float | None


def meter(
    store: Store, run_id: str, platform: str, case: Case, ideal_ns: float | None
) -> MeteredRun:
    """A kernel's formulas may use the device's figures too."""
    table = table_of(platform)
    alike: dict[object, list[tuple[Op, Launch]]] = defaultdict(list)
    for op in case.program.ops:
        for launch in op.launches:
            alike[op if case.program.is_xla else launch.task_id, launch.name].append((op, launch))
    kernels = [MeteredKernel(case, table, parts) for parts in alike.values()]
    kernels.sort(key=lambda kernel: (kernel.time_ns is None, -(kernel.time_ns or 0)))
    timed = [kernel for kernel in kernels if kernel.kind in TIMED]
    of_device: Values = {
        **_hardware_metrics(case.hardware),
        **case.found.counters,
        "time_ns": case.time_ns or None,
        "device_launches": sum(kernel.occurrences or 0 for kernel in timed),
    }
    if case.hardware and ideal_ns:
        of_device |= _hold_against_needs(case, case.hardware, timed, ideal_ns)
    for kernel in kernels:
        own = {
            "time_ns": kernel.time_ns,
            "time_share": kernel.share,
            "occurrences": kernel.occurrences,
        }
        kernel.metrics.values = of_device | kernel.metrics.values | own
        kernel.metrics.derive()
        limiters = table.limiters.items() if kernel.kind == "kernel" else ()
        holding = (name for name, when in limiters if evaluate(when, kernel.metrics.values))
        kernel.limiter = kernel.limiter or next(holding, None)
    families: dict[str, list[MeteredKernel]] = defaultdict(list)
    for kernel in (kernel for kernel in timed if kernel.get("roof_pct") is not None):
        families[kernel.family].append(kernel)
    for family in families.values():
        best_pct = max(kernel.get("roof_pct") or 0 for kernel in family)
        for kernel in family:
            kernel.metrics.values["best_shape_roof_pct"] = best_pct
    metrics = Metrics(table, of_device)
    metrics.derive()
    rules = rules_in_force(table, case.rules)
    return MeteredRun(
        store, run_id, case.program.name, platform, rules, kernels, metrics, case.time_ns or None
    )


def _hardware_metrics(hardware: Hardware | None) -> Values:
    if hardware is None:
        return {}
    return {
        "peak_dram_bytes_per_s": hardware.hbm_bytes_per_s,
        "peak_flops_per_s": hardware.mxu_flops_per_s(),
        "device_cores": hardware.cores_per_device if hardware.cores_per_device > 1 else None,
        **hardware.figures,
    }


def _needs(case: Case, hardware: Hardware) -> Iterator[tuple[list[Op], float, float]]:
    """Ops, with the arithmetic time and the bytes that their own shapes or their steps ask for."""
    if not case.program.is_kernel_list:
        for op in (op for op in case.op_times_ns if op.cost_known and op.kind.computes):
            yield [op], max(load_of(op, hardware)[:2]), op.hbm_bytes
        return
    groups = case.matching.groups()
    group_of = {step: at for at, (steps, _) in enumerate(groups) for step in steps}
    indices = range(len(case.step_theories))
    grouping = [group_of.get(index, -1) for index in indices]
    traffic = hbm_bytes_per_step(case.values, grouping, [case.step(at).repeat for at in indices])
    for steps, ops in groups:
        theory = add_theories([case.step_theories[step] for step in steps])
        compute_ns = max(theory.mxu_time_ns or 0, theory.vpu_time_ns or 0)
        yield ops, compute_ns, sum(traffic[step] for step in steps)


def _hold_against_needs(
    case: Case, hardware: Hardware, kernels: list[MeteredKernel], ideal_ns: float
) -> Values:
    """Gives the kernels their distance from what their work needs, and returns the device's."""
    kernels_of: dict[Op, list[MeteredKernel]] = defaultdict(list)
    for kernel in kernels:
        kernels_of[kernel.ops[0]].append(kernel)
    apart_ns = covered_ns = 0.0
    for ops, compute_ns, needed_bytes in _needs(case, hardware):
        if not (time_ns := sum(case.op_times_ns.get(op, 0) for op in ops)):
            continue
        own_ns = min(max(compute_ns, hardware.hbm_time_ns(needed_bytes)), time_ns)
        apart_ns, covered_ns = apart_ns + own_ns, covered_ns + time_ns
        its_kernels = [kernel for op in ops for kernel in kernels_of[op]]
        moved_bytes = dram_bytes_of(its_kernels)
        for kernel in its_kernels:
            healthy_ns = sum(case.attainable_ns.get(op, 0) for op in ops)
            kernel.metrics.values["attainable_pct"] = 100 * healthy_ns / time_ns or None
            kernel.spare_ns = (kernel.time_ns or 0) * (1 - own_ns / time_ns)
            kernel.metrics.values |= {
                "ideal_pct": 100 * own_ns / time_ns,
                "needed_compute_pct": 100 * compute_ns / time_ns,
                "needs_compute": compute_ns >= own_ns,
                "needed_bytes": needed_bytes,
                "traffic_ratio": ratio(moved_bytes, needed_bytes),
            }
    if not case.program.is_kernel_list:  # the detectors see more than these figures say
        return {"ideal_ns": ideal_ns}
    return {
        "ideal_ns": ideal_ns,
        "time_over_ideal": case.time_ns / ideal_ns if covered_ns >= case.time_ns / 2 else None,
        "unfused_ns": max(apart_ns - ideal_ns, 0) if len(case.matching.groups()) > 1 else 0,
    }


def dram_bytes_of(kernels: list[MeteredKernel]) -> float | None:
    """Unknown unless every kernel's was counted."""
    sizes = [(k.get("dram_bytes"), k.occurrences or 1) for k in kernels if k.kind == "kernel"]
    is_known = sizes and all(size is not None for size, _ in sizes)
    return sum((size or 0) * count for size, count in sizes) if is_known else None
