"""The main job's sampler, slices and spools give the rows that protobuf and SQL give."""

import random
import statistics
from weakref import WeakValueDictionary

import pyarrow as pa
import pytest
from random_planes import random_plane
from samples import FIXTURES, shared
from timeline_rows import (
    content,
    listed,
    read_tuned,
    reduced_by_sql,
    reduced_by_the_main_job,
)
from tpuperf_gap import api
from tpuperf_gap.basics.errors import InputError
from tpuperf_gap.ingest import read_profile
from tpuperf_gap.ingest.timeline.scratch import scratch_database
from tpuperf_gap.ingest.timeline.xplane_protobuf import read_with_protobuf
from tpuperf_gap.ingest.workers import Workers
from tpuperf_gap.protos.xplane_pb2 import XPlane, XSpace
from tpuperf_gap.store import Spilled, room, spool

pytest.importorskip("tpuperf_gap.ingest.timeline._decoder", reason="the tuned reader is not built")
from tpuperf_gap.ingest.timeline import reduce, sampling, sliced, wire, xplane_tuned

OURS = [pytest.param(path, id=path.parent.name) for path in sorted(FIXTURES.rglob("*.xplane.pb"))]


@pytest.fixture
def declined(monkeypatch):
    """The names of the planes that the sampler left to SQL."""
    names = []

    def sample(file, plane, *rest):
        rows = sampling.sample_plane(file, plane, *rest)
        names.extend([] if rows else [plane.name])
        return rows

    monkeypatch.setattr(sliced, "sample_plane", sample)
    return names


@pytest.fixture
def cramped(monkeypatch):
    """A small file then meets every bound that a huge one does."""
    monkeypatch.setattr(wire, "_PIECE_BYTES", 300)
    monkeypatch.setattr(spool, "HELD_BYTES", 10_000)
    monkeypatch.setattr(xplane_tuned, "_BATCH_BYTES", 3000)
    monkeypatch.setattr(xplane_tuned, "_SHORT_LINE_BYTES", 3000)
    monkeypatch.setattr(sampling, "_ROWS_AT_ONCE", 20)
    monkeypatch.setattr(sampling, "_SAMPLES_AT_ONCE", 20)
    monkeypatch.setattr(reduce, "_SAMPLES_AT_ONCE", 300)
    monkeypatch.setattr(sampling, "_RUNNING_OPS", 10)
    for module in (sampling, xplane_tuned):
        monkeypatch.setattr(module, "HELD_BACK", 16)


def saved(folder, planes):
    (path := folder / "h.xplane.pb").write_bytes(XSpace(planes=planes).SerializeToString())
    return path


def shuffle(line):
    events = random.Random(0).sample(list(line.events), len(line.events))
    line.ClearField("events")
    line.events.extend(events)


@pytest.mark.parametrize("path", [*OURS, *shared("xla/[gv]*/*.xplane.pb")])
def test_captures_are_sampled_to_the_same_rows(path, declined):
    assert reduced_by_the_main_job(path) == reduced_by_sql(path)
    assert not declined


@pytest.mark.parametrize("seed", range(3))
def test_random_planes_under_every_bound(tmp_path, cramped, declined, seed):
    rng = random.Random(seed)
    path = saved(tmp_path, [random_plane(rng, f"/device:TPU:{n}") for n in range(20)])
    found = reduced_by_the_main_job(path)
    assert found == reduced_by_sql(path)
    assert len(found[0]["counters"]) > 100
    assert len(declined) <= 1  # where an op holds itself in the next execution


def test_planes_out_of_order_or_with_no_modules_are_left_to_sql(tmp_path, cramped, declined):
    planes = [random_plane(random.Random(n), f"/device:TPU:{n}", 30) for n in range(4)]
    shuffle(planes[0].lines[1])
    planes[1].lines[0].ClearField("events")
    del planes[1].lines[2:]
    for number in (0, 2, 3):  # only the ops' order matters
        shuffle(planes[2].lines[number])
    path = saved(tmp_path, planes)
    assert reduced_by_the_main_job(path) == reduced_by_sql(path)
    assert sorted(declined) == ["/device:TPU:0", "/device:TPU:1"]


