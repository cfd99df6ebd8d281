"""Causes that are read from a synthetic program's shapes, each beside a healthy twin."""

import pytest
from samples import HBM_BYTES_PER_NS, SHARED, array, hlo, ledger_of, needs_shared
from torch_traces import F32, Trace, described, tensor
from tpuperf_gap import api
from xplane_builder import Capture, GpuRun

H100_BYTES_PER_US = 3.35e6


def pytorch(tmp_path, *operators, host=None, pause_us=0):
    """Three steps of (operator, kernel, microseconds, arguments...), after a span on the host."""
    trace, now = Trace(), 0
    for step in range(3):
        start = now
        if host:
            trace.span(host, now + 0.1, pause_us, "user_annotation")
        now += pause_us + 1
        for name, kernel, time_us, *arguments in operators:
            trace.span(name, now, 1, **described(*arguments))
            trace.kernel(kernel, now + 0.5, now + 1, time_us, device=0)
            now += time_us
        now += 2
        trace.span(f"ProfilerStep#{step}", start, now - start, "user_annotation")
    return api.analyze(trace.save(tmp_path / "trace.json"))


def product(m, k, n, time_us):
    return "aten::mm", "nvjet", time_us, tensor(m, k), tensor(k, n)


def rules(analysis):
    return [finding.rule for finding in analysis.alarms]


def test_an_odd_size_is_a_fault_only_where_it_is_slow(tmp_path):
    slow = pytorch(tmp_path / "a", product(8192, 4096, 4095, 1800))
    (alarm,) = slow.alarms
    assert (alarm.cause, "4095 to 4096" in alarm.fix) == ("misaligned-shapes", True)
    assert alarm.recoverable_ns == pytest.approx(1800e3 - 344e3, rel=0.03)  # the aligned one's time
    assert rules(pytorch(tmp_path / "b", product(8192, 4096, 4095, 360))) == []
    odd_rows = pytorch(tmp_path / "c", product(8191, 4096, 4096, 1800))
    assert "misaligned-size" not in rules(odd_rows)


def test_a_chain_costs_all_but_one_read_and_one_write(tmp_path):
    x, pass_us = tensor(16384, 8192), 2 * 2**28 / H100_BYTES_PER_US / 0.87
    chain = [(name, "elementwise", pass_us, x) for name in ("aten::exp", "aten::neg", "aten::relu")]
    (alarm,) = pytorch(tmp_path / "a", *chain).alarms
    assert (alarm.rule, "torch.compile" in alarm.fix) == ("unfused-chain", True)
    assert alarm.recoverable_ns == pytest.approx(2e3 * pass_us, rel=0.02)
    assert {evidence.source for evidence in alarm.evidence} == {"measured", "model"}
    apart = [chain[0], product(16384, 8192, 8192, 2800), chain[1]]
    assert rules(pytorch(tmp_path / "b", *apart)) == []


def test_attention_is_told_from_a_classifier(tmp_path):
    q, k, scores = tensor(64, 2048, 128), tensor(64, 128, 2048), tensor(64, 2048, 2048)
    softmax = "aten::_softmax", "softmax", 400, scores, -1, False
    ops = [("aten::bmm", "nvjet", 220, q, k), softmax, ("aten::bmm", "nvjet", 220, scores, q)]
    (alarm,) = pytorch(tmp_path / "a", *ops).alarms
    assert (alarm.rule, "scaled_dot_product_attention" in alarm.fix) == ("unfused-attention", True)
    # cuDNN does these 137 GFLOP at about 630 TFLOP/s.
    assert alarm.recoverable_ns == pytest.approx(840e3 - 220e3, rel=0.05)
    assert rules(pytorch(tmp_path / "b", *ops[:2])) == []


def test_one_f32_matmul_is_offered_less_precision_with_no_alarm(tmp_path):
    wide = tensor(8192, 4096, dtype=F32), tensor(4096, 8192, dtype=F32)
    analysis = pytorch(tmp_path, ("aten::mm", "sm90_xmma_gemm_f32f32_tf32f32_f32", 1418, *wide))
    (offer,) = analysis.findings
    assert (offer.cause, offer.is_alarm, offer.cost_ns) == ("precision", False, None)
    assert offer.recoverable_ns == pytest.approx(716e3, rel=0.05)  # as measured on an H100
    assert "precision" not in ledger_of(analysis)


@pytest.mark.parametrize(
    ("span", "pause_us", "expected"),
    [
        ("enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__", 3000, ["input-wait"]),
        ("write_summaries", 3000, ["host-code"]),
        ("write_summaries", 200, []),
    ],
)
def test_idle_time_is_named_after_the_hosts_span(tmp_path, span, pause_us, expected):
    analysis = pytorch(tmp_path, product(8192, 4096, 4096, 344), host=span, pause_us=pause_us)
    assert rules(analysis) == expected
    for alarm in analysis.alarms:
        assert span in alarm.summary
        assert alarm.recoverable_ns == pytest.approx(pause_us * 1e3, rel=0.01)
    assert sum(ledger_of(analysis).values()) == pytest.approx(344e3)


@pytest.mark.parametrize(("launches", "expected"), [(1, []), (40, ["launch-bound"])])
def test_one_launch_and_one_wait_is_a_benchmark_loop(tmp_path, launches, expected):
    run = GpuRun()
    for step in range(6):
        run.mark(step, 2000 * step, 2000 * step + 1999)
        for launch in range(launches):
            run.launch("jit_f", 2000 * step + 10 + 45 * launch, [("fusion", "fusion", 5)])
    assert rules(api.analyze(run.save(tmp_path))) == expected


