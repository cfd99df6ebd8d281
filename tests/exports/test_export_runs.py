"""Executions, steps and devices of an export, and its run beside a TPU's."""

import json
import re
import subprocess
import sys

import pytest
from export_samples import ncu, nsys, save, tt_metal, xctrace
from samples import ATTENTION_STEPS, FIXTURES, ROOT, SHARED, ledger_of, matmul_steps, needs_shared
from tpuperf_gap import api
from tpuperf_gap.model.device_files import devices_called, find_hardware, vendor_devices
from tpuperf_gap.texts import in_language
from xplane_builder import Capture

MATMUL_NS = 2 * 4096**3 / 989.4e3  # on an H100


def test_repeated_launches_are_executions_without_their_warm_up(tmp_path):
    analysis = api.analyze(
        save(tmp_path, ncu(*({"time_us": us} for us in (900, 150, 170, 160)))), matmul_steps()
    )
    assert (analysis.time_ns, analysis.measured.executions, analysis.device) == (160e3, 3, "h100")
    assert ledger_of(analysis) == pytest.approx(
        {"ideal": MATMUL_NS, "practical-limit": 160e3 - MATMUL_NS, "unexplained": 0}
    )


def test_only_launches_that_overlap_share_their_time(tmp_path):
    copies = ("[CUDA memcpy Host-to-Device]", 0, 10), ("[CUDA memcpy Device-to-Host]", 30, 10)
    trace = nsys(("a", 0, 20), ("b", 0, 20), ("alone", 20, 15), *copies)
    times_us = {k.name[-7:]: k.time_ns / 1000 for k in api.analyze(save(tmp_path, trace)).kernels}
    assert times_us == {"a": 10, "b": 10, "alone": 15, "Device]": 0, "o-Host]": 5}


def test_steps_are_one_turn_of_a_loop_without_its_setting_up(tmp_path):
    loop = [("sm90_gemm", 100 + 200 * turn, 200) for turn in range(10)]
    analysis = api.analyze(save(tmp_path, nsys(("fill", 0, 30), *loop)), matmul_steps())
    assert (analysis.time_ns, analysis.steps[0].ops) == (200e3, ["sm90_gemm"])
    assert any("fill" in warning and "setting up" in warning for warning in analysis.warnings)


def test_steps_are_tied_to_kernels_by_match_name_and_kind(tmp_path):
    steps = json.loads(ATTENTION_STEPS.read_text())
    next(s for s in (steps["steps"] if isinstance(steps, dict) else steps) if s["name"] == "mix")[
        "match"
    ] = "*_pv"
    trace = nsys(
        ("nvjet_qk", 0, 30),
        ("void at::SoftmaxKernel<float>(float *)", 30, 50),
        ("nvjet_pv", 80, 30),
    )
    analysis = api.analyze(save(tmp_path, trace), steps)
    assert [(step.match_method, step.measured.time_ns) for step in analysis.steps] == [
        ("structure", 30e3),
        ("scope", 50e3),
        ("explicit", 30e3),
    ]
    assert analysis.findings[0].cause == "missing-fusion"


def test_steps_that_cannot_be_these_kernels_give_no_ideal(tmp_path):
    too_fast = api.analyze(save(tmp_path / "a", ncu(time_us=100)), matmul_steps())
    assert (too_fast.steps_fit, too_fast.ideal_ns) == (False, None)
    many = nsys(*((f"kernel_{n}", 300 * n, 300) for n in range(9)))
    unrelated = api.analyze(save(tmp_path / "b", many), matmul_steps())
    assert (unrelated.unmatched_steps, unrelated.ideal_ns) == (["product"], None)


def test_an_unknown_chip_gives_measured_figures_and_asks(tmp_path):
    save(tmp_path, ncu(chip="NVIDIA Z900"))
    analysis = api.analyze(tmp_path, matmul_steps())
    assert (analysis.time_ns, analysis.device, analysis.ideal_ns) == (1e6, None, None)
    assert re.search("NVIDIA Z900.*--device", analysis.warnings[0])
    assert api.analyze(tmp_path, matmul_steps(), device="h100").ideal_ns == pytest.approx(MATMUL_NS)


