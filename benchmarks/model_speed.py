"""Times `tpuperf-gap model` as whole processes: the median of five, after one to warm up.

./run python benchmarks/model_speed.py
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tpuperf_gap import api

COMMAND = Path(sys.executable).parent / "tpuperf-gap"
MICRO = ["--analysis-level", "micro"]


def median_s(*arguments):
    times_s = []
    for _ in range(6):
        began = time.perf_counter()
        subprocess.run([COMMAND, *arguments], check=True, stdout=subprocess.DEVNULL)
        times_s.append(time.perf_counter() - began)
    return statistics.median(times_s[1:])


def main():
    with tempfile.TemporaryDirectory() as folder:
        attention, matmul = Path(folder, "a.json"), Path(folder, "m.json")
        attention.write_text(api.derive_steps("attention").text())
        matmul.write_text(api.derive_steps("matmul", variables=dict.fromkeys("MNK", 12800)).text())
        cases = {
            "attention": [attention],
            "attention, micro level, SEQ=131072": [attention, *MICRO, "--set", "SEQ=131072"],
            "matmul, micro level, 100 tiles": [
                matmul,
                *MICRO,
                "--blocks",
                "1280x1280x1280",
                "--set",
                "K=1280",
            ],
            "matmul, micro level, 1,000,000 tiles": [matmul, *MICRO, "--blocks", "128x128x128"],
        }
        for name, arguments in cases.items():
            print(f"{name:40} {median_s('model', *arguments):.2f} s", flush=True)


if __name__ == "__main__":
    main()
