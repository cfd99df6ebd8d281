"""The ideal of a program that came with no steps: its own arithmetic, fully fused."""

from ..basics.units import NS_PER_S
from ..model import Hardware
from ..model.roofline import name_bounds, share_floor
from ..results import Theory
from .matching.by_dots import duplicates
from .sources import Buffer, Program


def theory_from_hlo(program: Program, hardware: Hardware | None) -> Theory:
    """Ops of unknown cost are left out, so this is a lower bound."""
    repeats = duplicates(program)
    dots = [dot for op in program.ops for dot in op.dots if dot not in repeats]
    mxu_flops = round(sum(dot.flops for dot in dots))
    vpu_flops = round(sum(op.vpu_flops for op in program.ops))
    edge = [buffer for buffer in program.buffers if buffer.is_input or buffer.is_output]
    floor_bytes = round(sum(map(_needed_bytes, edge)))
    if not mxu_flops + vpu_flops and not all(op.cost_known for op in program.ops):
        return Theory()
    theory = Theory(
        flops=mxu_flops + vpu_flops,
        mxu_flops=mxu_flops,
        vpu_flops=vpu_flops,
        hbm_bytes=floor_bytes,
        min_hbm_bytes=floor_bytes,
        arithmetic_intensity=(mxu_flops + vpu_flops) / floor_bytes if floor_bytes else None,
    )
    if hardware is None:
        return theory
    theory.mxu_time_ns = sum(d.flops / hardware.mxu_flops_per_s(d.dtypes) for d in dots) * NS_PER_S
    theory.vpu_time_ns = hardware.vpu_time_ns(vpu_flops)
    theory.hbm_time_ns = theory.min_hbm_time_ns = hardware.hbm_time_ns(floor_bytes)
    name_bounds(theory)
    share_floor([theory])
    theory.time_ns = theory.min_time_ns
    return theory


def _needed_bytes(buffer: Buffer) -> float:
    """An input is read once and an output written once, or the part of it that is touched."""
    accesses = buffer.reads if buffer.is_input else buffer.writes
    passes = sum(access.passes for access in accesses if access.op.cost_known)
    return min(passes, 1) * buffer.array.logical_bytes
