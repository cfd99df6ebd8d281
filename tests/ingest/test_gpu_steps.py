"""A GPU's kernels, divided into steps. The synthetic planes have round times, in microseconds."""

import json
from contextlib import contextmanager

import pytest
from samples import SHARED, hlo, needs_shared
from tpuperf_gap import api
from tpuperf_gap.compare.sources import OpKind
from tpuperf_gap.compare.sources.selection import whole_step
from tpuperf_gap.ingest import read_profile
from tpuperf_gap.store import Store
from xplane_builder import Capture, GpuRun

ATTENTION = [("attend.1", "Memset 3", 1)] * 3 + [("attend.1", "cudnn_sdpa", 97)]
LAYERS = [
    ("embed", "embed", 10),
    *[("up", "up", 20), ("down", "down", 10)] * 4,
    ("loss", "loss", 5),
]


@contextmanager
def stored(path):
    profile = read_profile(path, keep_events=False)
    with Store() as store:
        profile.write(store, "run")
        yield store, profile.warnings


def step_of(path):
    """Its measurements, its ops by name, and every warning."""
    with stored(path) as (store, warnings):
        step = whole_step(store, "run")
        ops = {op.name: op for op in step.program.ops}
        return step.measurements, ops, " ".join(warnings + step.measurements.warnings)


@pytest.mark.parametrize("with_launches", [True, False])
def test_one_op_of_several_events_is_one_execution(tmp_path, with_launches):
    run = GpuRun(with_launches=with_launches)
    for turn in range(4):
        run.launch("jit_f", 10 + 150 * turn, ATTENTION)
    found, ops, warnings = step_of(run.save(tmp_path))
    assert (found.cost.time_ns, found.cost.period_ns, found.idle_ns) == (100e3, 150e3, 50e3)
    assert (ops["attend.1"].runs, found.cost.executions) == (1, 3)
    launches = [(each.name, each.occurrences, each.time_ns) for each in ops["attend.1"].launches]
    assert launches == [("cudnn_sdpa", 1, 97e3), ("Memset 3", 3, 3e3)]
    assert ("inferred" in warnings) != with_launches


@pytest.mark.parametrize(
    ("turn", "kernels", "counted"),
    [
        (2, LAYERS[1:], 5),
        (2, [*LAYERS[:3], ("stray", "stray", 1), *LAYERS[3:]], 5),
        (5, LAYERS[:4], 4),
    ],
    ids=["missing", "extra", "cut"],
)
def test_one_odd_execution_changes_no_other(tmp_path, turn, kernels, counted):
    run = GpuRun(with_launches=False)
    for number in range(6):
        run.launch("jit_f", 200 * number, kernels if number == turn else LAYERS)
    found, ops, warnings = step_of(run.save(tmp_path))
    assert (found.cost.time_ns, found.cost.executions) == ((10 + 4 * 30 + 5) * 1e3, counted)
    assert (ops["embed"].runs, ops["up"].runs, ops["up"].measured_ns) == (1, 4, 80e3)
    assert ("ends inside its last step" in warnings) == (turn == 5)


def test_unmarked_steps_of_several_programs(tmp_path):
    run = GpuRun()
    now_us = run.launch("jit_init", 10, [("fusion", "fusion", 30)], 3)
    for _ in range(4):
        for _ in range(3):
            now_us = run.launch("jit_grad", now_us + 5, [("fusion", "fusion", 100)], 1)
        now_us = run.launch("jit_update", now_us + 5, [("fusion", "fusion", 40)], 2)
    found, ops, _ = step_of(run.save(tmp_path))
    assert (found.cost.time_ns, found.cost.period_ns, found.launches_per_step) == (340e3, 360e3, 4)
    assert {name: (op.runs, op.measured_ns) for name, op in ops.items()} == {
        "jit_grad/fusion": (3, 300e3),
        "jit_update/fusion": (1, 40e3),
    }
    assert "2 programs, which are analysed together" in " ".join(api.analyze(tmp_path).warnings)
    assert api.analyze(tmp_path, module="jit_grad").time_ns == 100e3


