"""Times every command as a whole process, beside XProf and xprof-rs, and prints Markdown tables.

    ./run python benchmarks/speed.py [PART...] [--folder build/speed] [--xprof-rs PATH]

The large inputs are small captures repeated, and two of those are synthetic. The floor is a process
that only reads the file. Inputs and results stay in the folder, so a run that is stopped goes on
where it was; `--again` measures anew. xprof-rs comes from PyPI: uv tool install xprof-rs.
"""

import argparse
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from processes import Usage, measure

HERE = Path(__file__).resolve().parent
SHARED = HERE.parent.parent / "shared" / "data"
PYTHON = Path(sys.executable)
OURS, XPROF = PYTHON.with_name("tpuperf-gap"), PYTHON.with_name("xprof")
READ = "import sys\nfile = open(sys.argv[1], 'rb', 0)\nwhile file.read(1 << 20): pass"
JSON_LOAD = "import json, sys\njson.load(open(sys.argv[1]))"

PSUM, PALLAS, TRAINING = "v6e-4chip-psum", "v6e-pallas-matmul", "synthetic_training"
WIDE, GPU, TORCH, XLA_TRACE = "20,000 ops", "jax_gpt", "torch_gpt_2_bf16", "vllm-2core-decode-trace"
SOURCES = {
    PSUM: SHARED / "xla" / PSUM / "tpu_inference_2.xplane.pb",
    PALLAS: SHARED / "xla" / PALLAS / "host0.xplane.pb",
    TRAINING: HERE.parent / "fixtures" / TRAINING / "synthetic.xplane.pb",
    GPU: SHARED / "h100" / GPU / "profile" / "host.xplane.pb",
    TORCH: SHARED / "h100" / TORCH / "profile" / "host.pt.trace.json.gz",
    XLA_TRACE: SHARED / "xla" / XLA_TRACE / "t1v-n-9eb622fc-w-0.trace.json.gz",
}
TPUS = (PSUM, PALLAS, TRAINING)
QUESTIONS = ("compute", "comm", "memory", "inspect")
PEER_COMMANDS = ("get_hlo_stats", "get_kernel_stats")
"""A peer runs the first of these that works on the capture."""
REPEAT_FOR_S, MOST_RUNS = 3, 7

# Each of these leaves out one of the settings in cli/startup.py and cli/interrupts.py.
WITHOUT = {
    "nothing": "pass",
    "the import hook": "startup._WithoutArrowsExtras.find_spec = lambda *_, **__: None",
    "`os._exit`": "interrupts._skip_the_teardown = lambda _: None",
    "`mallopt`": "startup._share_one_heap_under_a_cap = lambda: None",
}
# DeepSeek-V3's published sizes. Its two kinds of layer give the most steps.
LARGE_MODEL = {
    "model_type": "deepseek_v3",
    "num_hidden_layers": 61,
    "hidden_size": 7168,
    "intermediate_size": 18432,
    "num_attention_heads": 128,
    "vocab_size": 129280,
    "kv_lora_rank": 512,
    "qk_nope_head_dim": 128,
    "qk_rope_head_dim": 64,
    "v_head_dim": 128,
    "n_routed_experts": 256,
    "num_experts_per_tok": 8,
    "moe_intermediate_size": 2048,
}


