"""What the pictures rest on: a step's timeline, source lines, and the file for Perfetto."""

import gzip
import json
import os
import shutil
from collections import defaultdict

import pytest
from nights import write_timeline
from samples import ATTENTION_STEPS, FIXTURES, SHARED, needs_shared
from torch_traces import Trace, tensor
from tpuperf_gap import api
from tpuperf_gap.compare.detail.source_text import add_source_text
from tpuperf_gap.report import render
from tpuperf_gap.results.detail import SourceLine
from xplane_builder import Capture, GpuRun

HOSTILE = '"}]}\\\n</script>名'


def placed(analysis):
    ops = analysis.detail.ops
    return [
        (s.op if isinstance(s.op, str) else ops[s.op].label, s.lane, s.start_ns, s.duration_ns)
        for s in analysis.detail.timeline.spans
    ]


def test_the_step_of_a_tpu_is_a_typical_one(tmp_path):
    capture = Capture()
    tpu = capture.tpu()
    for number, first_us in enumerate((90, 10, 20, 70, 21, 19)):
        tpu.execution("jit_step", 200 * number, [("fusion.1", first_us), ("all-reduce.2", 5)])
        tpu.execution("jit_log", 200 * number + 150, [("fusion.1", 2)], program_id=2)
    capture.save(tmp_path / "host.xplane.pb")
    analysis = api.analyze(tmp_path, detailed=True)
    assert analysis.detail.timeline.length_ns == 200e3
    assert placed(analysis) == [
        ("fusion.1", "compute", 0, 20e3),
        ("all-reduce.2", "communication", 20e3, 5e3),
        ("jit_log", "compute", 150e3, 2e3),
    ]


def test_the_step_of_jax_on_a_gpu(tmp_path):
    capture = GpuRun()
    for number in range(4):
        capture.launch("jit_step", 100 * number + 10, [("a.1", "a_1", 30), ("b.2", "b_2", 10)])
    capture.save(tmp_path)
    analysis = api.analyze(tmp_path, detailed=True)
    assert analysis.detail.timeline.length_ns == 100e3
    assert placed(analysis) == [("a.1", "compute", 0, 30e3), ("b.2", "compute", 30e3, 10e3)]


def test_one_kernel_is_told_apart_by_the_operator_that_launched_it(tmp_path):
    trace = Trace()
    for number in range(4):
        trace.span(f"ProfilerStep#{number}", start := 100 * number, 99, "user_annotation")
        for at, name in enumerate(("aten::relu", "aten::tanh", "aten::relu")):
            trace.operator(name, start + 1 + 10 * at, tensor(64, 64), kernel="elementwise")
    analysis = api.analyze(trace.save(tmp_path / "host.pt.trace.json"), detailed=True)
    assert [(name, start_ns) for name, _, start_ns, _ in placed(analysis)] == [
        ("aten::relu", 0),
        ("aten::tanh", 10e3),
        ("aten::relu", 20e3),
    ]


def test_detail_changes_neither_the_json_nor_the_store(tmp_path):
    profile, counts = FIXTURES / "synthetic_tpu", "SELECT count(*) FROM events"
    plain = api.analyze(profile, db=tmp_path / "plain.duckdb")
    detailed = api.analyze(profile, db=tmp_path / "detailed.duckdb", detailed=True)
    assert plain.detail is None and render(plain, "json") == render(detailed, "json")
    assert api.sql(tmp_path / "plain.duckdb", counts).equals(
        api.sql(tmp_path / "detailed.duckdb", counts)
    )


def test_the_ops_and_the_findings_add_up_to_the_ledger():
    analysis = api.analyze(FIXTURES / "synthetic_training", detailed=True)
    by_cause = defaultdict(float)
    for op in analysis.detail.ops:
        for cause, cost_ns in op.costs_ns.items():
            by_cause[cause] += cost_ns
    limits = ("ideal", "practical-limit", "unexplained")
    lines = {line.cause: line.time_ns for line in analysis.ledger if line.cause not in limits}
    assert lines and by_cause == pytest.approx(lines)
    owned_ns = sum(finding.own_ns for finding in analysis.detail.findings)
    assert sum(lines.values()) * 0.999 <= owned_ns <= analysis.time_ns - analysis.ideal_ns
    for finding in (finding for finding in analysis.detail.findings if finding.source_lines):
        assert sum(line.share for line in finding.source_lines) == pytest.approx(1)


def test_a_finding_quotes_each_of_its_lines(cli, tmp_path):
    (tmp_path / "attention.py").write_text("\n".join(f"<b>line {n}</b>" for n in range(1, 20)))
    command = FIXTURES / "synthetic_tpu", ATTENTION_STEPS, "--source", tmp_path
    page = cli(*command, "-f", "html")[1]
    assert all(f"<mark><i>{n}</i>&lt;b&gt;line {n}&lt;/b&gt;</mark>" in page for n in (10, 11, 12))
    assert "-o report.html" in cli(*command)[2]
    assert "not a folder" in cli(*command[:-1], tmp_path / "absent", "-f", "html")[2]