def test_the_host_runs_ahead_of_its_markers_kernels(tmp_path):
    run = GpuRun()
    run.host.event("python", "backend_compile", 1, 3)
    for turn in range(4):  # all are launched before the first has run
        run.mark(turn, 20 * turn, 20 * turn + 19)
        for part in range(2):
            start_us, launched_us = 100 + 200 * turn + 100 * part, 20 * turn + 5 + 5 * part
            run.launch("jit_f", start_us, [("fusion", "fusion", 100)], launched_us=launched_us)
    found, _, warnings = step_of(run.save(tmp_path))
    assert (found.cost.time_ns, found.cost.period_ns, found.idle_ns) == (200e3, 200e3, 0)
    assert "first step compiles" in warnings


def test_copies_and_idle_time(tmp_path):
    run = GpuRun()
    details = {"memcpy_details": "kind_src:pageable kind_dst:device size:4096 dest:0 async:1"}
    for turn in range(4):
        at_us = 1000 * turn
        run.mark(turn, at_us, at_us + 1000)
        run.host.event("python", "load_batch", at_us, 600)
        run.gpu.event("Stream #2(MemcpyH2D)", "MemcpyH2D", at_us + 700, 150, details)
        run.launch("jit_f", at_us + 800, [("fusion", "fusion", 200)], launched_us=at_us + 650)
    found, ops, _ = step_of(run.save(tmp_path))
    copy = ops["MemcpyH2D"]
    assert (found.cost.time_ns, copy.measured_ns) == (300e3, 100e3)  # 50 µs are hidden
    assert (copy.kind, copy.opcodes, copy.link_bytes) == (OpKind.HOST_TRANSFER, {"from-host"}, 4096)
    assert copy.launches[0].metrics["pageable"] == 1
    assert [(s["name"], s["activity"], s["idle_ns"]) for s in found.idle_spans] == [
        ("load_batch", "input", pytest.approx(600e3)),
        (None, "other", pytest.approx(99e3)),
        ("PjitFunction(jit_f)", "launch", pytest.approx(1e3)),
    ]


@pytest.mark.parametrize("duration_us", [-50, 9e9])
def test_a_kernels_impossible_time_is_named(tmp_path, duration_us):
    run = GpuRun()
    for turn in range(4):
        run.launch("jit_f", 10 + 200 * turn, [("a", "a", 50), ("b", "b", 50)])
    run.gpu.proto.lines[0].events[2].duration_ps = round(duration_us * 1e6)
    found, _, warnings = step_of(run.save(tmp_path))
    assert (found.cost.time_ns, found.idle_ns) == (100e3, 100e3)
    assert "cannot be true, and they are not believed: a (" in warnings


def test_a_tpu_ops_impossible_time_is_named(tmp_path):
    capture = Capture()
    tpu = capture.tpu()
    for turn in range(4):
        tpu.execution("jit_f", 200 * turn, [("a", 50), ("b", 50)])
    tpu.proto.lines[0].events[3].duration_ps *= 10**6
    analysis = api.analyze(capture.save(tmp_path / "a.xplane.pb"))
    assert analysis.time_ns == 100e3 and "not believed: b (" in " ".join(analysis.warnings)


@pytest.mark.parametrize("keep_events", [False, True])
def test_a_tpus_last_execution_is_cut_off(tmp_path, keep_events):
    capture = Capture()
    tpu = capture.tpu()
    for turn in range(5):
        tpu.execution("jit_f", 200 * turn, [("a", 50), ("b", 57)][: 1 if turn == 4 else 2])
    profile = read_profile(capture.save(tmp_path / "a.xplane.pb"), keep_events=keep_events)
    tables = {name: rows for name, rows, _ in profile.batches}
    executions = tables["executions"].sort_by("execution")
    assert executions["counted"].to_pylist() == [False, True, True, True, False]
    assert tables["ops"]["self_time_per_execution_ns"].to_pylist() == [50e3, 57e3]


