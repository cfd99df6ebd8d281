"""Add what the captures measured to each truth.json, read with JAX's and Python's own parsers.

Usage: python label.py CASES [WORD IN A WHOLE MODEL'S NAME ...]
"""

import gzip
import json
import statistics
import sys
from pathlib import Path

from jax.profiler import ProfileData

HOST_CAUSES = {"host-bound", "exposed-dma"}
CAUSE_IDS = {
    "padding": ["misaligned-shapes", "padding"],
    "low-occupancy": ["suboptimal_occupancy", "low_eu_utilization"],
    "redundant-loads": ["memory_bandwidth", "redundant-loads"],
}
MODELS = ("gpt", *sys.argv[2:])


def union_ns(spans):
    total, reached = 0, float("-inf")
    for start, end in sorted(spans):
        total, reached = total + max(0, end - max(start, reached)), max(reached, end)
    return total


def read(path):
    """The device's (start, end, is a host copy), and the steps' (start, end), in ns."""
    if path.suffix == ".gz":
        events = [
            e
            for e in json.loads(gzip.decompress(path.read_bytes()))["traceEvents"]
            if e.get("ph") == "X"
        ]
        spans = [(e["ts"] * 1e3, (e["ts"] + e["dur"]) * 1e3, e["cat"], e["name"]) for e in events]
        return (
            [
                (a, b, "HtoD" in name or "DtoH" in name)
                for a, b, kind, name in spans
                if kind in ("kernel", "gpu_memcpy", "gpu_memset")
            ],
            [
                (a, b)
                for a, b, kind, name in spans
                if kind == "user_annotation" and name.startswith("ProfilerStep")
            ],
        )
    events = [
        (plane.name, e.start_ns, e.end_ns, e.name)
        for plane in ProfileData.from_file(str(path)).planes
        for line in plane.lines
        for e in line.events
    ]
    return (
        [
            (a, b, name in ("MemcpyH2D", "MemcpyD2H"))
            for plane, a, b, name in events
            if plane.startswith("/device:GPU")
        ],
        [(a, b) for plane, a, b, name in events if plane == "/host:CPU" and name == "step"],
    )


def times(case, truth):
    path = next((case / "profile").iterdir())
    if path.suffix == ".csv":
        return dict.fromkeys(("device_ns", "kernel_ns", "step_ns"), truth["wall_ns"])
    work, steps = read(path)
    steps = sorted(steps)[1:]
    within = [[w for w in work if start <= w[0] < end] for start, end in steps]
    return {
        "device_ns": round(statistics.median(union_ns(w[:2] for w in step) for step in within)),
        "kernel_ns": round(
            statistics.median(union_ns(w[:2] for w in step if not w[2]) for step in within)
        ),
        "step_ns": round(statistics.median(end - start for start, end in steps)),
    }


def flops_range(name, truth):
    """From causal attention counted at half, to dense with a backward pass of 2.5 forward ones."""
    if any(word in name for word in ("remat", "checkpointed", "no_shapes", "graph")):
        return None
    if "matmul_flops" in truth:
        return [truth["matmul_flops"]] * 2 if truth["matmul_flops"] else None
    if "counted_flops" in truth:
        return [round(0.9 * truth["counted_flops"]), truth["counted_flops"]]
    if weights := truth.get("weight_matmul_flops"):
        return [
            weights + truth["dense_attention_flops"] // 2,
            weights + truth["dense_attention_flops"] * 7 // 6,
        ]
    return None


paths = sorted(Path(sys.argv[1]).glob("*/truth.json"))
truths = {path.parent.name: json.loads(path.read_text()) for path in paths}
for path in paths:
    name = path.parent.name
    truth = truths[name]
    truth |= times(path.parent, truth)
    truth |= {
        "accepted": CAUSE_IDS.get(truth["cause"], [truth["cause"]] if truth["cause"] else []),
        "whole_model": any(word in name for word in MODELS),
        "mxu_flops_between": flops_range(name, truth),
    }
for path in paths:
    truth = truths[path.parent.name]
    clock = "step_ns" if truth["cause"] in HOST_CAUSES else "device_ns"
    truth["gain_ns"] = truth["twin"] and truth[clock] - truths[truth["twin"]][clock]
    path.write_text(json.dumps(truth, indent=1) + "\n")
