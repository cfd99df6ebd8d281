"""Large programs. benchmarks/large_inputs.py has the times; here, calls are counted."""

import cProfile
import pstats

import large_programs
import pytest
from tpuperf_gap import api
from tpuperf_gap.compare.matching import sharing


@pytest.fixture
def analyze(tmp_path):
    def call(program):
        (tmp_path / "module.txt").write_text(program.text())
        return api.analyze(tmp_path / "module.txt", program.steps)

    return call


@pytest.mark.parametrize("shape", [large_programs.fan_out, large_programs.nested_calls])
def test_no_function_is_called_for_each_pair(analyze, shape):
    def calls(count):
        with cProfile.Profile() as profile:
            assert analyze(shape(count)).unmatched_steps == []
        stats = pstats.Stats(profile).stats
        return {place: figures[1] for place, figures in stats.items() if "compare" in place[0]}

    small, large = calls(64), calls(256)  # both are whole models
    assert small and {p for p in small if large.get(p, 0) > 6 * small[p] + 64} == set()


def test_both_forms_of_a_program_agree(analyze, tmp_path):
    program = large_programs.identical_layers(8)
    (tmp_path / "m.hlo.pb").write_bytes(program.proto())
    assert api.analyze(tmp_path / "m.hlo.pb", program.steps).ops == analyze(program).ops


def test_a_residual_stream_is_matched_to_nearby_layers(analyze):
    steps = analyze(large_programs.identical_layers(4 * 70)).steps
    assert all(step.ops for step in steps) and len({step.group for step in steps[3::4]}) == 1
    assert set(steps[3].ops).isdisjoint(steps[-1].ops)


def test_too_many_pairs_are_shared_out_and_stay_one_group(analyze, monkeypatch):
    whole = analyze(large_programs.unfused(4))
    monkeypatch.setattr(sharing, "_MAX_PAIRS", 4 * 40 - 1)
    shared = analyze(large_programs.unfused(4))
    assert [len(step.ops) for step in whole.steps] == [40] * 4
    assert [len(step.ops) for step in shared.steps] == [11, 11, 11, 10]
    assert (shared.groups, shared.ledger) == (whole.groups, whole.ledger)


def test_a_kernel_with_too_many_loops_is_streamed():
    steps = [step | {"fusable_with_prev": True} for step in large_programs.fan_out(200).steps]
    (kernel,) = api.model(steps).tiling
    assert not kernel.structure_known
