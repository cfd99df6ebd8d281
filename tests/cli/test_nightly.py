"""ingest, history, diff, check, prune and sql, as a job would run them."""

import csv
import json
import lzma
import shutil
from datetime import datetime
from xml.etree import ElementTree

import pyarrow.parquet
import pytest
from markdown_it import MarkdownIt
from nights import write_result, write_timeline
from samples import ATTENTION_STEPS, FIXTURES, SHARED, needs_shared
from tpuperf_gap import api
from tpuperf_gap.api.gathering import gather, to_utc

OPS = {"attention.1": 60, "fusion.2": 30, "copy.3": 10}
NAME = "=a|b<i>*c*</i>&\x1b'\"]]>"


@pytest.fixture(scope="module")
def four_nights(tmp_path_factory):
    """`step` has a slow copy from the third night on. `gla` is steady."""
    folder = tmp_path_factory.mktemp("nights")
    for night in range(1, 5):
        day = folder / f"2026-03-0{night}"
        write_timeline(day / "step", OPS | {"copy.3": 10 + 8 * (night > 2)}, seed=night)
        write_result(day / "gla", 5 + night / 1000)
        api.ingest(day, folder / "runs.duckdb", commit=f"c{night}", labels={"build": night})
    return folder / "runs.duckdb"


@pytest.fixture
def db(four_nights, tmp_path):
    return shutil.copy(four_nights, tmp_path)


def statuses(cli, *arguments):
    status, out, _ = cli("check", *arguments, "-f", "json")
    return status, {check["name"]: check["status"] for check in json.loads(out)["checks"]}


def test_the_gate_says_what_since_when_and_where(cli, db, tmp_path):
    files = "--junit", tmp_path / "j.xml", "--markdown", tmp_path / "m.md"
    for _ in range(2):  # the next night overwrites them
        status, out, _ = cli("check", db, *files, "-o", tmp_path / "c.json")
        assert (status, out) == (1, "")
    suites = ElementTree.parse(tmp_path / "j.xml").getroot()
    assert [suites.get(key) for key in ("tests", "failures", "errors")] == ["2", "1", "0"]
    said = suites.find("testsuite[@name='step']/testcase/failure").text
    assert "It began at c3 (2026-03-03 00:00)" in said and "Op copy.3: 9.99 µs → 18.0 µs" in said
    assert "| step | REGRESSION |" in (tmp_path / "m.md").read_text()


@pytest.mark.parametrize(
    ("arguments", "status", "step"),
    [
        (["--since", "c3"], 0, "ok"),
        (["--since", "step"], 0, "no-baseline"),
        (["--commit", "c1"], 0, "no-baseline"),
        (["--commit", "c2"], 0, "ok"),
        (["--commit", "c5"], 1, "missing"),
        (["--baseline", "c3"], 0, "ok"),
        (["--baseline", "build=1"], 1, "regression"),
        (["--label", "build=4"], 0, "no-baseline"),
        (["--min-effect", "15"], 0, "ok"),
        (["--name", "gla"], 0, None),
        (["--max-age", "1"], 1, "missing"),
        (["--estimates"], 1, "missing"),
    ],
)
def test_options_of_the_gate(cli, four_nights, arguments, status, step):
    found, by_name = statuses(cli, four_nights, *arguments)
    assert (found, by_name.get("step")) == (status, step)


def test_a_failed_a_missing_and_an_unreadable_run_fail(cli, db, tmp_path):
    api.ingest(write_result(tmp_path / "gla", error="Mosaic failed"), db, commit="c5")
    assert statuses(cli, db) == (1, {"gla": "failed", "step": "missing"})
    assert statuses(cli, tmp_path / "nothing")[0] == 1
    (tmp_path / "cut").mkdir()
    (tmp_path / "cut" / "host.xplane.pb").touch()
    assert statuses(cli, tmp_path / "cut", "--db", db) == (1, {"cut": "missing"})


def test_profiles_need_no_store(cli, four_nights, tmp_path):
    first, last = (four_nights.parent / f"2026-03-0{night}" for night in (1, 4))
    assert statuses(cli, last, "--baseline", first) == (1, {"step": "regression", "gla": "ok"})
    fixed = write_timeline(tmp_path / "pr", OPS, seed=9)
    assert statuses(cli, fixed, "--db", four_nights, "--name", "step") == (0, {"step": "ok"})
    assert statuses(cli, fixed, "--db", tmp_path / "new.duckdb") == (0, {"pr": "no-baseline"})
    assert statuses(cli, fixed, "--baseline", first)[1] == {
        "pr": "no-baseline",
        "gla": "missing",
        "step": "missing",
    }


