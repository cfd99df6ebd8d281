"""Every rule of every platform has a case that fires it, and a twin that does not."""

import json
from functools import cache

import pytest
from export_samples import (
    as_csv,
    ascend_blocks,
    buda,
    msprof,
    ncu,
    nsys,
    pipegen,
    save,
    tt_metal,
    vtune,
    xcode,
    xctrace,
)
from samples import matmul_steps, step, tensor
from tpuperf_gap import api
from tpuperf_gap.basics.expressions import parse_expression
from tpuperf_gap.compare import analyze, load_rules
from tpuperf_gap.compare.causes.metering import evaluate
from tpuperf_gap.compare.platform_tables import every_metric, every_rule
from tpuperf_gap.ingest import read_profile
from tpuperf_gap.model import parse_steps
from tpuperf_gap.store import Store
from tpuperf_gap.texts import in_language

COPY = "[CUDA memcpy Host-to-Device]"
CHAIN = {"a": ["act"], "b": ["a"], "c": ["b"]}
FORK = {"a": ["act"], "b": ["a"], "c": ["a", "b"]}
# On an H100, the matmul needs 138.9 µs, and each of the others moves 2 × 134 MB in 80.1 µs.
X, Y, Z = (tensor(name, 8192, 8192) for name in "XYZ")
SCALE = [step("scale", "elementwise", [X], Y)]
TWO_STEPS = [*SCALE, step("shift", "elementwise", [Y], Z)]
SLOW = {"sm": 40, "dram": 25}


def back_to_back(*durations_us, gap_us=0):
    starts = (sum(durations_us[:at]) + at * gap_us for at in range(len(durations_us)))
    return xctrace(*(("app", start, us) for start, us in zip(starts, durations_us, strict=True)))


def beside_another(other_us):
    turns = [(("app", at, 500), ("WindowServer", at + 500, other_us)) for at in (0, 1000, 2000)]
    return xctrace(*(interval for turn in turns for interval in turn))


def tilizer(kind):
    events = {f"push-input-{kind}-tilize_pid_1_th_2": {"diff": [5]}}
    return buda(CHAIN, {}) | {"perf_results/host/proc_1.json": json.dumps(events)}


