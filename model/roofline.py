"""Time from work: the MXU, the VPU and HBM run side by side, and the slowest sets the pace."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from ..basics.units import NS_PER_S
from ..results import StepTheory, Theory, TheoryReport
from ..results.theory import Bound
from .attainable_steps import attainable_notes, attainable_times_ns
from .dataflow import declared_groups, hbm_bytes_per_step, values_of
from .devices import Hardware
from .fits import live_bytes
from .sharding import link_bytes
from .steps import Steps

_UNITS: tuple[Bound, ...] = ("MXU", "VPU", "HBM", "ICI")
_ADDING_UP = Theory.model_fields.keys() - {"arithmetic_intensity", "bound", "min_time_bound"}
_COMBINED_BY = {"memory_bytes": max, "fits": all}


class Load(NamedTuple):
    """How long some work keeps each unit busy."""

    mxu_ns: float
    vpu_ns: float
    hbm_ns: float

    @property
    def binding(self) -> int:
        return self.index(max(self))


def total_load(loads: Sequence[Load]) -> Load:
    return loads[0] if len(loads) == 1 else Load(*map(sum, zip(*loads, strict=True)))


_Times = TypeVar("_Times", bound=Sequence[float])


def by_group(loads: Sequence[_Times], groups: Sequence[object]) -> dict[object, list[_Times]]:
    members: dict[object, list[_Times]] = defaultdict(list)
    for load, group in zip(loads, groups, strict=True):
        members[group].append(load)
    return members


def shares_ns(loads: Sequence[Sequence[float]], groups: Sequence[object]) -> list[float]:
    """A group's units overlap, and its members share its time.

    Each gets its whole time on the MXU, which comes first in a load, so that none beats the peak.
    The rest is shared in proportion to what each would take beyond that alone.
    """

    def exposed_share(members: list[Sequence[float]]) -> float:
        totals_ns = [*map(sum, zip(*members, strict=True))]
        beyond_ns = sum(max(load) - load[0] for load in members)
        return (max(totals_ns) - totals_ns[0]) / (beyond_ns or 1)

    exposed = {group: exposed_share(its) for group, its in by_group(loads, groups).items()}
    pairs = zip(loads, groups, strict=True)
    return [load[0] + (max(load) - load[0]) * exposed[group] for load, group in pairs]


def theory_of(
    steps: Steps, hardware: Hardware | None, shards: int = 1, *, with_misalignment: bool = False
) -> list[Theory]:
    """Each step's needs on one of `shards` devices. With no hardware: FLOPs and bytes only.

    Beside a profile, odd sizes are a cause of their own, so by default they cost nothing here.
    """
    values, count = values_of(steps.steps), len(steps.steps)
    groupings = (declared_groups(steps.steps), [0] * count, list(range(count)))
    repeats = [step.repeat for step in steps.steps]
    traffic = [
        [size // shards for size in hbm_bytes_per_step(values, groups, repeats, floor=is_floor)]
        for groups, is_floor in zip(groupings, (False, True, False), strict=True)
    ]
    theories: list[Theory] = []
    for step, flops, declared, floor, unfused in zip(
        steps.steps, steps.flops, *traffic, strict=True
    ):
        flops //= shards
        theories.append(
            Theory(
                flops=flops,
                mxu_flops=flops if step.on_mxu else 0,
                vpu_flops=0 if step.on_mxu else flops,
                hbm_bytes=declared,
                min_hbm_bytes=floor,
                link_bytes=link_bytes(step) // shards,
                fusion_saved_bytes=unfused - declared,
                arithmetic_intensity=flops / declared if declared else None,
            )
        )
    capacity_bytes = hardware.hbm_capacity_bytes if hardware else None
    for theory, size_bytes in zip(theories, live_bytes(steps), strict=True):
        theory.memory_bytes = size_bytes // shards
        theory.fits = theory.memory_bytes <= capacity_bytes if capacity_bytes else None
    if hardware is None:
        return theories

    floor_bytes = sum(traffic[1])
    floor_ns_per_byte = hardware.min_memory_time_ns(floor_bytes) / (floor_bytes or 1)
    for step, theory in zip(steps.steps, theories, strict=True):
        peak = hardware.mxu_flops_per_s(step.operand_dtypes, step.precision)
        theory.mxu_time_ns = (theory.mxu_flops or 0) / peak * NS_PER_S
        theory.vpu_time_ns = hardware.vpu_time_ns(theory.vpu_flops or 0)
        theory.hbm_time_ns = hardware.hbm_time_ns(theory.hbm_bytes or 0)
        theory.min_hbm_time_ns = (theory.min_hbm_bytes or 0) * floor_ns_per_byte
        sent_bytes = theory.link_bytes or 0
        peers = 2 if step.op_type == "collective_permute" else step.devices
        theory.link_time_ns = link_time_ns(sent_bytes, hardware, peers, len(step.mesh_axis) or 1)
        theory.min_link_time_ns = link_time_ns(sent_bytes, hardware, peers)
        name_bounds(theory)
    loads = [unit_times_ns(theory, theory.hbm_time_ns) for theory in theories]
    for theory, time_ns, unfused in zip(
        theories, shares_ns(loads, groupings[0]), traffic[2], strict=True
    ):
        theory.time_ns = time_ns
        theory.fusion_saved_ns = max(unit_times_ns(theory, hardware.hbm_time_ns(unfused))) - time_ns
    share_floor(theories)
    attainable = attainable_times_ns(
        steps.steps, theories, hardware, shards, with_misalignment=with_misalignment
    )
    for theory, time_ns in zip(theories, attainable, strict=True):
        theory.attainable_time_ns = time_ns
    return theories


def link_time_ns(
    sent_bytes: float, hardware: Hardware, devices: int | None = None, axes: int | None = None
) -> float | None:
    """Of a collective among `devices`, on at most `axes` of a torus. None if it has no links."""
    if not (one_way := hardware.per_chip.link_bytes_per_s):
        return None if sent_bytes else 0
    return sent_bytes / (hardware.usable_links(devices, axes) * one_way) * NS_PER_S


def unit_times_ns(theory: Theory, hbm_time_ns: float | None) -> tuple[float, ...]:
    """In the order of `_UNITS`."""
    times_ns = (theory.mxu_time_ns, theory.vpu_time_ns, hbm_time_ns, theory.link_time_ns)
    return tuple(time_ns or 0 for time_ns in times_ns)


def floor_times_ns(theory: Theory) -> tuple[float, ...]:
    """Without the VPU: its peak is derived and its FLOPs are a rough count, so kernels beat it."""
    mxu_ns, _, hbm_ns, link_ns = unit_times_ns(theory, theory.min_hbm_time_ns)
    return mxu_ns, 0, hbm_ns, theory.min_link_time_ns or link_ns


def _busiest(load: tuple[float, ...]) -> Bound:
    return _UNITS[load.index(max(load))]


def name_bounds(theory: Theory) -> None:
    theory.bound = _busiest(unit_times_ns(theory, theory.hbm_time_ns))
    theory.min_time_bound = _busiest(floor_times_ns(theory))


def share_floor(theories: Sequence[Theory]) -> None:
    """Sets each one's part of the time that all would take as a single fused op."""
    loads = [floor_times_ns(theory) for theory in theories]
    for theory, time_ns in zip(theories, shares_ns(loads, [0] * len(loads)), strict=True):
        theory.min_time_ns = time_ns


