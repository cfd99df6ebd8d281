"""Dividing launches into steps where some are missing, extra or impossible."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import shared
from tpuperf_gap import api
from tpuperf_gap.ingest.exports.clock import set_clock
from tpuperf_gap.ingest.exports.executions import split_executions
from tpuperf_gap.ingest.exports.export import Export


def exported(names, **facts):
    """Each letter is a launch of 10 ns. A fact is a value for each of them."""
    export = Export("gpu")
    for at, name in enumerate(names):
        own = {"duration_ns": 10, "start_ns": 20 * at} | {k: v[at] for k, v in facts.items()}
        export.task(name).launch(**own)
    return export


def counted(export):
    set_clock(export)
    executions, _ = split_executions(list(export.tasks.values()), export.warnings)
    return ["".join(sorted(t.name for t, _ in each.members)) for each in executions if each.counted]


@settings(max_examples=100, derandomize=True)
@given(st.text("abc", min_size=1, max_size=6), st.integers(4, 7), st.integers(0, 99), st.data())
def test_one_missing_or_extra_launch_leaves_the_other_turns(rest, turns, place, data):
    turn = rest + "yz"
    names, at = turn * turns, place % (len(turn) * turns)
    flawed = data.draw(
        st.sampled_from([names[:at] + names[at + 1 :], f"{names[:at]}!{names[at:]}"])
    )
    export = exported(flawed)
    found = counted(export)
    assert set(found) == {"".join(sorted(turn))} and len(found) >= turns - 2
    assert len(export.warnings) == 1


def test_a_cut_turn_is_left_out_and_one_pass_over_layers_is_whole():
    assert counted(exported("abcd" * 3 + "a")) == ["abcd"] * 2
    assert counted(exported("e" + "ab" * 4 + "h")) == ["aaaabbbbeh"]
    assert counted(exported("mmmK", duration_ns=[1, 1, 1, 10])) == ["Kmmm"]


def test_a_pattern_with_no_flaw_gets_no_warning():
    for export in (exported("aaaa"), exported("aaabb" * 2, start_ns=[None] * 10)):
        assert counted(export) in (["a"] * 3, ["aaabb"]) and not export.warnings


def test_a_marked_step_that_is_cut_off_is_left_out():
    export = exported("abcabcab", step="11122233")
    assert counted(export) == ["abc"] and "step 3 of 3 is incomplete" in export.warnings[0]
    assert counted(exported("abcab", step="11122")) == ["abc"]


def test_a_first_step_that_compiles_gets_a_word():
    export = exported("ababab", step="112233", start_ns=[0, 900, 920, 940, 960, 980])
    assert counted(export) == ["ab"] * 2 and "compile" in export.warnings[0]


def test_each_replay_of_a_graph_is_a_step():
    assert counted(exported("a" * 9, launched_by="111222333")) == ["aaa"] * 2
    assert counted(exported("a" * 3, launched_by="111")) == ["aaa"]
    assert counted(exported("a" * 11, launched_by="11122233344")) == ["aaa"] * 2


def test_a_graph_for_each_layer_is_one_step():
    kernels, calls = "xy" + "ab" * 30, "00" + "".join(2 * chr(65 + at) for at in range(30))
    assert counted(exported(kernels, launched_by=calls)) == ["".join(sorted(kernels))]


@pytest.mark.parametrize(
    ("fact", "false"),
    [("duration_ns", -5), ("duration_ns", 2**63), ("duration_ns", 1e9), ("start_ns", -1e18)],
)
def test_an_impossible_launch_is_named_and_not_believed(fact, false):
    values = [10 if fact == "duration_ns" else 20 * at for at in range(10)]
    values[5] = false
    export = exported("ab" * 5, **{fact: values})
    assert counted(export) == ["ab"] * 3
    assert export.warnings[0].endswith("cannot be true, and are left out: b")


@pytest.mark.parametrize("path", shared("faults/missing-row/[lo]*.csv"))
def test_a_missing_or_an_extra_row(path):
    analysis = api.analyze(path)
    assert analysis.time_ns == 116e3 and any("left out" in each for each in analysis.warnings)
