"""An export's analysis, in the terms that `capture` prints."""

from ..basics.units import ratio
from ..results import capture as keys
from ..results.exports import ExportAnalysis

_MEGA, _GIGA = 1e6, 1e9
_FACTORS = {"memory": "memory_bandwidth", "compute": "compute", "latency": "latency"}


def add_analysis(result: keys.CaptureResult, analysis: ExportAnalysis) -> None:
    kernels = [kernel for kernel in analysis.kernels if kernel.kind == "kernel"]
    top = kernels[0] if kernels else None
    get = (analysis.metrics | (top.metrics if top else {})).get
    result.kernel, result.analysis = top and top.name, analysis
    result.warnings += analysis.warnings
    kernel_ns = sum(kernel.time_ns or 0 for kernel in kernels) or None
    total_ns, gflops = analysis.measured.period_ns, ratio(get("achieved_flops_per_s"), _GIGA)
    result.execution_metrics = keys.ExecutionMetrics(
        total_time_ms=ratio(total_ns or analysis.time_ns, _MEGA),
        kernel_time_ms=ratio(kernel_ns, _MEGA),
        overhead_ms=total_ns and kernel_ns and max(total_ns - kernel_ns, 0) / _MEGA,
        throughput_gflops=gflops,
    )
    result.gpu_utilization = keys.GpuUtilization(
        gpu_busy_percent=get("busy_pct"),
        eu_active_percent=get("active_pct"),
        eu_stalled_percent=get("stalled_pct"),
        eu_idle_percent=get("eu_idle_pct"),
    )
    peak = get("peak_dram_bytes_per_s") or get("stated_dram_bytes_per_s")
    result.memory_metrics = keys.MemoryMetrics(
        bandwidth_utilization_percent=get("dram_pct"),
        bandwidth_achieved_gbps=ratio(get("dram_bytes_per_s"), _GIGA),
        bandwidth_theoretical_gbps=ratio(
            peak or ratio(get("dram_bytes_per_s"), ratio(get("dram_pct"), 100)), _GIGA
        ),
        l3_hit_rate_percent=get("cache_hit_pct"),
        bytes_transferred_gb=ratio(get("dram_bytes"), _GIGA),
    )
    fma, memory = (
        ratio(get(name), ratio(get("instructions"), 100))
        for name in ("fma_instructions", "memory_accesses")
    )
    other = None if fma is None or memory is None else max(100 - fma - memory, 0)
    result.compute_metrics = keys.ComputeMetrics(
        flops_total=get("flops"),
        gflops_achieved=gflops,
        gflops_theoretical=ratio(
            get("peak_flops_per_s" if get("tensor_pct") else "vector_flops_per_s"), _GIGA
        ),
        efficiency_percent=get("compute_pct"),
        instruction_mix=keys.InstructionMix(
            fma_percent=fma, memory_percent=memory, other_percent=other
        ),
    )
    is_memory_bound, limiter = get("memory_bound"), top and top.limiter
    result.roofline_analysis = keys.RooflineAnalysis(
        arithmetic_intensity=get("arithmetic_intensity"),
        performance_regime=None
        if is_memory_bound is None
        else "memory_bound"
        if is_memory_bound
        else "compute_bound",
        distance_from_roofline_percent=max(100 - (get("roof_pct") or 0), 0) if limiter else None,
        limiting_factor=_FACTORS.get(limiter or ""),
    )
    result.bottlenecks = [
        keys.Bottleneck(
            type=f.cause, severity=f.severity, description=f.summary, recommendation=f.fix
        )
        for f in analysis.findings
    ]
