"""The main job, `compute` and `comm` report the same step.

All the captures take about four minutes, so one of each kind runs unless ALL_CAPTURES=1 is set.
"""

import os

import pytest
from pytest import approx
from samples import FIXTURES, SHARED, needs_shared, shared
from tpuperf_gap import api
from tpuperf_gap.basics.wanted import Wanted
from tpuperf_gap.compare import analyze, load_rules
from tpuperf_gap.compare.questions.comm import comm
from tpuperf_gap.compare.questions.compute import compute
from tpuperf_gap.compare.questions.run_selection import RunSelection
from tpuperf_gap.ingest import read_profile
from tpuperf_gap.report import render
from tpuperf_gap.report.dispatch import blocks_of, load_report
from tpuperf_gap.report.document import Table
from tpuperf_gap.store import Store

OWN = [
    pytest.param(path, id=path.name)
    for path in sorted(FIXTURES.iterdir())
    if path.is_dir() and path.name not in ("stores", "__pycache__")
]
EVERY_CAPTURE = (
    *("h100/*/profile", "public/*/", "xla/*/", "compiled/*/", "pallas-evolve/*/", "vendors/*/*"),
    *("faults/cut-last-execution", "faults/missing-row/*"),
)
ONE_OF_EACH_KIND = (
    *("h100/jax_gpt_remat/profile", "h100/torch_gpt_checkpointed/profile", "h100/ncu_sum/profile"),
    *("public/torch-nccl-2-ranks", "public/gpu-mi300-conv", "xla/v6e-4chip-psum", "xla/vllm-*"),
    *("compiled/sharded_contraction", "pallas-evolve/fused_chunk_simple_gla_baseline"),
    *("vendors/nvidia/nsys_2026_*", "vendors/ascend/*_level0.csv", "vendors/*/ops_perf_deepseek*"),
)
UNREADABLE = ("corrupt-utf8", "xctrace_displayed_surfaces_idref.xml")
SHARED_CAPTURES = [
    capture
    for pattern in (EVERY_CAPTURE if os.environ.get("ALL_CAPTURES") else ONE_OF_EACH_KIND)
    for capture in shared(pattern)
    if not (capture.id or "").endswith(UNREADABLE)
]


@pytest.fixture
def store():
    with Store() as store:
        yield store


@pytest.mark.parametrize("path", [*OWN, *SHARED_CAPTURES])
def test_they_agree(store, path):
    run_id, rules = str(path), load_rules()
    read_profile(path, wanted=Wanted(steps=True)).write_summaries(store, run_id)
    main, run = analyze(store, run_id, rules=rules), RunSelection(store, run_id, rules)
    work, talk = compute(run), comm(run, None, None)
    if work.step is None:
        assert (main.time_ns, main.ops) == (None, [])
        return
    assert (work.step.time_ns, work.step.flops) == (main.time_ns, main.compiled.flops)
    assert main.overview is None or work.mfu_pct == main.overview.mfu_pct
    exposed_ns = work.step.exposed_communication_ns
    if work.time_source == "measured":
        assert exposed_ns == main.measured.exposed_communication_ns
    if exposed_ns is not None:  # else `comm` turns to a program that has collectives
        assert talk.step == work.step
        assert sum(group.step_exposed_ns or 0 for group in talk.by_axis) == approx(exposed_ns)

    # The rows are summed apart from the headline, so they check it.
    for groups in (work.by_family, work.by_site, [s for s in work.by_layer if not s.depth]):
        assert sum(g.step_flops or 0 for g in groups) == approx(main.compiled.flops or 0, abs=1)
    by_kind = {group.name: group.step_time_ns or 0 for group in work.by_kind}
    assert by_kind.get("communication", 0) == approx(exposed_ns or 0)
    listed_ns = sum(op.measured_time_ns or 0 for op in main.ops)
    if listed_ns:
        assert sum(by_kind.values()) == approx(min(listed_ns, main.time_ns))


@needs_shared
def test_a_collective_on_another_stream_is_exposed_only_after_the_matmul():
    """The matmul runs from 0 to 1,600 µs, and the all-reduce from 500 to 2,000 µs."""
    path = SHARED / "faults" / "stream-overlap"
    report = api.comm(path)
    assert api.analyze(path).measured.exposed_communication_ns == 400e3
    assert (report.overlap.exposed_ns, report.overlap.in_flight_ns) == (400e3, 1500e3)
    assert [(c.step_occurrences, c.step_exposed_ns) for c in report.collectives] == [(1, 400e3)]


@needs_shared
def test_the_ranks_of_a_job_wait_for_the_late_one():
    """Rank 2 computes for 900 µs and the others for 400 µs. The all-reduce then takes 90 µs."""
    path = SHARED / "faults" / "late-rank"
    main, report = api.analyze(path), api.comm(path)
    assert [(f.rule, f.cost_ns) for f in main.alarms] == [("straggler", approx(500e3))]
    assert "rank2" in main.alarms[0].summary
    assert (report.straggler.host, report.straggler.lead_ns) == ("rank2", 500e3)
    assert [device.exposed_ns / 1e3 for device in report.devices] == [590, 590, 90, 590]
    assert main.measured.exposed_communication_ns == report.overlap.exposed_ns == 590e3
    late = api.compute(path, host="rank2")
    assert (late.ops[0].family, late.ops[0].step_time_ns) == ("kernel", 900e3)


@needs_shared
def test_a_pytorch_training_step_by_pass():
    """Each weight's matmul has two in the backward pass, and so has each of the attention's."""
    report = api.compute(SHARED / "h100" / "torch_gpt_2_bf16" / "profile")
    flops = {
        phase: sum(op.step_flops for op in report.ops if (op.phase, op.family) == (phase, "matmul"))
        for phase in ("forward", "backward")
    }
    assert flops["backward"] == approx(2 * flops["forward"], rel=0.01)
    assert sum(op.self_time_ns for op in report.ops) == approx(report.devices[0].busy_ns)
    assert "aten::mm" in render(report)


@pytest.mark.parametrize("command", ["compute", "comm", "memory", "inspect"])
def test_every_table_has_its_own_title_and_rows(command):
    report = getattr(api, command)(FIXTURES / "synthetic_training")
    load_report(report)
    tables = [block for block in blocks_of(report, complete=True) if isinstance(block, Table)]
    assert len({table.title for table in tables} - {""}) == len(tables) > 3
    assert len({str(table.rows) for table in tables}) == len(tables)


@needs_shared
def test_chosen_steps_count_a_moment_once_too():
    work = api.compute(SHARED / "faults" / "stream-overlap", step="2-3")
    assert {g.name: g.step_time_ns for g in work.by_kind} == approx(
        {"compute": 1600e3, "communication": 400e3}
    )
    assert (work.step.time_ns, work.step.exposed_communication_ns) == (2000e3, 400e3)


def test_equal_steps_give_the_same_figures_whether_chosen_or_typical():
    path = FIXTURES / "synthetic_training"
    typical, chosen = api.compute(path), api.compute(path, step=2)
    figures = ("time_ns", "flops", "exposed_communication_ns")
    for step in (chosen.step, api.comm(path, step=2).step):
        assert [getattr(step, f) for f in figures] == approx(
            [getattr(typical.step, f) for f in figures]
        )
    assert chosen.mfu_pct == approx(typical.mfu_pct)
    # 8 devices ran 4 steps.
    assert typical.flops == approx(8 * 4 * typical.step.flops)
