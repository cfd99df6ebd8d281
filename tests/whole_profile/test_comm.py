from random import Random

import numpy as np
import pytest
from captures import ROWS, ROWS_BYTES, all_reduce, done, matmul, one_execution, training
from hypothesis import given
from hypothesis import strategies as st
from samples import FIXTURES, hlo
from sharded_programs import EXPECTED
from tpuperf_gap import api
from tpuperf_gap.basics.mesh import parse_mesh
from tpuperf_gap.compare.questions.mesh_spec import load_mesh_spec
from tpuperf_gap.ingest.hlo.replica_groups import parse_groups
from tpuperf_gap.ingest.hlo.text import parse_module
from tpuperf_gap.report import render
from xplane_builder import Capture

START = all_reduce("all-reduce-start.3", opcode="all-reduce-start")
DONE = done("all-reduce-done.8", "all-reduce-start.3")


def compiled(tmp_path, groups):
    path = tmp_path / "m.hlo.txt"
    path.write_text(hlo(f"%x = {ROWS} parameter(0)\nROOT {all_reduce(groups=groups)}"))
    return path


@pytest.mark.parametrize(
    ("spelling", "groups"),
    [
        ("{{0,1},{2,3}}", [[0, 1], [2, 3]]),
        ("{}", []),
        ("[4,2]<=[2,4]T(1,0)", [[0, 4], [1, 5], [2, 6], [3, 7]]),
        ("mesh['dp'=2,'tp'=2] {'dp'}", [[0, 2], [1, 3]]),
        ("mesh['dp'=2,'tp'=2], device_ids=(0,3,1,2) {'tp'}", [[0, 3], [1, 2]]),
        ("mesh['dp'=2,'tp'=2], device_ids=([2,2]T(1,0)) {'dp'}", [[0, 1], [2, 3]]),
        ("mesh['x'=8] {'x':(2)2}", [[0, 2], [1, 3], [4, 6], [5, 7]]),
    ],
)
def test_every_spelling_of_replica_groups(tmp_path, spelling, groups):
    module = parse_module(compiled(tmp_path, spelling).read_text())
    assert [list(group) for group in module.instructions[-1].groups.members] == groups


@given(st.lists(st.integers(1, 4), min_size=1, max_size=4), st.randoms())
def test_iota_and_mesh_groups_against_numpy(dims, random):
    order = random.sample(range(len(dims)), len(dims))
    rows = np.arange(np.prod(dims)).reshape(dims).transpose(order).reshape(-1, dims[order[-1]])
    expected = tuple(sorted(tuple(sorted(row)) for row in rows.tolist()))
    iota = f"{list(rows.shape)}<={dims}T({','.join(map(str, order))})"
    mesh = ",".join(f"'a{at}'={size}" for at, size in enumerate(dims))
    assert parse_groups(iota).members == expected
    assert parse_groups(f"mesh[{mesh}] {{'a{order[-1]}'}}").members == expected


def test_impossible_groups_leave_the_axis_unknown_and_keep_the_bytes(tmp_path):
    spellings = ["[3,3]<=[8]", "[1,9999999999]<=[9999999999]", "mesh['a'=2] {'b'}", "new"]
    lines = [all_reduce(f"sum{at}", groups) for at, groups in enumerate(spellings)]
    (tmp_path / "m.hlo.txt").write_text(hlo("\n".join([f"%x = {ROWS} parameter(0)", *lines])))
    report = api.comm(tmp_path)
    found = [(item.axis, item.bus_bytes, item.size_bytes) for item in report.collectives]
    assert found == [(None, None, ROWS_BYTES)] * 4
    assert any("groups" in missing for missing in report.missing_inputs)
    assert "sends is unknown" in render(report)


@pytest.mark.parametrize("file", ["module.hlo.txt", "module.hlo_proto.pb"])
def test_each_compiled_collective_has_its_axis_and_bytes(file):
    report = api.comm(FIXTURES / "collectives" / file, mesh="x=2,y=2,z=2")
    found = {c.scope.split("/")[-2]: (c.kind, c.axis, c.size_bytes) for c in report.collectives}
    assert found == EXPECTED and len(report.collectives) == len(EXPECTED)


def test_a_compiled_training_step():
    groups = {(g.kind, g.axis, g.core): g for g in api.comm(FIXTURES / "sharded_training").by_axis}
    assert {axis for kind, axis, _ in groups if kind != "all-reduce"} == {"data"}
    # Tensor parallelism sums one device's activations twice a layer in each pass, over 4 layers.
    sums = groups["all-reduce", "model", "SparseCore"]
    assert (sums.occurrences, sums.size_bytes) == (16, 16 * 2 * 4 * 1024 * 2048)


