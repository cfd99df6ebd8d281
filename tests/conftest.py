import gc
import json
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# libtpu and XProf otherwise look for a cloud metadata server.
os.environ.update(TPU_SKIP_MDS_QUERY="1", JAX_PLATFORMS="cpu")
os.environ.update(OPENBLAS_NUM_THREADS="1")  # its idle threads spin in every process
os.environ.update(LC_ALL="C.UTF-8", LANGUAGE="")  # reports follow the locale

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
gc.set_threshold(100_000)  # the command collects rarely too

CORES = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
TESTED_ON_ALL_CORES = ("ingest", "store", "distant")
"""These folders test the code that splits its work over threads."""


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Each worker keeps to its share of the cores, as DuckDB's threads slow the others down."""
    if CORES and (worker := getattr(item.config, "workerinput", None)):
        own = CORES[int(worker["workerid"].removeprefix("gw")) :: worker["workercount"]]
        needs_all = item.path.parent.name in TESTED_ON_ALL_CORES
        os.sched_setaffinity(0, CORES if needs_all or not own else own)


@pytest.fixture
def cli(capsys):
    """Runs a command in this process: its exit status, stdout and stderr."""
    from tpuperf_gap.cli.entry import run

    def call(*arguments):
        status = run([str(argument) for argument in arguments])
        return (status, *capsys.readouterr())

    return call


@pytest.fixture
def write_json(tmp_path):
    def write(name, content) -> Path:
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(content))
        return path

    return write
