"""`ingest`, `diff` and `check` find behind a URL the runs that they find on a disk."""

import shutil

import pytest
from tpuperf_gap import api
from xplane_builder import Capture

fsspec = pytest.importorskip("fsspec")


@pytest.fixture
def nights(tmp_path):
    for night, name, time_us in [(1, "mlp", 100), (2, "mlp", 150), (2, "norm", 10)]:
        capture = Capture()
        tpu = capture.tpu()
        for turn in range(5):
            tpu.execution("jit_f", 1000 * turn, [("a", time_us)])
        folder = tmp_path / "nights" / f"2026-03-0{night}" / name
        folder.mkdir(parents=True)
        capture.save(folder / "h.xplane.pb")
    system = fsspec.filesystem("memory")
    system.put(str(tmp_path / "nights"), "/bucket/nights", recursive=True)
    yield tmp_path / "nights"
    system.rm("/bucket", recursive=True)


def test_a_run_is_the_same_from_a_disk_a_bucket_and_an_archive(nights, tmp_path):
    db = tmp_path / "runs.duckdb"
    ids = [run.run_id for run in api.ingest("memory://bucket/nights/", db).runs]
    assert len(set(ids)) == 3
    archive = shutil.make_archive(tmp_path / "a", "zip", nights)
    for root in (nights, f"zip://::file://{archive}"):
        again = api.ingest(root, db).runs
        assert [(run.run_id, run.outcome) for run in again] == [(i, "already-stored") for i in ids]
    (absent,) = api.ingest("memory://bucket/none", db).runs
    assert absent.error == "memory://bucket/none: no such file or folder"


def test_diff_and_check(nights, cli):
    before, after = (f"memory://bucket/nights/2026-03-0{night}/mlp" for night in (1, 2))
    status, out, _ = cli("diff", before, after)
    assert status == 0 and "+50" in out
    assert not api.check(after, baseline=before).passed
    assert api.check(nights / "2026-03-01" / "mlp", baseline=before).passed
    assert not api.check("memory://bucket/none", baseline=before).passed
