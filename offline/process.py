"""Run jax in a child process, which a time limit can stop and libtpu may abort."""

import importlib.util
import json
import os
import pickle
import re
import signal
import subprocess
import sys
from pathlib import Path

from ..basics.errors import InputError
from .request import REPLY_FILE, REQUEST_FILE, Trace

_LONGEST_WAIT_S = 7 * 24 * 3600
_INSTALL_HINTS = {
    "steps": "pip install '.[steps]' in a checkout",
    "jax": "pip install '.[jax]' in a checkout (Linux on x86-64)",
}


def require(job: str, extra: str, *packages: str) -> None:
    for package in packages:
        if importlib.util.find_spec(package) is None:
            hint = _INSTALL_HINTS[extra]
            raise InputError(f"{job} needs {package}, which is not installed: {hint}")


def _child_environment(scratch: Path) -> dict[str, str]:
    return dict(os.environ) | {
        "JAX_PLATFORMS": "cpu",
        # Otherwise libtpu asks a cloud metadata server about its host.
        "TPU_SKIP_MDS_QUERY": "1",
        # libtpu's lock file guards the chips, and a compile opens none.
        "ALLOW_MULTIPLE_LIBTPU_LOAD": "true",
        "TPU_LOG_DIR": str(scratch),
        "TMPDIR": str(scratch),
        # A cached executable comes with no dumps.
        "JAX_ENABLE_COMPILATION_CACHE": "false",
        # A pickle names modules, so the child must find those that this process does.
        "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path),
    }


def run_child(module: str, request: Trace, scratch: Path, time_limit_s: float) -> tuple[str, ...]:
    """Leave the result in the scratch folder, and return the warnings."""
    if not time_limit_s > 0:
        raise InputError(f"the time limit must be above 0 s, not {time_limit_s:g}")
    (scratch / REQUEST_FILE).write_bytes(pickle.dumps(request))
    printed, log = scratch / "stdout", scratch / "stderr"
    try:
        with printed.open("wb") as stdout, log.open("wb") as stderr:
            status = subprocess.run(
                [sys.executable, "-P", "-u", "-m", f"{__package__}.{module}", str(scratch)],
                env=_child_environment(scratch),
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                timeout=min(time_limit_s, _LONGEST_WAIT_S),
                check=False,
            ).returncode
    except subprocess.TimeoutExpired:
        raise InputError(
            f"{request.label}: not compiled within {time_limit_s:g} s; raise the time limit"
        ) from None
    finally:
        # The caller's stdout is for results, so what the user's file prints goes to stderr.
        if printed.exists():
            sys.stderr.write(printed.read_text(errors="replace"))

    if not (scratch / REPLY_FILE).exists():
        raise InputError(f"{request.label}: {_crash(status, log.read_text(errors='replace'))}")
    reply = json.loads((scratch / REPLY_FILE).read_bytes())
    if "error" in reply:
        raise InputError(reply["error"])
    return tuple(reply["warnings"])


def _crash(status: int, log: str) -> str:
    if status == -signal.SIGKILL:
        return "the compiler's process was killed, perhaps for lack of memory"
    how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    fatal = re.findall(r"^(?:F\d{4} [^\]]*\] |(?=\w*Error: |ERROR: ))(.+)", log, re.M)
    return f"the compiler's process ended early ({how})" + (f": {fatal[0][:300]}" if fatal else "")
