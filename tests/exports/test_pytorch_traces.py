"""Reading PyTorch's traces: formats, operators, passes, ranks and idle time."""

import gzip
import json
import shutil

import pytest
from samples import SHARED, needs_shared, shared
from torch_traces import F32, H100, Trace, described, tensor, tensors
from tpuperf_gap import api
from tpuperf_gap.compare.sources.program import OpKind
from tpuperf_gap.compare.sources.pytorch import operator_ops
from tpuperf_gap.ingest import read_profile
from tpuperf_gap.ingest.discover import capture_folders
from tpuperf_gap.ingest.platforms.nvidia.pytorch import events as trace_events
from tpuperf_gap.ingest.timeline import json_stream
from tpuperf_gap.store import Store


def read(path, *queries):
    """The first device's program, the warnings, and each query's rows as tuples."""
    with Store() as store:
        profile = read_profile(path)
        profile.write(store, "run")
        place = store.rows("SELECT host, device FROM _stored.devices ORDER BY ALL")[0]
        program = operator_ops(store, "run", *place.values())
        store.rows("SET search_path = '_stored'")
        answers = [[tuple(row.values()) for row in store.rows(query)] for query in queries]
        return program, profile.warnings, *answers


def one_matmul(**header):
    trace = Trace(**header)
    trace.operator("aten::mm", 0, tensor(8, 16), tensor(16, 32), launch={"device": 0})
    return trace


def as_in_2021(events):
    names = {"cpu_op": "Operator", "cuda_runtime": "Runtime", "kernel": "Kernel"}
    return json.dumps([event | {"cat": names[event["cat"]]} for event in events], indent=1).encode()


@pytest.mark.parametrize(
    "saved",
    [
        # These words on one line once made it Nsight's table.
        lambda events: json.dumps(
            {"traceEvents": events, "note": "kernel name, process id; start duration grd x"}
        ).encode(),
        lambda events: gzip.compress(json.dumps({"traceEvents": events}).encode()),
        lambda events: json.dumps({"traceEvents": events}).encode("utf-16"),
        lambda events: json.dumps({"traceEvents": events, "x": float("inf")}).encode("utf-8-sig"),
        as_in_2021,
    ],
)
def test_a_trace_is_read_however_it_was_saved(tmp_path, saved):
    (tmp_path / "any name").write_bytes(saved(one_matmul().events))
    (op,) = read(tmp_path)[0].ops
    assert (op.operator, op.measured_ns, op.mxu_flops) == ("aten::mm", 5000, 2 * 8 * 16 * 32)


def test_a_cut_trace_and_an_archive_say_what_to_do(tmp_path):
    path = one_matmul().save(tmp_path / "a" / "trace.json")
    for form in ("zip", "tar", "gztar"):
        with pytest.raises(api.InputError, match="an archive; unpack it"):
            read_profile(shutil.make_archive(tmp_path / form / "a", form, path.parent))
    path.write_text(path.read_text()[:-30])
    with pytest.raises(api.InputError, match=r"line 1, column \d+.*cut off"):
        read_profile(path)


def test_a_size_beyond_the_limit_is_refused(tmp_path):
    trace = Trace()
    trace.operator("aten::relu", 0, tensor(2**40, 2**40))
    with pytest.raises(api.InputError, match="beyond the limit of 50 bits"):
        read_profile(trace.save(tmp_path / "a.json"))


def test_a_false_duration_is_left_out_and_a_missing_one_is_placed(tmp_path):
    trace = one_matmul()
    trace.kernel("odd", 10, 20, float("nan"), device=0)
    assert read(trace.save(tmp_path / "a.json"))[1][0].endswith("are left out: odd")
    del trace.events[2]["dur"]
    with pytest.raises(api.InputError, match="malformed: number 3: it has no dur"):
        read_profile(trace.save(tmp_path / "a.json"))


