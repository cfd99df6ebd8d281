"""On a real Dask cluster, on loopback: a scheduler here, and workers in processes of their own."""

import os
import shutil
import signal
import socket
import sys
import time
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from samples import FIXTURES
from tpuperf_gap import api
from tpuperf_gap.ingest import digests, read_profile
from tpuperf_gap.ingest.distant import cluster as driver
from tpuperf_gap.ingest.distant import using_scheduler
from tpuperf_gap.ingest.distant.parquet import Parcel
from xplane_builder import Capture

distributed = pytest.importorskip("distributed")
HOSTS = 16
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


def local_cluster(workers, folder):
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        memory_limit=0,
        local_directory=folder,
        scheduler_kwargs={"dashboard": False},
        worker_dashboard_address="127.0.0.1:0",
        **LOOPBACK,
    )


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dask")
    with local_cluster(2, folder) as cluster, distributed.Client(cluster) as client:
        yield client
    assert list(folder.rglob("tpuperf-gap-*")) == []


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hosts")
    for number in range(HOSTS):
        capture = Capture(f"host{number}")
        tpu = capture.tpu()
        for step in range(3):
            tpu.execution("jit_f", 100 * step, [("a", 1 + number), ("b", 2 + step)])
        capture.save(folder / f"host{number}.xplane.pb")
    (folder / "host0.trace.json").write_text('{"traceEvents": []}')  # hashed, and not read
    return folder


def content(path, scheduler=None, keep_events=False):
    with using_scheduler(scheduler):
        profile = read_profile(path, keep_events=keep_events)
    rows = [
        (table, sorted(map(repr, rows if isinstance(rows, list) else rows.to_pylist())), shared)
        for table, rows, shared in profile.batches
    ]
    return rows, profile.digest, profile.warnings


@pytest.fixture(scope="module")
def on_one_machine(hosts):
    return content(hosts)


def test_16_hosts_give_the_same_rows(client, hosts, on_one_machine, monkeypatch):
    monkeypatch.setattr(digests, "file_digest", lambda *_, **__: pytest.fail("read by the driver"))
    found = content(hosts, client.scheduler.address)
    assert found == on_one_machine
    assert len({shared["host"] for table, _, shared in found[0] if table == "ops"}) == HOSTS


def test_events_and_urls(client, tmp_path, cli):
    address, profile = client.scheduler.address, FIXTURES / "synthetic_tpu"
    assert content(profile, address, keep_events=True) == content(profile, keep_events=True)
    archive = shutil.make_archive(tmp_path / "a", "zip", FIXTURES, profile.name)
    url = f"zip://{profile.name}::file://{archive}"
    options = ("-f", "json", "--db", tmp_path / "runs.duckdb")
    assert cli(url, "--scheduler", address, *options) == cli(profile, "-f", "json")


def test_a_damaged_file_is_skipped_as_on_one_machine(client, hosts, tmp_path):
    whole = Path(shutil.copy(hosts / "host1.xplane.pb", tmp_path))
    (tmp_path / "cut.xplane.pb").write_bytes(whole.read_bytes()[:-25])
    (tmp_path / "gone.xplane.pb").symlink_to("nowhere")
    analysis = api.analyze(tmp_path, scheduler=client.scheduler.address)
    assert analysis == api.analyze(tmp_path) and analysis.partial
    assert f"{tmp_path}/cut.xplane.pb: damaged xplane" in analysis.warnings[1]


@pytest.mark.skipif(not Path("/proc/self/cwd").exists(), reason="it needs Linux's /proc")
def test_a_folder_that_only_the_driver_sees(client, hosts, monkeypatch, cli):
    monkeypatch.chdir(hosts)
    status, _, err = cli("/proc/self/cwd/host1.xplane.pb", "--scheduler", client.scheduler.address)
    assert status == 2 and err.count("\n") == 1
    assert "cannot read /proc/self/cwd/host1.xplane.pb: no such file" in err


def test_workers_without_the_product_stay_alive(client, hosts, monkeypatch):
    absent = types.ModuleType("only_on_the_driver")
    absent.work = lambda *_: None
    absent.work.__module__, absent.work.__qualname__ = absent.__name__, "work"
    monkeypatch.setitem(sys.modules, absent.__name__, absent)
    monkeypatch.setattr(driver, "_on_worker", absent.work)
    before = client.run(os.getpid)
    with pytest.raises(api.InputError, match=r"No module named .* need the same tpuperf-gap"):
        api.analyze(hosts / "host1.xplane.pb", scheduler=client.scheduler.address)
    assert client.run(os.getpid) == before


def test_dask_knows_the_size_of_a_result():
    from dask.sizeof import sizeof

    assert 3000 <= sizeof(Parcel(None, [{"a": [bytes(1000)]}, {"b": [bytes(1000)] * 2}])) < 3100


def test_a_worker_that_is_killed_midway_changes_nothing(client, hosts, on_one_machine):
    scheduler = client.cluster.scheduler
    victim, pid = next(iter(client.run(os.getpid).items()))
    with ThreadPoolExecutor(1) as thread:
        reading = thread.submit(content, hosts, scheduler.address)
        while not (scheduler.workers[victim].processing and len(scheduler.tasks) > HOSTS // 2):
            assert not reading.done()
            time.sleep(0.002)
        os.kill(pid, signal.SIGKILL)
        assert reading.result() == on_one_machine
    assert victim not in scheduler.workers


def test_a_scheduler_without_workers(hosts, tmp_path, monkeypatch):
    monkeypatch.setattr(driver, "WORKER_WAIT_S", 0.1)
    with local_cluster(0, tmp_path) as empty, pytest.raises(api.InputError, match="no workers"):
        api.analyze(hosts, scheduler=empty.scheduler_address)


def test_a_scheduler_that_is_not_there(hosts, monkeypatch, cli):
    monkeypatch.setattr(driver, "CONNECT_WAIT_S", 0.3)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # it never listens
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        status, _, err = cli(hosts, "--scheduler", address)
    assert status == 2 and err.startswith(f"error: scheduler {address}: no answer")
    assert "address is empty" in cli(hosts, "--scheduler", " ")[2]
    assert "expected an address such as" in cli(hosts, "--scheduler", "what://127.0.0.1")[2]
