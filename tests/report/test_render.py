import json

from markdown_it import MarkdownIt
from rich.cells import cell_len
from samples import ATTENTION_STEPS, FIXTURES, matmul_steps
from tpuperf_gap import api
from tpuperf_gap.report import Rows, render

NAME = "[red]a|b[/red] <i>*c*</i> :smile: \x1b[2J 名"


def test_the_json_keys_that_programs_rely_on():
    report = json.loads(render(api.analyze(FIXTURES / "attention_slow", ATTENTION_STEPS), "json"))
    assert report["theory"].keys() >= {
        "flops",
        "mxu_flops",
        "hbm_bytes",
        "min_hbm_bytes",
        "time_ns",
    }
    assert report["compiled"].keys() >= {"flops", "hbm_bytes", "time_ns"}
    counters = ("time_ns", "hbm_bytes", "mxu_utilization_pct", "vector_spills", "vector_fills")
    assert [report["measured"][key] for key in counters] == [None] * 5
    assert report["steps"][0].keys() >= {"name", "ops", "theory", "compiled", "measured"}
    finding_keys = {"cause", "severity", "steps", "recoverable_ns", "evidence", "fix"}
    assert report["findings"][0].keys() >= finding_keys
    assert [line["cause"] for line in report["ledger"]] == [
        "ideal",
        "practical-limit",
        "missing-fusion",
        "unexplained",
    ]
    assert (report["device"], report["warnings"]) == ("v7x", [])


def test_the_answer_comes_first_and_fits_a_terminal():
    lines = render(api.analyze(FIXTURES / "synthetic_tpu", ATTENTION_STEPS)).splitlines()
    times = [line.split()[:2] for line in lines[2:5]]
    assert times == [["measured", "107.0"], ["attainable", "25.9"], ["ideal", "7.44"]]
    assert lines[7] == "  1  Keep an intermediate out of HBM  attention.py:10      69.1 µs"
    assert max(map(cell_len, lines)) <= 80


def test_names_stay_text_in_a_terminal():
    text = render(api.model([matmul_steps()[0] | {"name": NAME}]), width=200)
    assert NAME.replace("\x1b", "\\x1b") in text and "\x1b" not in text


def test_names_stay_text_in_markdown():
    markdown = render(api.model([matmul_steps()[0] | {"name": NAME}]), "markdown")
    html = MarkdownIt().enable("table").render(markdown)
    assert "<td>[red]a|b[/red] &lt;i&gt;*c*&lt;/i&gt; :smile: \\x1b[2J 名</td>" in html


def test_rows_as_csv_and_json():
    rows = Rows(["a", "a_1", "b"], [["=1+1", -2, None], ["x,y", float("nan"), [1]]])
    assert render(rows, "csv") == 'a,a_1,b\n\'=1+1,-2,\n"x,y",,[1]\n'
    assert json.loads(render(rows, "json"))[1] == {"a": "x,y", "a_1": None, "b": [1]}


def test_a_table_that_is_too_wide_loses_no_digit_and_no_name():
    names = [f"column_{at}" for at in range(8)]
    text = render(Rows(names, [["fusion.1", *[123456789012] * 7]]))
    assert text.count("123456789012") == 7 and all(name in text for name in [*names, "fusion.1"])
