"""Times the main job beside XProf, as whole processes, on real captures that are repeated.

    ./run python benchmarks/speed.py CAPTURE.xplane.pb... [--megabytes 1 10 100 400 1000 3000]

XProf runs under a cap on memory, with no cache, and is not tried above a size at which it failed.
The floor is a process that only reads the file.
"""

import argparse
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SCRIPTS = Path(sys.executable).parent
READ = "import sys\nfile = open(sys.argv[1], 'rb', 0)\nwhile file.read(1 << 20): pass"


def measure(command, scratch, cap_gb):
    """Wall time in seconds and peak memory in GB, or None where it fails."""
    # XProf looks for a cloud metadata server unless it is told not to, or has no network.
    can_isolate = shutil.which("unshare") and not subprocess.call(["unshare", "-n", "true"])
    environment = os.environ | {"TPU_SKIP_MDS_QUERY": "1", "TMPDIR": scratch}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    started = time.perf_counter()
    process = subprocess.Popen(
        ["unshare", "-n", *command] if can_isolate else command,
        env=environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (int(cap_gb * 1e9),) * 2),
    )
    _, status, usage = os.wait4(process.pid, 0)
    return None if status else (time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9)


def in_a_new_folder(command, large, cap_gb):
    """XProf leaves caches beside the file, and in TMPDIR."""
    with tempfile.TemporaryDirectory(dir=large.parent) as folder:
        os.link(large, Path(folder, large.name))
        return measure([*command, folder], folder, cap_gb)


def median(runs):
    return (
        None if None in runs else (statistics.median(s for s, _ in runs), max(gb for _, gb in runs))
    )


def shown(figures):
    return f"{figures[0]:.2f} s, {figures[1]:.2f} GB" if figures else "fails"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("captures", type=Path, nargs="+")
    parser.add_argument("--megabytes", type=float, nargs="+", default=[1, 10, 100, 400, 1000, 3000])
    parser.add_argument("--repeats", type=int, default=5, help="up to 100 MB; 3 at most above that")
    parser.add_argument("--cap-gb", type=float, default=1.5, help="on memory that is reserved")
    parser.add_argument("--xprof-cap-gb", type=float, default=12)
    options = parser.parse_args()
    ours, xprof = [SCRIPTS / "tpuperf-gap"], [SCRIPTS / "xprof", "get_hlo_stats"]
    print(f"--help: {shown(median([measure([*ours, '--help'], '.', 1.5) for _ in range(5)]))}")
    print("| capture | MB | events | reading | tpuperf-gap | XProf | faster by |")
    for capture in options.captures:
        xprof_works = True
        for megabytes in options.megabytes:
            with tempfile.TemporaryDirectory() as scratch:
                # In a child, because a process's peak memory starts from that of its parent.
                large, writer = (
                    Path(scratch, "host.xplane.pb"),
                    Path(__file__).parent / "repeated_capture.py",
                )
                events = int(
                    subprocess.check_output(
                        [sys.executable, writer, capture, str(megabytes), large]
                    )
                )
                os.sync()  # or the kernel writes the file out while the commands are timed
                floor_s, _ = measure([sys.executable, "-c", READ, large], scratch, options.cap_gb)
                pairs, tries_xprof = [], xprof_works
                for _ in range(options.repeats if megabytes <= 100 else min(options.repeats, 3)):
                    own = in_a_new_folder(ours, large, options.cap_gb)
                    other = (
                        in_a_new_folder(xprof, large, options.xprof_cap_gb) if xprof_works else None
                    )
                    pairs.append((own, other))
                    xprof_works = other is not None
            own, other = map(median, zip(*pairs, strict=True))
            cells = [
                capture.parent.name,
                f"{megabytes:,.0f}",
                f"{events / 1e6:.1f} M",
                f"{floor_s:.2f} s",
                shown(own),
            ]
            cells += [
                shown(other) if tries_xprof else "not tried",
                f"{other[0] / own[0]:.1f}" if own and other else "",
            ]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