def add_theories(parts: Sequence[Theory]) -> Theory:
    columns = {name: [getattr(part, name) for part in parts] for name in _ADDING_UP}
    sums = {
        name: _COMBINED_BY.get(name, sum)(its)
        for name, its in columns.items()
        if its and None not in its
    }
    total = Theory.model_validate(sums)
    if total.flops is not None and total.hbm_bytes:
        total.arithmetic_intensity = total.flops / total.hbm_bytes
    if total.time_ns is not None:
        name_bounds(total)
    return total


def model_steps(steps: Steps, hardware: Hardware, *, device_assumed: bool = False) -> TheoryReport:
    theories = theory_of(steps, hardware, with_misalignment=True)
    rows = zip(steps.steps, declared_groups(steps.steps), theories, strict=True)
    return TheoryReport(
        device=hardware.name,
        device_assumed=device_assumed,
        hardware=hardware.describe(matrix_dtypes(steps)),
        theory=add_theories(theories),
        steps=[
            StepTheory(
                name=step.name,
                op_type=step.op_type,
                fusion_group=group,
                theory=theory,
                roofline_time_ns=max(unit_times_ns(theory, theory.hbm_time_ns)),
            )
            for step, group, theory in rows
        ],
        warnings=list(steps.warnings),
        attainable_notes=attainable_notes(steps.steps, theories, hardware),
    )


def matrix_dtypes(steps: Steps) -> set[str]:
    return {dtype for step in steps.steps if step.on_mxu for dtype in step.operand_dtypes}
