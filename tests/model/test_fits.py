"""Whether steps fit in a device's memory."""

import pytest
from samples import ATTENTION_STEPS, FIXTURES, SHARED, matmul_steps, needs_shared, step, tensor
from tpuperf_gap import api

MIB = 1 << 20


def mib(name, count, **more):
    return tensor(name, count, MIB, dtype="int8") | more


def chain(**middle):
    return [
        step("first", "elementwise", [mib("x", 1)], mib("a", 10), flops_formula="1e9"),
        step("second", "elementwise", [mib("a", 10)], mib("b", 100), **middle),
        step("third", "reduce", [mib("b", 100)], mib("y", 2)),
    ]


def live_mib(steps):
    return [its.theory.memory_bytes / MIB for its in api.model(steps).steps]


def test_a_temporary_lives_from_its_maker_to_its_last_reader():
    assert live_mib(chain()) == [1 + 10, 1 + 10 + 100, 1 + 100 + 2]
    assert live_mib(chain(fusable_with_prev=True)) == [1 + 100, 1 + 100, 1 + 100 + 2]
    memory = api.model(chain()).memory
    assert (memory.peak_step, memory.needed_bytes) == ("second", 111 * MIB)
    parts = [(part.holds, part.size_bytes / MIB, part.largest) for part in memory.parts]
    assert parts == [("temporaries", 110, ["b", "a"]), ("inputs", 1, ["x"])]


def test_repetitions_have_their_own_inputs_and_share_their_temporaries():
    assert max(live_mib({"repeat": 5, "steps": chain()})) == 5 * 1 + 10 + 100
    shared, saved = chain(), chain()
    shared[0]["inputs"][0]["shared"] = True
    saved[2]["inputs"][0]["holds"] = "activations"
    assert max(live_mib({"repeat": 5, "steps": shared})) == 1 + 10 + 100
    assert max(live_mib({"repeat": 5, "steps": saved})) == 5 * 1 + 10 + 5 * 100


def test_an_update_in_place_and_a_part_that_is_read():
    cache = mib("cache", 64, touched=0.01)
    assert live_mib([step("append", "elementwise", [cache, mib("new", 1)], cache)]) == [65]


def test_a_replicated_array_counts_once_towards_the_chips():
    (product,) = matmul_steps(m=1 << 23, k=4096, n=4096)
    product["inputs"][0]["sharding"] = ["data"]
    result = api.model({"mesh": {"data": 2}, "steps": [product]}, device="v6e")
    rows_bytes, weight_bytes = 2 * (1 << 23) * 4096 * 2, 4096 * 4096 * 2
    assert result.theory.memory_bytes == rows_bytes // 2 + weight_bytes
    assert result.memory.total_bytes == rows_bytes + weight_bytes
    assert (result.theory.fits, result.memory.least_chips) == (False, 4)  # 137.5 GB, 34.4 each


def test_the_experts_that_no_token_touches_are_in_memory_too():
    steps = api.derive_steps("moe", variables={"TOKENS": 4, "EXPERTS": 2048}).document
    theory, expert_bytes = api.model(steps, device="v6e").theory, 2 * 4096 * 2048 * 2
    assert theory.memory_bytes == pytest.approx(2048 * expert_bytes, rel=0.01) and not theory.fits
    assert theory.min_hbm_bytes == pytest.approx(8 * expert_bytes + 4096 * 2048 * 2, rel=0.01)


def test_a_v7x_device_has_half_of_its_chips_memory():
    result = api.model([step("copy", "copy", [mib("x", 70_000)], mib("y", 70_000))], device="v7x")
    assert result.theory.fits is False
    assert (result.memory.least_chips, result.memory.least_devices) == (1, 2)


def test_unknown_memory_is_no_verdict(tmp_path, cli):
    device = tmp_path / "chip.toml"
    device.write_text("[per_chip]\nhbm_bytes_per_s = 1e12\nmxu_flops_per_s = { bf16 = 1e14 }\n")
    result = api.model(matmul_steps(), device=device)
    assert result.theory.fits is None and result.memory.least_chips is None
    assert "does not say how much" in cli("model", ATTENTION_STEPS, "--device", device)[1]


@pytest.mark.parametrize("note", [{"workload": "my kernel"}, {"workload": {"owner": "me"}}])
def test_a_users_own_notes_stay_notes(note):
    steps = matmul_steps()
    steps[0]["inputs"][0]["holds"] = "the queries"
    assert api.model(note | {"steps": steps}).theory == api.model(matmul_steps()).theory


def test_the_main_job_has_it_too():
    assert api.analyze(FIXTURES / "attention_slow", ATTENTION_STEPS).theory.fits is True


@needs_shared
def test_a_cache_of_137_gb(cli):
    path = SHARED / "faults" / "too-large" / "steps.json"
    assert api.model(path, device="v6e").theory.fits is False
    shown = " ".join(cli("model", path, "--device", "v6e")[1].split())
    # With the 2.1 GB of scores, it is just over four chips of 34.4 GB.
    assert "does not fit" in shown and "137.4 GB (K, V" in shown and "5 or more " in shown
