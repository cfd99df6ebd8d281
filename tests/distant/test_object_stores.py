"""The real gcsfs and HTTP clients, against a server of ours on loopback."""

import logging
import threading

import pytest
from samples import FIXTURES
from tpuperf_gap import api
from tpuperf_gap.ingest import read_profile
from web_server import Stored, WebServer

fsspec = pytest.importorskip("fsspec")
TPU, KERNEL = FIXTURES / "synthetic_tpu", FIXTURES / "small_blocks"


@pytest.fixture
def server(monkeypatch):
    # gcsfs then seeks no credentials and no metadata server, and opens no gRPC channel to Google.
    monkeypatch.setenv("GCSFS_NO_TELEMETRY", "1")
    core = pytest.importorskip("gcsfs.core")
    fsspec.register_implementation("gs", core.GCSFileSystem, clobber=True)
    with WebServer() as server:
        monkeypatch.setitem(
            fsspec.config.conf, "gs", {"token": "anon", "endpoint_url": server.address}
        )
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def expected():
    return digest(TPU)


def digest(url):
    """Of the content of all the capture's files."""
    return read_profile(url, keep_events=False).digest


def test_placeholders_neighbours_and_glob_characters(server, expected):
    whole = (TPU / "synthetic.xplane.pb").read_bytes()
    folder = "lr=[0.1]*?#1/synthetic_tpu"
    server.objects = {
        f"{folder}/": Stored(b""),
        f"{folder}/h.xplane.pb": Stored(whole),
        f"{folder}/empty/": Stored(b""),
        f"{folder}2/other.xplane.pb": Stored(b"of a namesake"),
    }
    for end in ("", "/", "/h.xplane.pb"):
        assert digest(f"gs://bucket/{folder}{end}") == expected


@pytest.mark.parametrize("name", ["synthetic_training", "small_blocks"])
def test_objects_that_are_stored_compressed(server, name):
    server.put(FIXTURES / name, packed=True)
    assert digest(f"gs://bucket/{name}") == digest(FIXTURES / name)


@pytest.mark.parametrize("packed", [False, True])
def test_a_web_server_and_a_signed_link(server, expected, packed):
    server.put(TPU, packed=packed)
    folder = f"{server.address}/{TPU.name}/"
    assert digest(folder) == expected
    signature = "X-Goog-Credential=a/b&X-Goog-Signature=" + "ab" * 256  # RSA-2048, in hex
    assert digest(f"{folder}synthetic.xplane.pb?{signature}") == expected


@pytest.mark.parametrize("status", [401, 403])
def test_a_refusal_gives_the_servers_reason_and_no_traceback(server, cli, monkeypatch, status):
    monkeypatch.setattr(logging.root, "handlers", [])  # as outside pytest
    server.refusal = (status, "caller does not have storage.objects.list access")
    code, _, err = cli("gs://bucket/run")
    assert (code, err.count("\n")) == (2, 1) and "storage.objects.list access" in err
    assert f"cannot be fetched: ClientResponseError: {status}" in cli(f"{server.address}/run")[2]


def test_what_is_not_there(server):
    for url in ("gs://bucket/run", "gs://other/run", "gs://other"):
        with pytest.raises(api.InputError, match=f"^{url}: no such file or folder$"):
            api.analyze(url)
    with pytest.raises(api.InputError, match="not expanded: name the folder"):
        api.analyze("gs://bucket/run/*.xplane.pb")


def test_objects_out_of_reach_matter_only_where_they_are_needed(server):
    """One may be deleted after the listing, or be archived, or have other permissions."""
    server.put(KERNEL)
    server.objects["checkpoint.tmp"] = Stored(b"x", status=404)
    analysis = api.analyze("gs://bucket")
    assert "not searched: gs://bucket/checkpoint.tmp: no such file" in analysis.warnings[-1]
    server.objects["old/h.xplane.pb"] = Stored(b"x", status=403)
    with pytest.raises(api.InputError, match=r"^gs://bucket/old/h.xplane.pb: cannot be fetched"):
        api.analyze("gs://bucket")
    server.objects["recent/h.xplane.pb"] = Stored((TPU / "synthetic.xplane.pb").read_bytes())
    assert read_profile("gs://bucket", keep_events=False).capture == "recent"
    server.objects = {"kernels.csv": Stored(b"x", status=403)}
    with pytest.raises(api.InputError, match=r"not searched: gs://bucket/kernels.csv: .*not for"):
        api.analyze("gs://bucket")