def test_a_collective_that_is_fused_over_several_ops_counts_once(tmp_path):
    def stage(name, target):
        gather = "%g = bf16[4096,1024]{1,0} all-gather(%p), channel_id=3, replica_groups=[2,4]<=[8]"
        end = f'ROOT %r = {ROWS} custom-call(%g), custom_call_target="{target}"'
        return f"%{name} () -> () {{\n%p = {ROWS} parameter(0)\n{gather}\n{end}\n}}\n"

    targets = {"begin": "AsyncCollectiveStart", "carry": "other", "end": "AsyncCollectiveDone"}
    entry = [
        f"%{op} = {ROWS} fusion(%{operand}), kind=kCustom, calls=%{body}"
        for op, operand, body in zip("abc", "xab", targets, strict=True)
    ]
    bodies = "".join(stage(*pair) for pair in targets.items())
    (tmp_path / "m.hlo.txt").write_text(
        hlo("\n".join([f"%x = {ROWS} parameter(0)", *entry]), bodies)
    )
    (item,) = api.comm(tmp_path).collectives
    assert (item.op, item.done_op, item.size_bytes) == ("a", "c", 4 * ROWS_BYTES)


def test_the_published_reduce_scatter(tmp_path):
    """From How to Scale Your Model: 134 MB on a TPU v2 should take 1.1 ms."""
    operand = "bf16[8,1024,8192]{2,1,0:T(8,128)(2,1)} %x"
    line = (
        f"%fusion.1 = bf16[8,1024,4096] fusion({operand}), kind=kCustom, calls=%all-reduce-scatter"
    )
    # Its 1.2e11 B/s are both directions of a link. Two devices have no ring, and send half each.
    spec = {"topology": [4, 2], "peak_link_gbps": 60, "links_per_axis": 1}
    spec["axes"] = {"data": {"dims": "X", "size": 4}, "model": {"dims": "Y", "size": 2}}
    path = one_execution(tmp_path, [(line, 0, 1130)], chip="TPU v2")
    (item,) = api.comm(path, mesh_spec=spec).collectives
    assert (item.kind, item.axis, item.size_bytes) == ("reduce-scatter", "model", 134_217_728)
    assert (
        item.floor_ns == pytest.approx(134_217_728 / 1.2e11 * 1e9) == pytest.approx(1.1e6, rel=0.02)
    )
    assert item.algorithm_bytes_per_s == pytest.approx(1.2e11, rel=0.02)
    assert item.utilization_pct == pytest.approx(99, abs=0.1)


def test_bus_bandwidth(tmp_path):
    four, pairs = "replica_groups=[1,4]<=[4]", "source_target_pairs={{0,1},{1,0}}"
    sent = {
        all_reduce("a"): 2 * 3 / 4 * ROWS_BYTES,
        f"%b = ({ROWS}, {ROWS}) all-reduce({ROWS} %x, {ROWS} %y), {four}": 2
        * 3
        / 4
        * 2
        * ROWS_BYTES,
        f"%c = bf16[4096,1024] all-gather({ROWS} %x), {four}": 3 / 4 * 4 * ROWS_BYTES,
        all_reduce("d", opcode="all-to-all"): 3 / 4 * ROWS_BYTES,
        f"%e = {ROWS} collective-permute({ROWS} %x), {pairs}": ROWS_BYTES,
    }
    report = api.comm(one_execution(tmp_path, [(op, 100 * at, 100) for at, op in enumerate(sent)]))
    found = sorted(report.collectives, key=lambda item: item.op)
    assert [c.bus_bytes_per_s * 100e-6 for c in found] == pytest.approx(list(sent.values()))
    assert {item.utilization_pct for item in found} == {None}  # no topology


SPEC = """\ufeffTPU Version: v7x\r
topology: 2x2x4\r
axes:\r
\tmodel: {dims: [y, z]}\r
\tdata: {dims: X, size: 2}\r
"""