class Bench:
    def __init__(self, folder, xprof_rs, scale):
        self.folder, self.peers, self.scale = folder, {"XProf": XPROF, "xprof-rs": xprof_rs}, scale
        self.path = folder / "results.json"
        self.results = json.loads(self.path.read_text()) if self.path.exists() else {}
        self.makes_inputs_only = False

    def input(self, name, megabytes):
        megabytes *= self.scale
        suffix = "trace.json" if name in (TORCH, XLA_TRACE) else "xplane.pb"
        target = self.folder / f"{name}, {megabytes:g} MB" / f"host.{suffix}"
        if not target.exists():
            writer = "repeated_capture.py" if suffix == "xplane.pb" else "repeated_trace.py"
            self._write(target, writer, SOURCES.get(name) or self._wide(), f"{megabytes:g}")
        return target

    def _wide(self):
        if not (target := self.folder / WIDE / "host.xplane.pb").exists():
            self._write(target, "wide_capture.py", SOURCES[PSUM])
        return target

    def _write(self, target, writer, *arguments):
        target.parent.mkdir(parents=True, exist_ok=True)
        unfinished = self.folder / "unfinished"
        command = [PYTHON, HERE / writer, *arguments, unfinished]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        unfinished.rename(target)
        os.sync()  # or the kernel writes the file out while commands are timed

    def timed(self, key, run, for_s=REPEAT_FOR_S):
        """The median time of as many runs as fit in a few seconds, and the highest peaks."""
        if self.makes_inputs_only:
            return Usage(1, 1, 0, 0, False, "")
        if key not in self.results:
            runs = [run()]
            while len(runs) < MOST_RUNS and sum(each.wall_s for each in runs) < for_s:
                runs.append(run())
            wall_s, cpu_s, *peaks = zip(*runs, strict=True)
            usage = Usage(statistics.median(wall_s), statistics.median(cpu_s), *map(max, peaks))
            print(f"{key}: {shown(usage)} {usage.messages * usage.failed}", file=sys.stderr)
            self.results[key] = usage
            self.path.write_text(json.dumps(self.results, indent=1))
        return Usage(*self.results[key])

    def on(self, path, label, command, prepare=None):
        """`{profile}` is a new folder that has the file, as XProf leaves caches there."""

        def run():
            with tempfile.TemporaryDirectory(dir=self.folder) as folder:
                (profile := Path(folder, "profile")).mkdir()
                os.link(path, profile / path.name)
                places = {"profile": profile, "db": Path(folder, "runs.duckdb")}
                if prepare:
                    prepare(places["db"])
                measure([PYTHON, "-c", READ, path])  # or only the first command waits for the disk
                return measure([str(word).format(**places) for word in command])

        return self.timed(f"{label} on {path.parent.name}", run)

    def ours(self, path, command="main job"):
        words = {
            "main job": ["{profile}"],
            "JSON": ["{profile}", "--format", "json"],
            "--db": ["{profile}", "--db", "{db}"],
            "ingest": ["ingest", "{profile}", "--db", "{db}"],
        }.get(command, [command, "{profile}"])
        return self.on(
            path, command, [OURS, *words], self._history if command == "ingest" else None
        )

    def _history(self, db):
        """A nightly job adds its run to a store that is there."""
        if not (first := self.folder / "history.duckdb").exists():
            earlier = HERE.parent / "fixtures" / "synthetic_tpu"
            subprocess.run(
                [OURS, "ingest", earlier, "--db", first], check=True, capture_output=True
            )
        shutil.copy(first, db)

    def python(self, path, label, code):
        return self.on(path, label, [PYTHON, "-c", code, f"{{profile}}/{path.name}"])

    def peer(self, peer, name, megabytes):
        """The command that it ran, and its usage."""

        def run(command, size):
            words = [self.peers[peer], command, "{profile}"]
            return self.on(self.input(name, size), f"{peer} {command}", words)

        def works(command):
            return not run(command, 1).failed

        tried = PEER_COMMANDS[::-1] if name == GPU else PEER_COMMANDS
        # The wide capture is large before any repeat, and its ops are described as psum's are.
        command = (
            self.peer(peer, PSUM, 1)[0] if name == WIDE else next(filter(works, tried), tried[0])
        )
        return command, run(command, megabytes)


def shown(usage):
    return "fails" if usage.failed else f"{usage.wall_s:.2f} s, {usage.memory_gb:.2f} GB"


def judged(value, is_met):
    return value if is_met else f"**{value}**"


