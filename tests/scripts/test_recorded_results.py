"""The two scripts that record results and list what changed."""

import json
import sys

import changed_results
import pytest
import record_results

CASE = "fixtures/synthetic_tpu"


@pytest.fixture
def script(monkeypatch, capsys):
    def call(module, *arguments):
        monkeypatch.setattr(sys, "argv", ["script", *map(str, arguments)])
        return module.main(), capsys.readouterr().out

    return call


@pytest.fixture
def compared(script, write_json, tmp_path):
    def call(before, after, *options):
        write_json("before/case/main.json", before)
        write_json("after/case/main.json", after)
        return script(changed_results, tmp_path / "before", tmp_path / "after", *options)

    return call


def test_a_case_is_recorded_with_its_steps(script, tmp_path):
    script(record_results, tmp_path, CASE, "--job", "steps")
    (file,) = tmp_path.rglob("*.json")
    assert file == tmp_path / CASE / "steps.json"
    assert json.loads(file.read_text())["theory_from"] == "steps"


def test_an_error_is_recorded_without_the_path_of_the_checkout():
    case = record_results.Case("absent", record_results.ROOT / "absent", None, None)
    assert json.loads(record_results.outcome(case.calls()["main"]))["refused"].startswith("absent")


def test_rounding_order_and_new_keys_are_no_change(compared):
    ledger = [{"cause": "ideal", "time_ns": 1000}, {"cause": "padding", "time_ns": 500}]
    status, listed = compared(
        {"time_ns": 1500, "ledger": ledger},
        {"time_ns": 1500.01, "ledger": ledger[::-1], "added": 1},
    )
    assert status == 0
    assert listed.startswith("New keys\n  main: added\n0 of 1 results changed")


def test_each_kind_of_change_is_listed(compared):
    finding = {"rule": "tile_padding", "severity": "high", "summary": "Padded."}
    before = {"time_ns": 2000, "device": "v6e", "findings": [], "warnings": ["Cut short."]}
    after = {"time_ns": 3000, "findings": [finding], "warnings": []}
    ops = [{"ops": [{"name": "fusion", "flops": flops}]} for flops in (10, 20)]
    status, listed = compared(before | ops[0], after | ops[1])
    assert status == 1
    assert [line.strip() for line in listed.splitlines()[:-1]] == [
        "case main",
        "time_ns: 2.00 us -> 3.00 us (+50.0%)",
        '- device: "v6e"',
        "+ findings: tile_padding (high): Padded.",
        '- warnings: "Cut short."',
        "also: 1 in ops",
    ]
    assert "ops[fusion].flops: 10 -> 20 (+100.0%)" in compared(*ops, "--all")[1]


def test_a_result_that_became_an_error_is_one_line(compared):
    status, listed = compared({"time_ns": 1, "device": "v6e"}, {"crashed": "KeyError: 'x'"})
    assert status == 1
    assert listed.splitlines()[1].strip() == 'outcome: "a result" -> "crashed: KeyError: \'x\'"'
