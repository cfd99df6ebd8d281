"""The kernels of CUDA graphs, tied back to their HLO ops."""

import random

import pytest
from samples import SHARED, needs_shared
from tpuperf_gap import api
from tpuperf_gap.ingest.hlo.module import Instruction, Module
from tpuperf_gap.ingest.timeline.gpu.alignment import Aligner, Kernel
from tpuperf_gap.ingest.timeline.gpu.schedule import Schedule
from xplane_builder import GpuRun


def op(name, opcode="fusion", *, inside="main", calls=(), target=None, shape="f32[8]"):
    attributes = {"custom_call_target": target} if target else {}
    opcode = "custom-call" if target else opcode
    return Instruction(inside, name, opcode, shape, [], False, list(calls), attributes)


def tied(instructions, kernels):
    schedule = Schedule(Module("m", "proto", "main", instructions, True))
    ties = Aligner(schedule).align([Kernel(name, None) for name in kernels])
    return [tie.slot and tie.slot.instruction.name for tie in ties]


def check(instructions, expected):
    assert tied(instructions, [kernel for kernel, _ in expected]) == [name for _, name in expected]


def test_library_kernels_in_a_row():
    instructions = [
        op("dgrad", target="__cudnn$convBackwardInput"),
        op("wgrad", target="__cudnn$convBackwardFilter"),
        op("dot.1", target="__cublas$lt$matmul"),
        op("dot.2", target="__cublas$lt$matmul"),
        op("copy.1", "copy"),
        op("attend", target="__cudnn$fmhaSoftmaxBackward"),
        op("pallas_call.1", target="__gpu$xla.gpu.triton"),
    ]
    expected = [
        ("void cudnn::engines_precompiled::nchwToNhwcKernel<bf16>", "dgrad"),
        *[("sm90_xmma_dgrad_implicit_gemm_bf16", "dgrad")] * 2,
        ("void cudnn::engines_precompiled::nhwcToNchwKernel<bf16>", "dgrad"),
        ("Memset 0", "wgrad"),
        ("sm90_xmma_wgrad_indexed_implicit_gemm", "wgrad"),
        ("nvjet_sm90_tst_128x160", "dot.1"),
        ("void cublasLt::splitKreduce_kernel<32>", "dot.1"),
        ("Memset 0", "dot.2"),
        ("nvjet_sm90_tst_128x160", "dot.2"),
        ("memcpy32_post", "copy.1"),
        ("void cudnn::fusion::compute_dot_do_o", "attend"),
        ("cudnn_generated_fort_native_sdpa_sm90_flash_bprop", "attend"),
        ("void cudnn::fusion::convert_dq_to_16bits", "attend"),
        ("my_kernel", "pallas_call.1"),
    ]
    check(instructions, expected)


LOOPED = [
    op("loop_add_fusion"),
    op("while.1", "while", calls=["body", "test"]),
    op("loop_add_fusion.3"),
    op("loop_add_fusion.1", inside="body"),
    op("dot.1", inside="body", target="__cublas$gemm"),
    op("conditional.1", "conditional", inside="body", calls=["left", "right"]),
    op("wrapped_add", inside="body", shape="s32[]"),
    op("wrapped_compare", inside="test", shape="pred[]"),
    op("dot.2", inside="left", target="__cublas$gemm"),
    op("loop_tanh_fusion", inside="right"),
]


@pytest.mark.parametrize("seed", range(6))
def test_loops_and_branches(seed):
    rng = random.Random(seed)
    test = [("wrapped_compare", "wrapped_compare")] * (seed % 2)  # known trips need none
    expected = [("loop_add_fusion.kd", "loop_add_fusion"), *test]
    for _ in range(rng.randrange(1, 30)):
        branch = rng.choice([("Cijk_Ailk", "dot.2"), ("loop_tanh_fusion.kd", "loop_tanh_fusion")])
        expected += [("loop_add_fusion.kd", "loop_add_fusion.1"), ("Cijk_Ailk", "dot.1"), branch]
        expected += [("wrapped_add.kd", "wrapped_add"), *test]
    expected.append(("loop_add_fusion.kd", "loop_add_fusion.3"))
    if seed > 3:
        del expected[
            rng.choice([at for at, (_, name) in enumerate(expected) if "add" in name][1:-2])
        ]
    check(LOOPED, expected)


