"""What the gate counts beside the device's time, and what it never counts."""

from dataclasses import replace

import pytest
from nights import run, series
from tpuperf_gap.compare.nightly.diff import diff_in_series, diff_runs
from tpuperf_gap.compare.nightly.gate import check_run
from tpuperf_gap.compare.nightly.history import series_of
from tpuperf_gap.compare.nightly.policy import Budgets
from tpuperf_gap.compare.nightly.runs import Counter, Details, IdleSpan, KernelTotal, OpCost
from tpuperf_gap.report import render
from tpuperf_gap.results import Finding
from tpuperf_gap.results.nightly import CheckReport

POLICY = Budgets().of()
US, MS = 1e3, 1e6


def verdict(runs, **settings):
    return check_run(runs[-1], runs[:-1], Budgets(None, settings).of())[0]


def holding(base, *ops, **details):
    return replace(base, load_details=lambda: Details(list(ops), **details))


def op(name, time_ns, count=1, **more):
    figures = {"flops": 100, "hbm_bytes": 100, "kind": "vector", "family": name} | more
    return OpCost(name, structure=name, occurrences=count, measured_time_ns=time_ns, **figures)


def stepping(*steps_ns):
    """Each is a night's working time and idle time."""
    return [run(busy, at, period_ns=busy + idle) for at, (busy, idle) in enumerate(steps_ns)]


@pytest.mark.parametrize(
    ("steps", "passes"),
    [
        ([(20 * MS, 2 * MS), (20 * MS, 12 * MS)], False),  # an input stall
        ([(20 * MS, 12 * MS), (20 * MS, 2 * MS)], True),
        ([(100 * US, 1 * US), (100 * US, 100 * US)], False),
        ([(100 * US, 170 * US), (100 * US, 480 * US)], True),  # a benchmark loop's host
        ([(100 * US, 170 * US)] * 9 + [(100 * US, 480 * US)] * 5, True),
        ([(1 * MS, 10 * MS), (1 * MS, 14 * MS)], True),  # one night says little of a host
        ([(1 * MS, 10 * MS)] * 9 + [(1 * MS, 14 * MS)], False),
        ([(20 * MS, 2 * MS)] * 3 + [(20 * MS, 12 * MS)] * 120, False),
        ([(20 * MS, 12 * MS)] * 9 + [(20 * MS, 2 * MS)] * 9 + [(20 * MS, 12 * MS)], False),
        ([(100 * US, 400 * US), (150 * US, 200 * US)], False),  # a quick host hides no slow kernel
    ],
)
def test_the_step_by_the_users_clock(steps, passes):
    assert verdict(stepping(*steps)).passed == passes


def test_a_stall_is_told_alike_by_check_diff_and_history():
    runs = stepping(*[(20 * MS, 2 * MS)] * 4, *[(20 * MS, 12 * MS)] * 2)
    runs = [
        holding(x, ledger={"unexplained": 20 * MS}, idle=[IdleSpan("loader", "input", None, idle)])
        for x in runs
        for idle in [x.info.period_ns - x.time_ns]
    ]
    check = verdict(runs)
    assert (check.status, check.began.commit, check.change_pct) == ("regression", "c4", 0)
    assert check.period_change_pct == pytest.approx(100 * 10 / 22)
    diff = check.diff
    assert (diff.basis, diff.change_ns, diff.cause) == ("period", 10 * MS, "host-bound")
    assert sum(line.change_ns for line in diff.causes) == diff.idle[0].change_ns == 10 * MS
    (shift,) = series_of(runs, POLICY).shifts
    assert (shift.basis, shift.began.commit, shift.cause) == ("period", "c4", "host-bound")
    assert verdict(runs, fail_when_idle_grows=False).passed


def test_nights_that_failed_change_neither_the_noise_nor_the_baseline():
    clean = series([100] * 12, noise=0.01)
    slow = [run(time_ns, 12 + at) for at, time_ns in enumerate([130, 190, 150, 240, 120])]
    first, last = verdict([*clean, slow[0]]), verdict([*clean, *slow])
    assert (last.status, last.began.commit) == ("regression", "c12")
    assert (last.noise_pct, last.baseline) == (pytest.approx(first.noise_pct), first.baseline)
    runs = [*clean, *slow]
    assert diff_in_series(runs[3], runs[-1], POLICY, runs).noise_pct == last.noise_pct
    assert series_of(runs, POLICY).noise_limit_pct == last.noise_pct


def test_one_lucky_night_does_not_end_a_regression_on_a_noisy_machine():
    times = [100, 98, 101, 102, 99, 97, 102, 100, 103, 98] * 2 + [106, 107, 105, 106, 107, 106]
    statuses = [verdict(series([*times, *[102] * count])).passed for count in range(3)]
    assert statuses == [False, False, True]