def test_a_baseline_of_another_name(cli, tmp_path):
    for name, time_ms in (("golden", 7), ("golden", 5), ("variant", 6)):
        api.ingest(write_result(tmp_path / name, time_ms), tmp_path / "db", commit=f"at-{name}")
    assert statuses(cli, tmp_path / "db", "--baseline", "golden") == (1, {"variant": "regression"})


def test_a_new_kernel_is_not_held_against_the_only_old_one(cli, tmp_path):
    db, old, new = (tmp_path / name for name in ("db", "old", "new"))
    api.ingest(write_result(old / "gla", 5), db, commit="c1")
    api.ingest(write_result(new / "mlp", 9), db, commit="c2")
    assert statuses(cli, db, "--baseline", "c1") == (1, {"gla": "missing", "mlp": "no-baseline"})
    write_result(new / "gla", 5)
    assert statuses(cli, new, "--baseline", old, "--name", "mlp") == (0, {"mlp": "no-baseline"})
    assert statuses(cli, new / "mlp", "--db", db, "--name", "gl*") == (1, {"gl*": "missing"})


def test_labels_narrow_the_baseline_too(cli, tmp_path):
    db = tmp_path / "db"
    for commit, batch, time_ms in (("c1", 8, 5), ("c1", 16, 10), ("c2", 8, 6)):
        api.ingest(write_result(tmp_path / "k", time_ms), db, commit=commit, labels={"b": batch})
    assert statuses(cli, db, "--baseline", "c1", "--label", "b=8") == (1, {"k": "regression"})


def test_a_failure_that_comes_back_is_not_lost(cli, tmp_path):
    def ingested(folder, **result):
        return api.ingest(write_result(tmp_path / folder / "k", **result), db, commit="c1")

    db, failure = tmp_path / "db", {"error": "no device"}
    ingested("out", **failure)
    ingested("out", time_ms=5)
    assert "if it failed anew" in ingested("other", **failure).warnings[0]
    outcomes = [ingested("out", **failure).runs[0].outcome for _ in range(2)]
    assert outcomes == ["added", "already-stored"]
    assert statuses(cli, db) == (1, {"k": "failed"})


def test_a_damaged_store_is_no_regression(cli, four_nights, tmp_path):
    content, headers = four_nights.read_bytes(), 3 * 4096
    (tmp_path / "db").write_bytes(content[:headers].ljust(len(content), b"\0"))
    status, _, err = cli("check", tmp_path / "db")
    assert status == 2 and "Corrupt database file" in err


def test_history_and_diff_of_stored_runs_outlive_pruning(cli, db):
    def answers():
        return api.history(db), api.diff("step~2", f"{db}:step", db=db), api.check(db)

    history, diff, _ = before = answers()
    assert [(s.began.commit, s.op.after) for x in history.series for s in x.shifts] == [
        ("c3", "copy.3")
    ]
    assert (diff.before.commit, diff.ops[0].change_ns) == ("c2", pytest.approx(8000, rel=0.03))
    (copies,) = api.history(db, op="copy*").series
    assert [round(run.time_ns / 1000) for run in copies.runs] == [10, 10, 18, 18]

    assert api.prune(db, older_than_days=1e5).pruned == []
    assert "runs pruned: 3 · events dropped: 144" in cli("prune", db, "--keep", 1)[1]  # 3 × 12 × 4
    kept = "SELECT DISTINCT commit, events_pruned FROM events JOIN runs USING (run_id)"
    assert api.query(db, kept).lists() == [["c4", False]]
    assert answers() == before

    api.prune(db, forget=["step@c3", "step@c4"])
    assert [run.commit for run in api.history(db, "step").series[0].runs] == ["c1", "c2"]
    strays = "SELECT count(*) FROM ops ANTI JOIN runs USING (run_id)"
    assert api.query(db, strays).lists() == [[0]]


def test_what_makes_a_run_the_same(tmp_path):
    def outcome(**stamp):
        return api.ingest(FIXTURES / "attention_slow", tmp_path / "db", **stamp).runs[0].outcome

    api.analyze(FIXTURES / "attention_slow", db=tmp_path / "db")
    stamps = [{}, {"commit": "a"}, {"commit": "b"}, {"commit": "a"}, {"name": "other"}]
    assert [outcome(**stamp) == "added" for stamp in stamps] == [False, True, True, False, True]