def test_a_tpu_waits_for_its_batch(tmp_path):
    capture = Capture()
    tpu, host = capture.tpu(), capture.plane("/host:CPU")
    for at_us in range(0, 800, 200):
        host.event("python", "load_batch", at_us, 90)
        host.event("python", "PjitFunction(f)", at_us + 90, 10)
        tpu.execution("jit_f", at_us + 100, [("a", 100)])
    capture.save(tmp_path / "a.xplane.pb")
    assert api.query(tmp_path, "SELECT name, activity, round(idle_ns) FROM idle_spans").lists() == [
        ["load_batch", "input", 90e3],
        ["PjitFunction(f)", "launch", 10e3],
    ]


@pytest.mark.parametrize(("most", "executions"), [(10**6, 59), (91, 29), (20, 59)])
def test_a_long_capture_is_timed_by_its_first_steps(tmp_path, monkeypatch, most, executions):
    """91 events are 30 steps and a part, of which the first is warm-up. 20 are too few to use."""
    monkeypatch.setattr("tpuperf_gap.ingest.timeline.gpu.reduce.MAX_EVENTS", most)
    run = GpuRun()
    for turn in range(60):
        run.launch("jit_f", 10 + 200 * turn, [(name, name, 30) for name in "abc"])
    run.save(tmp_path)
    analysis = api.analyze(tmp_path)
    assert (analysis.time_ns, analysis.measured.executions) == (90e3, executions)
    assert any("first 29 steps" in warning for warning in analysis.warnings) == (executions == 29)


def test_the_main_job_names_what_an_idle_tpu_waits_for(tmp_path):
    capture = Capture()
    tpu, host = capture.tpu(), capture.plane("/host:CPU")
    for at_us in range(0, 120_000, 20_000):
        host.event("python", "load_batch", at_us, 9900)
        host.event("python", "PjitFunction(f)", at_us + 9900, 100)
        tpu.execution("jit_f", at_us + 10_000, [("a", 10_000)])
    (alarm,) = api.analyze(capture.save(tmp_path / "a.xplane.pb")).alarms
    assert (alarm.rule, alarm.recoverable_ns) == ("input-wait", pytest.approx(9900e3))
    assert "load_batch" in alarm.summary


def test_idle_time_is_split_as_in_the_steps_around_the_median(tmp_path):
    """In turn, the host spends 30 µs in one function and in another. Every tenth step stalls."""
    run, at_us = GpuRun(), 0
    for turn in range(41):
        idle_us = 5000 if turn % 10 == 5 else 100
        run.mark(turn, at_us, at_us + idle_us + 200)
        name = (
            ("$log.py:3 write", "$plot.py:9 draw")[turn % 2] if idle_us == 100 else "$a.py:1 save"
        )
        run.host.event("python", name, at_us + 10, idle_us - 70)
        run.host.event("python", "$os.py:5 inner", at_us + 11, 1)
        run.launch("jit_f", at_us + idle_us, [("f", "f", 200)], launched_us=at_us + idle_us - 10)
        at_us += idle_us + 200
    found, _, _ = step_of(run.save(tmp_path))
    by_line = {span["source_line"]: span["idle_ns"] for span in found.idle_spans}
    assert by_line.keys() == {None, "log.py:3", "plot.py:9"}
    assert by_line["log.py:3"] + by_line["plot.py:9"] == pytest.approx(30e3)
    assert by_line["log.py:3"] == pytest.approx(15e3, abs=4e3)
    assert sum(span["idle_ns"] for span in found.idle_spans) == pytest.approx(100e3)


