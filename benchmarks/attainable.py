"""Fits the `[attainable]` rates to tables of measured times, and gives the errors of the fit.

    ./run python benchmarks/attainable.py ../shared/data [--write]

The cross-validated error is of rows that were held out, a fifth at a time. `--write` replaces the
fitted sections in model/hardware.
"""

import csv
import re
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median

from tpuperf_gap.model import load_hardware
from tpuperf_gap.model.attainable_fit import (
    as_backward,
    attainable_toml,
    fit_rates,
    measured_add,
    measured_attention,
    measured_matmul,
)

FOLDS = 5
HARDWARE = Path(__file__).parent.parent / "model" / "hardware"
TABLES = {"h100/ceilings.csv": "h100", "tpu-times/times.csv": None}
DTYPES = {"fp8": ("f8e4m3fn", "default"), "tf32": ("f32", "high"), "f32": ("f32", "highest")}
TOKAMAX = "the forward pass of openxla/tokamax's Pallas kernel, at its tuner's best blocks"
AS_V6E = "; backward_ratio is assumed equal to v6e's"
SOURCES = {
    "h100": "our own times of PyTorch's add, cuBLAS and cuDNN on an H100 SXM",
    "v5e": "the matmul times in yonseicasl/NPUsim",
    "v5p": TOKAMAX + AS_V6E,
    "v6e": f"{TOKAMAX}, and splash attention's backward pass in tpu_performance_autoresearch_wiki",
    "v7x": f"the jnp.dot times in SemiAnalysisAI/InferenceX, and {TOKAMAX}{AS_V6E}",
}
# cuDNN's three backward kernels for one layer, in h100/torch_gpt_5_compiled and h100/jax_gpt.
H100_BACKWARD = [(301_400, 16, 12, 12, 1024, 64, True), (484_800, 8, 8, 8, 2048, 128, True)]


def measurement(row):
    sizes = {key: int(size) for key, size in (part.split("=") for part in row["shape"].split())}
    time_ns = float(row["time_ns"])
    if row["op"] == "add":
        return measured_add(time_ns, sizes["n"])
    if row["op"] == "matmul":
        dtype = DTYPES.get(row["dtype"], (row["dtype"],))
        return measured_matmul(time_ns, sizes["m"], sizes["k"], sizes["n"], *dtype)
    heads = sizes["h"], sizes.get("kv_h", sizes["h"])
    return measured_attention(time_ns, sizes["b"], *heads, sizes["s"], sizes["d"], sizes["causal"])


def read_tables(data):
    """For each device, its (op, measurement) pairs. FlashAttention-2 is not the H100's best."""
    found = defaultdict(list)
    for table, device in TABLES.items():
        for row in csv.DictReader((data / table).read_text().splitlines()):
            if row["op"] != "attention-flash2":
                found[row.get("device", device)].append((row["op"], measurement(row)))
    for device, shapes in (("h100", H100_BACKWARD), ("v6e", splash_backward(data))):
        found[device] += [("backward", as_backward(measured_attention(*its))) for its in shapes]
    return found


def splash_backward(data):
    """For each shape, the best time of both passes less the best of the forward pass."""
    times_ms = defaultdict(lambda: defaultdict(list))
    for row in csv.DictReader((data / "tpu-times/v6e-splash-blocks.csv").read_text().splitlines()):
        times_ms[row["shape_label"]][row["phase"]].append(float(row["ms"]))
    for label, phases in times_ms.items():
        length, batch = map(int, re.findall(r"=(\d+)", label))
        yield (min(phases["full"]) - min(phases["fwd"])) * 1e6, batch, 32, 32, length, 128, True


def source_of(hardware):
    return f"fitted by benchmarks/attainable.py to {SOURCES[hardware.name]}"


def fitted(hardware, rows):
    measurements = [its for _, its in rows]
    return hardware.with_attainable(fit_rates(hardware, measurements, source_of(hardware)))


def write_sections(hardware):
    (path,) = HARDWARE.rglob(f"{hardware.name}.toml")
    sections = {part.partition("\n")[0]: part for part in path.read_text().strip().split("\n\n")}
    for part in attainable_toml(hardware, source_of(hardware)).strip().split("\n\n"):
        sections[part.partition("\n")[0]] = part
    path.write_text("\n\n".join(sections.values()) + "\n")


def main(data, write):
    print("device  op               rows  median  largest  cross-validated: median  largest")
    for device, rows in reversed(read_tables(data).items()):
        hardware, held_out = load_hardware(device), defaultdict(list)
        for fold in range(FOLDS):
            others = fitted(hardware, [row for at, row in enumerate(rows) if at % FOLDS != fold])
            for op, its in rows[fold::FOLDS]:
                held_out[op].append(abs(its.error_on(others)))
        hardware = fitted(hardware, rows)
        for op, unseen in held_out.items():
            seen = [abs(its.error_on(hardware)) for name, its in rows if name == op]
            print(
                f"{device:7} {op:16} {len(seen):4} {median(seen):7.1%} {max(seen):8.1%}"
                f" {median(unseen):24.1%} {max(unseen):8.1%}"
            )
        if write:
            write_sections(hardware)


if __name__ == "__main__":
    main(Path(sys.argv[1]), "--write" in sys.argv)
