"""Time and profile a program on a GPU, and write profile/, truth.json and perhaps steps.json."""

import gzip
import json
import math
import shutil
import statistics
import sys
import tempfile
import time
import traceback
from pathlib import Path

TRACED_STEPS = 4


def tensor(name, *shape, dtype="bf16"):
    return {"name": name, "shape": list(shape), "dtype": dtype}


def step(name, op_type, inputs, output, **more):
    return {"name": name, "op_type": op_type, "inputs": inputs, "outputs": [output], **more}


def elementwise(name, inputs, output, flops_each=1, **more):
    count = {"flops_formula": f"{flops_each}*N", "flops_vars": {"N": math.prod(output["shape"])}}
    return step(name, "elementwise", inputs, output, **count, **more)


def wall_ns(call):
    """Median time of a call that waits for the device, with no profiler on."""
    for _ in range(3):
        call()
    samples, deadline = [], time.perf_counter() + 1.0
    while len(samples) < 7 or (len(samples) < 200 and time.perf_counter() < deadline):
        start = time.perf_counter_ns()
        call()
        samples.append(time.perf_counter_ns() - start)
    return statistics.median(samples)


def trace_jax(call, folder):
    import jax

    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with tempfile.TemporaryDirectory() as logs:
        with jax.profiler.trace(logs, profiler_options=options):
            for number in range(TRACED_STEPS):
                with jax.profiler.StepTraceAnnotation("step", step_num=number):
                    call()
        shutil.copy(next(Path(logs).rglob("*.xplane.pb")), folder / "host.xplane.pb")


def trace_torch(call, folder, shapes=True):
    from torch import profiler

    with tempfile.TemporaryDirectory() as logs:
        path = Path(logs) / "trace.json"
        with profiler.profile(
            record_shapes=shapes,
            schedule=profiler.schedule(wait=0, warmup=1, active=3, repeat=1),
            on_trace_ready=lambda done: done.export_chrome_trace(str(path)),
        ) as session:
            for _ in range(4):
                call()
                session.step()
        trace = json.loads(path.read_text())
    trace.update(traceName="trace.json", host_name="host")
    (folder / "host.pt.trace.json.gz").write_bytes(gzip.compress(json.dumps(trace).encode()))


class Cases:
    """A case is a function that returns (call, extras). Its name is its folder's."""

    def __init__(self, trace, tidy):
        self.trace, self.tidy, self.all = trace, tidy, {}

    def add(self, name, build, why, cause=None, twin=None, healthy=False):
        self.all[name] = (
            build,
            {"cause": cause, "twin": twin, "healthy": healthy, "why": why, "device": "h100"},
        )

    def main(self):
        root, wanted = Path(sys.argv[1]), sys.argv[2:]
        for name, (build, truth) in self.all.items():
            if wanted and name not in wanted:
                continue
            started = time.time()
            try:
                self.record(root / name, build, truth)
            except Exception:
                print(name, "FAILED", traceback.format_exc()[-700:], flush=True)
                shutil.rmtree(root / name, ignore_errors=True)
            else:
                print(
                    f"{name}: {truth['wall_ns'] / 1e3:.0f} us ({time.time() - started:.0f} s)",
                    flush=True,
                )
            self.tidy()

    def record(self, folder, build, truth):
        (folder / "profile").mkdir(parents=True, exist_ok=True)
        call, extras = build()
        truth["wall_ns"] = wall_ns(call)
        self.trace(call, folder / "profile", **extras.pop("trace_options", {}))
        if steps := extras.pop("steps", None):
            (folder / "steps.json").write_text(
                "[\n" + ",\n".join(" " + json.dumps(s) for s in steps) + "\n]\n"
            )
        (folder / "truth.json").write_text(json.dumps(truth | extras, indent=1) + "\n")
