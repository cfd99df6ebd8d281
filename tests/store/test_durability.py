"""Small runs of benchmarks/store_durability.py, and the second writer's wait."""

import subprocess
import sys
import threading

import duckdb
import pytest
from samples import FIXTURES, ROOT
from tpuperf_gap import api
from tpuperf_gap.store import Store, files

HOLD = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(flush=True); sys.stdin.read()"


def test_kills_writers_and_a_full_disk():
    small = ["--kills", "4", "--writers", "4", "--runs-each", "1", "--limits", "1"]
    script = ROOT / "benchmarks" / "store_durability.py"
    done = subprocess.run([sys.executable, script, *small], capture_output=True, text=True)
    assert done.stdout.count(": 0 faults") == 3, done.stdout + done.stderr
    assert "{'runs': 5}" in done.stdout and "{'refused': 2}" in done.stdout


def test_the_second_writer_waits_with_a_limit_and_a_message(tmp_path, caplog):
    db = tmp_path / "runs.duckdb"
    Store(db).close()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLD, db], **pipes) as holder:
        holder.stdout.readline()
        with pytest.raises(api.InputError, match=r"another process .* Nothing was changed"):
            api.ingest(FIXTURES / "attention_slow", db, wait_s=0.1)
        caplog.handler.emit = lambda record: (
            said.append(record.getMessage()),
            holder.stdin.close(),
        )
        said = []
        assert api.ingest(FIXTURES / "attention_slow", db, wait_s=60).runs[0].outcome == "added"
    assert said == [f"another process has {db} open; waiting for up to 60 s"]


def test_threads_take_turns(tmp_path):
    db = tmp_path / "runs.duckdb"
    outcomes = []

    def add():
        outcomes.append(api.ingest(FIXTURES / "attention_fused", db).runs[0].outcome)

    threads = [threading.Thread(target=add) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(outcomes) == ["added", "already-stored", "already-stored"]


def test_a_log_left_by_a_deleted_store_is_not_replayed(tmp_path):
    for log in ("wal", "wal.checkpoint", "wal.recovery"):
        (tmp_path / f"runs.duckdb.{log}").write_bytes(b"left over" * 100)
    with Store(tmp_path / "runs.duckdb") as store:
        assert store.find_runs() == []
    assert [path.name for path in tmp_path.iterdir()] == ["runs.duckdb"]


def test_a_file_system_without_locks_is_not_waited_for(tmp_path, monkeypatch):
    def refuse(path, **_):
        raise duckdb.IOException(f'Could not set lock on file "{path}": Operation not supported')

    (tmp_path / "db").write_bytes(bytes(8) + b"DUCK")
    monkeypatch.setattr(files, "connect", refuse)
    with pytest.raises(api.InputError, match="Operation not supported"):
        Store(tmp_path / "db", wait_s=0)