def test_a_kernel_belongs_to_the_operator_that_states_its_work(tmp_path):
    trace, heads = Trace(), tensor(1, 2, 64, 8)
    trace.span("aten::linear", 0, 9)
    trace.operator("aten::addmm", 1, tensor(32), tensor(8, 16), tensor(16, 32), 1, 1)
    attention = described(heads, heads, heads, 0.0, False, False)
    trace.span("aten::_scaled_dot_product_flash_attention", 10, 19, **attention)
    trace.operator("aten::fill_", 11, tensor(8), 0, kernel="fill")
    trace.span("aten::_flash_attention_forward", 20, 5)
    trace.kernel("flash_fwd", 21, 22, 50)
    trace.kernel("called_by_nothing", 90, 91, 2)
    ops = read(trace.save(tmp_path / "a.json"))[0].ops
    assert [
        (op.opcode, op.name, len(op.launches), op.measured_ns, op.cost_known) for op in ops
    ] == [
        ("addmm", "kernel", 1, 5000, True),
        ("_scaled_dot_product_flash_attention", "flash_fwd", 2, 55000, True),
        ("", "called_by_nothing", 1, 2000, False),
    ]


def test_passes_scopes_and_the_users_line(tmp_path):
    trace, x = Trace(), tensor(64)
    trace.span("nn.Module: Block_0", 0, 9, "python_function")
    trace.span("model.py(12): forward", 0.1, 8, "python_function")
    trace.span("torch/nn/modules/module.py(1755): _call_impl", 0.2, 7, "python_function")
    trace.operator("aten::relu", 1, x, **{"Sequence number": 7})
    node = {"Sequence number": 7, "Fwd thread id": 1}
    trace.span("autograd::engine::evaluate_function: ReluBackward0", 10, 19, thread=2, **node)
    trace.operator("aten::relu", 11, x, thread=2, **{"Sequence number": 7})
    trace.operator("aten::threshold_backward", 21, x, x, 0, thread=2)
    trace.span("Optimizer.step#SGD.step", 30, 9, "user_annotation")
    trace.operator("aten::add_", 31, x, x, 1)
    ops = read(trace.save(tmp_path / "a.json"))[0].ops
    assert [(op.phase, op.scope, op.source_line) for op in ops] == [
        ("forward", "Block_0", "model.py:12"),
        ("recompute", None, None),
        ("backward", "Block_0", "model.py:12"),
        ("other", "Optimizer.step#SGD.step", None),
    ]


def test_results_are_followed_through_reshapes_slices_and_broadcasts(tmp_path):
    trace = Trace()
    trace.operator("aten::mm", 0, tensor(8, 16), tensor(16, 32))
    trace.operator("aten::gelu", 10, tensor(2, 4, 32))
    half, bias = tensor(8, 16, strides=[32, 1]), tensor(8, 16, strides=[0, 1])
    trace.operator("aten::add", 20, half, bias, 1)
    product, gelu, add = read(trace.save(tmp_path / "a.json"))[0].ops
    assert (gelu.inputs[0].producer, add.inputs[0].producer) == (product, gelu)
    assert add.inputs[1].is_input and add.outputs[0].is_output and not gelu.outputs[0].is_output
    assert add.hbm_bytes == 2 * (8 * 16 + 16 + 8 * 16)


def test_an_optimizers_long_lists_are_sized_by_the_gradients(tmp_path):
    trace = Trace()
    for at, elements in enumerate((100_000, 10)):
        gradient = described(tensor(elements, dtype=F32))
        trace.span("torch::autograd::AccumulateGrad", at, 0.5, thread=2, **gradient)
    lists, launch = [tensors()] * 6, {"grid": [3, 1, 1]}
    trace.operator("aten::_fused_adamw_", 9, *lists, kernel="multi_tensor_apply", launch=launch)
    (op,) = read(trace.save(tmp_path / "a.json"))[0].ops
    assert op.hbm_bytes == (4 + 3) * 4 * 100_010  # it reads four f32 arrays, and writes three


