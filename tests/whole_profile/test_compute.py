from random import Random

import pytest
from captures import matmul, one_execution, training
from samples import FIXTURES, HBM_BYTES_PER_NS, PEAK_FLOPS_PER_NS, hlo
from tpuperf_gap import api
from tpuperf_gap.compare.sources.scopes import ScopePattern, layer_of, phase_of
from tpuperf_gap.protos.xplane_pb2 import MemoryAccessBreakdown
from tpuperf_gap.report import render
from xplane_builder import Capture

FLOPS = 2 * 4096**3
MATMUL = {"hlo_category": "convolution fusion", "flops": FLOPS, "bytes_accessed": 6 * 4096**2}


def test_roofline_shortfall_and_mfu(tmp_path):
    add = {"hlo_category": "loop fusion", "flops": 1, "bytes_accessed": 37_000_000}
    path = one_execution(tmp_path, [(matmul(), 0, 200, MATMUL), ("add", 200, 50, add)], 400)
    report = api.compute(path)
    product, addition = report.ops
    assert product.shortfall_ns == pytest.approx(200e3 - FLOPS / PEAK_FLOPS_PER_NS)
    assert (product.bound, addition.bound) == ("compute", "HBM")
    assert addition.roofline_ns == pytest.approx(37e6 / HBM_BYTES_PER_NS)
    assert report.shortfall_ns == pytest.approx(product.shortfall_ns + 40e3)
    assert report.mfu_pct == pytest.approx(100 * FLOPS / PEAK_FLOPS_PER_NS / 400e3)