@pytest.mark.parametrize(
    ("groups", "mesh", "axis", "peak"),
    [
        ("[2,8]<=[16]", None, "model", 100e9 * 2 * 2),
        ("[8,2]<=[2,8]T(1,0)", None, "data", 100e9 * 2),
        ("[4,4]<=[16]", None, "Z", 100e9 * 2),
        ("[1,16]<=[16]", None, "model+data", 100e9 * 3 * 2),
        ("[2,16]<=[32]", None, "model", 100e9 * 2 * 2),  # two devices on a chip
        ("[16,2]<=[32]", None, "core", None),
        ("[8,2]<=[16]", "model=8,data=2", "data", 100e9 * 2),  # JAX permuted the mesh
        ("[1,6]<=[6]", None, "{0,1,…,5}", None),
    ],
)
def test_the_mesh_spec(tmp_path, groups, mesh, axis, peak):
    (tmp_path / "mesh.yaml").write_text(SPEC, newline="")
    report = api.comm(compiled(tmp_path, groups), mesh=mesh, mesh_spec=tmp_path / "mesh.yaml")
    assert (report.collectives[0].axis, report.collectives[0].peak_bytes_per_s) == (axis, peak)
    assert any("row-major" in warning for warning in report.warnings) == (mesh is None)
    assert any("does not fit" in warning for warning in report.warnings) == ("6]<=[6" in groups)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("axes: [", "line 1: not valid YAML"),
        ("topolgy: [2]", "unknown key topolgy"),
        ("axes: {a: {dims: [W]}}", "axes.a.dims"),
        ("topology: [4]\naxes: {a: {dims: [Z]}}", "axis a is on Z"),
        ("peak_link_gbps: 1e11", "peak_link_gbps"),
        ("axes: &a {x: *a}", "aliases"),
        pytest.param("[" * 100_000, "deeper than the limit", id="deep"),
        ("axes:\n  a: [X]\n  a: [Y]", "line 3: a is given twice"),
        ("topology: [2, -2]", "topology"),
        ("- 1", "should be an object"),
        ("tpu_version: v99", "v99"),
    ],
)
def test_a_bad_mesh_spec(tmp_path, content, message):
    (tmp_path / "mesh.yaml").write_text(content)
    with pytest.raises(api.InputError, match=f"mesh.yaml.*{message}"):
        api.comm(FIXTURES / "collectives", mesh_spec=tmp_path / "mesh.yaml")


def test_a_mesh_as_people_type_it():
    for topology in ("2 2 4", "(2, 2, 4)", ["2x2x4"], "2*2*4", (2, 2, 4)):
        assert load_mesh_spec({"topology": topology}).topology == [2, 2, 4]
    spec = load_mesh_spec({"topology": 8, "axes": {"a": {"dims": ["x"]}}})
    assert (spec.topology, spec.axes["a"].dims) == ([8], ["X"])
    for mesh in ("data = 4, model = 2", "data:4 model:2", "{'data': 4, 'model': 2}"):
        assert list(parse_mesh(mesh).items()) == [("data", 4), ("model", 2)]
    with pytest.raises(api.InputError, match="each axis once"):
        parse_mesh("data=-1,model=2")


def test_a_collective_covered_only_by_a_while_and_its_own_done(tmp_path):
    path = one_execution(tmp_path, [("while.2", 0, 102), (START, 1, 1), (DONE, 2, 99)])
    overlap = api.comm(path).overlap
    assert (overlap.in_flight_ns, overlap.hidden_ns, overlap.overlap_pct) == (100e3, 0, 0)


def test_without_hlo_starts_and_dones_pair_in_order_or_by_the_async_line(tmp_path):
    names = ["all-gather-start.1", "all-gather-start.2", "all-gather-done.7", "all-gather-done.5"]
    ops = [(name, start_us, 1) for name, start_us in zip(names, (0, 10, 30, 70), strict=True)]
    report = api.comm(one_execution(tmp_path, ops))
    assert {c.op: c.in_flight_ns for c in report.collectives} == {names[0]: 31e3, names[1]: 61e3}
    spans = [
        (names[0], 0, 71, {"line": "Async XLA Ops"}),
        (names[1], 10, 21, {"line": "Async XLA Ops"}),
    ]
    copy = ("copy-start", 0, 200, {"line": "Async XLA Ops"})
    report = api.comm(one_execution(tmp_path, [*ops, *spans, copy]))
    assert {c.op: c.in_flight_ns for c in report.collectives} == {names[0]: 71e3, names[1]: 21e3}


def random_schedule(tpu, random):
    """Returns the microseconds in which it computes, and those with a collective in flight."""
    drawn = [
        (random.choice("ccwsd"), random.randint(1, 9), random.randint(0, 1))
        for _ in range(random.randint(0, 14))
    ]
    now_us, compute, flying, started = 0, set(), set(), {}
    for kind, length_us, which in [("s", 1, 0), *drawn, ("d", 1, 0), ("d", 1, 1)]:
        start = f"all-reduce-start.{which}"
        if kind == "c":
            tpu.op("fusion", now_us, length_us)
            compute |= set(range(now_us, now_us + length_us))
        elif kind == "s" and which not in started:
            tpu.op(all_reduce(start, opcode="all-reduce-start"), now_us, length_us)
            started[which] = now_us
        elif kind == "d" and which in started:
            tpu.op(done(f"all-reduce-done.{1 - which}", start), now_us, length_us)
            flying |= set(range(started.pop(which), now_us + length_us))
        now_us += length_us
    tpu.event("XLA Modules", "jit_f(1)", 0, now_us)
    return compute, flying