def test_idle_time_goes_to_the_host_span_that_fills_it(tmp_path):
    trace, loader = Trace(), "enumerate(DataLoader)#_Iter.__next__"
    for start in range(0, 400, 100):
        trace.span(f"ProfilerStep#{start // 100 + 5}", start, 99, "user_annotation")
        trace.span(loader, start, 60, "user_annotation")
        trace.span("aten::copy_", start + 60, 10)
        copy = "Memcpy HtoD (Pageable -> Device)"
        trace.kernel(copy, start + 61, start + 64, 6, "gpu_memcpy", bytes=4096)
        trace.operator("aten::relu", start + 70, tensor(64))
    program, _, idle, steps = read(
        trace.save(tmp_path / "a.json"),
        "SELECT name, activity, idle_ns FROM idle_spans",
        "SELECT step, active_ns, period_ns, input_wait_ns FROM step_times WHERE counted LIMIT 1",
    )
    assert idle == [
        (loader, "input", 60e3),
        (None, "other", 23e3),
        ("aten::copy_", "transfer", 4e3),
        ("aten::relu", "launch", 2e3),
    ]
    assert steps == [(6, 11e3, 100e3, 60e3)]
    upload = program.ops[0]
    assert (upload.kind, upload.opcodes, upload.link_bytes) == (
        OpKind.HOST_TRANSFER,
        {"from-host"},
        4096,
    )


def test_a_rocm_device_and_its_allocations(tmp_path):
    trace = Trace(deviceProperties=[H100 | {"name": "AMD Instinct MI300X", "totalGlobalMem": 999}])
    trace.operator("aten::relu", 0, tensor(64), launch={"device": 2})
    for device_type, size in ((6, 512), (0, 8), (6, -512)):
        stated = {"Device Type": device_type, "Bytes": size, "Total Allocated": max(size, 0)}
        trace.events.append({"ph": "i", "name": "[memory]", "ts": 1, "args": stated})
    *_, chips, events = read(
        trace.save(tmp_path / "a.json"),
        "SELECT device, chip FROM devices",
        "SELECT is_allocation, in_use_bytes, capacity_bytes FROM allocator_events",
    )
    assert (chips, events) == ([("2", "AMD Instinct MI300X")], [(True, 512, 999), (False, 0, 999)])


def rank(number, world_size=2):
    trace = one_matmul(distributedInfo={"rank": number, "world_size": world_size})
    sent = {"In msg nelems": 100, "Out msg nelems": 200, "Group size": 2, "dtype": "Float"}
    trace.kernel("ncclDevKernel_AllGather_RING_LL", 3, 6, 10, device=0, **sent)
    return trace


@pytest.mark.parametrize("name", ["rank{}.json", "rank{}/trace.json"])
def test_the_ranks_of_a_job_are_one_run(tmp_path, name):
    for number in range(2):
        rank(number).save(tmp_path / name.format(number))
    program, _, collectives, times = read(
        tmp_path,
        "SELECT kind, size_bytes, group_size FROM collectives",
        "SELECT host, in_flight_ns, hidden_ns FROM collective_times ORDER BY host",
    )
    assert collectives == [("all-gather", 800, 2)]
    assert times == [("rank0", 10e3, 2e3), ("rank1", 10e3, 2e3)]
    assert [(op.link_bytes, op.measured_ns) for op in program.ops] == [(0, 5e3), (400, 8e3)]


def test_other_traces_stay_apart_and_a_damaged_rank_is_skipped(tmp_path):
    paths = [rank(n).save(tmp_path / f"{when}{n}.json") for when in "ab" for n in range(2)]
    one_matmul().save(tmp_path / "c.json")
    assert [path.name for path in capture_folders(tmp_path)] == ["a0.json", "b0.json", "c.json"]
    paths[1].write_text(paths[1].read_text()[:-30])
    profile = read_profile(tmp_path, run="a0.json")
    assert profile.partial and "a1.json" in profile.warnings[0]


@pytest.mark.parametrize("case", shared("h100/torch_[!g]*") + shared("h100/torch_gpt_[045n]*"))
def test_times_and_flops_on_an_h100(case):
    truth = json.loads((case / "truth.json").read_text())
    program, warnings = read(case / "profile")
    time_ns = sum(op.measured_ns for op in program.ops)
    assert time_ns == pytest.approx(truth["device_ns"], rel=1e-3)
    if "no_shapes" in case.name or "graph" in case.name:
        assert "record_shapes=True" in warnings[0]
        return
    assert sum(op.measured_ns for op in program.ops if op.cost_known) > 0.98 * time_ns
    if bounds := truth["mxu_flops_between"]:
        assert bounds[0] <= sum(op.mxu_flops for op in program.ops) <= bounds[1]
    # Its HBM moves 3,350 bytes in a nanosecond.
    assert [op.operator for op in program.ops if op.hbm_bytes / 3350 > 1.05 * op.measured_ns] == []
    is_fp32 = {dot.precision == "highest" for op in program.ops for dot in op.dots}
    assert is_fp32 <= {"f32" in case.name.split("_")}


