"""Each cause on a small program whose cost can be worked out by hand, and its healthy twin."""

import json

import pytest
from samples import (
    ATTENTION_STEPS,
    CYCLES_PER_NS,
    FIXTURES,
    HBM_BYTES_PER_NS,
    PEAK_FLOPS_PER_NS,
    array,
    cycles,
    hlo,
    ledger_of,
    matmul_steps,
    step,
    tensor,
)
from tpuperf_gap import api
from xplane_builder import Capture

N = 4096
SQUARE, SQUARE_BYTES = array(N, N), 2 * N * N
PASS_NS, MATMUL_NS = SQUARE_BYTES / HBM_BYTES_PER_NS, 2 * N**3 / PEAK_FLOPS_PER_NS
DOT = "dim_labels=bf_io->bf"
TWO_INPUTS = f"%a = {SQUARE} parameter(0)\n%b = {SQUARE} parameter(1)\n"
X, Y, Z = (tensor(name, N, N) for name in "XYZ")
TWO_STEPS = [
    step("first", "elementwise", [X], Y),
    step("second", "elementwise", [Y], Z, fusable_with_prev=True),
]


AT_ITS_PEAKS = """base = "v7x"
[attainable]
memory = { launch_ns = 0, ramp_ns = 0, efficiency = 1 }
matmul = { efficiency = { bf16 = 1 }, overlap = 100, fill_ns = 0 }
"""


@pytest.fixture
def analyze(tmp_path):
    """On a v7x whose kernels reach its peaks, so that an op with no estimate takes its roofline."""
    (tmp_path / "profile").mkdir()
    (tmp_path / "device.toml").write_text(AT_ITS_PEAKS)

    def call(text, steps=None, **options):
        (tmp_path / "profile/module.txt").write_text(text)
        return api.analyze(tmp_path / "profile", steps, device=tmp_path / "device.toml", **options)

    return call


def alarms(analysis):
    return {finding.rule: pytest.approx(finding.recoverable_ns) for finding in analysis.alarms}


def two_ops(space):
    return hlo(
        f"%x = {SQUARE} parameter(0)\n%y = {array(N, N, space=space)} negate(%x)\n"
        f"ROOT %z = {SQUARE} abs(%y)"
    )


@pytest.mark.parametrize("steps", [TWO_STEPS, None])
def test_missing_fusion_but_not_through_vmem(analyze, steps):
    assert alarms(analyze(two_ops(space=0), steps)) == {"round-trip": 2 * PASS_NS}
    assert alarms(analyze(two_ops(space=1), steps)) == {}


def test_a_finding_names_the_tensor_the_op_and_the_line():
    (finding,) = api.analyze(FIXTURES / "attention_slow", ATTENTION_STEPS).alarms
    assert (finding.cause, finding.tensors) == ("missing-fusion", ["scores f32[4096,4096]"])
    assert finding.source_line.startswith("attention.py:")
    assert {e.label: (e.value, e.source) for e in finding.evidence} == {
        "moved": (4_194_304 + 3 * 4 * N * N, "compiler"),  # written once, read twice
        "needed": (4_194_304, "model"),
    }
    assert api.analyze(FIXTURES / "attention_fused", ATTENTION_STEPS).alarms == []


def test_redundant_loads_with_blocks_that_fix_them():
    (finding,) = api.analyze(FIXTURES / "small_blocks", matmul_steps(8192, N, 8192)).alarms
    moved_bytes = 2 * (8192 * N * (1 + 64) + 8192 * 8192)
    compute_ns = 2 * 8192 * N * 8192 / PEAK_FLOPS_PER_NS
    assert finding.recoverable_ns == pytest.approx(moved_bytes / HBM_BYTES_PER_NS - compute_ns)
    assert "2048×4096 for a" in finding.fix and "4× instead of 64×" in finding.fix  # 8192 / 2048


def test_a_copy_unless_a_step_asks_for_it(analyze):
    flipped = array(N, N, order="0,1")
    text = hlo(
        f"%x = {SQUARE} parameter(0)\n%y = {flipped} copy(%x), {cycles(110_000)}\n"
        f"ROOT %z = {flipped} abs(%y)"
    )
    assert alarms(analyze(text, TWO_STEPS[1:])) == {"extra-copy": 110_000 / CYCLES_PER_NS}
    asked = [step("first", "transpose", [X], Y), TWO_STEPS[1]]
    assert "extra-copy" not in alarms(analyze(text, asked))


