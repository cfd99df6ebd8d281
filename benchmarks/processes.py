"""Runs a command as a whole process, and measures its time, its memory and its use of TMPDIR."""

import os
import resource
import shutil
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

_POLL_S = 0.05


class Usage(NamedTuple):
    wall_s: float
    cpu_s: float
    memory_gb: float
    """The resident peak. It starts from the parent's, so the parent should load little."""
    temporary_gb: float
    failed: bool
    messages: str


@cache
def _without_a_network():
    """XProf looks for a cloud metadata server unless it is told not to, or has no network."""
    is_allowed = shutil.which("unshare") and not subprocess.call(["unshare", "-n", "true"])
    return ["unshare", "-n"] if is_allowed else []


def _size_bytes(folder):
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                total += Path(parent, name).stat().st_blocks * 512
    return total


def measure(command, *, cwd=None, cap=(resource.RLIMIT_DATA, 12 * 10**9)):
    ended, sizes_bytes = threading.Event(), [0]
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as messages:

        def watch():
            while not ended.wait(_POLL_S):
                sizes_bytes.append(_size_bytes(scratch))

        environment = os.environ | {"TPU_SKIP_MDS_QUERY": "1", "TMPDIR": scratch}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
        command = [*_without_a_network(), *command]
        started = time.perf_counter()
        process = subprocess.Popen(
            command,
            cwd=cwd,
            env=environment,
            stdout=subprocess.DEVNULL,
            stderr=messages,
            preexec_fn=lambda: resource.setrlimit(cap[0], (cap[1],) * 2),
        )
        (watcher := threading.Thread(target=watch)).start()
        try:
            _, process.returncode, usage = os.wait4(process.pid, 0)
            wall_s = time.perf_counter() - started
        finally:
            ended.set()
            watcher.join()
        messages.seek(0)
        return Usage(
            wall_s,
            usage.ru_utime + usage.ru_stime,
            usage.ru_maxrss * 1024 / 1e9,
            max(sizes_bytes) / 1e9,
            bool(process.returncode),
            messages.read()[-2000:],
        )
