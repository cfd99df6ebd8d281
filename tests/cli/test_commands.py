import json
import os
import subprocess
import sys

import pytest
from samples import ATTENTION_STEPS, FIXTURES, ROOT, shared

SLOW = FIXTURES / "attention_slow"


def test_the_main_job_with_and_without_its_name(cli):
    status, out, err = cli(SLOW, ATTENTION_STEPS)
    assert (status, err) == (0, "")
    assert "severity high · confidence high · missing-fusion" in out
    assert cli("analyze", SLOW, ATTENTION_STEPS)[1] == out
    assert cli("--device", "v7x", SLOW, ATTENTION_STEPS)[1] == out


def test_warnings_go_to_stderr_and_stdout_stays_json(cli):
    _, out, err = cli(SLOW / "module.hlo.txt", "--format", "json")
    assert err == f"warning: {json.loads(out)['warnings'][0]}\n"


def test_the_output_files_ending_sets_the_format(cli, tmp_path):
    for name, start in (("r.json", "{"), ("r.md", "# "), ("r.out", "attention_slow")):
        assert cli(SLOW, "-o", tmp_path / name) == (0, "", "")
        assert (tmp_path / name).read_text().startswith(start)


def test_sql_over_a_database_and_over_a_profile(cli, tmp_path):
    cli(SLOW, ATTENTION_STEPS, "--db", tmp_path / "runs.duckdb")
    query = ["SELECT sum(theory_min_hbm_bytes) AS floor FROM gap", "--format", "json"]
    assert json.loads(cli("sql", tmp_path / "runs.duckdb", *query)[1]) == [{"floor": 4_194_304}]
    assert json.loads(cli("sql", SLOW, *query, "--steps", ATTENTION_STEPS)[1]) == [
        {"floor": 4_194_304}
    ]


def test_model_rules_and_devices(cli):
    theory = json.loads(cli("model", ATTENTION_STEPS, "--format", "json")[1])["theory"]
    assert theory["mxu_flops"] == 2 * 2 * 4096 * 4096 * 128
    assert (
        "min_passes = 9"
        in cli("rules", "block-rereads", "--threshold", "block-rereads.min_passes=9")[1]
    )
    assert "v7x-skill" in cli("devices")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([ATTENTION_STEPS, SLOW], "the arguments are swapped"),
        ([ATTENTION_STEPS, SLOW / "module.hlo.txt"], "the arguments are swapped"),
        ([ATTENTION_STEPS], "tpuperf-gap model STEPS.json"),
        ([SLOW, SLOW], "a folder, where a steps.json"),
        ([SLOW, "absent.json"], "absent.json: no such file"),
        (["no/such/folder"], "no such file or folder"),
        (["modle", ATTENTION_STEPS], "did you mean model?"),
        ([SLOW, "--device", "v9"], "unknown device 'v9'"),
        ([SLOW, "--format", "yaml"], "unknown --format"),
        ([SLOW, "--threshold", "headroom.min_ratio"], "expected RULE.NAME=NUMBER"),
        ([SLOW, ATTENTION_STEPS, "-o", ATTENTION_STEPS], "would overwrite an input"),
        ([SLOW, "--db", "no/such/folder/runs.duckdb"], "runs.duckdb"),
        (["rules", "nonsense"], "unknown rule"),
    ],
    ids=range(13),
)
def test_bad_input_is_one_line_and_status_2(cli, arguments, message):
    status, out, err = cli(*arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert err.startswith("error: ") and message in err


@pytest.mark.parametrize("folder", shared("xla/[gv]*/") + shared("pallas-evolve/*/"))
def test_every_real_profile_gives_a_report(cli, folder):
    status, out, _ = cli(folder)
    assert status == 0 and out.count("·") >= 1


def test_a_whole_process_on_an_ascii_terminal():
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    command = [sys.executable, "-m", "tpuperf_gap.cli", SLOW, ATTENTION_STEPS]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert "7.44 us  the floor" in done.stdout


def test_compile_then_analyze(cli, tmp_path):
    pytest.importorskip("libtpu", reason="the jax extra is not installed")
    shapes = ["bf16[4096,128]", "bf16[128,4096]", "bf16[4096,128]"]
    function = f"{ROOT}/examples/attention.py:slow"
    assert cli("compile", function, "--args", *shapes, "--no-llo", "-o", tmp_path / "out")[0] == 0
    report = json.loads(cli(tmp_path / "out", ATTENTION_STEPS, "-f", "json")[1])
    assert (report["time_source"], report["findings"][0]["cause"]) == ("compiler", "missing-fusion")


def test_a_report_overwrites_an_earlier_one_but_never_a_capture(cli, tmp_path):
    capture = tmp_path / "h.xplane.pb"
    capture.write_bytes(
        original := (FIXTURES / "synthetic_tpu" / "synthetic.xplane.pb").read_bytes()
    )
    assert cli(tmp_path, "-o", capture)[0] == 2 and capture.read_bytes() == original
    assert [cli(tmp_path, "-o", tmp_path / "report.json")[0] for _ in range(2)] == [0, 0]


def test_a_closed_pipe_is_no_error():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([sys.executable, "-m", "tpuperf_gap.cli", "devices"], stdout=writer)
    os.close(writer)
    assert done.returncode == 0


def test_a_new_process_imports_the_report_that_it_needs(tmp_path):
    command = [sys.executable, "-m", "tpuperf_gap.cli", FIXTURES / "attention_slow"]
    subprocess.run([*command, "-o", tmp_path / "report.svg"], check=True)
    assert "<svg" in (tmp_path / "report.svg").read_text()
