"""Short JSON, ids, actions, and errors as JSON."""

import json
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import ATTENTION_STEPS, FIXTURES, ROOT, array, hlo
from tpuperf_gap import api
from tpuperf_gap.compare.rules import load_rules
from tpuperf_gap.ingest import digests
from tpuperf_gap.report import render
from tpuperf_gap.results import Analysis, Finding
from tpuperf_gap.texts import in_language

ACTIONS = tomllib.loads((ROOT / "compare" / "tables" / "actions.toml").read_text())


@pytest.mark.parametrize("fixture", ["sharded_training", "synthetic_gpu"])
def test_brief_has_the_same_keys_and_figures(cli, fixture):
    out = cli(FIXTURES / fixture, "--brief")[1]
    brief, whole = json.loads(out), json.loads(cli(FIXTURES / fixture, "-f", "json")[1])
    assert len(out.encode()) < 8000 and list(brief) == list(whole)
    assert all(brief[key] == whole[key] for key in ("time_ns", "theory", "measured", "ledger"))
    for key in ("findings", "ops"):
        assert len(brief[key]) + brief["omitted"].get(key, 0) == len(whole[key])
    for short, long in zip(brief["findings"], whole["findings"], strict=False):
        assert (short["id"], short["action"]) == (long["id"], long["action"])


@settings(max_examples=20)
@given(st.text(min_size=1, max_size=3), st.integers(1, 5000), st.integers(1, 40))
def test_brief_is_short_whatever_the_names(letters, length, count):
    word = letters * length
    texts = dict.fromkeys(("source_line", "site", "summary", "fix"), word)
    lists = dict.fromkeys(("ops", "steps", "tensors"), [word] * count)
    finding = Finding(cause="c", rule="r", severity="high", confidence="low", **texts, **lists)
    analysis = Analysis(run_id="", name=word, findings=[finding] * count, warnings=[word] * count)
    out = render(analysis, "json", brief=True)
    assert len(out.encode()) < 8000 and json.loads(out)["findings"]


def test_an_id_outlasts_numbers_and_lines(tmp_path):
    def id_of(number, line, size):
        rows, columns = array(size, 4096), array(size, 4096, order="0,1")
        where = f'metadata={{op_name="jit(f)/turn/copy" source_file="k.py" source_line={line}}}'
        entry = (
            f"%x = {rows} parameter(0)\n%copy.{number} = {columns} copy(%x), {where}\n"
            f"ROOT %exp.1 = {columns} exponential(%copy.{number})"
        )
        (tmp_path / "f.hlo.txt").write_text(hlo(entry))
        return api.analyze(tmp_path, device="v7x").findings[0].id

    assert id_of(1, 10, 4096) == id_of(7, 25, 4096) != id_of(1, 10, 8192)


def test_ids_are_unique_and_in_no_language():
    def findings(language):
        with in_language(language):
            return [(f.id, f.action) for f in api.analyze(FIXTURES / "sharded_training").findings]

    english = findings("en")
    assert english == findings("zh") and len(dict(english)) == len(english) > 5


def test_a_kernels_present_blocks_are_beside_the_proposed():
    analysis = api.analyze(FIXTURES / "small_blocks")
    action, kernel = analysis.findings[0].action, analysis.ops[0]
    assert action["present"]["grid"] == kernel.grid == [64, 32]
    assert kernel.block_shapes == [[128, 4096], [4096, 256], [128, 256]]
    for side in (action["present"], action["proposed"]):  # each covers the 8192 × 8192 result
        block = side["blocks"][-1]["block_shape"]
        assert [n * size for n, size in zip(side["grid"], block, strict=True)] == [8192, 8192]
    assert "now has blocks of 128×4096" in analysis.findings[0].fix
    stored = api.query(FIXTURES / "small_blocks", "SELECT id, action FROM findings").lists()
    assert stored[0] == [analysis.findings[0].id, json.dumps(action)]


def test_every_rule_has_a_documented_action():
    rules = [r for r in load_rules(every_platform=True).values() if r.scope != "setting"]
    assert {r.cause for r in rules if r.id not in ACTIONS["rules"]} <= ACTIONS["causes"].keys()
    assert ACTIONS["rules"].keys() <= {rule.id for rule in rules}
    page = (ROOT / "docs" / "automation.md").read_text()
    entries = [entry for table in ACTIONS.values() for entry in table.values()]
    words = {word for entry in entries for word in (entry["kind"], *entry)}
    assert {word for word in words if f"`{word}`" not in page} == set()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere/", "--format", "json"], "no such file"),
        ([FIXTURES / "attention_slow", "--bogus", "--format=json"], "--bogus"),
        (["diff", "-f", "JSON"], "issing argument"),
        (["model", ATTENTION_STEPS, "--lang", "xx", "-fjson"], "unknown --lang"),
        ([FIXTURES / "attention_slow", "--brief", "-f", "html"], "--brief is short JSON"),
    ],
)
def test_an_error_is_json_too(cli, arguments, message):
    status, out, err = cli(*arguments)
    content = json.loads(out)
    assert (status, content["status"], content["exit_status"]) == (2, "error", 2)
    assert message in content["error"] and message in err


def test_without_json_an_error_leaves_stdout_empty(cli):
    assert cli("nowhere/")[:2] == (2, "")


def test_files_are_hashed_only_for_an_id_that_is_shown_or_stored(cli, monkeypatch, tmp_path):
    profile, db = FIXTURES / "synthetic_tpu", tmp_path / "runs.duckdb"
    assert cli(profile, "--db", db)[0] == 0
    ((stored_id,),) = api.query(db, "SELECT run_id FROM runs").lists()
    assert len(stored_id) == 12 and json.loads(cli(profile, "--brief")[1])["run_id"] == stored_id
    monkeypatch.setattr(digests, "file_digest", lambda *_, **__: pytest.fail("hashed"))
    assert cli(profile)[0] == cli("compute", profile)[0] == 0
    assert api.analyze(profile, with_run_id=False).run_id == ""