def test_concurrent_streams():
    instructions = [
        op("a_fusion", shape="f32[1]"),
        op("all-reduce-start.1", "all-reduce-start"),
        *(op(f"{name}_fusion", shape=f"f32[{ord(name)}]") for name in "bcde"),
        op("all-reduce-done.1", "all-reduce-done"),
        op("all-gather-start.1", "all-gather-start"),
    ]
    expected = [(f"{name}_fusion",) * 2 for name in "acbde"]
    expected.insert(3, ("ncclDevKernel_AllReduce_Sum", "all-reduce-start.1"))
    check(instructions, [*expected, ("ncclDevKernel_AllGather", "all-gather-start.1")])


HLO = """HloModule jit_f, is_scheduled=true

fused {
  p = f32[1024]{0} parameter(0)
  ROOT n = f32[1024]{0} negate(p)
}

ENTRY main {
  x = f32[1024]{0} parameter(0)
  loop_fusion = f32[1024]{0} fusion(x), kind=kLoop, calls=fused
  ROOT loop_fusion.1 = f32[1024]{0} fusion(loop_fusion), kind=kLoop, calls=fused, \
metadata={op_name="jit(f)/layer/neg"}
}
"""


def test_what_cannot_be_tied_is_said_with_its_share(tmp_path):
    run = GpuRun()
    kernels = [("loop_fusion", 30), ("stranger", 20), ("loop_fusion", 50)]
    for turn in range(3):
        run.launch("jit_f", 10 + 200 * turn, [("command_buffer_1", *each) for each in kernels])
    run.save(tmp_path)
    assert "100 % of the step is in CUDA graphs" in " ".join(api.analyze(tmp_path).warnings)
    (tmp_path / "jit_f.hlo.txt").write_text(HLO)
    assert "20 % of the step is in kernels of CUDA" in " ".join(api.analyze(tmp_path).warnings)
    assert api.query(
        tmp_path, "SELECT name, time_per_step_ns, scope FROM ops ORDER BY 1"
    ).lists() == [
        ["command_buffer_1", 20e3, None],
        ["loop_fusion", 30e3, "jit(f)/layer/neg"],
        ["loop_fusion.1", 50e3, "jit(f)/layer/neg"],
    ]


@needs_shared
def test_a_real_training_step():
    """Every instruction that launches a kernel runs once, with a kernel of its own kind."""
    rows = api.query(
        SHARED / "h100" / "jax_gpt_remat" / "profile",
        """SELECT h.name, h.attributes, o.occurrences_per_step, arg_max(k.name, k.total_time_ns)
        FROM hlo_instructions h JOIN hlo_modules m USING (module_id)
        LEFT JOIN ops o ON o.program_id = m.program_id AND o.name = h.name
        LEFT JOIN op_kernels k ON k.program_id = m.program_id AND k.op = h.name
        WHERE m.name = 'jit_train_step' AND h.computation = m.entry
            AND h.opcode IN ('fusion', 'custom-call') GROUP BY ALL""",
    ).lists()
    assert len(rows) > 200
    for name, attributes, runs, kernel in rows:
        word = "sdpa" if "fmha" in attributes else "nvjet" if "cublas" in attributes else name[:4]
        assert runs == 1 and word in kernel, name


SCAN = """HloModule jit_f, is_scheduled=true

fused {
  p = f32[1024]{0} parameter(0)
  ROOT n = f32[1024]{0} negate(p)
}

body {
  h = f32[1024]{0} parameter(0)
  loop_fusion.1 = f32[1024]{0} fusion(h), kind=kLoop, calls=fused
  ROOT loop_fusion.2 = f32[1024]{0} fusion(loop_fusion.1), kind=kLoop, calls=fused
}

test {
  t = f32[1024]{0} parameter(0)
  ROOT more = pred[] constant(true)
}

ENTRY main {
  x = f32[1024]{0} parameter(0)
  loop_fusion = f32[1024]{0} fusion(x), kind=kLoop, calls=fused
  ROOT while.1 = f32[1024]{0} while(loop_fusion), condition=test, body=body
}
"""


@pytest.mark.parametrize("stated", ["command_buffer_2", "while.1"])
def test_scanned_layers(tmp_path, stated):
    run = GpuRun()
    layers = [(stated, "loop_fusion", 10), (stated, "loop_fusion", 20)] * 5
    for turn in range(3):
        run.launch("jit_f", 10 + 200 * turn, [("loop_fusion", "loop_fusion", 7), *layers])
    run.save(tmp_path)
    (tmp_path / "jit_f.hlo.txt").write_text(SCAN)
    ops = {op.name: (op.occurrences, op.measured_time_ns) for op in api.analyze(tmp_path).ops}
    assert ops == {"loop_fusion": (1, 7e3), "loop_fusion.1": (5, 50e3), "loop_fusion.2": (5, 100e3)}
