"""Feeds mutated inputs to every parser, and to the Cython one under AddressSanitizer (needs gcc).

    ./run python benchmarks/fuzz.py [SHARE]

SHARE scales the counts. A crash, a wrong row, or five minutes for a thousand inputs is a failure.
"""

import faulthandler
import importlib.util
import os
import subprocess
import sys
import sysconfig
import tempfile
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SANITIZED = "xplane, native"
COUNTS = {
    SANITIZED: 1_000_000,
    "xplane, both readers": 50_000,
    "xplane, sampler and SQL": 3_000,
    "HLO text": 20_000,
    "Mosaic body": 10_000,
    "LLO slots": 50_000,
    "LLO bundles": 50_000,
    "formula": 200_000,
}
BATCH, BATCH_LIMIT_S = 1000, 300


def run(name, share):
    sys.path.insert(0, str(ROOT / "tests"))
    from fuzzing import fuzz

    outcomes = Counter()
    for first in range(0, round(COUNTS[name] * share), BATCH):
        faulthandler.dump_traceback_later(BATCH_LIMIT_S, exit=True)
        outcomes += fuzz(name, BATCH, first)
    faulthandler.cancel_dump_traceback_later()
    print(f"{name:22} {outcomes['read']:9,} read {outcomes['refused']:9,} refused", flush=True)


def run_sanitized(share):
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(folder, "_decoder.c"), Path(folder, "_decoder.so")
        pyx = ROOT / "ingest" / "timeline" / "_decoder.pyx"
        subprocess.run(
            ["uvx", "--from", "Cython", "cython", "--module-name", "_decoder", pyx, "-o", source],
            check=True,
        )
        flags = [
            "-O1",
            "-g",
            "-fsanitize=address",
            "-shared",
            "-fPIC",
            f"-I{sysconfig.get_path('include')}",
        ]
        subprocess.run(["gcc", *flags, source, "-o", library], check=True)
        runtime = [
            subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()
            for name in ("libasan.so", "libstdc++.so")
        ]
        settings = {
            "LD_PRELOAD": " ".join(runtime),
            "PYTHONMALLOC": "malloc",
            "ASAN_OPTIONS": "detect_leaks=0",
        }
        subprocess.run(
            [sys.executable, __file__, str(share), library], env=os.environ | settings, check=True
        )


def main():
    share = float(sys.argv[1]) if sys.argv[1:] else 1
    if sys.argv[2:]:
        spec = importlib.util.spec_from_file_location("_decoder", sys.argv[2])
        module = sys.modules["tpuperf_gap.ingest.timeline._decoder"] = (
            importlib.util.module_from_spec(spec)
        )
        spec.loader.exec_module(module)
        run(SANITIZED, share)
        return
    for name in COUNTS:
        if name == SANITIZED:
            run_sanitized(share)
        else:
            run(name, share)


if __name__ == "__main__":
    main()