def test_a_baseline_of_one_night_is_said_to_be_one():
    def said(times):
        return render(CheckReport(passed=False, checks=[verdict(series(times))]), width=200)

    assert "a lucky one" in said([100, 106, 106]) and "lucky" not in said([100] * 5 + [106])


def test_a_growth_budget_stays_broken():
    runs = [run(100, at, compiled_hbm_bytes=100 if at < 2 else 200) for at in range(9)]
    assert verdict(runs, max_hbm_growth_pct=10).status == "over-budget"


@pytest.mark.parametrize(
    ("ops", "spread", "said"),
    [
        ([op("a", 80), op("b", 20), op("sort", 20, flops=0, hbm_bytes=0)], 0.5, "1 more ops"),
        ([op("a", 80), op("b", 20, flops=150)], 0.5, "200 FLOP became 250 FLOP"),
        ([op("a", 80), op("b", 20, hbm_bytes=150)], 0.5, "200 B of HBM traffic became 250 B"),
        ([op("a", 80), op("b", 20, hbm_bytes=150)], 1e-3, None),  # the clock clears it
        ([op("a", 80), op("b", 20, flops=150, hbm_bytes=50)], 0.5, None),  # a trade
        ([op("a", 80), op("b", 20), op("tiny", 1, flops=1, hbm_bytes=1)], 0.5, None),
        ([op("a", 95), op("b", 25)], 0.5, None),
    ],
)
def test_more_work_counts_where_the_clock_cannot_tell(ops, spread, said):
    before = holding(run(100, spread=spread), op("a", 80), op("b", 20))
    check = verdict([before, holding(run(99, 1, spread=spread), *ops)])
    assert check.passed == (said is None) and (said or "") in check.outcomes[0].message


def test_a_cost_that_became_known_is_not_more_work():
    unknown = op("b", 20, flops=None, hbm_bytes=None)
    before = holding(run(100, spread=0.5), op("a", 80), unknown)
    assert verdict([before, holding(run(99, 1, spread=0.5), op("a", 80), op("b", 20))]).passed


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"partial": True}),
        ({"devices": 8}, {"devices": 4}),
        ({"source": "compiler"}, {"source": "compiler", "time_is_partial": True}),
    ],
)
def test_partial_evidence_gives_no_pass_and_no_baseline(before, after):
    runs = [run(100, **before), *(run(60, night, **after) for night in range(1, 9))]
    assert verdict(runs[:2]).status == verdict(runs).status == "missing"
    assert verdict(runs, fail_when_partial=False).passed
    assert verdict([*runs, run(100, 9, **before)]).status == "ok"


def test_a_partial_baseline_can_fail_a_run_but_not_clear_it():
    named = [run(100, partial=True)]
    statuses = [check_run(run(ns, 1), [], POLICY, named=named)[0].status for ns in (100, 300)]
    assert statuses == ["missing", "regression"]


@pytest.mark.parametrize(("marked", "status"), [(False, "incomparable"), (True, "ok")])
def test_steps_that_were_divided_in_different_ways(marked, status):
    whole = holding(run(400, has_marked_steps=marked), op("a", 320, 4), op("b", 80, 4))
    turn = holding(run(300, 1, has_marked_steps=marked), op("a", 240), op("b", 60))
    assert verdict([whole, turn]).status == status


def test_one_op_that_runs_more_often_is_no_other_division():
    before = holding(run(100, has_marked_steps=False), op("a", 80), op("b", 20))
    after = holding(run(160, 1, has_marked_steps=False), op("a", 80), op("b", 80, 4))
    assert verdict([before, after]).status == "regression"


@pytest.mark.parametrize(
    ("shapes", "status"), [("2×[8,50304]", "ok"), ("3×[8,50257]", "incomparable")]
)
def test_a_padded_size_is_the_same_shape(shapes, status):
    runs = [run(100, input_shapes="2×[8,50257]"), run(50, 1, input_shapes=shapes)]
    assert verdict(runs).status == status


@pytest.mark.parametrize("stored_ns", [40, 100, 250])
@pytest.mark.parametrize(("kernel_ns", "status"), [(10, "ok"), (11, "regression")])
def test_a_corrected_time_is_not_a_change(stored_ns, kernel_ns, status):
    """Ten launches make a step. The earlier version made `stored_ns` of it, in a longer capture."""

    def night(at, version, time_ns, launches, launch_ns):
        totals = {"k": KernelTotal(launches, launches * launch_ns)}
        return run(time_ns, at, analysis_version=version, load_kernel_totals=lambda: totals)

    runs = [night(at, 1, stored_ns, 80, 10) for at in range(6)]
    runs.append(night(6, 2, 10 * kernel_ns, 40, kernel_ns))
    check = verdict(runs)
    assert (check.status, check.baseline_time_ns) == (status, pytest.approx(100))
    assert len(series_of(runs, POLICY).shifts) == (status == "regression")


