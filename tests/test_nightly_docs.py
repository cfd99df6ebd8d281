"""The SQL cookbook and the two example jobs are run, and the references are current."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import ANY

import pytest
import yaml
from nights import write_result
from samples import ATTENTION_STEPS, FIXTURES, ROOT
from tpuperf_gap import api
from tpuperf_gap.compare.nightly.policy import Budgets, Policy

SQL_PAGE = (ROOT / "docs" / "sql.md").read_text()
COOKBOOK = dict(re.findall(r"### (.*)\n\n```sql\n((?s:.*?))```", SQL_PAGE))
MIB = 1 << 20
# The first cells of one row of each answer, in the cookbook's order.
ANSWERS = [
    (-1, ["broken", "failed", None]),
    (1, ["bbbb", pytest.approx(103_300, rel=1e-3)]),
    (0, ["measured", 14.4]),  # 107 µs over 7.44
    (0, ["attention", "missing-fusion"]),
    (0, ["attention", "missing-fusion", "bbbb", 1]),
    (0, [ANY, "bbbb", ["scores", "softmax", "mix"], 49.0]),  # 205.5 MB over 4.2
    (0, ["attention.py:11"]),
    (0, ["measured", "multiply_reduce_fusion"]),  # 28 µs over 26.6
    (1, ["bbbb", 68 * MIB, 64 * MIB]),  # f32[4096,4096] more
    (0, ["variant", None, 7, 0.22]),  # the deviation of -3 to 3, in thousandths
    (0, ["measured", "/device:TPU:0", "fusion"]),
]


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cookbook")
    runs = [("attention_fused", "attention", "aaaa"), ("attention_slow", "attention", "bbbb")]
    for fixture, name, commit in [*runs, ("synthetic_tpu", "measured", "bbbb")]:
        api.ingest(
            FIXTURES / fixture, folder / "db", name=name, commit=commit, steps=ATTENTION_STEPS
        )
    write_result(folder / "search" / "variant", 2)
    write_result(folder / "search" / "broken", error="boom")
    api.ingest(folder / "search", folder / "db")
    return folder / "db"


@pytest.mark.parametrize(("question", "answer"), [*zip(COOKBOOK, ANSWERS, strict=True)])
def test_the_cookbook(db, question, answer):
    query, (row, cells) = COOKBOOK[question], answer
    found = api.query(db, query, params={"name": "attention"} if "$name" in query else {}).lists()
    assert found[row][: len(cells)] == cells


def test_the_reference_of_the_views_is_current():
    page = runpy.run_path(str(ROOT / "docs" / "make_views.py"))["page"]()
    assert page == (ROOT / "docs" / "views.md").read_text(), "./run python docs/make_views.py"


def test_every_budget_is_documented_with_its_default():
    page, defaults = (ROOT / "docs" / "gate.md").read_text(), Budgets().of()
    assert [key for key in Policy.model_fields if f"`{key}`" not in page] == []
    for key in ("min_effect_pct", "false_alarm_pct", "too_noisy_pct", "window"):
        assert f"| `{key}` | {getattr(defaults, key):g} |" in page


def test_the_pull_request_job(cli, tmp_path, monkeypatch):
    """Fixtures stand in for its two compilations."""
    job = yaml.safe_load((ROOT / "examples" / "github-actions.yml").read_text())["jobs"]["check"]
    (command,) = (step["run"] for step in job["steps"] if step.get("name") == "Check")
    for side, fixture in (("base", "attention_fused"), ("head", "attention_slow")):
        shutil.copytree(FIXTURES / fixture, tmp_path / "build" / side / "attention")
    for example in (ATTENTION_STEPS, ROOT / "examples" / "budgets.toml"):
        shutil.copy(example, tmp_path)
    monkeypatch.chdir(tmp_path)
    assert cli(*shlex.split(command.replace("$GITHUB_STEP_SUMMARY", "summary"))[1:])[0] == 1
    summary = (tmp_path / "summary").read_text()
    assert "Cause: missing-fusion" in summary and "over its budget of 30.0 µs" in summary


@pytest.mark.parametrize(("profiling", "status"), [("cp -R fused $1/attention", 0), ("false", 1)])
def test_the_cron_job(tmp_path, profiling, status):
    for name, script in (("git", "echo a1b2c3d"), ("profile_kernels", profiling)):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    shutil.copytree(FIXTURES / "attention_fused", tmp_path / "fused")
    shutil.copy(ROOT / "examples" / "budgets.toml", tmp_path)
    path = os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        ["sh", ROOT / "examples" / "nightly.sh"],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == status and done.stderr == ""
    assert "MISSING" in done.stdout if status else done.stdout == ""