def test_padding(analyze):
    def text(order):
        rows = array(1 << 20, 8, dtype="f32", order=order)
        return hlo(f"%x = {rows} parameter(0)\nROOT %y = {rows} abs(%x)")

    wasted_bytes = 2 * (1 << 20) * (128 - 8) * 4
    assert alarms(analyze(text("1,0"))) == {"padded-layout": wasted_bytes / HBM_BYTES_PER_NS}
    assert alarms(analyze(text("0,1"))) == {}


def test_precision_only_where_the_steps_ask_for_less(analyze):
    text = hlo(
        f"{TWO_INPUTS}ROOT %c = {SQUARE} convolution(%a, %b), {DOT},"
        " operand_precision={highest,highest}"
    ).replace("bf16", "f32")
    assert alarms(analyze(text, matmul_steps())) == {"slow-mxu-dtype": 5 * MATMUL_NS}
    assert alarms(analyze(text, matmul_steps(dtype="f32"))) == {}
    assert analyze(text, matmul_steps(dtype="f32", precision="highest")).findings == []


def test_a_repeated_matmul_but_not_a_different_one(analyze):
    def text(operands):
        return hlo(
            f"{TWO_INPUTS}%c = {SQUARE} convolution(%a, %b), {DOT}\n"
            f"%d = {SQUARE} convolution({operands}), {DOT}\n"
            f"ROOT %t = ({SQUARE}, {SQUARE}) tuple(%c, %d)"
        )

    assert alarms(analyze(text("%a, %b"))) == {"repeated-op": MATMUL_NS}
    assert alarms(analyze(text("%b, %a"))) == {}


def test_a_narrow_contraction_is_a_fault_only_if_the_math_is_wider(analyze):
    half_a, half_b = array(N, 128, space=1), array(128, N, space=1)
    pieces = "".join(
        f"%a{i} = {half_a} slice(%a), slice={{[0:{N}], [{128 * i}:{128 * i + 128}]}}\n"
        f"%b{i} = {half_b} slice(%b), slice={{[{128 * i}:{128 * i + 128}], [0:{N}]}}\n"
        f"%c{i} = {array(N, N, space=1)} convolution(%a{i}, %b{i}), {DOT}\n"
        for i in range(4)
    )
    inputs = f"%a = {array(N, 512)} parameter(0)\n%b = {array(512, N)} parameter(1)\n"
    text = hlo(f"{inputs}{pieces}ROOT %c = {SQUARE} add(%c0, %c1)")
    useful_ns = 2 * N * N * 512 / PEAK_FLOPS_PER_NS
    assert alarms(analyze(text, matmul_steps(k=512))) == {"part-empty-mxu": useful_ns}
    assert alarms(analyze(text)) == {}


def test_a_collective_counts_only_where_it_is_not_hidden(analyze):
    def text(between):
        return hlo(
            f"{TWO_INPUTS}%s = {SQUARE} all-reduce-start(%a), replica_groups={{{{0,1}}}}\n"
            f"{between}\nROOT %d = {SQUARE} all-reduce-done(%s)",
            header=", num_partitions=2",
        )

    ring_ns = 2 * (2 - 1) / 2 * SQUARE_BYTES / 200
    matmul = f"%c = {SQUARE} convolution(%a, %b), {DOT}"
    assert alarms(analyze(text(matmul))) == {"exposed-collective": ring_ns - MATMUL_NS}
    assert alarms(analyze(text(f"{matmul}, {cycles(400_000)}"))) == {}


def test_vector_bound(analyze):
    text = hlo(f"%x = {SQUARE} parameter(0)\nROOT %y = {SQUARE} sine(%x)")
    sine_ns = 97 * N * N / (8 * 128 * 4 * CYCLES_PER_NS)
    assert alarms(analyze(text, TWO_STEPS[:1])) == {"excess-vector-work": sine_ns - 2 * PASS_NS}
    counted = [TWO_STEPS[0] | {"flops_formula": f"90 * {N * N}"}]
    assert alarms(analyze(text, counted)) == {}


def test_a_loop_counts_its_body_once_for_each_trip():
    compiled = api.analyze(FIXTURES / "scanned_layers").compiled
    assert compiled.mxu_flops == 24 * 2 * 2048 * 1024 * 1024