def test_one_bad_capture_does_not_stop_the_rest(cli, tmp_path):
    write_result(tmp_path / "search" / "good", 1)
    (write_result(tmp_path / "search" / "bad", 1) / "eval_result.json").write_text('{"status": ')
    status, out, err = cli("ingest", tmp_path / "search", "--db", tmp_path / "db")
    assert status == 2 and "1 added" in out and "bad/eval_result.json" in err
    assert api.query(tmp_path / "db", "SELECT name FROM runs").lists() == [["good"]]


def test_runs_from_format_1_are_compared(tmp_path):
    packed = (FIXTURES / "stores" / "format_1.duckdb.xz").read_bytes()
    (tmp_path / "db").write_bytes(lzma.decompress(packed))
    diff = api.diff(tmp_path / "db", FIXTURES / "synthetic_tpu", steps=ATTENTION_STEPS)
    assert diff.direction == "same" and [op.paired_by for op in diff.ops] == ["structure"] * 3
    assert diff.before.peak_hbm_bytes is None


def test_where_names_and_times_come_from(tmp_path):
    for stamp in ("2026_03_01_02_00_00", "2026_03_02_02_00_00"):
        write_timeline(tmp_path / "mlp" / "logs" / "plugins" / "profile" / stamp, OPS, executions=1)
    for night in (10, 9):
        write_result(tmp_path / "gla" / f"night_{night}", 1)
    shutil.copytree(FIXTURES / "attention_slow", tmp_path / "2026-04-05" / "add4096" / "profile")
    shutil.copy(ATTENTION_STEPS, tmp_path / "2026-04-05" / "add4096" / "steps.json")
    found = gather(tmp_path)
    assert [(f.name, f.time and f.time.month, bool(f.steps)) for f in found] == [
        ("add4096", 4, True),
        *[("gla", None, False)] * 2,
        *[("mlp", 3, False)] * 2,
    ]
    assert found[1].path.endswith("night_9") and found[4].run.endswith("02_02_00_00")