@pytest.mark.parametrize("case", shared("h100/torch_upload_*") + shared("public/torch-[bm]*"))
def test_the_main_job_has_the_operators_flops(case):
    assert api.analyze(next(case.glob("**/*.gz"))).theory.mxu_flops > 1e9


@needs_shared
def test_the_late_rank_and_the_batched_matmul():
    query = "SELECT host, median(compute_ns), median(exposed_ns) FROM step_times GROUP BY 1"
    *_, ranks = read(SHARED / "faults/late-rank", f"{query} ORDER BY 1")
    assert ranks[1:3] == [("rank1", 400e3, 590e3), ("rank2", 900e3, 90e3)]
    assert read(SHARED / "faults/bmm-shapes")[0].ops[0].mxu_flops == 2 * 16 * 2048**3


@needs_shared
def test_resnet_50_in_a_trace_from_2021():
    """Torchvision gives 4.09 G multiply-adds an image. The first layer needs no input gradient."""
    program, _, idle = read(
        SHARED / "public/torch-resnet50-before", "SELECT activity FROM idle_spans"
    )
    first_layer = 2 * 112 * 112 * 64 * 3 * 49
    expected = 32 * (3 * 2 * 4.09e9 - first_layer)
    assert sum(op.mxu_flops for op in program.ops) == pytest.approx(expected, rel=1e-3)
    assert idle[0] == ("input",)


def test_a_trace_that_is_too_long_to_hold_is_read_up_to_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(trace_events, "MAX_KEPT", 300)
    monkeypatch.setattr(trace_events, "_SHAPE_WEIGHT", 0)
    monkeypatch.setattr(json_stream, "BLOCK_BYTES", 2000)
    trace = Trace()
    for step in range(200):
        trace.span(f"ProfilerStep#{step}", 100 * step, 99, "user_annotation")
        trace.operator("aten::mm", 100 * step + 1, tensor(8, 16), tensor(16, 32))
    trace.events.sort(key=lambda event: event["cat"], reverse=True)
    program, warnings, steps = read(trace.save(tmp_path / "a.json"), "SELECT step FROM step_times")
    assert [(op.operator, op.measured_ns) for op in program.ops] == [("aten::mm", 5000)]
    # A step is two spans, a call and a launch, which counts as four.
    assert 300 / 7 * 3 / 4 - 1 <= len(steps) <= 300 / 7 + 1
    assert steps == [(step,) for step in range(len(steps))]
    assert "too long to hold in memory" in warnings[0]


@pytest.mark.parametrize("ending", ["Optimizer.step#SGD.step", "cudaDeviceSynchronize"])
def test_unmarked_steps_after_set_up_and_before_a_cut(tmp_path, ending):
    trace = Trace()
    trace.operator("aten::normal_", 0, tensor(8, 8), kernel="random")
    for step, layers in enumerate([4, 4, 4, 2], start=1):
        for layer in range(layers):
            trace.operator("aten::mm", 100 * step + 10 * layer, tensor(8, 8), tensor(8, 8))
        category = "cuda_runtime" if "cuda" in ending else "user_annotation"
        if layers == 4:
            trace.span(ending, 100 * step + 50, 5, category, correlation=1000 + step)
    analysis = api.analyze(trace.save(tmp_path / "trace.json"))
    assert (analysis.time_ns, analysis.measured.executions) == (4 * 5000, 2)
    assert analysis.theory.mxu_flops == 4 * 2 * 8**3
    assert any("marks no steps" in warning for warning in analysis.warnings)


def test_an_all_gathers_group_follows_from_its_shard(tmp_path):
    trace = Trace()
    trace.operator(
        "c10d::_allgather_base_", 0, tensor(512), tensor(8), kernel="ncclKernel_AllGather"
    )
    statement = "SELECT size_bytes, group_size FROM operator_calls"
    assert api.query(trace.save(tmp_path / "trace.json"), statement).lists() == [[1024, 64]]
