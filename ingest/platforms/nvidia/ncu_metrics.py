"""Nsight Compute's metrics under our names: by their raw names, and by their labels."""

import math
import re
from dataclasses import dataclass, field
from functools import cache

from ....basics.units import ratio, total
from ....basics.validation import keyword
from ...exports.export import known
from ...exports.numbers import Numbers
from ...exports.quantities import Unit, whole_number

_ELAPSED, _ACTIVE = ".avg.pct_of_peak_sustained_elapsed", ".avg.pct_of_peak_sustained_active"
_SPELLINGS = {
    "duration_ns": "gpu__time_duration.sum|gpu__time_duration.avg|Duration|gpu__time_active.sum"
    "|gpu__time_active.avg",
    "compute_pct": f"sm__throughput{_ELAPSED}|Compute (SM) Throughput|Compute (SM)|SM",
    "memory_pct": f"gpu__compute_memory_throughput{_ELAPSED}|Memory Throughput|Memory",
    "dram_pct": f"gpu__dram_throughput{_ELAPSED}|dram__throughput{_ELAPSED}|DRAM Throughput"
    "|SOL DRAM|SOL FB",
    "l2_pct": f"lts__throughput{_ELAPSED}|L2 Cache Throughput|SOL L2 Cache|SOL L2",
    "l1_pct": f"l1tex__throughput{_ACTIVE}|l1tex__throughput{_ELAPSED}|L1/TEX Cache Throughput",
    "cache_hit_pct": "lts__t_sector_hit_rate.pct|L2 Hit Rate",
    "l1_hit_pct": "l1tex__t_sector_hit_rate.pct|L1/TEX Hit Rate",
    "active_pct": f"sm__cycles_active{_ELAPSED}",
    "occupancy_pct": f"sm__warps_active{_ACTIVE}|Achieved Occupancy",
    "theoretical_occupancy_pct": "sm__maximum_warps_per_active_cycle_pct|Theoretical Occupancy",
    "tensor_pct": f"sm__pipe_tensor_cycles_active{_ELAPSED}|sm__pipe_tensor_cycles_active{_ACTIVE}"
    f"|sm__pipe_tensor_op_hmma_cycles_active{_ACTIVE}",
    "fp64_pct": f"sm__pipe_fp64_cycles_active{_ELAPSED}|sm__pipe_fp64_cycles_active{_ACTIVE}",
    "fp32_pct": f"sm__pipe_fma_cycles_active{_ELAPSED}|sm__pipe_fma_cycles_active{_ACTIVE}",
    "conversion_pct": f"sm__inst_executed_pipe_xu{_ELAPSED}|sm__inst_executed_pipe_xu{_ACTIVE}",
    "fp32_lanes": "sm__sass_thread_inst_executed_op_ffma_pred_on.sum.peak_sustained",
    "fp64_lanes": "sm__sass_thread_inst_executed_op_dfma_pred_on.sum.peak_sustained",
    "atomic_pct": "lts__d_atomic_input_cycles_active.max.pct_of_peak_sustained_elapsed"
    f"|lts__d_atomic_input_cycles_active{_ELAPSED}",
    "shared_atomic_wavefronts": "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_atom.sum",
    "dram_bytes": "dram__bytes.sum",
    "dram_bytes_per_s": "dram__bytes.sum.per_second|Memory Throughput",
    "ipc": "sm__inst_executed.avg.per_cycle_active|Executed Ipc Active",
    "registers_per_thread": "launch__registers_per_thread|Registers Per Thread",
    "grid_blocks": "launch__grid_size|Grid Size",
    "block_threads": "launch__block_size|Block Size",
    "sm_count": "launch__sm_count|device__attribute_multiprocessor_count|# SMs|# SMs SM",
    "waves": "launch__waves_per_multiprocessor|Waves Per SM",
    "blocks_by_registers": "launch__occupancy_limit_registers|Block Limit Registers",
    "blocks_by_shared": "launch__occupancy_limit_shared_mem|Block Limit Shared Mem",
    "blocks_by_warps": "launch__occupancy_limit_warps|Block Limit Warps",
    "blocks_by_sm": "launch__occupancy_limit_blocks|Block Limit SM",
    "instructions": "smsp__inst_executed.sum|sm__inst_executed.sum|inst_executed"
    "|Executed Instructions",
    "global_sectors": "memory_l2_theoretical_sectors_global",
    "ideal_global_sectors": "memory_l2_theoretical_sectors_global_ideal",
    "shared_wavefronts": "memory_l1_wavefronts_shared"
    "|l1tex__data_pipe_lsu_wavefronts_mem_shared.sum",
    "bank_conflicts": "derived__memory_l1_wavefronts_shared_excessive"
    "|l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum",
}
_WARP_THREADS = 32
_FLOPS_EACH = {
    form.format(operation): lanes * flops
    for form, lanes in {"d{}": 1, "f{}": 1, "f{}2": 2, "h{}": 2}.items()
    for operation, flops in {"add": 1, "mul": 1, "fma": 2}.items()
}
"""Of a thread's instruction, as in Nsight Compute's rooflines. Halves always come in pairs."""
Cell = tuple[str, Unit | None, str]
"""Its text, its unit and its place."""


@cache
def _keys(spellings: str) -> list[str]:
    return [keyword(spelling) for spelling in spellings.split("|")]