# The faulty export, its twin, and the steps if any.
CASES = {
    "unfused-kernels": (
        nsys(("scale", 0, 90), ("shift", 90, 90)),
        nsys(("fused", 0, 90)),
        TWO_STEPS,
    ),
    "exposed-collectives": (
        nsys(("work", 0, 100), ("ncclDevKernel_AllReduce", 100, 50)),
        nsys(("work", 0, 100), ("ncclDevKernel_AllReduce", 20, 50)),
    ),
    "far-from-ideal": (nsys(("gemm", 0, 1000)), nsys(("gemm", 0, 170)), matmul_steps()),
    "bandwidth-saturated": (ncu(dram=85, dram_mb=2850), ncu(dram=79, dram_mb=2650), SCALE),
    "poor-cache-locality": (ncu(**SLOW, hits=30), ncu(**SLOW, hits=51)),
    "idle-units": (vtune("EU", active=65), vtune("EU", active=71)),
    "instruction-mix": (ncu(**SLOW), ncu(sm=61)),
    "low-occupancy": (ncu(**SLOW, occupancy=40), ncu(**SLOW, occupancy=76)),
    "under-bandwidth": (ncu(sm=10, dram=50), ncu(sm=10, dram=72)),
    "gpu-idle": (nsys(("a", 0, 40), ("b", 60, 40)), nsys(("a", 0, 45), ("b", 55, 45))),
    "host-transfers": (nsys((COPY, 0, 50), ("a", 50, 100)), nsys((COPY, 60, 50), ("a", 50, 100))),
    "local-memory": (ncu(sm=20, memory=60, dram=10, local=3000), ncu(sm=20, memory=60)),
    "busy-with-other-work": (ncu(sm=97), ncu(sm=97, time_us=180), matmul_steps()),
    "divergence": (ncu(lanes=12), ncu(lanes=30)),
    "bank-conflicts": (ncu(conflicts=900), ncu(conflicts=50)),
    "uncoalesced": (ncu(sm=20, dram=50, sectors=4000), ncu(sm=20, dram=50, sectors=1100)),
    "reloaded-operands": (ncu(l1=95, l1_hits=87, dram=5, wavefronts=0), ncu(l1=95, dram=5)),
    "promoted-to-double": (ncu(fp64=12, xu=90, dram=5), ncu(xu=90, dram=5)),
    "contended-atomics": (ncu(sm=2, dram=17, atomics=95), ncu(sm=5, dram=86, atomics=5)),
    "double-precision": (ncu(fp64=75), ncu(fp64=5)),
    # 32 × 2048 × 2048 moves 8.65 MB, which takes 30 µs at 288 GB/s.
    "dram-bound-op": (tt_metal(m=32, memory="DRAM", us=40), tt_metal(m=32, memory="DRAM", us=60)),
    "flop-bound-op": (tt_metal(us=170), tt_metal()),
    "under-both-roofs": (tt_metal(us=500), tt_metal(us=170)),
    "few-cores": (tt_metal(name="Softmax", cores=4), tt_metal(name="Softmax")),
    "op-to-op-gaps": (
        tt_metal({}, {"name": "Add", "gap_us": 300}),
        tt_metal({}, {"name": "Add", "gap_us": 6}),
    ),
    "host-fallback": (tt_metal({}, {"name": "argmax (torch)"}), tt_metal({}, {"name": "ArgMax"})),
    "layout-ops": (tt_metal({}, {"name": "Permute"}), tt_metal({}, {"name": "Add"})),
    # The device does 64 inputs in 80 ms: 800 a second.
    "host-stalls": (buda(CHAIN, {}, host_rate=400), buda(CHAIN, {}, host_rate=780)),
    "epoch-binary-wait": (buda(CHAIN, {}, binary_wait=9_000_000), buda(CHAIN, {}, binary_wait=900)),
    "software-tilizer": (tilizer("sw"), tilizer("hw")),
    "queue-outside-mmio": (buda(CHAIN, {}, queue={"dram": [[0, 0x2000_0000]]}), buda(CHAIN, {})),
    "shallow-queue": (buda(CHAIN, {}, queue={"entries": 64}), buda(CHAIN, {})),
    "no-waits": (buda(CHAIN, None), buda(CHAIN, {})),
    "no-graph": (buda(CHAIN, {}) | {"netlist.yaml": ""}, buda(CHAIN, {})),
    "slow-pipe": (buda(CHAIN, {"a": "blocked", "b": "starved", "c": "starved"}), buda(CHAIN, {})),
    "fork-join-buffering": tuple(
        buda(ops, {"a": "blocked", "b": "starved", "c": "starved"}) for ops in (FORK, CHAIN)
    ),
    "math-bound-op": (buda(CHAIN, {"b": "starved", "c": "starved"}), buda(CHAIN, {})),
    "slow-link": (buda(CHAIN, dict.fromkeys("abc", "starved")), buda(CHAIN, {"b": "starved"})),
    "small-transfers": (buda(CHAIN, {}) | pipegen(4), buda(CHAIN, {}) | pipegen(8)),
    "one-channel": tuple(buda(CHAIN, {}, queue={"dram": [[channel, 0]] * 4}) for channel in (1, 2)),
    "feed-limited": (msprof(mte2=0.99, mac=0.55), msprof(mte2=0.952)),
    "transform-dominated": (msprof(mte1=0.9, mte2=0.5, mac=0.45), msprof()),
    "starving-cube": (msprof(mte2=0.8, mac=0.2), msprof(mte2=0.72, mac=0.55)),
    "no-overlap": (msprof(mte2=0.35, mte1=0.2, mac=0.42), msprof(mte2=0.6, mte1=0.5, mac=0.6)),
    "long-tail": (ascend_blocks(100, 101, 99, 190), ascend_blocks(100, 101, 99, 104)),
    "scalar-bound": (msprof(scalar=0.9, mac=0.2, mte1=0.1, mte2=0.3), msprof(scalar=0.6)),
    "short-tasks": tuple(msprof(*[{"us": us, "mac": 0.5}] * 20) for us in (3, 30)),
    "one-tiling": (msprof({}, {"m": 8, "mac": 0.45}), msprof({}, {"m": 8, "mac": 0.8})),
    "format-conversions": (msprof({}, {"name": "TransData"}), msprof({}, {"name": "Add"})),
    "npu-idle": (
        msprof({}, {"name": "Add", "gap_us": 900}),
        msprof({}, {"name": "Add", "gap_us": 90}),
    ),
    "few-threads": (xcode(occupancy=25), xcode(occupancy=26)),
    "memory-limiter": (xcode(cache=85), xcode(cache=85, alu=90)),
    "memory-bound-chain": (
        xcode({"cache": 85}, {"cache": 80}),
        xcode({"cache": 85}, {}, {"cache": 80}),
    ),
    "threadgroup-limiter": (xcode(threadgroup=80), xcode(threadgroup=40)),
    "alu-limiter": (xcode(alu=90), xcode()),
    "control-flow-limiter": (xcode(control=70), xcode()),
    "device-atomics": (xcode(atomics=8e6), xcode(atomics=2e5)),
    "apple-spills": (xcode(spilled=64), xcode()),
    "dispatch-bubbles": (back_to_back(*[500] * 5, gap_us=900), back_to_back(*[500] * 5, gap_us=9)),
    "shared-gpu": (beside_another(499), beside_another(100)),
    "small-kernels": (back_to_back(*[12] * 20), back_to_back(*[120] * 20)),
    "context-switches": tuple(
        xctrace(("app", 0, 900), ("WindowServer", 900 + gap, 50), ("app", 950 + 2 * gap, 900))
        for gap in (200, 5)
    ),
    "thermal-throttling": (back_to_back(*range(500, 800, 10)), back_to_back(*[500, 790] * 15)),
}