def times(usage, base, limit, *, at_least=False):
    """Bold where it misses its target."""
    if usage.failed or base.failed:
        return "–"
    ratio = usage.wall_s / base.wall_s
    return judged(
        f"{ratio:.1f}×", limit is None or (ratio >= limit if at_least else ratio <= limit)
    )


def size(path):
    return f"{path.stat().st_size / 1e6:,.0f}"


def commands(bench):
    """Every command, in times the main job's time. The targets are 2, and 4 for storing."""
    stores = ("ingest", "--db")
    yield "capture", "MB", "main job", *(f"`{each}`" for each in (*QUESTIONS, *stores))
    for name in (*TPUS, WIDE, GPU):
        main = bench.ours(path := bench.input(name, 100))
        usages = {each: bench.ours(path, each) for each in (*QUESTIONS, *stores)}
        cells = (
            f"{usage.wall_s:.1f} s, {times(usage, main, 4 if each in stores else 2)}"
            for each, usage in usages.items()
        )
        yield name, size(path), shown(main), *cells


def xprof_rs(bench):
    """The main job against xprof-rs. The targets are 4 times its time at 100 MB, and 1 at 1 GB."""
    yield (
        "capture",
        "MB",
        "reading it",
        "main job",
        "as JSON",
        "xprof-rs",
        "its command",
        "ours over its",
    )
    for name in TPUS:
        for megabytes, limit in ((100, 4), (1000, 1)):
            ours, path = bench.ours(bench.input(name, megabytes)), bench.input(name, megabytes)
            command, other = bench.peer("xprof-rs", name, megabytes)
            floor = f"{bench.python(path, 'reading', READ).wall_s:.2f} s"
            with_id = f"{bench.ours(path, 'JSON').wall_s:.2f} s"
            cells = shown(ours), with_id, shown(other), f"`{command}`", times(ours, other, limit)
            yield name, size(path), floor, *cells


def xprof(bench):
    """The main job against XProf. The target is 10 times faster from 400 MB."""
    yield "capture", "MB", "reading it", "main job", "XProf", "its command", "faster by"
    for name, megabytes in ((PSUM, 1), *((name, 400) for name in (*TPUS, WIDE, GPU))):
        ours, path = bench.ours(bench.input(name, megabytes)), bench.input(name, megabytes)
        command, other = bench.peer("XProf", name, megabytes)
        floor = f"{bench.python(path, 'reading', READ).wall_s:.2f} s"
        ratio = times(other, ours, 10 if megabytes >= 400 else None, at_least=True)
        yield name, size(path), floor, shown(ours), shown(other), f"`{command}`", ratio


def traces(bench):
    """JSON traces. The targets for PyTorch's are 1.5 times what `json.load` takes, and 0.5 GB."""
    yield "trace", "MB", "main job", "`json.load`", "ours over its"
    for name, limit, limit_gb in ((TORCH, 1.5, 0.5), (XLA_TRACE, None, 1)):
        ours = bench.ours(path := bench.input(name, 100))
        other = bench.python(path, "json.load", JSON_LOAD)
        own = judged(shown(ours), ours.memory_gb < limit_gb)
        yield name, size(path), own, shown(other), times(ours, other, limit)


def room(bench):
    """Peak memory, and TMPDIR in times the capture. The targets are 1 GB and 3."""
    chosen = ("main job", "comm", "memory", "ingest")
    yield "capture", "MB", *(each if " " in each else f"`{each}`" for each in chosen)
    for name, megabytes in ((PSUM, 1000), (TRAINING, 1000)):
        path, cells = bench.input(name, megabytes), []
        for usage in (bench.ours(path, each) for each in chosen):
            share = usage.temporary_gb * 1e9 / path.stat().st_size
            cell = f"{shown(usage)}, {share:.1f}×"
            cells.append(judged(cell, not usage.failed and usage.memory_gb < 1 and share <= 3))
        yield name, size(path), *cells


