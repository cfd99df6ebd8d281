"""NVIDIA: Nsight Compute, Nsight Systems and PyTorch's profiler."""

import re
from functools import lru_cache

from ...exports.export import Kind
from ...exports.formats import Format, Tool, Worker, line_with

NCU_TABLE = line_with("kernel name", "process id|metric name|gpu time duration|cc")
NCU_TRANSPOSED = r"^ ?id( \d+)+ ?$"
NCU_TEXT = (
    r"\b(context \d+ stream \d+|cc \d+ \d+ invocations \d+)\b.*\s+(section|metric name|\w+ \w+)"
)
NSYS_TRACE = line_with("start", "duration", "grd x")
_SUMMARY = ("total time", "min|minimum", "name|operation")
NSYS_SUMMARY = line_with(*_SUMMARY, "instances|num calls|count|operations")


def _worker_of(head: str) -> Worker | None:
    stated = head.partition('"distributedInfo"')[2]
    rank, size = (re.search(rf'"{key}"\s*:\s*(\d{{1,9}})', stated) for key in Worker._fields)
    return Worker(int(rank[1]), int(size[1]) if size else 0) if rank else None


TOOLS = (
    Tool(
        "nsight-compute",
        f"{__name__}.nsight_compute",
        (
            Format("ncu-csv", NCU_TABLE),
            Format("ncu-transposed", NCU_TRANSPOSED + r"[\s\S]*^ ?(function|demangled) name"),
            Format("ncu-text", NCU_TEXT),
            Format("ncu-report", path=r"\.(ncu-repz?|nsight-cuprof-report)$", is_report=True),
            Format("ncu-report", r"\Anvr ", is_report=True),
            Format("ncu-log", r"^ ?(prof (connected to process|profiling)|error err nvgpuctrperm)"),
        ),
    ),
    Tool(
        "nsight-systems",
        f"{__name__}.nsight_systems",
        (
            Format("nsys-sqlite", r"\Asqlite format 3 [\s\S]*(stringids|cupti activity kind)"),
            Format("nsys-report", path=r"\.(nsys-rep|qdrep)$", is_report=True),
            Format("nsys-report", r"\Anvidia tegra profiler report", is_report=True),
            Format("nsys-trace", NSYS_TRACE),
            Format("nsys-kernels", line_with(*_SUMMARY, "instances")),
            Format("nsys-summary", NSYS_SUMMARY),
        ),
    ),
    Tool(
        "pytorch",
        f"{__name__}.pytorch",
        (
            Format(
                "pytorch-trace",
                r"\bschemaversion \d[\s\S]*\b(deviceproperties|traceevents)\b"
                r"|\bcat (cpu op|cuda runtime|gpu memcpy|user annotation|kernel)\b"
                r"|\bcat (operator|python function)\b[\s\S]*\b(external|python) id\b",
                is_trace=True,
            ),
        ),
        _worker_of,
    ),
)


@lru_cache(maxsize=1 << 12)
def kind_of_kernel(name: str) -> Kind:
    """Collectives are kernels too, and only their names say what they are."""
    from ....model.costs import collective_kind

    return (
        "collective"
        if re.match(r"(?i)(void )?[nr]ccl", name) or collective_kind(name)
        else "kernel"
    )


@lru_cache(maxsize=1 << 12)
def activity_of(name: str) -> str | None:
    """What a host is doing in a range or a runtime call of this name, where that is plain."""
    if re.search(r"(?i)data_?load|\b(next|load|get|fetch)[ _]batch", name):
        return "input"
    return "wait" if re.match(r"(cu|hip)\w*Synchronize", name) else None


def launch_shape(grid: str, block: str) -> str:
    sizes = ("×".join(re.findall(r"\d{1,12}", dimensions)[:3]) for dimensions in (grid, block))
    return " / ".join(filter(None, sizes))