@pytest.mark.parametrize(("period_us", "expected"), [(15_000, {"idle-device": 5e6}), (10_020, {})])
def test_an_idle_device(tmp_path, period_us, expected):
    capture = Capture()
    tpu = capture.tpu()
    for number in range(6):
        tpu.execution("jit_f", number * period_us, [("a", 10_000)])
    analysis = api.analyze(capture.save(tmp_path / "h.xplane.pb"))
    assert (analysis.measured.period_ns, alarms(analysis)) == (period_us * 1e3, expected)


def counters(write_json, steps, time_us, traffic=None, mxu=None, spills=None):
    figures = {"hbm_bandwidth_bytes": traffic, "mxu_utilization_pct": mxu}
    metadata = {"hw_utilization": figures, "profile": {"vector_spills": spills}}
    result = {"total_time_us": time_us, "metadata": metadata}
    return api.analyze(write_json("eval_result.json", result), steps)


def test_the_measured_against_theory_table(write_json):
    def causes(*arguments, **figures):
        return [finding.cause for finding in counters(write_json, *arguments, **figures).alarms]

    assert causes(matmul_steps(), 130, traffic=3 * SQUARE_BYTES, mxu=92, spills=984) == []
    assert causes(TWO_STEPS, 40, traffic=4 * SQUARE_BYTES) == ["missing-fusion"]
    assert causes(matmul_steps(), 320, traffic=33 * SQUARE_BYTES, mxu=37) == ["redundant-loads"]
    assert causes(matmul_steps(), 400, mxu=30) == ["mxu-underutilization"]
    assert causes(matmul_steps(), 1000) == ["headroom"]
    spilling = counters(write_json, matmul_steps(), 300, spills=440_000)
    assert ledger_of(spilling)["register-spills"] == pytest.approx(440_000 / 2 / CYCLES_PER_NS)


def row_sums(third_operand):
    """Three passes over x. The last may need the result of the first."""
    rows = array(N, dtype="f32", space=1)
    return hlo(
        f"%x = {SQUARE} parameter(0)\n%zero = f32[] constant(0)\n"
        f"%a = {rows} reduce(%x, %zero), dimensions={{1}}, to_apply=%sum\n"
        f"%b = {rows} reduce(%x, %zero), dimensions={{1}}, to_apply=%max\n"
        f"ROOT %c = {rows} reduce(%x, {third_operand}), dimensions={{1}}, to_apply=%min"
    )


def test_separate_passes_are_a_fault_unless_one_waits_for_another(analyze):
    def steps(chained):
        results = [tensor(name, N, dtype="f32") for name in "abc"]
        return [
            step(f"s{at}", "reduce", [X, *results[:at][-1:] * chained], out, fusable_with_prev=True)
            for at, out in enumerate(results)
        ]

    (finding,) = analyze(row_sums("%zero"), steps(False)).alarms
    # A little under the two passes: the first step's own ideal already holds one whole read.
    assert (finding.rule, finding.recoverable_ns) == (
        "repeated-reads",
        pytest.approx(2 * PASS_NS, rel=0.2),
    )
    assert alarms(analyze(row_sums("%b"), steps(True))) == {}


def test_one_matmul_in_a_loop_may_be_every_layers_step():
    made = [tensor(f"h{at}", 2048, 1024) for at in range(25)]
    steps = [
        step(f"layer{at}", "matmul", [made[at], tensor(f"w{at}", 1024, 1024)], made[at + 1])
        for at in range(24)
    ]
    analysis = api.analyze(FIXTURES / "scanned_layers", steps)
    assert (analysis.steps_fit, analysis.unmatched_steps) == (True, [])
    assert "redundant-compute" not in ledger_of(analysis)


