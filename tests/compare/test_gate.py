"""The gate's verdicts, on runs whose truth is known."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nights import benchmark, run, series
from tpuperf_gap.api import InputError
from tpuperf_gap.compare.nightly.gate import check_run
from tpuperf_gap.compare.nightly.history import series_of, split_series
from tpuperf_gap.compare.nightly.noise import column_medians, t_critical
from tpuperf_gap.compare.nightly.policy import Budgets
from tpuperf_gap.compare.nightly.tonight import Gate

POLICY = Budgets().of()


def verdict(runs, **settings):
    return check_run(runs[-1], runs[:-1], Budgets(None, settings).of())[0]


@pytest.mark.parametrize(
    ("chance", "freedom", "published"),  # NIST/SEMATECH e-Handbook, 1.3.6.7.2
    [(0.05, 1, 6.314), (0.025, 2, 4.303), (0.01, 5, 3.365), (0.001, 8, 4.501), (0.005, 100, 2.626)],
)
def test_students_t(chance, freedom, published):
    assert t_critical(chance, freedom) == pytest.approx(published, abs=1e-3)


@given(st.lists(st.lists(st.floats(-9, 9) | st.just(math.nan), min_size=3, max_size=3), min_size=1))
def test_medians_pass_over_gaps(rows):
    values = np.array([*rows, [1, 2, 3]])
    assert column_medians(values) == pytest.approx(np.nanmedian(values, axis=0))


@pytest.mark.parametrize("scenario", ["all-noise", "one-baseline"])
def test_a_short_simulation(scenario):
    simulation = benchmark("nightly_simulation")
    counts = simulation.simulate(simulation.SCENARIOS[scenario], nights=40, seed=1)
    assert counts["false alarms"] == 0 and counts["caught"] == counts["right op"] >= 38


@pytest.mark.parametrize(
    ("times", "more", "status"),
    [
        ([100], {}, "no-baseline"),
        ([None, 100], {}, "no-baseline"),
        ([100, None], {}, "missing"),
        ([100, 102], {}, "ok"),
        ([100, 105], {}, "regression"),
        ([100, 80], {}, "ok"),
        ([100, 105], {"spread": 0.1}, "noisy"),
        ([100, 100], {"spread": 0.3}, "noisy"),
        ([100, 200], {"spread": 0.1}, "regression"),
        ([100, 105], {"spread": None}, "noisy"),
        ([100, 120], {"spread": None}, "regression"),
        ([100, 100.2, 99.8, 100, 100.1, 105], {"spread": None}, "regression"),
        ([100, 106, 95, 103, 97, 104, 94, 101, 105], {}, "noisy"),
        ([100, 103.1], {"source": "compiler"}, "regression"),
        ([100, 102.9], {"source": "compiler"}, "ok"),
        ([100] * 10 + [150, 100], {}, "ok"),  # a spike is over
        ([100] * 10 + [150, 100, 100, 106], {}, "regression"),  # and hides nothing
        ([100] * 10 + [60, 100, 100, 100], {}, "ok"),  # a fluke is no baseline
        ([100] * 10 + [110] * 30, {}, "regression"),  # lasting does not excuse it
        ([100, 100, 100, 100, 130] * 5, {}, "regression"),  # coming back does not make it noise
        ([100] * 10 + [110] * 130, {}, "regression"),  # nor does outlasting the window
        ([100] * 10 + [104] * 130, {"source": "compiler"}, "regression"),
        ([100] * 10 + [80] + [100] * 9, {"source": "compiler"}, "regression"),
        ([100, 100, 100, 100, 130] * 4 + [100, 100] + [130] * 10, {}, "regression"),
        ([100] + [110] * 6, {}, "regression"),
        ([100] * 10 + [110] * 30 + [100], {}, "ok"),
        ([100] * 30 + [80, 100], {}, "regression"),  # a speed-up is lost
        ([100, 80, 100], {}, "regression"),
        ([100] * 10 + [100 + night for night in range(1, 7)], {"source": "compiler"}, "drift"),
    ],
)
def test_verdicts(times, more, status):
    check = verdict(series(times, **more))
    assert (check.status, check.passed) == (status, status in ("ok", "noisy", "no-baseline"))


def test_a_drift_that_no_one_night_shows():
    runs = series([100] * 30 + [100 * 1.002**night for night in range(45)], noise=0.015, seed=3)
    assert verdict(runs[:32]).passed
    check = verdict(runs)
    assert check.status == "drift" and 20 <= int(check.began.commit[1:]) <= 42
    assert check_run(runs[-1], [], POLICY, named=[runs[-2]])[0].passed


OPS = {f"op{at}": 10.0 for at in range(10)}


def test_an_op_stands_out_where_the_whole_cannot():
    speeds = [1, 1.03, 0.97, 1.02, 0.96, 1.01, 1.04, 0.98]
    runs = [
        run(100 * speed, night, ops={op: ns * speed for op, ns in OPS.items()})
        for night, speed in enumerate(speeds)
    ]
    check = verdict([*runs, run(105, 9, ops=OPS | {"op3": 15})])
    assert check.status == "regression" and [op.after for op in check.ops] == ["op3"]
    slow_machine = run(105, 9, ops=dict.fromkeys(OPS, 10.5))
    assert verdict([*runs, slow_machine]).status == "noisy"
    assert verdict([*runs, run(105, 9, ops=OPS | {"op3": 15})], min_effect_pct=8).passed


@pytest.mark.parametrize(
    ("ops", "passes"),
    [
        (OPS | {"op1": 19, "op2": 1}, True),  # work moved
        ({"fused": 20} | dict.fromkeys([*OPS][2:], 10), True),
        (OPS | {"op1": 11.5}, True),  # 1.5 % of the whole
        (OPS | {"copy": 8}, False),
    ],
)
def test_what_an_op_must_add(ops, passes):
    runs = [run(100, ops=OPS), run(sum(ops.values()), 1, ops=ops)]
    assert verdict(runs).passed == passes


def test_a_small_op_can_be_watched():
    runs = [run(100, ops=OPS, spread=1e-4), run(102, 1, ops=OPS | {"op1": 12}, spread=1e-4)]
    assert verdict(runs).passed and not verdict(runs, min_op_effect_pct=1).passed


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        ({"device": "v6e"}, {"device": "v7x"}, "the device was v6e and is v7x"),
        ({"chip": "A", "device": "v7x"}, {"chip": "B", "device": "v7x"}, "device was A"),
        ({"source": "host"}, {}, "timing source was host and is device"),
        ({"input_shapes": "[8]"}, {"input_shapes": "[16]"}, "shapes were [8] and are [16]"),
    ],
)
def test_unlike_runs_are_not_compared(before, after, said):
    runs = [run(100, **before), run(100, 1, **after), run(100, 2, **after)]
    check = verdict(runs[:2])
    assert (check.status, check.passed) == ("incomparable", False)
    assert said in check.outcomes[0].message and check.change_pct is None
    assert verdict(runs[:2], fail_when_incomparable=False).passed
    assert verdict(runs).status == "ok"
    assert [len(part) for part in split_series(runs)] == [1, 2]


@pytest.mark.parametrize(
    ("budget", "status"),
    [
        ({"max_time": "1.1 us"}, "ok"),
        ({"max_time": "900ns"}, "over-budget"),
        ({"max_time": "0.999 µs"}, "noisy"),
        ({"max_ratio_to_ideal": "1.5x"}, "over-budget"),
        ({"max_hbm_bytes": "2 KiB"}, "ok"),
        ({"max_hbm_bytes": "2,000"}, "over-budget"),
        ({"max_hbm_growth_pct": "5 %"}, "over-budget"),
        ({"max_hbm_growth_pct": 200}, "ok"),
        ({"max_peak_memory": "1 GB"}, "missing"),
        ({"max_op_time": {"op*": "50 ns"}}, "over-budget"),
        ({"max_op_time": {"op1": "50 ns"}}, "ok"),
        ({"max_op_time": {"typo": "50 ns"}}, "missing"),
        ({"fail_on_new_causes": True}, "new-cause"),
    ],
)
def test_budgets(budget, status):
    before = run(1000, compiled_hbm_bytes=1024, ops=OPS, ledger={"ideal": 500})
    figures = {"hbm_bytes": 2048, "compiled_hbm_bytes": 2048, "ratio_to_ideal": 2}
    after = run(1000, 1, ops=OPS, alarms=["padding"], ledger={"padding": 400}, **figures)
    assert verdict([before, after], **budget).status == status


def test_a_cause_that_only_crossed_its_threshold_is_not_new():
    runs = [
        run(100, ledger={"padding": 9.9}),
        run(100, 1, alarms=["padding"], ledger={"padding": 10}),
    ]
    assert verdict(runs, fail_on_new_causes=True).passed


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("max_time = 120", "max_time: 120 is not a number with its unit"),
        ('max_time = "1,5 ms"', "not a number with its unit"),
        ('max_tme = "1 ms"', "did you mean max_time"),
        ('[attention]\nmax_time = "1 ms"', r"go under \[runs.NAME\]"),
        ("[runs.a]\nmin_effect_pct = -1", r"\[runs.a\]: min_effect_pct"),
        ("[runs.v1.2]\nskip = true", "NAME.WITH.DOTS"),
        ("[[runs]]\nname = 'a'", "runs should be tables"),
        ("window = 0", "window should be greater"),
        ("max_time = ", "not valid TOML"),
    ],
)
def test_bad_budgets(tmp_path, content, message):
    (tmp_path / "b.toml").write_text(content)
    with pytest.raises(InputError, match=f"b.toml.*{message}"):
        Budgets(tmp_path / "b.toml")


def test_which_setting_wins(tmp_path):
    content = 'Window = 1\n[runs.ab]\nwindow = 3\n[runs."a*"]\nwindow = 2\nMax-Time = "1 MS"'
    (tmp_path / "b.toml").write_bytes(content.replace("\n", "\r\n").encode("utf-8-sig"))
    budgets = Budgets(tmp_path / "b.toml")
    assert [budgets.of(name).window for name in ("x", "a", "ab")] == [1, 2, 3]
    assert budgets.of("ab").max_time == 1e6
    assert Budgets(tmp_path / "b.toml", {"window": 4}).of("ab").window == 4


@pytest.mark.parametrize(
    ("budgets", "commit", "statuses"),
    [
        ("", None, {"a": "ok", "b": "missing"}),
        ("", "c0", {"a": "no-baseline", "b": "no-baseline"}),
        ("", "c1", {"a": "ok", "b": "missing"}),
        ("", "c9", {"a": "missing", "b": "missing"}),
        ("[runs.b]\nskip = true", None, {"a": "ok"}),
        ("[runs.b]\nevery_night = false", "c1", {"a": "ok", "b": "no-baseline"}),
        ("[runs.b]\nskip = true\n[runs.c]", None, {"a": "ok", "c": "missing"}),
        ("max_age_hours = 1e-3", None, {"a": "missing", "b": "missing"}),
        ("max_age_hours = 1e9", None, {"a": "ok", "b": "missing"}),
    ],
)
def test_who_is_missing(tmp_path, budgets, commit, statuses):
    runs = [run(100, -999, name=name, commit="c0") for name in "ab"]
    runs.append(run(100, -998, name="a", commit="c1"))
    (tmp_path / "b.toml").write_text(budgets)

    def find(reference):
        return [found for found in runs if f"@{found.info.commit}" == reference]

    report = Gate(Budgets(tmp_path / "b.toml"), runs, find).check_stored(commit)
    assert {check.name: check.status for check in report.checks} == statuses
    assert report.passed == ("missing" not in statuses.values())


@pytest.mark.parametrize("seed", range(8))
def test_history_finds_where_each_change_began(seed):
    times = [100] * 20 + [108] * 15 + [90] * 20
    times[7], times[27], times[44] = 140, None, 120
    shifts = series_of(series(times, noise=0.01, seed=seed), POLICY).shifts
    assert [(s.kind, s.began.commit) for s in shifts] == [("step", "c20"), ("step", "c35")]
    assert [s.change_pct for s in shifts] == pytest.approx([8, 100 * (90 / 108 - 1)], abs=1.5)
    steady = series_of(series([100] * 200, noise=0.02, seed=seed), POLICY)
    assert steady.shifts == [] and steady.noise_pct == pytest.approx(2, abs=0.35)


@pytest.mark.parametrize(("before", "after"), [(1, 1), (1, 3), (2, 2), (12, 1), (12, 2), (12, 3)])
def test_the_gate_and_the_history_agree_on_the_first_slow_run(before, after):
    runs = series([100] * before + [104.5] * after, spread=1e-4)
    (shift,) = series_of(runs, POLICY).shifts
    assert (shift.began.commit, shift.confirmed) == (f"c{before}", after > 2)
    assert verdict(runs).began.commit == f"c{before}"


@given(st.lists(st.floats(1e-3, 1e12) | st.none() | st.just(5.0), min_size=1, max_size=25))
def test_any_series_gets_a_verdict(times):
    for source in ("device", "compiler"):
        runs = series(times, source=source)
        assert verdict(runs).outcomes and series_of(runs, POLICY).runs
