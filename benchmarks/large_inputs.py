"""Time and memory of whole commands on 100,000 HLO instructions and 10,000 steps, and on a tenth.

    ./run python benchmarks/large_inputs.py [SHAPE...]

The programs are the synthetic ones of fixtures/large_programs.py.
Linear growth is a ratio of 10 or less.
"""

import json
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from processes import measure

sys.path.insert(0, str(Path(__file__).parents[1] / "fixtures"))
import large_programs

COMMAND = Path(sys.executable).parent / "tpuperf-gap"
STEP_COUNTS = (1000, 10_000)
TEXT, PROTO, STEPS = "module.hlo.txt", "module.hlo.pb", "steps.json"
CASES = {
    "chain": [[TEXT], [PROTO], ["model", STEPS], ["model", STEPS, "--tiling"]],
    **{name: [[TEXT, STEPS]] for name in large_programs.SHAPES if name != "chain"},
}
ON_REQUEST = {"many_sizes", "unfused"}
"""Left out so that a run takes under three minutes."""


def write(shape, count, scratch):
    program, folder = large_programs.SHAPES[shape](count), Path(scratch, f"{shape}_{count}")
    folder.mkdir()
    (folder / TEXT).write_text(program.text())
    (folder / STEPS).write_text(json.dumps(program.steps))
    if [PROTO] in CASES[shape]:
        (folder / PROTO).write_bytes(program.proto())
    return folder


def cost(arguments, folder):
    """CPU time in seconds, and peak memory in GB."""
    usage = measure([COMMAND, *arguments, "--device", "v7x"], cwd=folder)
    if usage.failed or "nothing is diagnosed" in usage.messages:  # a refusal would be quick
        sys.exit(f"{' '.join(arguments)} in {folder.name}: {usage.messages}")
    return usage.cpu_s, usage.memory_gb


def main():
    shapes = sys.argv[1:] or [shape for shape in CASES if shape not in ON_REQUEST]
    if not CASES.keys() >= set(shapes):
        sys.exit(f"the shapes are {', '.join(CASES)}")
    print("| program | tpuperf-gap | a tenth | full size | ratio |\n|---|---|---|---|---|")
    # A child writes the files, because a process's peak memory starts from that of its parent.
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1) as writer:
        written = [[writer.submit(write, s, n, scratch) for n in STEP_COUNTS] for s in shapes]
        for shape, folders in zip(shapes, written, strict=True):
            for arguments in CASES[shape]:
                small, large = (cost(arguments, folder.result()) for folder in folders)
                cells = [shape, f"`{' '.join(arguments)}`"]
                cells += [f"{time_s:.1f} s, {size_gb:.2f} GB" for time_s, size_gb in (small, large)]
                print(f"| {' | '.join(cells)} | {large[0] / small[0]:.1f} |", flush=True)


if __name__ == "__main__":
    main()
