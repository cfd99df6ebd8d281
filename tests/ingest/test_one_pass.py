"""The Cython sweep, census and batches give the views that protobuf and SQL give."""

import random
import statistics

import pytest
from random_planes import random_host, random_plane, with_steps
from samples import FIXTURES, shared
from timeline_rows import listed
from tpuperf_gap.basics.wanted import EVERYTHING, Wanted
from tpuperf_gap.ingest import read_profile, timeline_files
from tpuperf_gap.ingest.timeline import files
from tpuperf_gap.protos.xplane_pb2 import XPlane, XSpace
from tpuperf_gap.store import Store, spool

pytest.importorskip("tpuperf_gap.ingest.timeline._decoder", reason="the tuned reader is not built")
from tpuperf_gap.ingest.timeline import sampling, sweeping, wire, xplane_tuned

VIEWS = (
    *("events", "stats", "executions", "ops", "counters", "step_times", "device_times", "step_ops"),
    *("timeline_lines", "event_kinds", "stat_kinds", "allocator_events", "idle_spans"),
    *("collective_times", "sparsecore_ops", "_stored.raw_op_spans"),
)
# Of each way in which a flight ends: with its op, at its done, as its span says, and never.
COLLECTIVES = [
    {"op": "all-reduce", "is_async": False},
    {"op": "all-gather-start", "done_op": "all-gather-done", "paired_by": "operand"},
    {"op": "send", "done_op": "all-gather-done", "paired_by": "order"},
    {"op": "all-to-all-start"},
]


def saved(folder, planes):
    (path := folder / "h.xplane.pb").write_bytes(XSpace(planes=planes).SerializeToString())
    return path


def views(path, wanted=EVERYTHING):
    def rounded(value):
        return float(f"{value:.9g}") if isinstance(value, float) else value

    def rows(view):
        table = store.query(f"FROM {view}").table
        kept = table.drop_columns({"step_id"} & set(table.column_names))  # any unique number
        return sorted(repr([*map(rounded, row.values())]) for row in kept.to_pylist())

    with Store() as store:
        read_profile(path, wanted=wanted, op_spans=True).write(store, "run")
        return {view: rows(view) for view in VIEWS}


def by_sql(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(files, "tuned_reader_is_built", lambda: False)
        return views(path)


@pytest.mark.parametrize(
    "path", [FIXTURES / "synthetic_training", FIXTURES / "cpu_trace", *shared("xla/v6e-4chip-psum")]
)
def test_captures(path, monkeypatch):
    assert views(path) == by_sql(path, monkeypatch)


@pytest.mark.parametrize("seed", range(2))
def test_random_planes_under_every_bound(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    planes = [with_steps(rng, random_plane(rng, f"/device:TPU:{n}", 20)) for n in range(12)]
    planes[0].lines[0].ClearField("events")  # so that SQL takes this one
    planes.append(random_host(rng))
    for event in (event for plane in planes for line in plane.lines for event in line.events):
        event.offset_ps *= 1000  # idle time under a nanosecond is left out
        event.duration_ps *= 1000
        for stat in (stat for stat in event.stats if stat.metadata_id < 2):
            stat.uint64_value *= 1000
    path = saved(tmp_path, planes)
    rows = [{"program_id": "1", "is_async": True} | each for each in COLLECTIVES]
    pairs = timeline_files.pairs_of(rows)
    monkeypatch.setattr(timeline_files, "pairs_of", lambda _: pairs)
    expected = by_sql(path, monkeypatch)
    for view in set(VIEWS) - {"sparsecore_ops"}:
        assert len(expected[view]) > 10, view
    for op in ("all-reduce", "all-gather-start", "send"):
        assert any(f"'{op}'" in row for row in expected["collective_times"])
    monkeypatch.setattr(wire, "_PIECE_BYTES", 300)
    monkeypatch.setattr(spool, "HELD_BYTES", 10_000)
    monkeypatch.setattr(xplane_tuned, "_BATCH_BYTES", 3000)
    monkeypatch.setattr(xplane_tuned, "_SHORT_LINE_BYTES", 3000)
    monkeypatch.setattr(sampling, "_LOGGED_BYTES", 100)
    monkeypatch.setattr(sweeping, "_BATCHES_AT_ONCE", 3)
    for module in (sampling, xplane_tuned):
        monkeypatch.setattr(module, "HELD_BACK", 16)
    found = views(path)
    for view in VIEWS:
        assert found[view] == expected[view], (view, sorted({*found[view]} ^ {*expected[view]})[:4])


def test_a_question_gets_only_what_it_asks_for():
    path = FIXTURES / "synthetic_training"
    whole, some = views(path), views(path, Wanted(steps=True, step_ops=(2, 2)))
    assert some["step_times"] == whole["step_times"] and some["ops"] == whole["ops"]
    assert some["step_ops"] == [row for row in whole["step_ops"] if "', 2, '1', " in row] != []
    assert not some["events"] and not some["event_kinds"]


@pytest.mark.parametrize("held_samples", [1 << 20, 100])
def test_thinned_samples_keep_their_quartiles(tmp_path, monkeypatch, held_samples):
    monkeypatch.setattr(sampling, "_SAMPLES_HELD", held_samples)
    monkeypatch.setattr(wire, "_PIECE_BYTES", 3000)
    rng, plane, turns = random.Random(1), XPlane(name="/device:TPU:0"), 300
    modules, ops = plane.lines.add(name="XLA Modules"), plane.lines.add(name="XLA Ops")
    plane.event_metadata[0].name = "f(1)"
    samples = {key: [] for key in range(1, 60)}
    for turn in range(turns):
        modules.events.add(offset_ps=turn * 10**7, duration_ps=10**7 - 1)
        for key, each in samples.items():
            plane.event_metadata[key].name = str(key)
            runs = rng.randrange(1, 2 + key % 3) * (rng.randrange(60) < key or turn == 1)
            durations = [rng.randrange(1, 3 + key * key) for _ in range(runs)]
            for run, duration in enumerate(durations):
                start_ps = turn * 10**7 + key * 10**5 + run * 10**4
                ops.events.add(metadata_id=key, offset_ps=start_ps, duration_ps=duration)
            each += [durations] * bool(turn and runs)  # the first execution is warm-up
    profile = read_profile(saved(tmp_path, [plane]), keep_events=False)
    (rows,) = (listed(rows) for table, rows, _ in profile.batches if table == "ops")
    assert len(rows) == len(samples)
    for op in rows:
        each = samples[int(op["name"])]
        low, middle, high = statistics.quantiles(map(sum, each), method="inclusive")
        share = len(each) / (turns - 1)
        assert op["self_time_per_execution_ns"] == pytest.approx(middle * share / 1e3)
        assert op["self_time_spread_ns"] == pytest.approx((high - low) / 1e3)
        assert op["occurrences_per_execution"] == pytest.approx(
            statistics.median(map(len, each)) * share
        )
