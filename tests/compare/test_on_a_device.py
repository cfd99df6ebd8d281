"""Programs that were timed on an H100 before and after a fix: the truth is a clock's."""

import gzip
import json
import os
import re
import runpy

import pytest
from samples import ROOT, SHARED, ledger_of, needs_shared
from tpuperf_gap import api

pytestmark = needs_shared
CASES = SHARED / "h100"
QUICK = "ncu_|torch_(?!gpt_[145cn])|jax_(gpt_plain|head_odd|input_on_host|cache_copied|softmax)"
"""All the cases take two minutes, so these run unless ALL_CAPTURES=1 is set."""
score = runpy.run_path(str(ROOT / "benchmarks" / "device" / "score.py"))


def test_the_causes_and_their_prices_come_true():
    names = [path.parent.name for path in CASES.glob("*/truth.json")]
    names = [name for name in names if os.environ.get("ALL_CAPTURES") or re.match(QUICK, name)]
    marks = {name: score["marks_of"](CASES / name) for name in names}
    assert [(name, key) for name in marks for key in marks[name] if marks[name][key] is False] == []
    medians = score["totals"]([*marks.values()])
    assert medians["price error"] < 0.15 and medians["unexplained"] < 0.08

    for name in (name for name in marks if "gpt" in name and "no_shapes" not in name):
        assert score["analysed"](CASES / name).unknown_work_share < 0.02, name
    first = score["analysed"](CASES / "torch_gpt_0_f32").findings
    assert first[0].rule == "full-f32-matmuls"
    assert {"f32-matmuls", "unfused-attention", "unfused-chain"} <= {f.rule for f in first}
    assert "50304" in score["analysed"](CASES / "torch_gpt_3_flash").findings[0].fix


@pytest.mark.parametrize(
    ("case", "rule"), [("torch_gpt_0_f32", "full-f32-matmuls"), ("torch_gpt_1_tf32", "f32-matmuls")]
)
def test_less_precision_promises_nothing_that_an_odd_size_or_casts_take_back(case, rule):
    gains_ns = {f.rule: f.recoverable_ns for f in score["analysed"](CASES / case).findings}
    truth = json.loads((CASES / case / "truth.json").read_text())
    assert gains_ns[rule] == pytest.approx(truth["gain_ns"], rel=0.15)
    assert "misaligned-size" in gains_ns


@pytest.mark.parametrize("case", ["torch_gpt_2_bf16", "torch_matmul"])
def test_the_practical_limit_soaks_up_no_slowness(case, write_json):
    trace = json.loads(gzip.decompress(next((CASES / case / "profile").iterdir()).read_bytes()))
    timed = [event for event in trace["traceEvents"] if "dur" in event]
    origin_us = min(event["ts"] for event in timed)
    runs = []
    for name in ("twice", "four_times"):
        for event in timed:
            event["ts"], event["dur"] = origin_us + 2 * (event["ts"] - origin_us), 2 * event["dur"]
        runs.append(api.analyze(write_json(f"{name}.json", trace | {"traceEvents": timed})))
    twice, four_times = runs
    assert four_times.time_ns == pytest.approx(2 * twice.time_ns, rel=1e-3)
    assert four_times.theory.attainable_time_ns == pytest.approx(twice.theory.attainable_time_ns)
    practical_ns = twice.theory.attainable_time_ns - twice.ideal_ns
    assert [ledger_of(run)["practical-limit"] for run in runs] == pytest.approx([practical_ns] * 2)


def test_a_slow_data_loader_comes_first_until_it_is_fixed():
    before, after = (
        api.analyze(SHARED / "public" / f"torch-resnet50-{when}") for when in ("before", "after")
    )
    first = before.findings[0]
    assert (first.rule, first.source_line) == ("input-wait", "resnet50_profiler_api.py:42")
    assert first.recoverable_ns == pytest.approx(176e6 - 127e6, rel=0.25)
    assert "input-wait" not in [finding.rule for finding in after.alarms]


def test_an_untimed_llama_step_is_predicted_near_its_authors_times():
    ops = api.analyze(SHARED / "public" / "v6e-llama3-train-hlo", device="v6e").ops
    matmuls_ns = sum(op.attainable_time_ns for op in ops if op.kind == "matmul")
    splash_ns = sum(op.attainable_time_ns for op in ops if op.name.startswith("splash"))
    assert matmuls_ns == pytest.approx(0.601 * 4267e6, rel=0.2)
    assert splash_ns == pytest.approx(0.255 * 4267e6, rel=0.2)
