"""Captures on which the gate or the diff once gave a wrong answer."""

import csv
import json
from xml.etree import ElementTree

import duckdb
import pytest
from markdown_it import MarkdownIt
from nights import write_timeline
from samples import SHARED, matmul_steps, needs_shared
from tpuperf_gap import api
from tpuperf_gap.report import render

FAULTS, PUBLIC = SHARED / "faults", SHARED / "public"


@needs_shared
def test_a_sort_that_is_never_taken_out(tmp_path):
    db, passes = tmp_path / "db", []
    for night in sorted((FAULTS / "unfixed-regression").iterdir()):
        api.ingest(night, db, name="step")
        passes.append((report := api.check(db)).passed)
    assert passes == [True] * 4 + [False] * 3
    (check,), (series,) = report.checks, api.history(db).series
    diff = api.diff("night_07", "step@night_10", db=db)
    assert check.noise_pct == diff.noise_pct == series.noise_limit_pct
    assert [check.began.mark] == [shift.began.mark for shift in series.shifts] == ["night_08"]
    assert "2 sort ops are new" in render(diff) and diff.cause != "missing-fusion"
    assert series.shifts[0].family.family == "sort"
    assert api.check(db, since="night_08").passed


@needs_shared
def test_a_host_that_is_cut_off(cli):
    head, base = (FAULTS / "cut-host" / side for side in ("head", "base"))
    status, out, _ = cli("check", head, "--baseline", base, "-f", "junit")
    cases = ElementTree.fromstring(out).iter("testcase")
    assert (status, [(case[0].tag, case[0].get("type")) for case in cases]) == (
        1,
        [("skipped", None), ("error", "missing")],
    )


@needs_shared
def test_a_missing_row_hides_no_slowdown():
    slow, base = (
        FAULTS / "missing-row" / f"{x}.csv" for x in ("three_times_slower", "last_row_missing")
    )
    (check,) = api.check(slow, baseline=base).checks
    assert (check.status, check.change_pct) == ("regression", pytest.approx(200))


@needs_shared
def test_workers_for_the_data_loader():
    diff = api.diff(PUBLIC / "torch-resnet50-before", PUBLIC / "torch-resnet50-after")
    assert (diff.direction, diff.cause) == ("faster", "host-bound")
    assert diff.change_ns == pytest.approx((127 - 176) * 1e6, rel=0.1)
    assert "DataLoader" in diff.idle[0].span and "DataLoader" in render(diff, width=200)
    assert [fixed.finding.rule for fixed in diff.fixed] == ["input-wait"]


def test_ingesting_again_refreshes_an_earlier_versions_figures(tmp_path):
    db = tmp_path / "db"
    nights = [write_timeline(tmp_path / f"night_{n}", {"a": 10}, seed=n, noise=0) for n in (1, 2)]
    first, _ = (api.ingest(night, db, name="k", commit=night.name).runs[0] for night in nights)
    with duckdb.connect(db) as connection:
        connection.execute("UPDATE _stored.runs SET analysis_version = NULL, time_ns = 7")
    places = "SELECT run_id, run_at, number FROM history ORDER BY number"
    before = api.query(db, places).lists()
    again = [api.ingest(nights[0], db, name="k", commit="night_1").runs[0] for _ in range(2)]
    assert [(x.run_id, x.refreshed) for x in again] == [(first.run_id, True), (first.run_id, False)]
    assert api.query(db, places).lists() == before
    figures = "SELECT time_ns, analysis_version FROM history ORDER BY number"
    assert api.query(db, figures).lists() == [[10_000, 2], [7, 1]]
    assert api.query(db, "SELECT count(*) FROM events GROUP BY run_id").lists() == [[24], [24]]


def test_a_steps_name_stays_text_in_headings_and_in_csv(cli, tmp_path):
    name = "<b>x</b> [l](x) \x1b[31m\n# head"
    (tmp_path / "steps.json").write_text(json.dumps([matmul_steps()[0] | {"name": name}]))
    out = cli("model", tmp_path / "steps.json", "-f", "markdown")[1]
    page = MarkdownIt().render(out)
    assert "<h2>" in page and not any(x in page for x in ("<b>", "<a ", "\x1b", "<h1>head"))
    folder = write_timeline(tmp_path / "profile", {"a": 1}, executions=2)
    out = cli("sql", folder, "SELECT 'a' || chr(27) || chr(10) || 'b' AS x", "-f", "csv")[1]
    assert list(csv.reader(out.splitlines(keepends=True))) == [["x"], ["a\\x1b\nb"]]
