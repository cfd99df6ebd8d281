"""A kernel search, and counters whose time is the host's."""

import json

import pytest
from samples import SHARED, ledger_of, matmul_steps, needs_shared
from tpuperf_gap import api
from tpuperf_gap.report import render
from tpuperf_gap.results.search import SearchAnalysis

EVOLVE = SHARED / "pallas-evolve"
CRASH = "Traceback (most recent call last):\n  File 'k.py'\nTypeError: bad block\n"


def result(name, time_ms=None, reference_ms=10, error=None, **counters):
    if error:
        return {"variant_id": name, "status": "INCORRECT", "error": error}
    metadata = {"reference_latency_ms": reference_ms, "hw_utilization": counters}
    return {"variant_id": name, "status": "SUCCESS", "latency_ms": time_ms, "metadata": metadata}


@pytest.fixture
def search(tmp_path, write_json):
    def write(variants):
        for place, figures in variants.items():
            name = place.rpartition("/")[2]
            write_json(f"search/{place}/eval_result.json", result(**{"name": name} | figures))
        return tmp_path / "search"

    return write


def test_the_ranking_and_what_was_tried(search):
    folder = search(
        {
            "baseline": {"time_ms": 10, "vector_spills": 100_000},
            "iteration_1/fuse_scores": {"time_ms": 5, "vector_spills": 400_000},
            "iteration_1/bf16": {"error": CRASH},
            "iteration_2/variants/bt128": {"time_ms": 8},
            "iteration_2/reduce_live": {"time_ms": 5.05, "vector_spills": 200_000},
            "iteration_10/precision": {"error": "Correctness failed: max_diff=23"},
        }
    )
    found = api.analyze(folder)
    assert (found.name, found.capture) == ("fuse_scores", "iteration_1/fuse_scores")
    assert [(v.rank, v.iteration, v.speedup) for v in found.variants[:4]] == [
        (1, 1, 2),
        (2, 2, 10 / 5.05),
        (3, 2, 1.25),
        (4, 0, 1),
    ]
    assert [v.error for v in found.variants[4:]] == [
        "TypeError: bad block",
        "Correctness failed: max_diff=23",
    ]
    tried = {
        step.kind: (step.reason, [(t.outcome, t.against, t.spills_ratio) for t in step.tried])
        for step in found.next_steps
    }
    assert [*tried][:4] == ["time-on-device", "reduce-live-values", "fuse", "change-dtype"]
    assert tried["reduce-live-values"] == ("finding", [("same", "fuse_scores", 0.5)])
    assert tried["fuse"] == ("paid", [("faster", "baseline", 4)])
    assert tried["change-dtype"] == ("never-ran", [("did-not-run", None, None)])
    assert tried["change-blocks"] == ("no-gain", [("slower", "fuse_scores", None)])
    assert tried["change-precision"] == ("no-gain", [("wrong", None, None)])
    assert tried["overlap"] == ("untried", [])
    assert any("over reduce_live is within the noise" in warning for warning in found.warnings)
    assert all("bt128" in render(found, form) for form in ("text", "markdown", "html"))
    assert found.variants_frame().height == 6
    assert api.analyze(folder, run="bt128").time_ns == 8e6


@pytest.mark.parametrize(
    "variants",
    [
        {f"night_{n}": {"name": "kernel", "time_ms": n} for n in (1, 2)},
        {"small": {"time_ms": 1, "reference_ms": 1}, "large": {"time_ms": 90, "reference_ms": 99}},
    ],
)
def test_nights_and_different_kernels_are_no_search(search, variants):
    assert not isinstance(api.analyze(search(variants)), SearchAnalysis)


def test_a_search_with_a_stranger_and_a_half_written_file(search):
    stranger = {"time_ms": 0.001, "reference_ms": 0.1}
    folder = search({"a": {"time_ms": 4}, "b": {"time_ms": 2}, "c": stranger, "d": {}})
    (folder / "d" / "eval_result.json").write_text('{"status": "SUCC')
    found = api.analyze(folder)
    assert [(v.name, v.rank) for v in found.variants] == [
        ("b", 1),
        ("a", 2),
        ("c", None),
        ("d", None),
    ]
    assert found.partial and found.variants[-1].status == "UNREADABLE"


def test_a_search_in_which_all_failed(search):
    found = api.analyze(search({"a": {"error": CRASH}, "b": {"error": "ValueError: no"}}))
    assert found.status == "failed" and "ValueError: no" in render(found)


@needs_shared
def test_the_first_screen_of_a_real_search(cli):
    status, out, _ = cli(EVOLVE / "chunk_gla")
    first = " ".join(out.splitlines()[:5])
    assert status == 0 and "Best: L2_fuse_fwd_combined" in first and "2,497,509 spills" in first
    assert "Bad lhs type" in out and "Tried in L2_reduce_live_bwd" in out


@pytest.mark.parametrize("time_ms", [1000, None])
def test_counters_give_findings_without_a_device_time(write_json, time_ms):
    """The product needs 3 × 4096² × 2 bytes, about 0.1 GB, and keeps the MXU busy throughout."""
    counters = {"hbm_bandwidth_bytes": 1e9, "mxu_util_pct": 20, "vector_spills": 2e6}
    path = write_json("eval_result.json", result("k", time_ms, **counters))
    found = api.analyze(path, matmul_steps())
    unpriced = [f for f in found.findings if f.severity == "low"]
    causes = {"redundant-loads", "mxu-underutilization", "register-spills"}
    assert {f.cause for f in unpriced} == causes | ({"headroom"} if time_ms else set())
    assert {(f.cost_ns, f.recoverable_ns) for f in unpriced} == {(None, None)}
    assert causes.isdisjoint(ledger_of(found))


@pytest.mark.parametrize(("mxu_pct", "is_booked"), [(1.2, True), (30, False)])
def test_an_idle_mxu_is_priced_only_where_the_steps_are_its_work(write_json, mxu_pct, is_booked):
    """The steps need 2 × 4096³ FLOPs at 1.155e15 a second: 119 µs, or 1.2 % of 10 ms."""
    content = {"total_time_us": 10_000, "metadata": {"hw_utilization": {"mxu_util_pct": mxu_pct}}}
    found = api.analyze(write_json("eval_result.json", content), matmul_steps())
    assert ("mxu-underutilization" in ledger_of(found)) == is_booked
    assert "idle-mxu" in [finding.rule for finding in found.findings]


@needs_shared
def test_steps_for_a_part_of_a_real_program():
    steps = json.loads((EVOLVE / "gla_forward_large.steps.json").read_text())
    found = api.analyze(EVOLVE / "fused_chunk_simple_gla_baseline", steps)
    assert ledger_of(found)["unexplained"] > 0.99 * found.time_ns