# What each rule's fix gains on its case above, in µs. A kernel takes 1,000 µs unless it is said.
GAINS_US = {
    "unfused-kernels": 2 * 2 * 8192**2 / 3350e3,  # one more write and read, at 3,350 GB/s
    "exposed-collectives": 50,
    "low-occupancy": 1000 * (1 - 40 / 75),
    "idle-units": 50_000 * (1 - 65 / 80),
    "instruction-mix": 1000 * (1 - 40 / 60),
    "under-bandwidth": 1000 * (1 - 50 / 70),
    "poor-cache-locality": 250 * (1 - 50 / 70),  # misses fall from 70 % to 50 %
    "gpu-idle": 20,
    "host-transfers": 50,
    "busy-with-other-work": 1000 - 138.9 / 0.6,
    "divergence": 750 * (1 - 12 / 32),
    "bank-conflicts": 1000 * 0.9 * 60 / 85,
    "uncoalesced": 1000 * (1 - 50 / 85),  # until memory is the roof
    "local-memory": 1000 * (3000 / 4000) * 60 / 85,
    "reloaded-operands": 1000 * (1 - 13 / 85),  # the loads that missed remain
    "promoted-to-double": 1000 * (1 - (10 + 12 / 2) / 85),
    "double-precision": 1000 * (1 - (10 + 75 / 2) / 85),
    "contended-atomics": 1000 * (1 - 17 / 85),
    "under-both-roofs": 500 - 130.5 / 0.65,  # at the peak it takes half of 261 µs
    "few-cores": (261 - 20) * (1 - 4 / 64),
    "op-to-op-gaps": 300 - 2 * 6,
    "layout-ops": 261,
    "host-stalls": 64 / 400 * 1e6 - 80_000,
    "epoch-binary-wait": 2 * 9000,
    "feed-limited": 1000 * (1 - 55 / 85),
    "transform-dominated": 900 - 450,
    "starving-cube": 800 - 200,
    "no-overlap": 350 + 200 + 420 - 420,
    "long-tail": 190 - (100 + 101 + 99 + 190) / 4,
    "scalar-bound": 900 - 300,
    "short-tasks": 3 / 2,
    "one-tiling": 1000 * (1 - 45 / 87),
    "format-conversions": 1000,
    "npu-idle": 900,
    "dispatch-bubbles": 900,
    "shared-gpu": 499,
    "small-kernels": 12 / 2,
}
_PRICED_ELSEWHERE = {"bandwidth-saturated", "few-threads"}