def test_overlap_against_counting_microseconds(tmp_path):
    capture, random, expected = Capture(), Random(0), {}
    for tpu in map(capture.tpu, range(30)):
        compute, flying = random_schedule(tpu, random)
        first_step_us = random.randint(1, 40)
        for number, window in enumerate([range(first_step_us), range(first_step_us, 200)]):
            tpu.event("Steps", str(number), window.start, len(window))
            inside = flying & set(window)
            hidden_ns, exposed_ns = 1e3 * len(inside & compute), 1e3 * len(inside - compute)
            expected[tpu.proto.name, number] = hidden_ns, exposed_ns, not inside
    steps = api.comm(capture.save(tmp_path / "a.xplane.pb")).steps
    found = {(s.device, s.step): (s.hidden_ns, s.exposed_ns, s.overlap_pct is None) for s in steps}
    assert found == expected


def test_sparsecore_time_has_its_own_table(tmp_path):
    capture = Capture()
    tpu, core = capture.tpu(), capture.plane("/device:TPU:0 SparseCore 1")
    ids, start = {"offload_core_id": 1, "tc_offload_start_id": 7}, "all-gather.2.call-start"
    tpu.event("XLA Ops", tpu.event_type(start, start, program_id=1), 0, 1, ids)
    tpu.op(matmul(), 1, 60)
    tpu.op("all-gather.2.call-done", 61, 39)
    tpu.event("XLA Modules", "jit_f(1)", 0, 100)
    core.event("Sparse Core Modules", "offload", 2, 97, ids)
    core.op("all-gather.1", 3, 95, line="Sparse Core Ops", hlo_category="all-gather")
    path = capture.save(tmp_path / "a.xplane.pb")
    report = api.comm(path)
    assert [(c.in_flight_ns, c.exposed_ns) for c in report.collectives] == [(100e3, 40e3)]
    assert [(op.started_by, op.self_time_ns) for op in report.sparsecore] == [(start, 95e3)]
    assert report.collectives[0].core == "SparseCore"
    assert api.compute(path).busy_ns == 100e3


def test_stragglers(tmp_path):
    def found():
        straggler = api.comm(tmp_path).straggler
        return straggler and (straggler.host, straggler.device, straggler.reason, straggler.lead_ns)

    training(tmp_path, work_us=(7000, 7100, 7000, 7050))
    assert found() is None
    training(tmp_path, work_us=(7000, 7000, 8500, 7000))
    assert found() == ("a", "/device:TPU:2", "compute", 1.5e6)
    # Both hosts' all-reduces end at 10 ms, and all of host b's devices start 2 ms late.
    training(tmp_path, host="b", late_us=(2000,) * 4)
    capture = Capture("a")
    for tpu in map(capture.tpu, range(4)):
        for step in range(5):
            tpu.execution("jit_f", 10_000 * step, [(matmul(), 7000), (all_reduce(), 3000)])
    capture.save(tmp_path / "a.xplane.pb")
    assert found() == ("b", None, "late", 2e6)


def test_no_collectives_is_said_only_where_they_could_have_been_seen(write_json):
    result = write_json("eval_result.json", {"status": "SUCCESS", "latency_ms": 1.0})
    assert "unknown" in render(api.comm(result)).splitlines()[2]
    assert "no collectives" in render(api.comm(FIXTURES / "attention_slow"))


def test_a_start_with_no_end_has_no_bandwidth(tmp_path):
    report = api.comm(one_execution(tmp_path, [(START, 0, 1), (matmul(), 1, 99)]))
    (item,) = report.collectives
    assert (item.size_bytes, item.in_flight_ns, item.bus_bytes_per_s) == (ROWS_BYTES, None, None)
    assert any("where all-reduce-start.3 ends" in missing for missing in report.missing_inputs)


def test_choosing_one_device_does_not_shrink_a_group_of_all(tmp_path):
    capture = Capture()
    for tpu in map(capture.tpu, range(4)):
        tpu.execution("jit_f", 0, [(all_reduce(groups="{}"), 100)])
    report = api.comm(capture.save(tmp_path / "a.xplane.pb"), plane=0)
    assert report.collectives[0].bus_bytes == 2 * 3 / 4 * ROWS_BYTES
    assert "each execution of jit_f" in render(report)


def test_a_fusion_named_after_a_dynamic_update_slice_keeps_its_collective(tmp_path):
    body = f"%fused () -> () {{\n%x = {ROWS} parameter(0)\nROOT {all_reduce()}\n}}\n"
    fusion = f"ROOT %add_dynamic-update-slice_fusion = {ROWS} fusion(%p), calls=%fused"
    (tmp_path / "m.hlo.txt").write_text(hlo(f"%p = {ROWS} parameter(0)\n{fusion}", body))
    assert [item.size_bytes for item in api.comm(tmp_path).collectives] == [ROWS_BYTES]
