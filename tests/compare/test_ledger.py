"""The ledger adds up and no line is negative, whatever the program and its times."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import array, cycles, hlo, step, tensor
from tpuperf_gap import api
from xplane_builder import Capture

operations = st.fixed_dictionaries(
    {
        "opcode": st.sampled_from(["add", "add", "sine", "copy", "convolution", "all-reduce"]),
        "operand": st.integers(0, 9),
        "dtype": st.sampled_from(["bf16", "f32"]),
        "space": st.sampled_from([0, 0, 1]),
        "cycles": st.sampled_from([0, 10, 50_000, 10**7]),
        "time_us": st.sampled_from([0.001, 3, 40, 5000]),
        "in_steps": st.booleans(),
        "fused": st.booleans(),
    }
)


def program(ops, side):
    lines, steps = [f"%v0 = {array(side, side)} parameter(0)"], []
    for at, op in enumerate(ops, start=1):
        sources = [at - 1, op["operand"] % at][: 2 if op["opcode"] in ("add", "convolution") else 1]
        lines.append(
            f"%v{at} = {array(side, side, dtype=op['dtype'], space=op['space'])}"
            f" {op['opcode']}({', '.join(f'%v{source}' for source in sources)}),"
            f" dim_labels=bf_io->bf, replica_groups={{{{0,1}}}}, {cycles(op['cycles'])}"
        )
        if op["in_steps"]:
            kind = "matmul" if op["opcode"] == "convolution" else "elementwise"
            inputs = [tensor(f"t{source}", side, side) for source in sources]
            output = tensor(f"t{at}", side, side)
            steps.append(step(f"s{at}", kind, inputs, output, fusable_with_prev=op["fused"]))
    return hlo("\n".join(lines)), steps or None


@settings(max_examples=40)
@given(
    st.lists(operations, min_size=1, max_size=7), st.sampled_from([72, 1000, 4096]), st.booleans()
)
def test_it_adds_up(tmp_path_factory, ops, side, is_measured):
    folder = tmp_path_factory.mktemp("case")
    text, steps = program(ops, side)
    (folder / "module.txt").write_text(text)
    if is_measured:
        capture = Capture()
        capture.tpu().execution(
            "jit_f", 0, [(f"v{i + 1}", op["time_us"]) for i, op in enumerate(ops)]
        )
        capture.save(folder / "h.xplane.pb")
    analysis = api.analyze(folder, steps)

    # With nothing but copies within VMEM there is no time, and so no ledger.
    ledgers = [(analysis.ledger, analysis.time_ns or 0)]
    for group in analysis.groups:
        if is_measured or group.compiled.time_ns is not None:
            ledgers.append((group.ledger, group.measured.time_ns or group.compiled.time_ns))
    for lines, total_ns in ledgers:
        times_ns = [line.time_ns for line in lines if line.time_ns is not None]
        assert min(times_ns, default=0) >= 0
        assert sum(times_ns) == pytest.approx(total_ns, rel=1e-6)
    for line in (line for line in analysis.ledger[1:-1] if line.cause != "practical-limit"):
        costs_ns = [f.cost_ns or 0 for f in analysis.findings if f.cause == line.cause]
        assert sum(costs_ns) == pytest.approx(line.time_ns)
    gains_ns = [finding.recoverable_ns or 0 for finding in analysis.findings]
    assert gains_ns == sorted(gains_ns, reverse=True)