@pytest.mark.parametrize(
    "spelling",
    ["2026-03-30T21:05:00+08:00", "2026-03-30 21:05:00 +0800", "2026-03-30T13:05Z", "1774875900"],
)
def test_times(spelling):
    assert to_utc(spelling) == datetime(2026, 3, 30, 13, 5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("check DB --baseline c9", "no run 'c9'"),
        ("check DB --baseline latest", "use latest~1"),
        ("check DB --min-effect 0", "min_effect_pct"),
        ("check DB --commit=", "the commit is empty"),
        ("check DB --junit DB", "would overwrite an input"),
        ("diff c1 c2 --db DB", "could be any of"),
        ("diff step~1 step", "a stored run needs --db"),
        ("history DB stpe", "did you mean step"),
        ("history DB --op nothing", "no run has a time for such an op"),
        ("history DB -o x.parquet", "Parquet is for sql"),
        ("history nothing.duckdb", "no such file"),
        ("prune DB", "--keep N"),
        ("prune nothing.duckdb --keep 1", "no such file"),
        ("ingest . --db DB --time yesterday", "expected ISO 8601"),
        ("ingest . --db DB --label nightly", "expected NAME=VALUE"),
        ("sql DB SELECT(1) -f parquet", "needs -o FILE"),
        ("sql DB SELECT($a)", "--param a=VALUE"),
    ],
)
def test_bad_usage(cli, four_nights, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    status, out, err = cli(*(four_nights if word == "DB" else word for word in arguments.split()))
    assert (status, out) == (2, "") and message in err
    assert list(tmp_path.iterdir()) == []


def test_names_stay_text(cli, tmp_path):
    for commit, time_us in (("a", 10), ("b", 20)):
        folder = write_timeline(tmp_path / commit, {NAME: time_us, "other": 5})
        api.ingest(folder, tmp_path / "db", name=NAME, commit=commit)
    shown = NAME.replace("\x1b", "\\x1b")

    def report(*arguments):
        return cli(*arguments)[1]

    case = ElementTree.fromstring(report("check", tmp_path / "db", "-f", "junit")).find(
        "*/testcase"
    )
    assert case.get("classname") == shown and f"Op {shown}:" in case[0].text
    for command in ("check", "history"):
        page = MarkdownIt().enable("table").render(report(command, tmp_path / "db", "-f", "md"))
        assert "a|b&lt;i&gt;*c*&lt;/i&gt;&amp;" in page and "<i>" not in page
        rows = csv.DictReader(report(command, tmp_path / "db", "-f", "csv").splitlines())
        assert next(rows)["name"] == "'" + shown


def test_chinese(cli, four_nights):
    assert "始于 c3" in cli("check", four_nights, "--lang", "zh")[1]


def test_parameters_parquet_and_writing(cli, db, tmp_path):
    def answer(query, *parameters):
        flags = [word for parameter in parameters for word in ("--param", parameter)]
        return [*json.loads(cli("sql", db, query, *flags, "-f", "json")[1])[0].values()]

    counting = "SELECT count(*) FROM runs WHERE commit = $c"
    assert [answer(counting, f"c={c}") for c in ("c1", "1234567", "' OR ''='")] == [[2], [0], [0]]
    assert answer("SELECT 7 * $a, $b, $c", "a=1.5", "b=007", "c='1'") == [10.5, "007", "1"]
    cli("sql", db, "FROM history", "-o", tmp_path / "h.parquet")
    table = pyarrow.parquet.read_table(tmp_path / "h.parquet")
    assert table.num_rows == 8 and table.schema.field("run_at").type == pyarrow.timestamp("us")
    creating = "CREATE TABLE notes AS SELECT 'flaky' AS note"
    assert [cli("sql", db, creating, *flag)[0] for flag in ([], ["--write"])] == [2, 0]
    assert answer("FROM notes") == ["flaky"]
    assert "&lt;b&gt;" in api.query(db, "SELECT '<b>' AS a")._repr_html_()


@needs_shared
def test_another_vendors_exports(cli, tmp_path):
    export = SHARED / "vendors" / "tenstorrent" / "ops_perf_dlv3_p100.csv"
    rows = list(csv.DictReader(export.read_text().splitlines()))
    slowest = max(rows, key=lambda row: float(row["DEVICE KERNEL DURATION [ns]"] or 0))
    slowest["DEVICE KERNEL DURATION [ns]"] = int(slowest["DEVICE KERNEL DURATION [ns]"]) + 2_000_000
    with (tmp_path / export.name).open("w") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    for commit, path in (("a", export), ("b", tmp_path / export.name)):
        api.ingest(path, tmp_path / "db", commit=commit)
    (check,) = api.check(tmp_path / "db").checks
    assert (check.name, check.status) == ("ops_perf_dlv3_p100", "regression")
    assert slowest["OP CODE"] in check.ops[0].after
    assert check.ops[0].change_ns == pytest.approx(2e6)
    assert "<figure" in cli("history", tmp_path / "db", "-f", "html")[1]


@needs_shared
def test_a_whole_search(cli, tmp_path):
    search = SHARED / "pallas-evolve" / "chunk_gla"
    results = {p.parent.name: json.loads(p.read_text()) for p in search.rglob("eval_result.json")}
    passed = {name: r["latency_ms"] for name, r in results.items() if r["status"] == "SUCCESS"}
    assert cli("ingest", search, "--db", tmp_path / "db")[0] == 0
    ranking = "SELECT name, status FROM history ORDER BY time_ns NULLS LAST, name"
    assert api.query(tmp_path / "db", ranking).lists() == [
        *([name, "ok"] for name in sorted(passed, key=passed.get)),
        *([name, "failed"] for name in sorted(results.keys() - passed.keys())),
    ]


def test_an_ops_budget_needs_no_quotes(cli, four_nights, tmp_path):
    (tmp_path / "b.toml").write_text('[runs.step.max_op_time]\ncopy.3 = "12 us"')
    budgets = "--budgets", tmp_path / "b.toml"
    assert statuses(cli, four_nights, *budgets, "--since", "c3")[1]["step"] == "over-budget"


def test_a_query_may_end_in_a_comment(four_nights):
    assert api.query(four_nights, "SELECT 'é;' AS a; -- the end\n").lists() == [["é;"]]


def test_a_namesake_does_not_hide_a_failure(cli, tmp_path):
    write_result(tmp_path / "all" / "v6e" / "mlp", error="boom")
    write_result(tmp_path / "all" / "v7x" / "mlp", 5)
    status, _, err = cli("check", tmp_path / "all")
    assert status == 2 and "each hold a run named mlp" in err
    assert "become one series" in api.ingest(tmp_path / "all", tmp_path / "db").warnings[0]
    for night, error in (("night_9", "boom"), ("night_10", None)):
        write_result(tmp_path / "nights" / night / "mlp", 5, error)
    assert statuses(cli, tmp_path / "nights") == (0, {"mlp": "no-baseline"})
