"""Build kernels.cu, time each kernel, and export its counters. Usage: python ncu_cases.py OUT"""

import json
import subprocess
import sys
from pathlib import Path

# name: (cause, twin, what is planted). A kernel with no cause is its twin's fix.
CASES = {
    "transpose": (None, None, "A tiled transpose with a padded tile."),
    "transpose_conflicts": ("bank-conflicts", "transpose", "The tile is read down one bank."),
    "transpose_strided": ("redundant-loads", "transpose", "Uncoalesced stores."),
    "scale": (None, None, "A scaling at full bandwidth."),
    "scale_few_blocks": ("low-occupancy", "scale", "32 blocks for 132 SMs."),
    "series": (None, None, "A polynomial in f32."),
    "series_double": ("precision", "series", "A double constant promotes the loop to f64."),
    "branches": (None, None, "Whole warps take the long loop."),
    "branches_divergent": ("divergence", "branches", "One lane in eight takes the long loop."),
    "state": (None, None, "64 values in registers."),
    "state_spilled": ("register-spills", "state", "Launch bounds leave too few registers."),
    "sum": (None, None, "One atomic for each warp."),
    "sum_atomics": ("atomics", "sum", "One atomic for every four elements."),
}


def record(source, cases, root):
    program = f"./{Path(source).stem}"
    subprocess.run(
        ["nvcc", "-O3", "-std=c++17", "-arch=sm_90", "-lineinfo", "-o", program, source], check=True
    )
    for name, (cause, twin, why) in cases.items():
        folder = root / f"ncu_{name}"
        (folder / "profile").mkdir(parents=True, exist_ok=True)
        wall_ns = int(subprocess.check_output([program, name]))
        subprocess.run(
            [
                "ncu",
                "--clock-control",
                "none",
                "--set",
                "full",
                "--kernel-name",
                "regex:work_",
                "--launch-skip",
                "5",
                "--launch-count",
                "1",
                "--export",
                "report",
                "-f",
                program,
                name,
            ],
            check=True,
            capture_output=True,
        )
        export = ["ncu", "--import", "report.ncu-rep"]
        (folder / "profile/raw.csv").write_bytes(
            subprocess.check_output([*export, "--csv", "--page", "raw"])
        )
        (folder / "nsight_advice.txt").write_bytes(
            subprocess.check_output([*export, "--page", "details"])
        )
        truth = {
            "cause": cause,
            "twin": twin and f"ncu_{twin}",
            "healthy": not cause,
            "why": why,
            "device": "h100",
            "wall_ns": wall_ns,
        }
        (folder / "truth.json").write_text(json.dumps(truth, indent=1) + "\n")
        print(name, wall_ns, flush=True)


if __name__ == "__main__":
    record("kernels.cu", CASES, Path(sys.argv[1]))