def test_two_hosts_are_one_run(tmp_path):
    for host, duration_us in (("a", 100), ("b", 130)):
        run = GpuRun(host)
        for turn in range(3):
            run.launch("jit_f", 10 + 200 * turn, [("fusion", "fusion", duration_us)])
        run.save(tmp_path)
    assert "from 100.0 µs to 130.0 µs" in step_of(tmp_path)[2]


@needs_shared
@pytest.mark.parametrize(
    ("case", "launches", "longest_wait"),
    [
        ("jax_input_on_host", 1, ("H2D Dispatch", "transfer")),
        ("jax_python_loop", 256, ("PjitFunction(matmul)", "launch")),
        ("jax_gpt_slow_input", 1, ("load_batch", "input")),
    ],
)
def test_real_captures(case, launches, longest_wait):
    truth = json.loads((SHARED / "h100" / case / "truth.json").read_text())
    found, ops, warnings = step_of(SHARED / "h100" / case / "profile")
    assert found.cost.time_ns == pytest.approx(truth["device_ns"], rel=1e-3)
    assert found.cost.period_ns == pytest.approx(truth["step_ns"], rel=0.04)
    assert sum(span["idle_ns"] for span in found.idle_spans) == pytest.approx(
        found.idle_ns, rel=1e-3
    )
    assert (found.idle_spans[0]["name"], found.idle_spans[0]["activity"]) == longest_wait
    assert (found.launches_per_step, warnings) == (launches, "")
    assert all(op.scope and op.source_line for op in ops.values() if op.opcode)


@needs_shared
def test_a_collective_has_only_its_exposed_time():
    found, ops, _ = step_of(SHARED / "faults" / "stream-overlap")
    assert (found.cost.time_ns, ops["all-reduce-start.1"].measured_ns) == (2000e3, 400e3)


@needs_shared
def test_tensorflow_without_xla():
    found, ops, _ = step_of(SHARED / "public" / "gpu-tensorflow")
    kernels = [op for op in ops.values() if op.kind is not OpKind.HOST_TRANSFER]
    assert sum(launch.occurrences for op in kernels for launch in op.launches) == 665
    assert any(op.scope.endswith("word_embeddings/GatherV2/Cast") for op in kernels if op.scope)
    assert found.cost.time_ns == pytest.approx(sum(op.measured_ns for op in ops.values()))


def test_a_function_that_is_compiled_for_every_step(tmp_path):
    run = GpuRun()
    for step, duration_us in enumerate([100, 103, 106, 109, 112]):
        run.mark(step, 1000 * step, 1000 * step + 900)
        run.launch("jit_f", 1000 * step + 700, [("fusion", "fusion", duration_us)], step + 1)
    analysis = api.analyze(run.save(tmp_path))
    assert (analysis.time_ns, analysis.measured.period_ns) == (106e3, 1000e3)
    assert any("compiled for each" in warning for warning in analysis.warnings)
    assert not any("ends inside" in warning for warning in analysis.warnings)


def test_equal_matmuls_of_two_programs_both_count(tmp_path):
    run = GpuRun()
    product = "x = f32[8,8] parameter(0)\nz = f32[8,8] negate(x)\n"
    product += "ROOT y = f32[8,8] dot(x, x), lhs_contracting_dims={1}"
    for name in ("jit_f", "jit_g"):
        (tmp_path / f"{name}.hlo.txt").write_text(hlo(product).replace("jit_f", name))
    for step in range(3):
        run.mark(step, 100 * step, 100 * step + 90)
        for number, name in enumerate(["jit_f", "jit_g"], start=1):
            # The library's two kernels are one run of the op, though another op's lies between.
            kernels = [("y", "gemm", 5), ("z", "z", 1), ("y", "splitKreduce", 1)]
            run.launch(name, 100 * step + 20 * number, kernels, number)
    run.save(tmp_path)
    assert api.analyze(tmp_path).theory.mxu_flops == 2 * 2 * 8**3
