import gzip
import json

import pytest
from samples import SHARED, needs_shared
from tpuperf_gap import api
from tpuperf_gap.ingest.timeline import trace_json
from xplane_builder import Capture


def rows(source, statement):
    return [tuple(row) for row in api.query(source, statement).lists()]


def test_self_time_respects_nesting_and_leaves_other_lines_out(tmp_path):
    capture = Capture()
    tpu = capture.tpu()
    for turn in range(3):  # written before their parents, as some versions do
        tpu.op("body", 12 + 30 * turn, 20)
        tpu.op("call", 10 + 30 * turn, 25)
    tpu.op("while", 0, 100)
    tpu.op("copy-start", 0, 100, line="Async XLA Ops")
    tpu.event("XLA Modules", "jit_f(1)", 0, 100)
    path = capture.save(tmp_path / "a.xplane.pb")
    assert rows(path, "SELECT name, occurrences, self_time_ns FROM ops ORDER BY name") == [
        ("body", 3, 60_000),
        ("call", 3, 15_000),
        ("while", 1, 25_000),
    ]


def test_the_devices_own_duration_wins(tmp_path):
    capture = Capture()
    tpu = capture.tpu()
    times = {"device_offset_ps": 0, "device_duration_ps": 7_000_000}
    tpu.event("XLA Ops", tpu.event_type("%a = f32[] add()", "a", program_id=2**64 - 1), 0, 9, times)
    path = capture.save(tmp_path / "a.xplane.pb")
    assert rows(path, "SELECT program_id, self_time_ns FROM ops") == [(str(2**64 - 1), 7000)]


def test_times_are_a_median_without_warm_up(tmp_path):
    capture = Capture()
    tpu = capture.tpu()
    for number, duration_us in enumerate([900, 10, 30, 11]):
        tpu.execution("jit_f", 1000 * number, [("a", duration_us), ("b", 5)])
    analysis = api.analyze(capture.save(tmp_path / "a.xplane.pb"))
    assert (analysis.measured.time_ns, analysis.measured.executions) == (16_000, 3)
    assert {op.name: op.measured_time_ns for op in analysis.ops} == {"a": 11_000, "b": 5000}


def test_several_hosts_and_planes_that_are_no_device(tmp_path):
    for host in ("one", "two"):
        capture = Capture(host)
        capture.tpu().execution("jit_f", 0, [("a", 10)])
        for name in ("/device:CUSTOM:Megascale Trace", "/device:TPU:0 SparseCore 0"):
            capture.plane(name).execution("jit_f", 0, [("a", 99)])
        capture.save(tmp_path / f"{host}.xplane.pb")
    assert rows(tmp_path, "SELECT host, device, self_time_ns FROM ops ORDER BY 1") == [
        ("one", "/device:TPU:0", 10_000),
        ("two", "/device:TPU:0", 10_000),
    ]
    assert rows(tmp_path, "SELECT count(*) FROM events") == [(12,)]


def test_times_since_the_epoch_do_not_overflow(tmp_path):
    capture = Capture()
    tpu = capture.tpu()
    tpu.execution("jit_f", 5, [("a", 10)])
    for line in tpu.proto.lines:
        line.timestamp_ns = 1_790_000_000_000_000_000
    path = capture.save(tmp_path / "a.xplane.pb")
    assert rows(path, "SELECT DISTINCT start_ns, duration_ns FROM events") == [(5000, 10_000)]


def test_stats_of_events_metadata_and_planes(tmp_path):
    capture = Capture()
    tpu = capture.tpu()
    tpu.event("XLA Ops", tpu.event_type("a", flops=-1), 0, 1, {"note": "hello"})
    path = capture.save(tmp_path / "a.xplane.pb")
    assert rows(path, "SELECT name, event_id, int_value, text_value FROM stats ORDER BY 1") == [
        ("device_type_string", None, None, "TPU7x"),
        ("flops", 0, -1, None),
        ("note", 0, None, "hello"),
    ]
    assert rows(path, "SELECT flops FROM ops") == [(None,)]


def test_dropped_events_are_the_first_warning(tmp_path):
    capture = Capture()
    capture.tpu().execution("jit_f", 0, [("a", 10)])
    capture.proto.warnings.append("Dropped 5 events")
    analysis = api.analyze(capture.save(tmp_path / "a.xplane.pb"))
    assert analysis.partial and "Dropped 5 events" in analysis.warnings[0]


