"""Running out of room is the machine's fault, and few things need any."""

import errno
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb
import pyarrow.parquet
import pytest
from samples import FIXTURES
from tpuperf_gap import api
from tpuperf_gap.basics.errors import NoRoomError
from tpuperf_gap.store import Store, fetch, room, scratch_connection, spool

PROFILE = FIXTURES / "synthetic_tpu"


def failing(number):
    def fail(*_, **__):
        raise OSError(number, "no")

    return fail


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    api.analyze(PROFILE, db=(path := tmp_path_factory.mktemp("room") / "runs.duckdb"))
    return path


def test_a_full_disk_skips_no_host_and_stores_nothing(tmp_path, monkeypatch):
    (profile := tmp_path / "profile").mkdir()
    shutil.copy(next(PROFILE.rglob("*.xplane.pb")), profile)
    shutil.copy(next((FIXTURES / "attention_slow").rglob("*.hlo.txt")), profile)  # usable by itself
    monkeypatch.setattr(spool, "HELD_BYTES", 0)
    monkeypatch.setattr(pyarrow.parquet, "write_table", failing(errno.ENOSPC))
    with pytest.raises(NoRoomError, match=r"xplane.pb: no room for temporary files.*TMPDIR"):
        api.analyze(profile, db=tmp_path / "runs.duckdb")
    assert not (tmp_path / "runs.duckdb").exists()


@pytest.mark.parametrize("name", [None, "runs.duckdb"])
def test_a_disk_that_duckdb_finds_full_is_not_called_a_lack_of_memory(tmp_path, name):
    with Store(name and tmp_path / name) as store:
        store.rows("SET memory_limit = '30MB'")
        store.rows("SET max_temp_directory_size = '1MB'")  # by default, the disk's free space
        with pytest.raises(NoRoomError, match=r"no room for temporary files .* is full.*TMPDIR"):
            store.rows("CREATE TEMP TABLE t AS SELECT hash(range) FROM range(9000000)")


def test_small_jobs_need_no_temporary_folder(db, monkeypatch):
    monkeypatch.setattr(room, "_folders", {})
    monkeypatch.setattr(tempfile, "TemporaryDirectory", failing(errno.EROFS))
    assert api.sql(db, "SELECT time_ns FROM runs").item() == api.analyze(PROFILE).time_ns


def test_a_reader_leaves_another_readers_settings_alone(db):
    settings = "SELECT current_setting('memory_limit'), current_setting('temp_directory')"
    with Store(db, read_only=True) as first:
        (before,) = first.query(settings).lists()
        assert api.sql(db, settings).rows() == [tuple(before)]
        assert first.query(settings).lists() == [before] and Path(before[1]).parent.is_dir()


def test_a_small_run_shows_its_events_in_the_files_order():
    ids = api.sql(FIXTURES / "cpu_trace", "SELECT event_id FROM events LIMIT 12")["event_id"]
    assert list(ids) == list(range(12))


def test_an_error_in_the_middle_of_a_result_keeps_its_kind():
    query = "SELECT if(range = 3000000, 'x', '1')::INTEGER FROM range(4000000)"
    with scratch_connection() as connection, pytest.raises(duckdb.ConversionException):
        fetch(connection, query)


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")
def test_the_command_starts_with_room_to_spare_under_a_cap_on_address_space():
    command = [Path(sys.executable).with_name("tpuperf-gap"), PROFILE]
    capped = ["sh", "-c", 'ulimit -v 900000 && exec "$@"', "sh", *command]
    done = subprocess.run(capped, capture_output=True, check=True)
    assert b"where the time goes" in done.stdout