def test_a_product_that_every_device_repeats(analyze):
    quarter = array(N // 4, N)
    text = hlo(
        f"{TWO_INPUTS}%c = {array(N, N, space=1)} convolution(%a, %b), {DOT}\n"
        f"ROOT %mine = {quarter} slice(%c), slice={{[0:{N // 4}], [0:{N}]}}",
        header=", num_partitions=4",
    )
    found = alarms(analyze(text, matmul_steps()))
    assert found == {"extra-matmul-flops": MATMUL_NS * 3 / 4}


def test_a_matmul_that_no_step_needs(analyze):
    text = hlo(
        f"%x = {SQUARE} parameter(0)\n%y = {array(N, N, space=1)} convolution(%x, %x), {DOT}\n"
        f"ROOT %z = {SQUARE} abs(%y)"
    )
    assert alarms(analyze(text, TWO_STEPS[:1])) == {"unasked-matmul": MATMUL_NS - PASS_NS}


def test_padding_that_no_layout_avoids_is_no_alarm(analyze):
    points = array(1 << 20, 3, dtype="f32", order="0,1")
    analysis = analyze(hlo(f"%x = {points} parameter(0)\nROOT %y = {points} abs(%x)"))
    assert [(f.rule, f.severity) for f in analysis.findings] == [("padded-shape", "low")]


def test_a_copy_on_a_sparsecore_is_a_copy(analyze):
    flipped = array(N, N, order="0,1")
    started = f"(({SQUARE}), {flipped})"
    computations = (
        f"%inner (p: x) -> y {{\n%p = {SQUARE} parameter(0)\nROOT %c = {flipped} copy(%p)\n}}\n"
        f"%outer (q: x) -> y {{\n%q = {SQUARE} parameter(0)\n"
        f"%s = {started} call-start(%q), to_apply=%inner\nROOT %d = {flipped} call-done(%s)\n}}\n"
    )
    entry = (
        f"%x = {SQUARE} parameter(0)\n%start = {started} call-start(%x), to_apply=%outer\n"
        f"%done = {flipped} call-done(%start)\nROOT %z = {flipped} abs(%done)"
    )
    assert alarms(analyze(hlo(entry, computations), TWO_STEPS[:1])) == {"extra-copy": 2 * PASS_NS}


def test_a_grid_of_tiny_steps(tmp_path):
    """The real kernel, with a schedule of 250 bundles a step in place of its own."""
    (tmp_path / "m.txt").write_text((FIXTURES / "small_blocks" / "module.hlo.txt").read_text())
    slots = "== CAPACTIY:\nVALU, SALU\n4 2\n== UTILIZATION:\n" + "0 1\n" * 250
    (tmp_path / "1-product.1-01-final_hlo-static-per-bundle-utilization.txt").write_text(slots)
    fast = {"base": "v7x", "per_chip": {"hbm_bytes_per_s": 1e18, "mxu_flops_per_s": {"bf16": 1e20}}}
    (tmp_path / ".device").write_text(json.dumps(fast))
    (finding,) = api.analyze(
        tmp_path,
        device=tmp_path / ".device",
        thresholds={"block-rereads.min_passes": 99, "part-empty-mxu.max_share_of_best": 0},
    ).alarms
    assert finding.rule == "tiny-blocks"
    assert finding.recoverable_ns == pytest.approx(64 * 32 * 250 / CYCLES_PER_NS, rel=0.01)


def test_a_returned_tensor_excuses_no_other_round_trip(analyze):
    text = hlo(
        f"%x = {SQUARE} parameter(0)\n%y = {SQUARE} negate(%x)\n%m = {SQUARE} abs(%y)\n"
        f"%z = {SQUARE} convolution(%m, %x), {DOT}\nROOT %both = ({SQUARE}, {SQUARE}) tuple(%m, %z)"
    )
    kept = tensor("M", N, N) | {"returned": True}
    steps = [
        step("first", "elementwise", [X], Y),
        step("second", "elementwise", [Y], kept, fusable_with_prev=True),
        step("product", "matmul", [kept, X], Z),
    ]
    first = analyze(text, steps).findings[0]
    assert (first.rule, first.cost_ns) == ("round-trip", pytest.approx(2 * PASS_NS))


def test_a_returned_tensor_that_is_too_wide(analyze):
    wide, row = array(N, N, dtype="f32"), array(N)
    text = hlo(
        f"%x = {SQUARE} parameter(0)\n%y = {wide} negate(%x)\n%z = {row} reduce(%y)\n"
        f"ROOT %both = ({wide}, {row}) tuple(%y, %z)"
    )
    steps = [
        step("first", "elementwise", [X], Y | {"returned": True}),
        step("sum", "reduce", [Y], tensor("Z", N)),
    ]
    assert "wide-dtype" in alarms(analyze(text, steps))


def test_an_unknown_call_has_no_known_cost(analyze):
    call = f'ROOT %r = {SQUARE} custom-call(%a, %b), custom_call_target="mine"'
    (op,) = analyze(hlo(TWO_INPUTS + call)).ops
    assert (op.compiled.flops, op.compiled.partial) == (None, True)