def settings(bench):
    """The main job on 100 MB of v6e-4chip-psum, without each of the command's settings."""
    yield "without", "time", "under `ulimit -v` of 700 MiB"
    path, cap = bench.input(PSUM, 100), (resource.RLIMIT_AS, 700 << 20)
    for name, change in WITHOUT.items():
        code = f"from tpuperf_gap.cli import interrupts, main, startup\n{change}\nmain()"
        run = partial(measure, [PYTHON, "-c", code, path])
        usage = bench.timed(f"without {name}", run, for_s=2 * REPEAT_FOR_S)
        capped = bench.timed(f"capped, without {name}", partial(run, cap=cap), for_s=0)
        yield name, shown(usage), "fails" if capped.failed else "works"


def small(bench):
    """The commands that read no large file."""

    def steps(name, *arguments):
        if not (path := bench.folder / f"{name}.steps.json").exists():
            subprocess.run([OURS, "steps", *arguments, "-o", path], check=True, capture_output=True)
        return path

    (config := bench.folder / "config.json").write_text(json.dumps(LARGE_MODEL))
    whole = steps("whole", config, "--phase=train", "--mesh=data=2,fsdp=16,expert=16,tensor=2")
    matmul = steps("matmul", "matmul", *(f"--set={size}=12800" for size in "MNK"))
    attention, micro = steps("attention", "attention"), "--analysis-level=micro"
    if not (db := bench.folder / "stored.duckdb").exists():
        subprocess.run([OURS, bench.input(PSUM, 100), "--db", db], check=True, capture_output=True)
    cases = {
        "`--help`": ["--help"],
        "`model` on attention": ["model", attention],
        "the same at the micro level, with a sequence of 131,072": [
            "model",
            attention,
            micro,
            "--set=SEQ=131072",
        ],
        "a matmul at the micro level, with 1,000,000 tiles": [
            "model",
            matmul,
            micro,
            "--blocks=128x128x128",
        ],
        "`model` on DeepSeek-V3 in training": ["model", whole],
        "the same, a sweep of 6 rows": [
            "model",
            whole,
            "--set=SEQ=512,4096,8192",
            "--device=v6e,v7x",
        ],
        f"`compute` on a stored run of 100 MB of {PSUM}": ["compute", db],
    }
    yield "command", "time"
    for name, words in cases.items():
        yield name, shown(bench.timed(name, partial(measure, [OURS, *words])))


PARTS = {part.__name__: part for part in (commands, xprof_rs, xprof, traces, room, settings, small)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--folder", type=Path, default=HERE.parent / "build" / "speed")
    parser.add_argument("--xprof-rs", default=shutil.which("xprof-rs"), metavar="PATH")
    parser.add_argument("--again", action="store_true", help="forget the earlier results")
    parser.add_argument("--inputs-only", action="store_true", help="write them, and time nothing")
    parser.add_argument("--scale", type=float, default=1, help="of every size, for a quick trial")
    options = parser.parse_args()
    if unknown := set(options.parts) - PARTS.keys():
        parser.error(f"no part {unknown.pop()}; there are {', '.join(PARTS)}")
    parts = options.parts or list(PARTS)
    if "xprof_rs" in parts and not options.xprof_rs:
        parser.error("xprof-rs is not on PATH: install it, or give --xprof-rs")
    (folder := options.folder.resolve()).mkdir(parents=True, exist_ok=True)
    for name in ("results.json", "history.duckdb", "stored.duckdb") if options.again else ():
        (folder / name).unlink(missing_ok=True)
    bench = Bench(folder, options.xprof_rs and Path(options.xprof_rs).absolute(), options.scale)
    bench.makes_inputs_only = options.inputs_only
    measure([OURS, HERE.parent / "fixtures" / "synthetic_tpu"])  # Python compiles what it imports
    for part in map(PARTS.get, parts):
        head, *rows = part(bench)
        if not options.inputs_only:
            lines = (f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))
            print(part.__doc__, "", *lines, "", sep="\n", flush=True)


if __name__ == "__main__":
    main()
