"""Steps from a JAX function, for the tests of `derive`."""

import pytest
from tpuperf_gap import api
from tpuperf_gap.derive.to_steps import steps_of
from tpuperf_gap.ingest.hlo.proto import parse_hlo_proto

jax = pytest.importorskip("jax")


def lowered(function, *shapes, dtype="bfloat16"):
    arguments = [s if hasattr(s, "dtype") else jax.ShapeDtypeStruct(s, dtype) for s in shapes]
    return jax.jit(function).trace(*arguments).lower(lowering_platforms=("tpu",))


def derived(function, *shapes, mask=None, **options):
    """In this process, which is quicker than the product's child."""
    proto = (
        lowered(function, *shapes, **options).compiler_ir("hlo").as_serialized_hlo_module_proto()
    )
    return steps_of(parse_hlo_proto(proto), "f", mask)


def kinds_and_theory(document):
    report = api.model(document)
    assert report.warnings == []
    return [step.op_type for step in report.steps], report.theory