def tpu(tmp_path, entry, times_us):
    (tmp_path / "module.txt").write_text(hlo(entry))
    capture = Capture()
    capture.tpu().execution("jit_f", 0, list(times_us.items()))
    capture.save(tmp_path / "a.xplane.pb")
    return api.analyze(tmp_path)


def test_a_tpus_attention_is_named_with_the_kernel_to_call(tmp_path):
    q, scores = array(8, 4096, 128), array(8, 4096, 4096)
    batch = "lhs_batch_dims={0}, rhs_batch_dims={0}, lhs_contracting_dims={2}"
    entry = (
        "".join(f"%{name} = {q} parameter({at})\n" for at, name in enumerate("qkv"))
        + f"%s = {scores} dot(%q, %k), {batch}, rhs_contracting_dims={{2}}\n"
        f"%p = {scores} exponential(%s)\n"
        f"ROOT %o = {q} dot(%p, %v), {batch}, rhs_contracting_dims={{1}}"
    )
    first = tpu(tmp_path, entry, {"s": 200, "p": 300, "o": 200}).alarms[0]
    assert (first.rule, first.ops) == ("unfused-attention", ["s", "p", "o"])
    assert "splash" in first.fix


@pytest.mark.parametrize(("times_roofline", "expected"), [(1.3, []), (5, ["slow-op"])])
def test_a_tpus_op_is_held_to_a_good_kernel(tmp_path, times_roofline, expected):
    x = array(8192, 8192)
    entry = f"%x = {x} parameter(0)\nROOT %y = {x} negate(%x)"
    roofline_us = 2 * 2 * 8192**2 / HBM_BYTES_PER_NS / 1e3
    analysis = tpu(tmp_path, entry, {"y": times_roofline * roofline_us})
    assert [f.rule for f in analysis.findings if f.rule == "slow-op"] == expected
    assert "headroom" not in ledger_of(analysis)


def test_an_op_that_works_in_vmem_is_not_held_to_the_rate_of_hbm(tmp_path):
    x, held = array(2048, 2048), array(2048, 2048, space=1)
    entry = (
        f"%x = {x} parameter(0)\n%a = {held} negate(%x)\n%b = {held} exponential(%a)\n"
        f"ROOT %c = {x} negate(%b)"
    )
    analysis = tpu(tmp_path, entry, {"a": 200, "b": 200, "c": 200})
    assert {op for f in analysis.findings if f.rule == "slow-op" for op in f.ops} == {"a", "c"}


@needs_shared
def test_a_findings_line_is_where_most_of_its_time_is():
    """The longest all-reduce is the embedding's. The other 128 are the layers'."""
    findings = api.analyze(SHARED / "public" / "vllm-fp4-before").findings
    found = next(f for f in findings if f.rule == "exposed-collective")
    assert len(found.ops) == 129 and "qwen2.py" in found.source_line


def test_cudnns_transposes_around_a_convolution(tmp_path):
    def analysis(folder, kernels):
        trace = Trace()
        image, weight = tensor(256, 64, 56, 56), tensor(64, 64, 3, 3)
        arguments = image, weight, None, [1, 1], [1, 1], [1, 1], False, [0, 0], 1
        for start in (0, 1000, 2000):
            trace.span(f"ProfilerStep#{start // 1000}", start, 999, "user_annotation")
            trace.span("aten::convolution", start + 1, 5, **described(*arguments))
            for at, (name, time_us) in enumerate(kernels):
                trace.kernel(name, start + 2 + at, start + 10 + 200 * at, time_us, device=0)
        return api.analyze(trace.save(tmp_path / folder / "trace.json"))

    convolution = "sm90_xmma_fprop_implicit_gemm_bf16bf16_bf16f32_f32_nhwckrsc_nhwc", 130
    before, after = ("cudnn::nchwToNhwcKernel<bf16>", 80), ("cudnn::nhwcToNchwKernel<bf16>", 70)
    found = {f.rule: f for f in analysis("a", [before, convolution, after]).alarms}
    assert found["layout-conversion"].recoverable_ns == pytest.approx(150e3)
    assert "channels_last" in found["layout-conversion"].fix
    assert "layout-conversion" not in rules(analysis("b", [convolution]))


def test_a_sort_far_from_its_roofline_is_no_alarm(tmp_path):
    sort = "aten::sort", "radixSort", 2000, tensor(1 << 24, dtype=F32), False, -1, False
    analysis = pytorch(tmp_path, sort)
    assert analysis.time_ns > 10 * analysis.ideal_ns and analysis.alarms == []


@needs_shared
def test_compiled_kernels_are_not_told_to_compile():
    findings = api.analyze(SHARED / "h100/torch_gpt_5_compiled/profile").findings
    fixes = [finding.fix for finding in findings if finding.rule == "unfused-chain"]
    assert fixes and not fixes[0].startswith("Wrap")


@needs_shared
def test_the_mfu_of_a_single_step_counts_its_idle_time():
    """The GPU works for a ninth of this step. An MI300X's bf16 peak is 1307.4 TFLOP/s."""
    analysis = api.analyze(SHARED / "public" / "torch-mi300-bert")
    possible_flops = 1307.4e3 * analysis.measured.period_ns
    assert analysis.measured.period_ns > 8 * analysis.time_ns
    expected_pct = 100 * analysis.theory.mxu_flops / possible_flops
    assert analysis.overview.mfu_pct == pytest.approx(expected_pct, rel=1e-3)
