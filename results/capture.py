"""The result of `capture`. A figure that the tool did not measure is None."""

from typing import ClassVar

from .base import Result
from .exports import ExportAnalysis


class ExecutionMetrics(Result):
    """Of one execution."""

    total_time_ms: float | None = None
    kernel_time_ms: float | None = None
    overhead_ms: float | None = None
    throughput_gflops: float | None = None


class GpuUtilization(Result):
    gpu_busy_percent: float | None = None
    eu_active_percent: float | None = None
    """Of the SMs, on NVIDIA's GPUs."""
    eu_stalled_percent: float | None = None
    eu_idle_percent: float | None = None


class MemoryMetrics(Result):
    bandwidth_utilization_percent: float | None = None
    bandwidth_achieved_gbps: float | None = None
    bandwidth_theoretical_gbps: float | None = None
    l3_hit_rate_percent: float | None = None
    """Of the last-level cache, which on NVIDIA's GPUs is L2."""
    bytes_transferred_gb: float | None = None


class InstructionMix(Result):
    fma_percent: float | None = None
    memory_percent: float | None = None
    other_percent: float | None = None


class ComputeMetrics(Result):
    flops_total: float | None = None
    """Null with tensor cores. A half-precision instruction counts for two elements."""
    gflops_achieved: float | None = None
    gflops_theoretical: float | None = None
    efficiency_percent: float | None = None
    """SM throughput, on NVIDIA's GPUs."""
    instruction_mix: InstructionMix = InstructionMix()


class RooflineAnalysis(Result):
    arithmetic_intensity: float | None = None
    performance_regime: str | None = None
    """memory_bound or compute_bound."""
    distance_from_roofline_percent: float | None = None
    limiting_factor: str | None = None
    """memory_bandwidth, compute or latency."""


class Bottleneck(Result):
    type: str
    severity: str
    description: str
    recommendation: str


class CaptureResult(Result):
    REPORT: ClassVar[str] = "exports"

    kernel: str | None = None
    """The costliest. The counters below are of its mean launch."""
    platform: str
    tool: str
    timestamp: str
    commands: list[list[str]]
    raw_output_files: list[str] = []
    execution_metrics: ExecutionMetrics = ExecutionMetrics()
    gpu_utilization: GpuUtilization = GpuUtilization()
    memory_metrics: MemoryMetrics = MemoryMetrics()
    compute_metrics: ComputeMetrics = ComputeMetrics()
    roofline_analysis: RooflineAnalysis = RooflineAnalysis()
    bottlenecks: list[Bottleneck] = []
    warnings: list[str] = []
    analysis: ExportAnalysis | None = None
    """What the main job gives for the same files. None in a dry run."""
