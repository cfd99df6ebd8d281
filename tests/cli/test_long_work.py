"""Progress on a terminal, and Ctrl-C."""

import io
import os
import signal
import subprocess
import sys
import time

import pytest
from samples import FIXTURES
from tpuperf_gap.basics.progress import report_progress
from tpuperf_gap.cli import progress
from tpuperf_gap.texts import in_language

ERASE = "\r\x1b[K"


class Terminal(io.StringIO):
    def isatty(self):
        return True


def wait_until(condition):
    deadline_s = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.01)


@pytest.mark.parametrize(
    ("language", "line"), [("en", "reading: 25 % of 2.0 GB"), ("zh", "正在读取")]
)
def test_progress_makes_way_for_output(monkeypatch, language, line):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "QUIET_S", 0)
    monkeypatch.setattr(sys, "stdout", screen := Terminal())
    monkeypatch.setattr(sys, "stderr", screen)
    with in_language(language), progress.showing_progress():
        report_progress(added_bytes=2e9, done_bytes=5e8)
        wait_until(lambda: line in screen.getvalue())
        print("result")
        wait_until(lambda: line in screen.getvalue().partition("result")[2])
    assert f"{ERASE}result\n" in screen.getvalue() and screen.getvalue().endswith(ERASE)


@pytest.mark.parametrize(("stream", "quiet_s"), [(io.StringIO, 0), (Terminal, 1000)])
def test_no_progress_in_a_log_or_for_short_work(monkeypatch, stream, quiet_s):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "QUIET_S", quiet_s)
    monkeypatch.setattr(progress, "_REDRAW_S", 0.001)
    monkeypatch.setattr(sys, "stderr", stream())
    with progress.showing_progress():
        time.sleep(0.1)
    assert sys.stderr.getvalue() == ""


# The real command, with one step that says when it has begun and would then take for ever.
ENDLESS = """
import duckdb, hashlib, signal, tempfile, time, weakref
from tpuperf_gap.cli import main
from tpuperf_gap.ingest import capture, digests, timeline_files

def query(*_, **__):
    connection = duckdb.connect()
    connection.execute("SET enable_progress_bar = false")
    print(flush=True)
    connection.execute("SELECT sum(hash(range)) FROM range(1000000000000000)")

def native_code(*_, **__):
    print(flush=True)
    hashlib.pbkdf2_hmac("sha256", b"", b"", 2**31 - 1)  # no handler runs until it returns

def parser(*_, **__):
    with tempfile.TemporaryDirectory():
        print(flush=True)
        time.sleep(1000)

def finalizer(*_, **__):
    weakref.finalize(set(), parser)  # Python prints what is raised in one, and goes on
    time.sleep(1000)

signal.signal(signal.SIGINT, signal.default_int_handler)
{}
main()
"""


@pytest.mark.parametrize(
    ("step", "number"),
    [
        ("capture.read_hlo = query", signal.SIGINT),
        ("capture.read_hlo = native_code", signal.SIGINT),
        ("capture.read_hlo = finalizer", signal.SIGINT),
        ("timeline_files.reduce_file = parser", signal.SIGINT),
        ("digests.file_digest = parser", signal.SIGTERM),
    ],
)
def test_a_signal_stops_the_work_and_leaves_nothing(tmp_path, step, number):
    profile = (FIXTURES / "synthetic_tpu").as_uri()  # a URL, for its temporary folder
    with subprocess.Popen(
        [sys.executable, "-c", ENDLESS.format(step), profile, "--db", "a.duckdb", "-o", "a.txt"],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        try:
            assert process.stdout.readline() == b"\n" and list(tmp_path.iterdir())
            time.sleep(0.1)
            process.send_signal(number)
            assert process.communicate(timeout=120) == (b"", b"")
        finally:
            process.kill()
    assert process.returncode == 128 + number and list(tmp_path.iterdir()) == []


def test_the_command_does_without_pandas():
    arguments = ["-X", "importtime", "-m", "tpuperf_gap.cli", FIXTURES / "synthetic_tpu"]
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True)
    assert "pyarrow.lib" in done.stderr and "pandas.core" not in done.stderr
