"""`model` over several devices and values."""

import csv
import json

import pytest
from samples import ROOT
from tpuperf_gap import api

SWEEP = ["--set", "BATCH=1,8,4096", "--set", "SEQ=2048", "--device", "v6e,v7x"]


@pytest.fixture
def steps(write_json):
    derived = api.derive_steps(ROOT / "examples" / "config.json", phase="decode")
    return write_json("steps.json", derived.document)


def test_each_row_is_what_model_gives(steps):
    swept = api.sweep(steps, devices=["v6e", "v7x"], variables={"BATCH": [1, 4096], "SEQ": 2048})
    assert swept.frame().select("device", "BATCH", "fits").rows() == [
        ("v6e", 1, True),
        ("v6e", 4096, False),
        ("v7x", 1, True),
        ("v7x", 4096, False),
    ]
    for row in swept.rows:
        alone = api.model(steps, device=row.device, variables=row.variables)
        assert row.attainable_time_ns == alone.theory.attainable_time_ns
        assert row.tokens_per_s == alone.throughput.tokens_per_s


def test_every_format(cli, steps):
    lines = cli("model", steps, *SWEEP)[1].splitlines()
    assert lines[0].strip() == "SEQ=2048" and lines[2].split()[:2] == ["device", "BATCH"]
    assert lines[5].endswith("no (13)")  # 412 GB of cache and 3 GB of weights, at 34.4 GB a chip
    rows = json.loads(cli("model", steps, *SWEEP, "-f", "json")[1])["rows"]
    table = list(csv.DictReader(cli("model", steps, *SWEEP, "-f", "csv")[1].splitlines()))
    assert [int(row["BATCH"]) for row in table] == [1, 8, 4096] * 2
    assert [float(row["min_time_ns"]) for row in table] == [row["min_time_ns"] for row in rows]
    assert "<table" in cli("model", steps, *SWEEP, "-f", "html")[1]
    assert len(cli("model", steps, "-f", "csv")[1].splitlines()) == 2


def test_steps_with_no_workload_have_no_tokens(cli, write_json):
    path = write_json("matmul.json", api.derive_steps("matmul").document)
    status, out, _ = cli("model", path, "--set", "M=128,256")
    assert status == 0 and "ideal" in out and "MFU" not in out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--set", "BATCH=1,,8"], "NAME=1,8,64"),
        (["--set", "BATCH=1,nan"], "BATCH"),
        (["--set", "BATCH=1,8", "--tiling"], "has no tiling"),
        (["--device", "v6e,v9"], "unknown device 'v9'"),
        ([f"--set={name}={'1,' * 29}2" for name in ("BATCH", "SEQ")], "900 rows"),
    ],
)
def test_refusals(cli, steps, flags, message):
    status, _, err = cli("model", steps, *flags)
    assert status == 2 and message in err