def test_the_peak_follows_the_operands_dtype(tmp_path):
    rescaled = {"model_flops": FLOPS, "flops": FLOPS // 2}  # must not be halved twice
    cases = [("bf16", {}), ("f32", {}), ("f8e4m3fn", {}), ("f8e4m3fn", rescaled)]
    ops = [
        (matmul(f"dot{at}", dtype).replace(" %", f" %{dtype}"), 200 * at, 200, MATMUL | more)
        for at, (dtype, more) in enumerate(cases)
    ]
    report = api.compute(one_execution(tmp_path, ops))
    assert [op.peak_flops_per_s for op in report.ops] == pytest.approx(
        [2.31e15 / 2, 2.31e15 / 2, 4.6e15 / 2, 4.6e15 / 2]
    )
    shown = " ".join(render(report).split())
    assert report.flops == 4 * FLOPS and "MXU f8 2.30 PFLOP/s" in shown and "tpu_info.py" in shown


def test_only_hbm_traffic_counts_against_hbm(tmp_path):
    spaces = [
        {"memory_space": 1, "bytes_accessed": 1000},
        {"memory_space": 3, "bytes_accessed": 9000},
    ]
    split = MemoryAccessBreakdown(memory_accessed=spaces).SerializeToString()
    stats = {"hlo_category": "loop fusion", "flops": 0, "bytes_accessed": 10_000}
    to_vmem = "%b = f32[1250]{0:S(1)} fusion(f32[1250]{0} %x), kind=kLoop"
    ops = [("a", 0, 9, stats | {"memory_access_breakdown": split}), (to_vmem, 9, 5, stats)]
    assert [op.hbm_bytes for op in api.compute(one_execution(tmp_path, ops)).ops] == [1000, 5000]


def test_a_call_with_no_cost_is_unknown_and_the_total_is_partial(tmp_path):
    call = {"hlo_category": "custom-call", "bytes_accessed": 0}
    calls = [
        (f"kernel{at}", 100 * at, 100, call | {"flops": flops})
        for at, flops in enumerate([0, -1, 2**64 - 1])
    ]
    report = api.compute(one_execution(tmp_path, [*calls, (matmul(), 300, 200, MATMUL)]))
    assert [(op.flops, op.efficiency_pct) for op in report.ops[1:]] == [(None, None)] * 3
    assert (report.unknown_cost_ns, report.costed_pct) == (300e3, 40)
    assert "MFU at least" in render(report) and "cost_estimate" in " ".join(report.missing_inputs)


def test_a_loop_costs_its_body_24_times_and_nothing_itself(tmp_path):
    loop = ("while", 0, 24 * 200 + 7, {"hlo_category": "while", "flops": 24 * FLOPS})
    ops = [loop, *((matmul(), 200 * turn, 200, MATMUL) for turn in range(24))]
    report = api.compute(one_execution(tmp_path, ops))
    assert (report.flops, report.busy_ns) == (24 * FLOPS, (24 * 200 + 7) * 1e3)
    compiled = api.compute(FIXTURES / "scanned_layers")
    assert compiled.by_category[0].flops == pytest.approx(24 * 2 * 2048 * 1024**2, rel=0.01)
    assert compiled.time_source == "compiler" and compiled.idle_ns is None


def test_an_unknown_trip_count_is_said(tmp_path):
    state = "f32[8]{0}"
    parts = f"%body () -> () {{\n%p = {state} parameter(0)\nROOT %n = {state} negate(%p)\n}}\n"
    parts += "%test () -> () {\nROOT %go = pred[] constant(true)\n}\n"
    entry = (
        f"%x = {state} parameter(0)\nROOT %loop = {state} while(%x), condition=%test, body=%body"
    )
    (tmp_path / "m.hlo.txt").write_text(hlo(entry, parts))
    assert "how often loop runs its body" in api.compute(tmp_path).warnings[-1]


def test_an_op_that_beats_its_roofline_is_not_clamped(tmp_path):
    report = api.compute(one_execution(tmp_path, [(matmul(), 0, 60, MATMUL)]))
    assert report.shortfall_ns < 0 and "beat their roofline" in report.warnings[0]


def test_a_throttled_clock_is_not_the_ops_fault(tmp_path):
    capture = Capture()
    tpu = capture.tpu()
    kind = tpu.event_type(matmul(), "dot", program_id=1, **MATMUL)
    tpu.event("XLA Ops", kind, 0, 400, {"Time Scale Multiplier": 0.5})
    report = api.compute(capture.save(tmp_path / "a.xplane.pb"))
    assert report.shortfall_ns == pytest.approx(200e3 - FLOPS / PEAK_FLOPS_PER_NS)
    assert "throttled" in report.warnings[0]


def test_steps_of_10_ms_that_start_15_ms_apart(tmp_path):
    training(tmp_path, period_us=15_000, work_us=(9000,) * 4)
    steps = api.compute(tmp_path).step_summary
    assert (steps.duration_ns, steps.period_ns, steps.gap_ns) == (10e6, 15e6, 5e6)
    assert (steps.marked, steps.count) == (True, 3)  # the capture may cut the first and the last
    assert "idle-device" in [finding.rule for finding in api.analyze(tmp_path).alarms]


def test_with_no_steps_line_executions_stand_in_and_that_is_said(tmp_path):
    capture = Capture()
    tpu = capture.tpu()
    for number, duration_us in enumerate([90, 10, 30, 20]):
        end_us = tpu.execution("jit_f", 100 * number, [("a", duration_us)])
        tpu.execution("jit_small", end_us, [("a", 5)], program_id=2)
    report = api.compute(capture.save(tmp_path / "a.xplane.pb"))
    steps = report.step_summary
    assert (steps.module, steps.marked, steps.duration_ns, steps.spread_pct) == (
        "jit_f",
        False,
        20e3,
        50,
    )
    assert steps.gap_ns == 100e3 - (10e3 + 30e3) / 2 - 5e3  # the other program's time is not idle
    assert "each execution of jit_f" in render(report)


def test_input_stalls_are_idle_time_in_which_the_host_fetches_input(tmp_path):
    capture = training(tmp_path, period_us=15_000, work_us=(9000,) * 4)
    host = capture.plane("/host:CPU")
    for step in range(5):  # 2 ms of it while the device works, and 3 ms in the gap
        host.event("python", "$loader.py:7 __next__", 15_000 * step + 8000, 5000)
        host.event("python", "PjitFunction(f)", 15_000 * step + 14_900, 100)
    for prefetching in ("$loader.py:7 __next__", "Iterator::Prefetch::Map"):
        host.event("worker", prefetching, 0, 75_000)
    capture.save(tmp_path / "a.xplane.pb")
    assert api.compute(tmp_path).step_summary.input_wait_ns == 3e6


def test_infeed_is_a_stall(tmp_path):
    path = one_execution(
        tmp_path, [("infeed.1", 0, 800, {"hlo_category": "infeed"}), (matmul(), 800, 200, MATMUL)]
    )
    assert api.compute(path).step_summary.infeed_ns == 800e3
    assert [(f.rule, f.cost_ns) for f in api.analyze(path).alarms] == [("input-stall", 800e3)]


def test_lost_time_is_not_idle_time(tmp_path):
    capture = training(tmp_path, period_us=30_000)
    capture.proto.warnings.append("Too many events; 1200 events were dropped")
    capture.save(tmp_path / "a.xplane.pb")
    report = api.compute(tmp_path)
    assert (report.idle_ns, report.step_summary.gap_ns) == (None, None)
    assert "dropped" in report.warnings[0] and report.partial
    assert "host-bound" not in [finding.cause for finding in api.analyze(tmp_path).findings]


def test_two_concurrent_ops_of_100_us(tmp_path):
    capture = Capture()
    gpu = capture.plane("/device:GPU:0")
    for op in "ab":
        gpu.event(
            f"Stream #{op}", op, 0, 100, {"hlo_op": op, "hlo_module": "jit_f", "program_id": 1}
        )
    report = api.compute(capture.save(tmp_path / "a.xplane.pb"))
    assert (report.span_ns, report.busy_ns, report.idle_ns) == (100e3, 200e3, 0)
    advice = " ".join(report.missing_inputs)
    assert "GPU library" in advice and "pallas" not in advice


def test_hosts_that_disagree_are_not_averaged_in_silence(tmp_path):
    training(tmp_path, host="a")
    assert api.compute(tmp_path).warnings == []
    late = training(tmp_path, host="b", steps=4)
    for line in (line for plane in late.proto.planes for line in plane.lines):
        line.timestamp_ns = 2_000_000_000
    late.save(tmp_path / "b.xplane.pb")
    counts, clocks = api.compute(tmp_path).warnings
    assert "from 4 to 5 steps" in counts and "2.00 s apart" in clocks
    assert api.compute(tmp_path, host="b").warnings == []


def test_filters(tmp_path):
    training(tmp_path, work_us=(1000, 2000, 3000, 4000))
    api.analyze(tmp_path, db=(db := tmp_path / "runs.duckdb"))

    def product_us(**filters):
        return (
            next(op for op in api.compute(db, **filters).ops if op.name == "dot").self_time_ns / 1e3
        )

    assert product_us() == 5 * 10_000
    assert product_us(step="11-12", plane="TPU:2") == 2 * 3000
    assert product_us(step=10, device="1", module="jit_f") == 2000
    refused = {
        "step": "the steps are 10 to 14",
        "plane": "TPU:0",
        "module": "jit_f",
        "scope": "no op is under",
    }
    for name, message in refused.items():
        with pytest.raises(api.InputError, match=message):
            api.compute(db, **{name: "77"})


def test_scopes_match_whole_segments_through_autodiff():
    scope = "jit(step)/transpose(jvp(attn_layer_3))/mlp/dot_general"
    spellings = [
        "attn",
        "attn_layer_3/mlp",
        "attn_layer_*",
        "step",
        "jvp(attn_layer_3)",
        "mlp/attn_layer_3",
    ]
    assert [bool(ScopePattern(s).instance(scope)) for s in spellings] == [0, 1, 1, 1, 0, 0]
    assert (layer_of(scope), phase_of(scope)) == ("jit(step)/attn_layer_*/mlp", "backward")
    assert layer_of("jit(f)/jvp(a/b)/fc2/add") == "jit(f)/a/b/fc2"
    assert phase_of("jit(f)/transpose/x") == "other" and phase_of("jit(f)/jvp()/x") == "forward"
    assert phase_of("jit(f)/transpose(jvp(a))/checkpoint/rematted_computation/dot") == "recompute"


def test_every_grouping_adds_up(tmp_path):
    names, random = ["layer_0", "layer_1", "jvp(layer_1)", "attn", "mlp", "jit(g)", ")("], Random(0)
    drawn = [(random.choices(names, k=at % 4), random.randint(1, 99)) for at in range(60)]
    ops = [
        (f"op{at}", 100 * at, time_us, {"tf_op": "/".join([*path, "add:"])})
        for at, (path, time_us) in enumerate(drawn)
    ]
    report = api.compute(one_execution(tmp_path, ops))
    for tree in (report.by_scope, report.by_layer):
        assert sum(node.self_time_ns for node in tree if not node.depth) == report.busy_ns
        for node in tree:
            children = [child for child in tree if child.name.rpartition("/")[0] == node.name]
            assert node.own_time_ns + sum(c.self_time_ns for c in children) == node.self_time_ns
    for groups in (report.by_site, report.by_category, report.by_source, report.by_pass):
        assert sum(group.self_time_ns for group in groups) == 1e3 * sum(us for _, us in drawn)


def test_a_training_steps_backward_pass_has_twice_the_forward_matmuls():
    report = api.compute(FIXTURES / "sharded_training", scope="mlp")
    flops = {group.name: group.flops for group in report.by_pass}
    forward = 4 * 2 * (2 * 16 * 1024 * 2048 * 8192) / 8  # layers, matmuls, FLOPs, devices
    assert flops["forward"] == pytest.approx(forward, rel=0.02)
    assert flops["backward"] == pytest.approx(2 * forward, rel=0.02)


def test_the_audit_and_a_source_lines_costliest_op(tmp_path):
    line = {"source": "model.py:3", "hlo_category": "custom-call"}
    ops = [
        (
            "%copy = f32[8,4]{0,1} copy(f32[8,4]{1,0} %kernel)",
            0,
            40,
            {"hlo_category": "data formatting"},
        ),
        (
            "%cast = bf16[8]{0} convert(f32[8]{0} %x)",
            40,
            30,
            {"hlo_category": "non-fusion elementwise"},
        ),
        ("%pad = f32[128]{0} pad(f32[100]{0} %x, f32[] %z)", 70, 20, {"hlo_category": "pad"}),
        ("copy-done", 90, 10, {"hlo_category": "copy-done"}),
        *(("allocate", 100 + at, 0, line) for at in range(3)),
        ("kernel", 110, 90, line),
    ]
    report = api.compute(one_execution(tmp_path, ops))
    assert [(m.top_op, m.changes_dtype, m.changes_layout, m.is_wait) for m in report.audit] == [
        ("copy", False, True, False),
        ("cast", True, False, False),
        ("pad", False, False, False),
        ("copy-done", None, None, True),
    ]
    assert report.audit[0].neighbour == "kernel"
    assert (report.by_source[0].name, report.by_source[0].top_op) == ("model.py:3", "kernel")


def test_only_the_steps_of_the_costliest_program_count(tmp_path):
    capture = Capture()
    tpu = capture.tpu()
    for turn in range(4):  # 200 µs of training, then two programs of 10 µs, in every 400 µs
        tpu.op(matmul(), 400 * turn, 200, **MATMUL)
        tpu.event("XLA Modules", "jit_train(1)", 400 * turn, 200)
        tpu.event("Steps", str(3 * turn), 400 * turn, 200)
        for at in (1, 2):
            tpu.execution("jit_log", start_us := 400 * turn + 200 + 50 * at, [("a", 10)], 2)
            tpu.event("Steps", str(3 * turn + at), start_us, 10)
    report = api.compute(path := capture.save(tmp_path / "a.xplane.pb"))
    steps = report.step_summary
    assert (steps.duration_ns, steps.period_ns, steps.gap_ns) == (200e3, 400e3, 180e3)
    assert report.mfu_pct == pytest.approx(100 * FLOPS / PEAK_FLOPS_PER_NS / 400e3)
    assert "run jit_train count; 8 others" in render(report)
    assert api.compute(path, module="jit_log").step_summary.duration_ns == 10e3


def test_a_steps_lesser_program_can_be_chosen_in_it(tmp_path):
    capture = Capture()
    tpu = capture.tpu()
    tpu.execution("jit_apply", tpu.execution("jit_grad", 0, [("a", 90)]), [("b", 10)], 2)
    tpu.event("Steps", "7", 0, 100)
    path = capture.save(tmp_path / "a.xplane.pb")
    assert api.compute(path, module="jit_apply", step=7).busy_ns == 10e3
