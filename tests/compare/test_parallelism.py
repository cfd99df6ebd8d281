"""A collective's advice is for the kind of parallelism that it serves."""

import pytest
from samples import FIXTURES, SHARED, needs_shared
from tpuperf_gap import api
from tpuperf_gap.compare.causes.collectives import _uses
from tpuperf_gap.compare.sources import Op, OpKind


@pytest.mark.parametrize(
    ("collectives", "expected"),
    [
        ("all-gather:forward all-gather:backward reduce-scatter:backward", ["fsdp"] * 3),
        ("all-reduce:forward all-reduce:backward", ["tensor"] * 2),
        ("all-gather:forward reduce-scatter:forward reduce-scatter:backward", ["tensor"] * 3),
        ("all-reduce:backward all-gather:other", ["data", None]),
        ("all-to-all:forward collective-permute:forward", ["exchange", "ring"]),
    ],
)
def test_by_the_pass_that_it_is_in(collectives, expected):
    pairs = (each.split(":") for each in collectives.split())
    ops = [Op(kind, kind=OpKind.COLLECTIVE, collective=kind, phase=phase) for kind, phase in pairs]
    assert list(_uses(ops, set())) == expected


def advice(analysis):
    return [f"{f.site} {f.fix}" for f in analysis.findings if f.rule == "exposed-collective"]


def test_each_axis_of_a_mesh_has_its_own():
    found = advice(api.analyze(FIXTURES / "synthetic_training"))
    assert any(text.startswith("FSDP") and "{0,2,4,6}" in text for text in found)
    assert any(
        text.startswith("tensor parallelism: all-reduce over devices {0,1}") for text in found
    )


@needs_shared
@pytest.mark.parametrize(
    ("capture", "kind", "other"),
    [
        ("public/v6e-llama3-train-hlo", "This is FSDP", "tensor"),
        ("xla/vllm-2core-decode-trace", "This is tensor parallelism", "FSDP"),
        ("public/torch-b200-inference", "This is tensor parallelism", "FSDP"),
    ],
)
def test_real_models(capture, kind, other):
    found = advice(api.analyze(SHARED / capture))
    assert kind in found[0] and other not in " ".join(found)