def _is_count(key: str) -> bool:
    """A sum of bytes or of time is scaled, and these never are."""
    return bool(re.search(r"(grid|block)_size$|instructions$|(inst|sectors|requests).*_sum$", key))


@dataclass
class Result:
    """One launch, or the mean of `count`."""

    name: str
    device: str
    shape: str
    count: int
    numbers: Numbers
    _cells: dict[str, list[Cell]] = field(default_factory=dict[str, list[Cell]])

    def add(self, key: str, cell: str, unit: Unit | None, place: str) -> None:
        self._cells.setdefault(key, []).append((cell, unit, place))

    def text(self, *keys: str) -> str:
        return next((self._cells[key][0][0] for key in keys if key in self._cells), "")

    def number(self, spellings: str, of: str = "") -> float | None:
        """One label can be a share in one section and a rate in another."""
        for key in _keys(spellings):
            for cell, unit, place in self._cells.get(key, ()):
                if not of or not unit or unit.dimension == of:
                    cell = (_is_count(key) and whole_number(cell)) or cell
                    unit = unit or (Unit("pct", 1) if "pct" in key else None)
                    if (value := self.numbers.read(cell, place, of, unit)) is not None:
                        return value
        return None

    def highest_share(self, prefix: str) -> float:
        keys = (key for key in self._cells if key.startswith(prefix) and "_avg_pct_" in key)
        return max((self.number(key, "pct") or 0 for key in keys), default=0)


def metrics_of(result: Result) -> dict[str, float | None]:
    number, dimensions = result.number, ("pct", "ns", "bytes", "per_s")
    metrics = {
        name: number(spellings, next((d for d in dimensions if name.endswith(f"_{d}")), ""))
        for name, spellings in _SPELLINGS.items()
    }
    # GeForce halves the tensor rate with f32 sums, so at that peak SM throughput shows only 50 %.
    if path_pct := result.highest_share("sm_ops_path_tensor_"):
        for name in ("tensor_pct", "compute_pct"):
            metrics[name] = max(path_pct, metrics[name] or 0)
    moved = [
        number(f"dram__bytes_{way}.sum|dram__bytes_op_{way}.sum", "bytes")
        for way in ("read", "write")
    ]
    active = number("sm__cycles_active.avg|SM Active Cycles")
    elapsed = number("sm__cycles_elapsed.avg|gpc__cycles_elapsed.max|Elapsed Cycles")
    threads = number(
        "smsp__thread_inst_executed_per_inst_executed.ratio|Avg. Active Threads Per Warp"
    )
    sizes = [math.prod(map(int, size.split("×"))) for size in result.shape.split(" / ") if size]
    others = {
        "dram_bytes": None if None in moved else total(moved),
        "active_pct": ratio(active, elapsed, 100),
        "warp_efficiency_pct": ratio(threads, _WARP_THREADS, 100),
        **dict(zip(("grid_blocks", "block_threads"), sizes, strict=False)),
        **_accesses(result),
        **_arithmetic(result, metrics),
    }
    return metrics | {name: value for name, value in others.items() if metrics.get(name) is None}


def _accesses(result: Result) -> dict[str, float | None]:
    def count(space: str) -> float | None:
        names = "smsp__sass_inst_executed_op_{0}_{1}.sum|smsp__inst_executed_op_{0}_{1}.sum"
        names += "|l1tex__t_requests_pipe_lsu_mem_{0}_op_{1}.sum"
        return total(result.number(names.format(space, way)) for way in ("ld", "st"))

    spills = result.number(
        "derived__local_spilling_requests|Local Memory Spilling Requests"
        "|sass__inst_executed_register_spilling|l1tex__t_sectors_pipe_lsu_mem_local_op_ld.sum"
        "|l1tex__t_bytes_pipe_lsu_mem_local_op_ld.sum"
    )
    local, others = count("local") or total([count("local"), spills]), count("global")
    return {
        "local_accesses": local,
        "memory_accesses": None if others is None else total([local, others, count("shared")]),
    }


def _arithmetic(result: Result, metrics: dict[str, float | None]) -> dict[str, float | None]:
    """Counted in full, or for the roofline sections per cycle. Tensor cores' work is in neither."""
    clock_hz = result.number("smsp__cycles_elapsed.avg.per_second", "per_s")
    cycles = clock_hz and clock_hz * (metrics["duration_ns"] or 0) / 1e9

    def count(name: str, flops_each: int) -> float | None:
        name = f"sass_thread_inst_executed_op_{name}_pred_on"
        if (whole := result.number(f"smsp__{name}.sum|sm__{name}.sum")) is not None:
            return whole
        rate = result.number(f"smsp__{name}.sum.per_cycle_elapsed")
        if rate is None:
            rate = ratio(result.number(f"derived__smsp__{name}_x{flops_each}"), flops_each)
        return rate * cycles if rate is not None and cycles else None

    counts = {name: count(name, flops_each) for name, flops_each in _FLOPS_EACH.items()}
    flops = total(n * _FLOPS_EACH[name] for name, n in known(counts).items())
    fused = total(n for name, n in counts.items() if "fma" in name)
    return {
        "flops": None if metrics["tensor_pct"] else flops,
        "fma_instructions": ratio(fused, _WARP_THREADS),
    }
