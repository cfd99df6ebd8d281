"""Each format's stored file opens whole, as its own version wrote it."""

import json
import lzma

import duckdb
import pytest
from samples import ATTENTION_STEPS, FIXTURES
from tpuperf_gap import api
from tpuperf_gap.store import FORMAT_VERSION, Store, migration
from tpuperf_gap.store.schema import public_views

ON_DUCKDB_1 = duckdb.__version__.startswith("1.")
# Format 1 was written in the file format of whichever DuckDB was installed.
BY_DUCKDB_2 = "1_by_duckdb_2"
VERSIONS = [
    *range(1, FORMAT_VERSION + 1),
    pytest.param(BY_DUCKDB_2, marks=pytest.mark.skipif(ON_DUCKDB_1, reason="needs DuckDB 2")),
]
# synthetic_tpu takes 107 µs in each of four executions, and three times that in its first.
TPU_NS, TPU_BUSY_NS = 107_000, 7 * 107_000
GPU_NS = 33_000 + 52_000 + 31_000  # the kernels of synthetic_gpu


def unpacked(version, folder):
    packed = FIXTURES / "stores" / f"format_{version}.duckdb.xz"
    (folder / "old.duckdb").write_bytes(lzma.decompress(packed.read_bytes()))
    return folder / "old.duckdb"


def contents(db):
    """Every view that the file itself has, read by DuckDB alone."""
    with duckdb.connect(db, read_only=True) as connection:
        public = "SELECT view_name FROM duckdb_views() WHERE NOT internal AND schema_name = 'main'"
        names = connection.sql(public).fetchall()
        views = {name: connection.sql(f"FROM {name}") for (name,) in names}
        return {
            name: (view.columns, sorted(map(repr, view.fetchall()))) for name, view in views.items()
        }


def assert_holds(store, before):
    for name, (columns, rows) in before.items():
        listed = ", ".join(f'"{column}"' for column in columns)
        found = store.rows(f"SELECT {listed} FROM main.{name}")
        assert sorted(repr(tuple(row.values())) for row in found) == rows, name
    for view in public_views():
        assert store.query(f"FROM {view.name}").table.column_names == list(view.columns)


@pytest.mark.parametrize("version", VERSIONS)
def test_reading_changes_nothing_and_writing_loses_nothing(version, tmp_path):
    db = unpacked(version, tmp_path)
    before, original = contents(db), db.read_bytes()
    timelines = sum("fixtures/synthetic_tpu" in run for run in before["runs"][1])
    assert timelines
    assert len(before["events"][1]) == 20 * timelines  # 5 executions, each an event and three ops
    with Store(db, read_only=True) as store:
        assert_holds(store, before)
        described = "SELECT column_name, comment FROM duckdb_columns() WHERE table_name = 'gap'"
        (comment,) = (text for name, text in store.query(described).lists() if name == "step")
        assert comment
    assert db.read_bytes() == original and list(tmp_path.iterdir()) == [db]

    with Store(db) as store:
        assert_holds(store, before)
        assert store.rows("SELECT version FROM _stored.raw_format") == [{"version": FORMAT_VERSION}]
    again = api.analyze(FIXTURES / "synthetic_tpu", ATTENTION_STEPS, db=db)
    assert "has this run already" in again.warnings[-1]


@pytest.fixture
def answer(cli):
    """A command's JSON."""

    def call(*arguments, status=0):
        found, out, err = cli(*arguments, "--format", "json")
        assert found == status, err
        return json.loads(out)

    return call


@pytest.mark.parametrize("version", [1, 2])
def test_commands_answer_from_an_older_store(version, answer, tmp_path):
    db, run = unpacked(version, tmp_path), "synthetic_tpu"
    statement = f"SELECT time_ns FROM runs WHERE name = '{run}'"
    assert answer("sql", db, statement) == [{"time_ns": TPU_NS}]
    (series,) = answer("history", db, run)["series"]
    assert [stored["time_ns"] for stored in series["runs"]] == [TPU_NS]
    diff = answer("diff", f"{db}:{run}", FIXTURES / run, "--steps", ATTENTION_STEPS)
    assert (diff["direction"], len(diff["ops"])) == ("same", 3)
    gate = answer("check", FIXTURES / run, "--baseline", f"{db}:{run}", "--steps", ATTENTION_STEPS)
    assert [(c["status"], c["baseline_time_ns"]) for c in gate["checks"]] == [("ok", TPU_NS)]
    assert answer("compute", db, "--run", run)["busy_ns"] == TPU_BUSY_NS
    assert answer("comm", db, "--run", run)["collectives"] == []


