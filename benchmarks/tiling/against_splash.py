"""Sets the tiling model beside the forward times of causal splash attention on a v6e.

./run python benchmarks/tiling/against_splash.py ../shared/data/tpu-times/v6e-splash-blocks.csv
"""

import csv
import re
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median

from scipy.stats import spearmanr
from tpuperf_gap import api


def measured_ns(table):
    """For each shape, the time of each pair of blocks in the default layout."""
    times_ns = defaultdict(dict)
    for row in csv.DictReader(table.read_text().splitlines()):
        if row["phase"] == "fwd" and row["q_layout"] == "HEAD_DIM_MINOR":
            shape = tuple(map(int, re.findall(r"=(\d+)", row["shape_label"])))
            times_ns[shape][int(row["block_q"]), int(row["block_kv"])] = float(row["ms"]) * 1e6
    return times_ns


def main(table):
    print("length  batch  proposed     over the best  median error  largest  rank correlation")
    for (length, batch), times_ns in measured_ns(table).items():
        sizes = {"SEQ": length, "BATCH": batch, "HEADS": 32}
        steps = api.derive_steps("attention", variables=sizes, mask="causal").document
        blocks = [f"q={q},k={k}" for q, k in times_ns]
        (kernel,) = api.model(steps, device="v6e", blocks=blocks).tiling
        best = {axis.name: axis.block for axis in kernel.best.axes}
        proposed = best["q"], best["k"]
        modelled, measured = [its.time_ns for its in kernel.pinned], list(times_ns.values())
        errors = [abs(a / b - 1) for a, b in zip(modelled, measured, strict=True)]
        print(
            f"{length:6} {batch:6}  {proposed!s:12} {times_ns[proposed] / min(measured) - 1:13.0%}"
            f" {median(errors):13.0%} {max(errors):8.0%} {spearmanr(modelled, measured)[0]:17.2f}"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