shared_store = cache(Store)  # making one takes longer than an analysis


def analyzed(folder, files, steps=None, /, **options):
    read_profile(save(folder, files)).write(shared_store(), str(folder))
    steps, rules = steps and parse_steps(steps), load_rules(**options)
    analysis = analyze(shared_store(), str(folder), steps, rules=rules)
    if analysis.time_ns:
        assert sum(line.time_ns or 0 for line in analysis.ledger) == pytest.approx(analysis.time_ns)
    return analysis


def finding(analysis, rule):
    (found,) = (found for found in analysis.findings if found.rule == rule)
    return found


def test_every_rule_has_a_case():
    assert set(CASES) == {rule.id for rule in every_rule().values() if rule.scope != "setting"}


@pytest.mark.parametrize("rule", CASES)
def test_a_rule(tmp_path, rule):
    faulty, twin, *steps = CASES[rule]
    found = finding(analyzed(tmp_path / "faulty", faulty, *steps), rule)
    assert found.fix and found.evidence and "–" not in found.summary + found.fix
    if rule in GAINS_US:
        assert found.recoverable_ns == pytest.approx(1000 * GAINS_US[rule], rel=2e-3)
    assert (found.severity == "note") == (every_rule()[rule].severity == "note")
    assert rule not in [found.rule for found in analyzed(tmp_path / "twin", twin, *steps).findings]


def test_every_cost_formula_is_checked():
    priced = {rule.id for rule in every_rule().values() if rule.cost}
    assert priced == GAINS_US.keys() | _PRICED_ELSEWHERE


def test_few_threads_are_priced_in_a_timed_encoder():
    rule = every_rule()["few-threads"]
    assert evaluate(rule.cost, {"occupancy_pct": 20, **rule.thresholds}) == pytest.approx(0.6)


def test_a_small_grid_is_one_cause_and_not_three(tmp_path):
    export = ncu(sm=1, dram=17, occupancy=12, active=24, waves=0.03)
    (alarm,) = analyzed(tmp_path, export).alarms
    assert alarm.rule == "low-occupancy"
    assert alarm.recoverable_ns == pytest.approx(1e6 * (1 - 17 / 85))


@pytest.mark.parametrize(
    "changes",
    [
        {"sm": 65, "dram": 20},
        {"sm": 5, "dram": 5, "name": "ncclDevKernel_AllReduce_Sum_f32_RING_LL"},
        {"sm": 5, "dram": 5, "name": "void vllm::cross_device_reduce_1stage<half, 2>(RankData*)"},
        {"sm": 5, "dram": 5, "name": "multimem_all_reduce_kernel<c10::BFloat16, 16>"},
    ],
)
def test_low_occupancy_that_limits_nothing_is_no_finding(tmp_path, changes):
    findings = analyzed(tmp_path, ncu(occupancy=10, **changes)).findings
    assert "low-occupancy" not in [found.rule for found in findings]