def test_source_is_read_only_under_its_folder(tmp_path):
    code = tmp_path / "code"
    (code / "model").mkdir(parents=True)
    (code / "model" / "layers.py").write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\n")
    (code / "module.py").write_text("the user's")
    (tmp_path / "secret.py").write_text("secret")
    (tmp_path / "code-too").mkdir()
    (tmp_path / "code-too" / "near.py").write_text("secret")
    (code / "link.py").symlink_to(tmp_path / "secret.py")
    (code / "up").symlink_to(tmp_path)
    (code / "loop.py").symlink_to(code / "loop.py")
    (code / "inner.py").symlink_to(code / "module.py")
    os.mkfifo(code / "pipe.py")
    found = {
        "/home/someone/project/model/layers.py:2": [(1, "one"), (2, "two")],
        "C:\\project\\model\\layers.py:1": [(1, "one"), (2, "two")],
        "/env/site-packages/code/module.py:1": [(1, "the user's")],
        "inner.py:1": [(1, "the user's")],
    }
    refused = [
        *(f"{tmp_path}/secret.py:1", "../secret.py:1", "model/../../secret.py:1", "link.py:1"),
        *("up/secret.py:1", "../code-too/near.py:1", "loop.py:1", "pipe.py:1", "model:1"),
        *("/env/site-packages/torch/nn/module.py:1", "module.py:2", "module.py:0", "module.py"),
        *("a\0b.py:1", "x" * 5000 + ":1", ":1", None),
    ]
    lines = [SourceLine(place, 1, 1) for place in (*found, *refused)]
    add_source_text(lines, code)
    assert {line.place: line.text for line in lines if line.text} == found


def slices_of(path):
    """Checks the Trace Event format: the keys of each phase, named tracks, and nested slices."""
    events = json.loads(gzip.decompress(path.read_bytes()))["traceEvents"]
    named = {(e["pid"], e.get("tid")) for e in events if e["ph"] == "M" and e["args"]["name"]}
    slices, open_ends = [e for e in events if e["ph"] != "M"], defaultdict(list)
    for event in slices:
        assert event.keys() == {"ph", "name", "pid", "tid", "ts", "dur", "args"}
        assert event["ph"] == "X" and event["dur"] >= 0 and isinstance(event["name"], str)
        assert {(event["pid"], None), (event["pid"], event["tid"])} <= named
        start, end = round(1e3 * event["ts"]), round(1e3 * (event["ts"] + event["dur"]))
        ends = open_ends[event["tid"]] = [at for at in open_ends[event["tid"]] if at > start]
        assert all(end <= at for at in ends)
        ends.append(end)
    return slices


def test_a_file_for_perfetto(cli, tmp_path):
    profile = shutil.copytree(FIXTURES / "synthetic_tpu", tmp_path / "profile")
    for _ in range(2):  # its own file is neither read as a profile nor protected as one
        assert cli(profile, ATTENTION_STEPS, "-o", profile / "trace.json.gz") == (0, "", "")
    slices = slices_of(profile / "trace.json.gz")
    assert len(slices) == api.sql(profile, "SELECT count(*) FROM events").item()
    softmax = [event for event in slices if event["name"] == "fusion"]
    assert {event["args"]["cause"] for event in softmax} == {"missing-fusion"}
    # It reads f32[4096,4096] from HBM at 3.7 TB/s.
    assert softmax[0]["args"]["ideal_ns"] == pytest.approx(4 * 4096**2 / 3700, rel=0.01)
    module = next(event for event in slices if event["name"].startswith("jit_slow"))
    assert module["ts"] <= softmax[0]["ts"] < module["ts"] + module["dur"]


def test_perfetto_keeps_names_as_text_and_overlaps_apart(tmp_path):
    api.analyze(write_timeline(tmp_path / "odd", {HOSTILE: 5}), trace=tmp_path / "odd.json.gz")
    assert HOSTILE in {event["name"] for event in slices_of(tmp_path / "odd.json.gz")}
    trace = Trace()
    for start_us in (1, 3):  # each kernel takes 5
        trace.operator("aten::relu", start_us, tensor(64, 64))
    api.analyze(trace.save(tmp_path / "host.pt.trace.json"), trace=tmp_path / "trace.json.gz")
    assert len({event["tid"] for event in slices_of(tmp_path / "trace.json.gz")}) == 2


@needs_shared
@pytest.mark.parametrize("name", ["jax_gpt_plain_attention", "torch_gpt_2_bf16"])
def test_a_gpus_file_for_perfetto(tmp_path, name):
    api.analyze(SHARED / "h100" / name, trace=tmp_path / "trace.json.gz")
    slices = slices_of(tmp_path / "trace.json.gz")
    ops = [event for event in slices if "cause" in event["args"]]
    assert "missing-fusion" in {event["args"]["cause"] for event in ops}
    longest = max(ops, key=lambda event: event["dur"])
    assert 0 < longest["args"]["ideal_ns"] < 1e3 * longest["dur"]
    # JAX's file has the kernel's own line too, which must be on the same clock.
    twins = [
        e for e in slices if abs(e["ts"] - longest["ts"]) + abs(e["dur"] - longest["dur"]) < 0.01
    ]
    assert len(twins) == (2 if name.startswith("jax") else 1)


def test_perfetto_needs_a_timeline_and_spares_a_profile(cli, tmp_path):
    path = tmp_path / "trace.json.gz"
    status, _, err = cli(FIXTURES / "attention_slow", "-o", path)
    assert status == 2 and "no timeline" in err and not path.exists()
    assert "main job" in cli("model", ATTENTION_STEPS, "-o", path)[2]
    path.write_bytes(gzip.compress(b'{"traceEvents": []}'))
    assert "would overwrite" in cli(FIXTURES / "synthetic_tpu", "-o", path)[2]
