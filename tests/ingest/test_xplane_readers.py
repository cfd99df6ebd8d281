"""The tuned reader against protobuf's own parser."""

import gzip
from contextlib import nullcontext
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import FIXTURES, shared
from timeline_rows import content, read_tuned
from tpuperf_gap.ingest.timeline import files, tables
from tpuperf_gap.ingest.timeline.reduce import STATS_USED
from tpuperf_gap.ingest.timeline.xplane_protobuf import read_with_protobuf
from tpuperf_gap.protos.xplane_pb2 import XSpace
from tpuperf_gap.store import Store

tuned = pytest.importorskip("tpuperf_gap.ingest.timeline.xplane_tuned", reason="no C compiler")


@pytest.mark.parametrize("wanted", [None, STATS_USED], ids=["everything", "main-job"])
@pytest.mark.parametrize(
    "path", [*FIXTURES.glob("*/*.xplane.pb"), *shared("xla/[gv]*/*.xplane.pb")]
)
def test_real_files(path, wanted):
    ours = read_tuned(path.read_bytes(), wanted)
    assert ours.tables["events"].num_rows > 10
    assert content(ours) == content(read_with_protobuf(path, wanted))


int64 = st.one_of(st.integers(0, 40), st.integers(-(2**63), 2**63 - 1))
ids = st.sampled_from([0, 1, 2, 3, -5, 2**62])
names = st.sampled_from(["", "device_offset_ps", "device_duration_ps", "flops", "名", "/host:CPU"])
values = st.one_of(
    st.just({}),
    st.fixed_dictionaries({"double_value": st.floats()}),
    st.fixed_dictionaries({"uint64_value": st.integers(0, 2**64 - 1)}),
    st.fixed_dictionaries({"int64_value": int64}),
    st.fixed_dictionaries({"str_value": names}),
    st.fixed_dictionaries({"bytes_value": st.binary(max_size=5)}),
    st.fixed_dictionaries({"ref_value": ids.map(lambda key: key % 2**64)}),
    st.just({"compressed_str_value": gzip.compress(b"packed", mtime=0)}),
)
stats = st.lists(
    st.builds(lambda key, value: {"metadata_id": key, **value}, ids, values), max_size=3
)
events = st.builds(
    lambda key, place, at, duration, its: {
        "metadata_id": key,
        place: at,
        "duration_ps": duration,
        "stats": its,
    },
    ids,
    st.sampled_from(["offset_ps", "offset_ps", "num_occurrences"]),
    int64,
    int64,
    stats,
)
lines = st.fixed_dictionaries(
    {"id": ids, "timestamp_ns": int64, "events": st.lists(events, max_size=6)}
)
planes = st.fixed_dictionaries(
    {
        "name": names,
        "stats": stats,
        "lines": st.lists(lines, max_size=2),
        "stat_metadata": st.dictionaries(ids, st.fixed_dictionaries({"name": names})),
        "event_metadata": st.dictionaries(
            ids, st.fixed_dictionaries({"name": names, "stats": stats})
        ),
    }
)


@given(st.lists(planes, min_size=1, max_size=2))
def test_any_valid_xspace(tmp_path, generated):
    path = tmp_path / "any.xplane.pb"
    path.write_bytes(XSpace(planes=generated, warnings=["w"]).SerializeToString())
    assert content(read_tuned(path.read_bytes())) == content(read_with_protobuf(path))


@settings(max_examples=12)
@given(st.lists(planes, min_size=12, max_size=12))
def test_batches_give_the_views_that_rows_give(generated):
    data = XSpace(planes=generated).SerializeToString()
    with Store() as store:
        for run_id in ("rows", "batches"):
            store.insert("sources", [{"source_id": 0}], run_id=run_id)
            for name, rows in read_tuned(data, in_batches=run_id == "batches").tables.items():
                owner, _, rest = name.partition("_")
                table, more = ("stats", {"owner_kind": owner}) if rest == "stats" else (name, {})
                store.insert(f"raw_{table}", rows, run_id=run_id, source_id=0, **more)
        for view in ("events", "stats"):
            found = store.query(f"FROM {view}").lists()
            rows, batches = (
                sorted(repr(row[1:]) for row in found if row[0] == run_id)
                for run_id in ("rows", "batches")
            )
            assert batches == rows


def test_the_fallback_says_so_and_gives_the_same_answer(monkeypatch):
    from tpuperf_gap import api
    from tpuperf_gap.ingest import timeline_files

    expected = api.analyze(FIXTURES / "synthetic_tpu")
    for module in (files, timeline_files):
        monkeypatch.setattr(module, "tuned_reader_is_built", lambda: False)
    monkeypatch.delattr(tuned, "XPlaneFile")
    found = api.analyze(FIXTURES / "synthetic_tpu")
    assert "protobuf reader was used" in found.warnings.pop(0)
    assert found == expected


def test_stats_that_inflate_past_the_limit_together_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_INFLATED_BYTES", 1 << 20)
    stat = {"compressed_str_value": gzip.compress(b"a" * 600_000)}
    for count in (1, 2):
        data = XSpace(planes=[{"stats": [stat] * count}]).SerializeToString()
        (path := tmp_path / "h.xplane.pb").write_bytes(data)
        for read in (partial(read_tuned, data), partial(read_with_protobuf, path)):
            with pytest.raises(ValueError, match="limit of 1 MiB") if count > 1 else nullcontext():
                assert len(read().tables["plane_stats"]) == 1