def test_a_spill_size_is_a_finding_with_no_price(tmp_path):
    assert finding(analyzed(tmp_path, vtune(spill=256)), "local-memory").recoverable_ns is None


def test_no_rule_has_the_id_of_a_tpus():
    assert every_rule().keys().isdisjoint(load_rules())


def test_formulas_name_only_known_metrics():
    for rule in every_rule().values():
        formulas = [rule.when, rule.cost or "1", rule.harmless_when, *rule.fixes.values()]
        names = {name for formula in formulas for name in parse_expression(formula).names}
        assert {*names, *rule.evidence} - every_metric() - {*rule.thresholds} == set(), rule.id


@pytest.mark.parametrize(
    "healthy", [ncu(), vtune(), tt_metal(us=170), msprof(), xcode(), buda(CHAIN, {})]
)
def test_a_healthy_kernel_gets_no_alarm(tmp_path, healthy):
    assert analyzed(tmp_path, healthy).alarms == []


@pytest.mark.parametrize(
    ("export", "cause", "severity"),
    [
        (ncu(dram=85), "memory_bandwidth_saturated", "note"),
        (ncu(**SLOW, hits=49), "poor_cache_locality", "medium"),
        (vtune(active=69), "low_eu_utilization", "high"),
        (ncu(sm=59), "suboptimal_instruction_mix", "medium"),
        (ncu(**SLOW, occupancy=74), "suboptimal_occupancy", "medium"),
        (ncu(sm=10, dram=69), "memory_bandwidth", "low"),
    ],
)
def test_the_gpu_types_and_severities(tmp_path, export, cause, severity):
    assert (cause, severity) in [(f.cause, f.severity) for f in analyzed(tmp_path, export).findings]


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({"waves": 0.2}, "grid is too small"),
        ({"theoretical": 25, "by_registers": 2}, "Registers limit it"),
        ({"theoretical": 25, "by_shared": 2}, "Shared memory limits it"),
        ({"theoretical": 25, "by_warps": 2}, "group size limits it"),
        ({}, "end unevenly"),
    ],
)
def test_occupancy_by_its_limiter(tmp_path, changes, advice):
    assert (
        advice
        in finding(analyzed(tmp_path, ncu(**SLOW, occupancy=20, **changes)), "low-occupancy").fix
    )


def test_a_saturated_kernel_at_its_ideal_has_no_fault(tmp_path):
    saturated = {"sm": 20, "dram": 89, "occupancy": 20, "hits": 5}
    assert analyzed(tmp_path / "a", ncu(**saturated, time_us=90, dram_mb=268), SCALE).findings == []
    wasteful = analyzed(tmp_path / "b", ncu(**saturated, time_us=360, dram_mb=1074), SCALE)
    (alarm,) = wasteful.alarms
    assert alarm.cause == "memory_bandwidth_saturated" and "4 times" in alarm.fix
    # A good kernel reaches 85 to 90 % of the bandwidth.
    assert 0.85 < 4 * 8192**2 / 3350 / (360e3 - alarm.cost_ns) < 0.9


def test_buda_fork_and_join(tmp_path):
    ops = {
        "_fused_op_3": ["act"],
        "matmul_41": ["_fused_op_3"],
        "matmul_47": ["matmul_41"],
        "add_51": ["matmul_47", "_fused_op_3"],
    }
    waits = dict.fromkeys(ops, "starved") | {"_fused_op_3": "blocked"}
    (alarm,) = analyzed(tmp_path, buda(ops, waits)).alarms
    assert alarm.ops[0] == "_fused_op_3" and alarm.summary.startswith("Case 1b, in fwd_1")
    assert alarm.fix.startswith("Put a DRAM queue between _fused_op_3 and add_51")
    assert alarm.cost_ns == pytest.approx(0.6 * 64e6)  # every op waits for 60 % of the epoch


