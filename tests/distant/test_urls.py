"""A profile behind a URL gives what it gives on a disk."""

import shutil
import sys
import zipfile
from datetime import UTC, datetime

import pytest
from samples import FIXTURES
from tpuperf_gap import api
from tpuperf_gap.ingest.distant.storage import RemoteFile
from xplane_builder import Capture

fsspec = pytest.importorskip("fsspec")
TRAINING = (FIXTURES / "synthetic_training" / "synthetic.xplane.pb").read_bytes()


@pytest.fixture
def bucket():
    system = fsspec.filesystem("memory")
    system.mkdir("/bucket")
    yield system
    system.rm("/bucket", recursive=True)


@pytest.mark.parametrize("name", ["synthetic_training", "small_blocks", "synthetic_gpu"])
def test_the_same_analysis(bucket, name):
    bucket.put(str(FIXTURES / name), f"/bucket/{name}", recursive=True)
    expected = api.analyze(FIXTURES / name)
    assert api.analyze(f"memory://bucket/{name}/") == expected
    assert api.analyze((FIXTURES / name).as_uri()) == expected


def test_one_file_an_archive_and_other_commands(bucket, tmp_path, cli):
    expected = api.analyze(FIXTURES / "synthetic_training")
    url = "memory://bucket/synthetic_training/h.xplane.pb"
    bucket.pipe(url, TRAINING)
    assert api.analyze(url) == expected
    archive = shutil.make_archive(tmp_path / "a", "zip", FIXTURES, "synthetic_training")
    assert api.analyze(f"zip://synthetic_training::file://{archive}") == expected
    assert cli("comm", url) == cli("comm", FIXTURES / "synthetic_training")


def test_only_the_newest_capture_is_fetched(bucket, monkeypatch):
    for name, year in (("a", 2026), ("b", 2025)):
        bucket.pipe(f"/bucket/{name}/h.xplane.pb", TRAINING)
        stored = bucket.store[f"/bucket/{name}/h.xplane.pb"]
        stored.created = stored.modified = datetime(year, 1, 1, tzinfo=UTC)
    bucket.pipe("/bucket/a/checkpoint", bytes(1 << 20))
    fetched, fetch = [], RemoteFile.fetch
    monkeypatch.setattr(RemoteFile, "fetch", lambda f, *a: fetched.append(f.name) or fetch(f, *a))
    assert api.analyze("memory://bucket").capture == "a"
    assert fetched == ["memory://bucket/a/h.xplane.pb"]


def test_a_damaged_file_is_named_by_its_url(bucket, tmp_path):
    capture = Capture()
    capture.tpu().execution("jit_f", 0, [("a", 1)])
    bucket.pipe("/bucket/bad.xplane.pb", TRAINING[:100_000])
    with pytest.raises(api.InputError, match=r"^memory://bucket/bad.xplane.pb: damaged xplane"):
        api.analyze("memory://bucket")
    bucket.put(str(capture.save(tmp_path / "h")), "/bucket/good.xplane.pb")
    assert "skipped memory://bucket/bad.xplane.pb" in api.analyze("memory://bucket").warnings[0]
    (problem,) = api.sql("memory://bucket", "SELECT max(problem) AS p FROM sources")["p"]
    assert problem.startswith("memory://bucket/bad.xplane.pb")


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("memory://bucket/none", "memory://bucket/none: no such file or folder"),
        ("memory://bucket", "memory://bucket: no profile in this folder"),
        ("file:///no/such", "file:///no/such: no such file or folder"),
        ("unheard://bucket", "unheard://bucket: cannot be fetched: .*Protocol not known"),
    ],
)
def test_one_clear_message(bucket, url, message):
    with pytest.raises(api.InputError, match=f"^{message}"):
        api.analyze(url)


def test_without_the_extra(monkeypatch):
    for module in ("fsspec.core", "distributed"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(api.InputError, match=r"needs fsspec: .*\.\[cluster\]"):
        api.analyze("memory://bucket")
    with pytest.raises(api.InputError, match=r"needs Dask: .*\.\[cluster\]"):
        api.analyze(FIXTURES / "synthetic_tpu", scheduler="tcp://127.0.0.1:0")


def test_the_newest_capture_in_a_zip_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name, year in (("a", 2026), ("b", 2025)):
            archive.writestr(
                zipfile.ZipInfo(f"{name}/h.xplane.pb", (year, 1, 1, 0, 0, 0)), TRAINING
            )
    assert api.analyze(f"zip://::file://{archive.filename}").capture == "a"