def trace(path, executions, origin_us=0, period_us=100):
    names = [
        {"ph": "M", "pid": 3, "name": "process_name", "args": {"name": "/device:TPU:0"}},
        {"ph": "M", "pid": 3, "tid": 1, "name": "thread_name", "args": {"name": "XLA Modules"}},
        {"ph": "M", "pid": 3, "tid": 2, "name": "thread_name", "args": {"name": "XLA Ops"}},
    ]
    events = [
        {"ph": "X", "pid": 3, "tid": tid, "ts": origin_us + period_us * at, "dur": us, "name": name}
        for at, us in enumerate(executions)
        for tid, name in ((1, "jit_f(7)"), (2, "a"))
    ]
    path.write_bytes(gzip.compress(json.dumps({"traceEvents": [*names, *events, {}]}).encode()))
    return path


@pytest.mark.parametrize("origin_us", [0, 1.79e15])
def test_a_json_trace_whatever_its_name(tmp_path, origin_us):
    path = trace(tmp_path / "kept", [50, 10, 20], origin_us)
    assert rows(path, "SELECT program_id, module, occurrences, self_time_ns FROM ops") == [
        ("7", "jit_f", 3, 80_000)
    ]


def test_a_cut_trace_uses_complete_executions_only(tmp_path, monkeypatch):
    monkeypatch.setattr(trace_json, "EXPORT_LIMIT_EVENTS", 6)
    analysis = api.analyze(trace(tmp_path / "a.trace.json.gz", [50, 20, 2]))
    assert (analysis.measured.time_ns, analysis.partial) == (20_000, True)


def test_the_xplane_is_preferred_unless_it_is_damaged(tmp_path):
    capture = Capture()
    capture.tpu().execution("jit_f", 0, [("a", 10)])
    xplane = capture.save(tmp_path / "h.xplane.pb")
    trace(tmp_path / "h.trace.json.gz", [99])
    assert api.analyze(tmp_path).measured.time_ns == 10_000
    xplane.write_bytes(xplane.read_bytes()[:-20])
    analysis = api.analyze(tmp_path)
    assert (analysis.measured.time_ns, analysis.partial) == (99_000, True)


@needs_shared
def test_a_real_trace_against_a_plain_sum():
    (path,) = (SHARED / "xla" / "vllm-2core-decode-trace").glob("*.gz")
    events = json.loads(gzip.decompress(path.read_bytes()))["traceEvents"]
    arguments = [event.get("args", {}) for event in events]
    reduces = [a for a in arguments if a.get("hlo_category") == "all-reduce"]
    total_ns = sum(int(a["device_duration_ps"]) for a in reduces) / 1e3
    statement = "SELECT sum(occurrences), sum(self_time_ns) FROM ops WHERE category = 'all-reduce'"
    assert rows(path, statement) == [(len(reduces), pytest.approx(total_ns))]


def test_one_long_loop_does_not_change_the_typical_trip_count(tmp_path):
    capture = Capture()
    tpu = capture.tpu()
    for number, trips in enumerate([2, 2, 40, 2]):
        tpu.execution("jit_f", 1000 * number, [("body", 5)] * trips)
    path = capture.save(tmp_path / "a.xplane.pb")
    assert rows(path, "SELECT occurrences_per_execution FROM ops") == [(2,)]


def test_the_trace_of_an_idle_tpu_is_parsed_once(tmp_path, monkeypatch):
    """It works for 1 ms in every 10, and the host spends 8 of the others on its input."""
    path = trace(tmp_path / "a.trace.json.gz", [1000] * 8, period_us=10_000)
    events = json.loads(gzip.decompress(path.read_bytes()))["traceEvents"]
    events.append({"ph": "M", "pid": 9, "name": "process_name", "args": {"name": "/host:CPU"}})
    for name, start_us, us in (("IteratorGetNext", 1500, 8000), ("PjitFunction(f)", 9900, 50)):
        span = {"ph": "X", "pid": 9, "tid": 1, "dur": us, "name": name}
        events += [span | {"ts": 10_000 * at + start_us} for at in range(8)]
    path.write_bytes(gzip.compress(json.dumps({"traceEvents": events}).encode()))
    parsed, read = [], trace_json.read_trace
    monkeypatch.setattr(trace_json, "read_trace", lambda *given: parsed.append(1) or read(*given))
    gains = {finding.rule: finding.recoverable_ns for finding in api.analyze(path).findings}
    assert gains["input-wait"] == pytest.approx(8e6) and len(parsed) == 1