def test_buda_math_bound_matmul(tmp_path):
    matmul = {"type": "matmul", "inputs": ["_fused_op_3"], "attributes": {"m_k": 32, "u_kt": 1}}
    matmul |= {"grid_size": [2, 4], "mblock": [6, 4], "ublock": [1, 8]}
    ops = {"_fused_op_3": ["act"], "matmul_41": matmul, "add_51": ["matmul_41", "_fused_op_3"]}
    (alarm,) = analyzed(tmp_path, buda(ops, {"_fused_op_3": "blocked", "add_51": "starved"})).alarms
    assert alarm.ops[0] == "matmul_41" and alarm.summary.startswith("Case 2, in fwd_1")
    assert "Try grid 4×4, mblock 3×4, m_k 2, u_kt 16." in alarm.fix


@pytest.mark.parametrize(
    ("ops", "waits", "rate_gb_s", "op", "case", "advice"),
    [
        (CHAIN, "blocked blocked starved", 1, "b", "1a", "scatter_gather_num_tiles is at least 8"),
        (CHAIN, "never starved starved", 1, "a", "3", "larger grid"),
        (CHAIN, "blocked blocked blocked", 1, "c", "4", "Reblock for larger transfers"),
        (CHAIN, "starved starved starved", 11, "a", "5", "Spread the buffers over more channels"),
        # At a fork the back-pressured consumer is followed, and at a join the starved producer.
        (
            {"a": ["act"], "b": ["a"], "c": ["a"], "d": ["c"]},
            "blocked starved blocked never",
            1,
            "d",
            "2",
            "grid",
        ),
        (
            {"a": ["act"], "b": ["act"], "c": ["b"], "d": ["a", "c"]},
            "blocked never starved starved",
            1,
            "b",
            "3",
            "grid",
        ),
    ],
)
def test_the_walk(tmp_path, ops, waits, rate_gb_s, op, case, advice):
    files = buda(ops, dict(zip(ops, waits.split(), strict=True)), rate_gb_s=rate_gb_s)
    (alarm,) = analyzed(tmp_path, files).alarms
    assert (alarm.ops[0], alarm.summary.partition(",")[0]) == (op, f"Case {case}")
    assert advice in alarm.fix


def test_the_slowest_epoch_is_named_with_the_flags_to_rerun_it(tmp_path):
    fix = finding(analyzed(tmp_path, buda(CHAIN, None)), "no-waits").fix
    assert "--dump-perf-events-intermediate --perf-level 1 --perf-target-graphs fwd_1" in fix


def test_findings_in_chinese(tmp_path):
    with in_language("zh"):
        assert (
            "占用率"
            in finding(analyzed(tmp_path, ncu(**SLOW, occupancy=40)), "low-occupancy").summary
        )


def test_the_users_thresholds_and_rules(tmp_path):
    rules = tmp_path / "rules.toml"
    rules.write_text(
        '[[rule]]\nid = "mine"\nscope = "kernel"\nwhen = "dram_pct > 50"\nseverity = "low"\n'
    )
    thresholds = {"bandwidth-saturated.saturated_pct": 90}
    analysis = analyzed(tmp_path / "run", ncu(dram=85), files=[rules], thresholds=thresholds)
    assert [(found.rule, found.ops) for found in analysis.findings] == [("mine", ["work"])]
    rules.write_text('[[rule]]\nid = "mine"\nscope = "kernel"\nwhen = "dram_pcts > 50"\n')
    with pytest.raises(api.InputError, match="did you mean dram_pct"):
        api.analyze(tmp_path / "run", rule_files=[rules])


def test_another_process_is_no_dispatch_bubble(tmp_path):
    (alarm,) = analyzed(tmp_path, beside_another(499)).alarms
    assert (alarm.rule, alarm.recoverable_ns) == ("shared-gpu", 499e3)


def test_a_blit_on_the_compute_channel_is_a_copy(tmp_path):
    export = xctrace(("app", 0, 50)).replace(">frame<", ">event-label<")
    export = export.replace("<sentinel/>", '<label fmt="Command Buffer 0:Blit Command 0"/>')
    assert [kernel.kind for kernel in analyzed(tmp_path, export).kernels] == ["transfer"]