def test_slices_with_devices_that_repeat(tmp_path, monkeypatch):
    planes = [random_plane(random.Random(n), f"/device:TPU:{n % 2}") for n in range(5)]
    for event in (event for plane in planes for event in plane.lines[1].events):
        del event.stats[2:]  # so that the planes agree on what an op is
    (cpu,) = (FIXTURES / "cpu_trace").rglob("*.xplane.pb")
    for plane in XSpace.FromString(cpu.read_bytes()).planes:
        plane.name = plane.name.replace("/host:CPU", "/device:GPU:0")  # kernels name their op
        planes.append(plane)
    path = saved(tmp_path, planes)
    monkeypatch.setattr(sliced, "SLICE_METADATA_BYTES", 400)
    assert reduced_by_the_main_job(path) == reduced_by_sql(path)


def test_medians_and_spreads_are_exact(tmp_path):
    rng, plane = random.Random(1), XPlane(name="/device:TPU:0")
    modules, ops = plane.lines.add(name="XLA Modules"), plane.lines.add(name="XLA Ops")
    plane.event_metadata[0].name = "f(1)"
    durations = {f"op{n}": [rng.randrange(1, 3 + n * n) for _ in range(4 + n)] for n in range(9)}
    for key, name in enumerate(durations, 1):
        plane.event_metadata[key].name = name
    for turn in range(12):
        modules.events.add(offset_ps=turn * 1000, duration_ps=999)
        for key, each in enumerate(durations.values(), 1):
            for duration in each[turn : turn + 1]:
                ops.events.add(
                    metadata_id=key, offset_ps=turn * 1000 + 100 * key, duration_ps=duration
                )
    profile = read_profile(saved(tmp_path, [plane]), keep_events=False)
    (rows,) = (listed(rows) for table, rows, _ in profile.batches if table == "ops")
    assert len(rows) == 9
    for op in rows:
        counted = durations[op["name"]][1:]  # the first execution is warm-up, and 11 remain
        low, middle, high = statistics.quantiles(counted, method="inclusive")
        assert op["self_time_per_execution_ns"] == pytest.approx(middle * len(counted) / 11e3)
        assert op["self_time_spread_ns"] == pytest.approx((high - low) / 1e3)


def test_spooled_events_are_the_files_in_any_order(tmp_path, cramped):
    planes = [random_plane(random.Random(n), f"/device:TPU:{n}", 30) for n in range(2)]
    shuffle(planes[1].lines[1])
    path = saved(tmp_path, planes)
    timeline = read_tuned(path.read_bytes())
    assert isinstance(timeline.tables["events"], Spilled)
    assert content(timeline) == content(read_with_protobuf(path))


def test_a_run_that_spills_is_stored_whole_and_leaves_nothing(tmp_path, monkeypatch):
    def stored(name):
        api.analyze(FIXTURES / "synthetic_training", db=tmp_path / name)
        views = ("events", "stats", "step_times", "executions", "collective_times")
        query = " UNION ALL ".join(f"SELECT '{v}' AS v, count(*) AS n FROM {v}" for v in views)
        return sorted(api.sql(tmp_path / name, query).rows())

    expected = stored("roomy.duckdb")
    (scratch := tmp_path / "odd [folder] x=1").mkdir()
    monkeypatch.setattr(room, "_folders", WeakValueDictionary())
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    monkeypatch.setattr(spool, "HELD_BYTES", 0)
    assert stored("cramped.duckdb") == expected and all(count for _, count in expected)
    assert not list(scratch.iterdir())


def test_a_file_that_is_cut_anywhere_is_refused(tmp_path):
    (source,) = (FIXTURES / "synthetic_tpu").rglob("*.xplane.pb")
    whole = source.read_bytes()
    for size in random.Random(0).sample(range(1, len(whole)), 40):
        (path := tmp_path / "h.xplane.pb").write_bytes(whole[:size])
        with pytest.raises(InputError, match=r"damaged xplane: .* byte"):
            reduced_by_the_main_job(path)


def test_a_join_by_time_on_arrow_tables_is_not_a_loop_in_a_loop():
    with Workers(1) as workers, scratch_database(workers) as scratch:
        scratch.expose({"a": pa.table({"t": [1, 2]}), "b": pa.table({"t": [1, 2]})})
        ((_, plan),) = scratch.rows("EXPLAIN (FORMAT json) FROM a ASOF JOIN b USING (t)")
    assert "ASOF_JOIN" in plan
