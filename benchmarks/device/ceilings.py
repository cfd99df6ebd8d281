"""What the vendor's own kernels reach, by size: the times that a model of this GPU must predict.

Usage: python ceilings.py OUT.csv
"""

import csv
import itertools
import statistics
import sys
from pathlib import Path

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

BF16, COLD_BYTES = torch.bfloat16, 256 << 20


def kernel_ns(function, *shapes, dtype=BF16):
    """Median time of a call in a CUDA graph. The inputs rotate, so the L2 cache is cold."""
    size = sum(torch.Size(shape).numel() for shape in shapes) * dtype.itemsize
    sets = [
        [torch.randn(shape, device="cuda").to(dtype) for shape in shapes]
        for _ in range(min(64, max(2, COLD_BYTES // size)))
    ]
    function(*sets[0])
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = [function(*inputs) for inputs in sets]
    samples = []
    for _ in range(7):
        start, end = torch.cuda.Event(True), torch.cuda.Event(True)
        start.record(), graph.replay(), end.record(), end.synchronize()
        samples.append(start.elapsed_time(end) * 1e6 / len(results))
    return round(statistics.median(samples))


def rows():
    for power in range(12, 30):
        yield "add", "bf16", f"n={2**power}", kernel_ns(torch.add, (2**power,), (2**power,))
    for m, k, n in itertools.product(
        (1, 16, 128, 512, 2048, 8192, 32768), (128, 1024, 4096, 14336), (128, 1024, 4096, 14336)
    ):
        yield "matmul", "bf16", f"m={m} k={k} n={n}", kernel_ns(F.linear, (m, k), (n, k))
    one = torch.ones((), device="cuda")
    for side in (1024, 2048, 4096, 8192):
        shape, pair = f"m={side} k={side} n={side}", [(side, side)] * 2
        yield (
            "matmul",
            "fp8",
            shape,
            kernel_ns(
                lambda x, w: torch._scaled_mm(x, w.t(), one, one, out_dtype=BF16),
                *pair,
                dtype=torch.float8_e4m3fn,
            ),
        )
        for name, precision in (("tf32", "high"), ("f32", "highest")):
            torch.set_float32_matmul_precision(precision)
            yield "matmul", name, shape, kernel_ns(F.linear, *pair, dtype=torch.float32)
    for s, d, causal in itertools.product((512, 2048, 8192), (64, 128), (False, True)):
        b = 32768 // s
        for name, backend in (
            ("attention-cudnn", SDPBackend.CUDNN_ATTENTION),
            ("attention-flash2", SDPBackend.FLASH_ATTENTION),
        ):
            with sdpa_kernel(backend):
                time_ns = kernel_ns(
                    lambda *qkv, causal=causal: F.scaled_dot_product_attention(
                        *qkv, is_causal=causal
                    ),
                    *[(b, 16, s, d)] * 3,
                )
            yield name, "bf16", f"b={b} h=16 s={s} d={d} causal={int(causal)}", time_ns


if __name__ == "__main__":
    with Path(sys.argv[1]).open("w", newline="", buffering=1) as file:
        csv.writer(file).writerows(itertools.chain([("op", "dtype", "shape", "time_ns")], rows()))