@pytest.mark.parametrize(("launches", "status"), [(19, "ok"), (10, "regression")])
def test_an_earlier_capture_that_ends_within_a_step(launches, status):
    """Ten steps launch `a` twice each. The earlier capture lacks one launch of it, or half."""

    def night(at, version, count):
        totals = {name: KernelTotal(10, 300) for name in "bcd"} | {
            "a": KernelTotal(count, 20 * count)
        }
        base = run(130, at, analysis_version=version, load_kernel_totals=lambda: totals)
        return replace(base, samples_ns=[130] * 10)

    assert verdict([night(0, 1, launches), night(1, 2, 20)]).status == status


@pytest.mark.parametrize(("idle_ns", "passes"), [(2 * MS, True), (12 * MS, False)])
def test_a_stall_on_the_first_night_of_this_version(idle_ns, passes):
    old = run(20 * MS, 0, analysis_version=1, load_start_gaps_ns=lambda: [22 * MS] * 3)
    new = run(20 * MS, 1, analysis_version=2, period_ns=20 * MS + idle_ns)
    assert verdict([old, new]).passed == passes


@pytest.mark.parametrize(
    ("time_ns", "hbm_bytes", "status"),
    [(150, 300, "ok"), (160, 300, "regression"), (150, 400, "over-budget")],
)
def test_corrected_estimates_and_bytes_are_not_a_change(time_ns, hbm_bytes, status):
    def figures(time_ns, hbm_bytes):
        return [OpCost("a", compiled_time_ns=time_ns, hbm_bytes=hbm_bytes)]

    old = run(100, source="model", analysis_version=1, compiled_hbm_bytes=100)
    old = replace(holding(old, *figures(100, 100)), recompute_ops=lambda: figures(150, 300))
    new = run(
        time_ns,
        1,
        source="model",
        analysis_version=2,
        compiled_hbm_bytes=hbm_bytes,
        alarms=["precision"],
    )
    assert verdict([old, new], max_hbm_growth_pct=5, fail_on_new_causes=True).status == (
        "no-baseline" if status == "ok" else status
    )


def test_a_diff_names_the_fixed_finding_with_its_promise():
    finding = Finding(
        cause="padding",
        rule="padding",
        severity="high",
        confidence="high",
        cost_ns=50,
        summary="",
        fix="",
    )
    before = holding(
        run(100), ledger={"ideal": 30, "padding": 50, "practical-limit": 20}, findings=[finding]
    )
    after = holding(run(40, 1), ledger={"ideal": 30, "practical-limit": 10})
    diff = diff_runs(before, after, POLICY)
    assert (diff.cause, diff.cause_from) == ("padding", "findings")
    assert [(x.cause, x.promised_ns, x.gained_ns) for x in diff.fixed] == [("padding", 50, 60)]
    slower = holding(run(70, 2), ledger={"ideal": 30, "practical-limit": 40})
    assert diff_runs(after, slower, POLICY).cause is None


def test_of_two_findings_of_one_cause_the_one_that_went_is_fixed():
    def diagnosed(at, **costs_ns):
        same = {"cause": "padding", "rule": "r", "severity": "high", "confidence": "high"}
        findings = [
            Finding(id=k, cost_ns=ns, summary="", fix="", **same) for k, ns in costs_ns.items()
        ]
        ledger = {"ideal": 30, "padding": sum(costs_ns.values())}
        return holding(run(sum(ledger.values()), at), ledger=ledger, findings=findings)

    (fixed,) = diff_runs(diagnosed(0, large=50, small=20), diagnosed(1, large=50), POLICY).fixed
    assert (fixed.finding.id, fixed.promised_ns, fixed.remaining_ns) == ("small", 20, 0)


@pytest.mark.parametrize(
    ("ops", "cause"),
    [
        ([op("a", 100), op("all-to-all", 30, 128, kind="collective")], "exposed-communication"),
        ([op("a", 100), op("copy", 30, kind="movement")], "layout-copy"),
        ([op("a1", 65, flops=50), op("a2", 65, flops=50)], "missing-fusion"),
        ([op("a", 100), op("sort", 30, flops=1)], None),
        ([op("a", 130)], None),
    ],
)
def test_without_findings_the_ops_that_changed_give_the_cause(ops, cause):
    fast, slow = holding(run(100), op("a", 100)), holding(run(130, 1), *ops)
    assert diff_runs(fast, slow, POLICY).cause == diff_runs(slow, fast, POLICY).cause == cause


def test_a_diff_shows_the_counters_that_moved():
    def counted(base, spills, mxu_pct):
        counters = {
            Counter("a", "Vector Spills", "spills"): spills,
            Counter("a", "MXU", "%"): mxu_pct,
        }
        return holding(base, op("a", base.time_ns), counters=counters)

    diff = diff_runs(counted(run(100), 0, 3), counted(run(130, 1), 5000, 2), POLICY)
    assert [(x.op, x.name, x.before, x.after) for x in diff.counters] == [
        ("a", "Vector Spills", 0, 5000)
    ]