def test_each_kind_of_run_in_format_2(answer, tmp_path):
    db = unpacked(2, tmp_path)
    original = db.read_bytes()
    (gpu,) = answer("history", db, "gpu", "--label", "branch=main")["series"]
    nights = [(run["commit"], run["time_ns"]) for run in gpu["runs"]]
    assert nights == [("c0ffee1", GPU_NS), ("c0ffee2", GPU_NS)]
    assert answer("diff", "gpu~1", "gpu", "--db", db)["direction"] == "same"
    assert answer("diff", "compiled@c0ffee1", "compiled", "--db", db)["cause"] == "missing-fusion"
    gate = answer("check", db, "--commit", "c0ffee2", status=1)
    verdicts = {check["name"]: check["status"] for check in gate["checks"] if check["run"]}
    assert verdicts == {"compiled": "regression", "gpu": "ok", "timeline": "ok"}
    # The f32[4096,4096] of scores, and four bf16[4096,128].
    peak_bytes = 4 * 4096 * 4096 + 4 * 2 * 4096 * 128
    assert answer("memory", db, "--run", "compiled")["hbm"]["peak_bytes"] == peak_bytes
    assert answer("compute", db, "--run", "compiled")["time_source"] == "compiler"
    assert answer("inspect", db, "--run", "timeline")["name"] == "timeline"
    assert db.read_bytes() == original

    kept = "SELECT name, commit, time_ns FROM runs WHERE commit <> 'c0ffee3' ORDER BY ALL"
    before = answer("sql", db, kept)
    answer("ingest", FIXTURES / "synthetic_tpu", "--db", db, "--name=timeline", "--commit=c0ffee3")
    answer("prune", db, "--keep", 1)
    assert len(before) == 6 and answer("sql", db, kept) == before
    assert sum(len(series["runs"]) for series in answer("history", db, "timeline")["series"]) == 3


@pytest.mark.skipif(not ON_DUCKDB_1, reason="scripts/try_lowest_versions.sh runs it on DuckDB 1")
def test_an_older_duckdb_names_the_file_that_it_cannot_open(tmp_path):
    with pytest.raises(api.InputError, match=r"old\.duckdb: .*version"):
        Store(unpacked(BY_DUCKDB_2, tmp_path), read_only=True)


def test_a_migration_that_fails_leaves_the_old_format(tmp_path, monkeypatch):
    db = unpacked(1, tmp_path)
    before = contents(db)
    monkeypatch.setattr(migration, "view_statements", lambda: "SELECT error('halfway')")
    with pytest.raises(duckdb.Error, match="halfway"):
        Store(db)
    assert contents(db) == before
    with duckdb.connect(db) as connection:
        assert connection.sql("FROM _stored.raw_format").fetchall() == [(1,)]


def test_a_new_file_is_one_that_older_duckdb_reads(tmp_path):
    Store(tmp_path / "new.duckdb").close()
    api.ingest(FIXTURES / "attention_fused", tmp_path / "new.duckdb")
    header = (tmp_path / "new.duckdb").read_bytes()[:20]
    assert int.from_bytes(header[12:], "little") <= 65  # the storage version of DuckDB 1.2


def test_the_users_own_tables_stay(tmp_path):
    db = unpacked(1, tmp_path)
    with duckdb.connect(db) as connection:
        connection.execute("CREATE TABLE owners AS SELECT name, 'kernels' AS team FROM runs")
    statement = "SELECT team, commit FROM owners JOIN runs USING (name)"
    assert api.query(db, statement).lists() == [["kernels", None]]
    Store(db).close()
    assert api.query(db, statement).lists() == [["kernels", None]]