def test_pytorchs_steps_and_annotations(write_json):
    def event(category, name, start, duration, **args):
        return {
            "ph": "X",
            "cat": category,
            "name": name,
            "ts": start,
            "dur": duration,
            "tid": 1,
            "args": args,
        }

    events = []
    for turn, duration in enumerate((900, 220, 220, 240)):
        start = 1000 * turn
        events += [
            event("user_annotation", f"ProfilerStep#{turn}", start, 999),
            event("user_annotation", "product", start + 1, 5),
            event("cuda_runtime", "cudaLaunchKernel", start + 2, 1, correlation=turn),
            event("kernel", "anything", start + 10, duration, correlation=turn, device=0),
        ]
    analysis = api.analyze(
        write_json("trace.json", {"schemaVersion": 1, "traceEvents": events}), matmul_steps()
    )
    assert (analysis.time_ns, analysis.measured.period_ns, analysis.steps[0].match_method) == (
        220e3,
        1e6,
        "scope",
    )


def test_a_process_and_a_scope_can_be_chosen(tmp_path):
    save(tmp_path / "a", xctrace(("WindowServer", 0, 900), ("app", 900, 100)))
    assert [
        api.analyze(tmp_path / "a", module=name).time_ns for name in (None, "WindowServer")
    ] == [1e5, 9e5]
    save(tmp_path / "b", nsys(("norm", 0, 5), ("gemm", 5, 7)))
    assert api.analyze(tmp_path / "b", scope="gem").time_ns == 7e3
    with pytest.raises(api.InputError, match="did you mean norm"):
        api.analyze(tmp_path / "b", scope="normm")


def test_a_small_grid_in_an_xla_profile(tmp_path):
    def causes(grid):
        capture = Capture()
        plane = capture.plane(
            "/device:GPU:0", core_count=132, gpu_device_name="NVIDIA H100 80GB HBM3"
        )
        details = (
            f"regs:32 static_shared:0 dynamic_shared:0 grid:{grid},1,1 block:256,1,1 occ_pct:100"
        )
        stats = {
            "hlo_op": "fusion",
            "hlo_module": "jit_f",
            "program_id": 1,
            "kernel_details": details,
        }
        for start_us in (0, 100, 200):
            plane.event("Stream #1", "fusion", start_us, 99, stats)
        return [
            alarm.cause
            for alarm in api.analyze(capture.save(tmp_path / f"{grid}/a.xplane.pb")).alarms
        ]

    assert (causes(8), causes(4096)) == (["suboptimal_occupancy"], [])


def test_the_device_that_is_shown_is_named(tmp_path):
    slower = tt_metal(us=900).splitlines()[1].replace(",0,wormhole", ",6,wormhole")
    warnings = api.analyze(save(tmp_path, tt_metal() + slower + "\n")).warnings
    assert any(warning.endswith("; device 6 is shown") for warning in warnings)


def test_a_tpu_profile_loads_no_other_platform():
    code = (
        "import sys; from tpuperf_gap import api; api.analyze(sys.argv[1]);"
        "print([name for name in sys.modules if '.platforms' in name or '.metering' in name])"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, FIXTURES / "synthetic_tpu"], capture_output=True, text=True
    )
    assert done.stdout == "[]\n", done.stderr


def test_every_chip_is_found_by_its_names_and_says_where_its_figures_are_from():
    for hardware in vendor_devices().values():
        assert find_hardware(hardware.name) is hardware
        assert all(hardware in devices_called(name) for name in hardware.aliases)
        assert (
            hardware.sources["peaks"]
            and f"`{hardware.name}`" in (ROOT / "docs/platforms.md").read_text()
        )


@pytest.mark.parametrize(
    ("chip", "dtype", "precision", "measured"),
    [  # public results of PyTorch's matmul and of clpeak, on boosted or stock clocks
        ("rtx4090", "f16", "default", 168.4e12),
        ("rtx4090", "f64", "default", 1.5e12),
        ("ascend-910b2", "f32", "highest", 87e12),
    ],
)
def test_peaks_are_near_what_libraries_reach(chip, dtype, precision, measured):
    peak = find_hardware(chip).mxu_flops_per_s([dtype], precision)
    assert peak == pytest.approx(measured, rel=0.15)


@needs_shared
@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize("case", ["jax_attention_plain", "jax_matmul_highest", "jax_gpt_f32"])
def test_a_gpus_xla_profile_gets_no_advice_for_a_tpu(language, case):
    folder = SHARED / "h100" / case
    with in_language(language):
        analysis = api.analyze(folder / "profile", next(folder.glob("steps.json"), None))
    said = [f.summary + f.fix for f in analysis.findings] + analysis.missing_inputs
    assert analysis.findings and not re.search("MXU|VMEM|TPU|LLO|pallas_call", " ".join(said))