@pytest.mark.parametrize("form", ["json", "csv"])
def test_buda_fork_and_join_in_the_plainest_files(tmp_path, form):
    netlist = """graphs:
      fwd:
        fork: {type: fused_op, inputs: [act]}
        long: {type: matmul, inputs: [fork, w]}
        join: {type: add, inputs: [long, fork]}
    """
    keys = (
        "first-unpack-to-last-pack",
        "total-unpack-wait-for-tile-after-first-unpack",
        "total-wait-for-free-tile-after-first-unpack",
    )
    ops = {"fork": (900, "N/A", 600), "long": (900, 500, "N/A"), "join": (900, 700, 0)}
    waits = {
        "json": json.dumps({op: dict(zip(keys, row, strict=True)) for op, row in ops.items()}),
        "csv": as_csv([["Op Name", *keys], *([op, *row] for op, row in ops.items())], ";"),
    }
    (alarm,) = analyzed(tmp_path, {"netlist.yaml": netlist, "waits": waits[form]}).alarms
    assert alarm.rule == "fork-join-buffering" and "queue between fork and join" in alarm.fix


def test_a_constant_is_not_an_input_that_the_host_feeds(tmp_path):
    constant = buda(CHAIN, {}, queue={"entries": 1, "dram": [[3, 0]]})
    assert analyzed(tmp_path, constant).findings == []


def test_busy_matrix_engines_are_not_idle_units(tmp_path):
    export = vtune(active=45, stalled=53).replace("GPU L3:Miss Ratio", "XVE Pipelines:XMX active")
    assert analyzed(tmp_path, export.replace("\t10\t300", "\t88\t300")).alarms == []


def test_stalls_on_an_unknown_chip_may_be_its_bandwidth(tmp_path):
    fix = finding(analyzed(tmp_path, vtune(active=20, stalled=78, read=420)), "idle-units").fix
    assert "420" in fix and "--device" in fix


def test_a_task_in_two_tables_of_a_summary_has_its_own_figures(tmp_path):
    summary = """Elapsed Time: 2.5s

Computing Task  Total Time
--------------  ----------
stencil             2.000s

Computing Task  Total Time  Occupancy(%)
--------------  ----------  ------------
stencil             2.000s         24.0%
"""
    (kernel,) = analyzed(tmp_path, summary).kernels
    assert (kernel.time_ns, kernel.metrics["occupancy_pct"]) == (2e9, 24)


def test_a_geforce_matmul_at_its_tensor_peak(tmp_path):
    """The figures of a public Triton matmul on an RTX 4060."""
    export = ncu(sm=47.38, dram=11.79, occupancy=32.26, path=95.73)
    assert analyzed(tmp_path, export).alarms == []


def test_a_boosted_clock_is_at_the_ideal(tmp_path):
    analysis = analyzed(tmp_path, ncu(time_us=135), matmul_steps())  # the rated peak gives 138.9
    assert (analysis.ideal_ns, analysis.findings, analysis.steps_fit) == (135e3, [], True)


def test_xcodes_tabs_are_read_together(tmp_path):
    start = "Name\tExecution Cost\t{}\n1 Compute Encoder\t100%\t{}\n".format
    tabs = {
        "kernel.txt": start("Kernel Occupancy\tKernel Invocations", "40%\t0"),
        "limiters.txt": start("Control Flow Limiter", "7%"),
        "memory.txt": start("Device Memory Bandwidth", "2 GiB/s"),
    }
    (kernel,) = analyzed(tmp_path, tabs).kernels
    names = ("occupancy_pct", "top_limiter_pct", "dram_bytes_per_s", "invocations")
    assert [*map(kernel.metrics.get, names)] == [40, 7, 2**31, None]
