"""Past each limit on the inputs (docs/inputs.md), the refusal names the file and the cause."""

import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import large_programs
import pytest
from samples import array, hlo, matmul_steps, step, tensor
from tpuperf_gap import api
from tpuperf_gap.basics.files import read_settings
from tpuperf_gap.basics.yaml_files import parse_yaml
from tpuperf_gap.ingest import walking
from tpuperf_gap.ingest.timeline import trace_json

TILE = array(8, 128)
INPUT = f"%p = {TILE} parameter(0)\n"
MIB = 1 << 20


def steps_with(key, raw):
    return json.dumps(matmul_steps(**{key: "@"})).replace('"@"', raw)


def one_op(shape=TILE, rest="", **more):
    return hlo(f"%p = {shape} parameter(0)\n%t = {shape} tanh(%p){rest}", **more)


def calls(depth, each=1, *, circular=False):
    """The entry is `depth` calls above the innermost computation."""

    def body(level):
        if level == depth and not circular:
            return f"{INPUT}%t = {TILE} tanh(%p)"
        call = f" = {TILE} call(%p), to_apply=%c{level % depth + 1}"
        return INPUT + "\n".join(f"%a{n}{call}" for n in range(each))

    return hlo(body(0), "".join(f"%c{n} {{\n{body(n)}\n}}\n" for n in range(1, depth + 1)))


def all_reduces(*groups):
    lines = (f"%r{n} = {TILE} all-reduce(%p), replica_groups={g}" for n, g in enumerate(groups))
    return hlo(INPUT + "\n".join(lines))


def loop(config, condition="%k = pred[] constant(true)"):
    return hlo(
        f"{INPUT}%w = {TILE} while(%p), condition=%c, body=%b{config}",
        f"%b {{\n{INPUT}%t = {TILE} tanh(%p)\n}}\n%c {{\n{INPUT}{condition}\n}}",
    )


STEPS = {
    "above the limit of 100,000": json.dumps([{}] * 100_001),
    "nested too deeply": "[" * 100_000,
    "not a steps file": '{"repeat": "x", "steps": ' * 400 + "1" + "}" * 400,
    "limit of 4,300 digits": steps_with("repeat", "9" * 5000),
    "finite number": steps_with("flops_vars", '{"M": 1e999}'),
    "limit of 1e+40": steps_with("flops_formula", '"9**9**9"'),
    "formula is longer than the limit of 2000": steps_with("flops_formula", f'"{"1+" * 1000}1"'),
    "formula is nested too deeply": steps_with("flops_formula", f'"{"(" * 300}1{")" * 300}"'),
    "dtype is longer than the limit of 2000": json.dumps(matmul_steps(dtype="x" * 100_000)),
    "limit of 32 items": json.dumps([step("a", "copy", [], tensor("y", *[1] * 33))]),
    "limit of 7.2e+16 elements": json.dumps(matmul_steps(m=10**4000)),
    "limit of 4.6e+18": json.dumps(matmul_steps(1 << 21, 1 << 21, 1 << 21)),
}
HLO = {
    "deeper than the limit of 100": calls(101),
    "limit of 5,000,000 instructions": calls(40, each=2),
    "calls itself": calls(3, circular=True),
    "limit of 1e+12 times": loop(f', backend_config={{"known_trip_count":{{"n":"{10**18}"}}}}'),
    "line 5: a shape's tuples nest deeper": one_op("(" * 65 + TILE + ")" * 65),
    "limit of 64 dimensions": one_op(array(*[1] * 65)),
    "limit of 19 digits": one_op(f"f32[{'9' * 5000}]"),
    "limit of 2^62 bytes": one_op(array(1 << 31, 1 << 31)),
    "memory space that cannot exist": one_op(array(8, 128, space=1 << 40)),
    "runs on more than the limit of 1,048,576": one_op(header=f", num_partitions={10**14}"),
    "device that cannot exist": all_reduces(f"{{{{0,{10**30}}}}}"),
    "limit of 4,194,304 devices in all": all_reduces(
        *(f"[1,{10**6 + n}]<=[{10**6 + n}]" for n in range(99))
    ),
    "line 6: a bracket is never closed": one_op(rest=", metadata={\n" + "{},\n" * 100_000),
    "cut off": one_op(rest=', backend_config="' + '{\\"a\\":1},' * 50_000)[:-3],
}


def assert_refused(outcome, path, cause):
    status, _, message = outcome
    assert status == 2 and path.name in message and cause in message and len(message) < 500


@pytest.mark.parametrize("cause", STEPS)
def test_steps(tmp_path, cli, cause):
    (path := tmp_path / "steps.json").write_text(STEPS[cause])
    assert_refused(cli("model", path), path, cause)


@pytest.mark.parametrize("cause", HLO)
def test_hlo(tmp_path, cli, cause):
    (path := tmp_path / "module.txt").write_text(HLO[cause])
    assert_refused(cli(path), path, cause)


def test_more_flops_than_the_store_holds(tmp_path, cli):
    text = loop(f', backend_config={{"known_trip_count":{{"n":"{10**12}"}}}}')
    (path := tmp_path / "module.txt").write_text(text.replace("[8,128]", "[8192,8192]"))
    assert_refused(cli(path, "--db", tmp_path / "runs.duckdb"), path, "the store's limit")


def test_a_proto_past_a_limit_is_not_called_damaged(tmp_path, cli, monkeypatch):
    monkeypatch.setattr(large_programs, "CALL_DEPTH", 101)
    (path := tmp_path / "m.hlo.pb").write_bytes(large_programs.nested_calls(101).proto())
    assert_refused(cli(path), path, ".pb: the calls, loops and fusions in main nest deeper")


@pytest.mark.parametrize(
    "text",
    [
        calls(100),
        one_op(array(*[1] * 62, 8, 128)),
        one_op(rest=f", metadata={{{'a' * MIB}}}", computations="x" * MIB),
        loop("", f"%a = {TILE} copy(%a)\n%k = pred[] compare(%a, %a), direction=LT"),
    ],
    ids=["deepest calls", "highest rank", "long words", "a counter that copies itself"],
)
def test_hlo_within_the_limits(tmp_path, text):
    (tmp_path / "module.txt").write_text(text)
    assert api.analyze(tmp_path).theory.vpu_flops == 8 * 128


@pytest.mark.parametrize(
    ("size_mib", "cause"), [(2049, "limit of 2048 MiB"), (2000, "not enough memory")]
)
@pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")
def test_under_a_cap_on_memory(tmp_path, size_mib, cause):
    (path := tmp_path / "m.hlo.txt").write_text("HloModule m\n")
    os.truncate(path, size_mib * MIB)
    command = Path(sys.executable).with_name("tpuperf-gap")
    done = subprocess.run(
        ["sh", "-c", 'ulimit -d 1536000 && exec "$@"', "sh", command, path],
        capture_output=True,
        text=True,
        check=False,
    )
    assert_refused((done.returncode, "", done.stderr), path, cause)


@pytest.mark.parametrize(
    ("name", "head", "limit_mib"),
    [
        ("steps.json", "[", 64),
        ("eval_result.json", '{"total_time_us": 1', 256),
        ("m.hlo.pb", "?", 2048),
        ("kernels.csv", "Start (ns),Duration (ns),GrdX,Name\n" + "0,1,1,k\n" * 9000, 1024),
    ],
    ids=range(4),
)
def test_file_sizes(tmp_path, cli, name, head, limit_mib):
    (path := tmp_path / name).write_text(head)
    os.truncate(path, limit_mib * MIB + 1)
    outcome = cli(*["model"] * (name == "steps.json"), path)
    assert_refused(outcome, path, f"larger than the limit of {limit_mib} MiB")


def test_what_is_just_within_the_limits(tmp_path):
    formulas = {"(" * 200 + "7" + ")" * 200: 7, "+".join(["1"] * 400): 400}
    for formula, flops in formulas.items():
        assert api.model(matmul_steps(flops_formula=formula)).theory.flops == flops
    (path := tmp_path / "deep").write_text("a = " + "[" * 300 + "]" * 300)
    assert read_settings(path).keys() == {"a"}


def test_files_under_one_folder(tmp_path, cli, monkeypatch):
    monkeypatch.setattr(walking, "MAX_FILES", 2)
    for name in "abc":
        (tmp_path / name).touch()
    assert_refused(cli(tmp_path), tmp_path, "more than 2 files")


def test_a_trace_with_too_many_events(tmp_path, monkeypatch):
    monkeypatch.setattr(trace_json, "MAX_EVENTS", 1000)
    events = json.dumps({"traceEvents": [{"ph": "X", "ts": 1}] * 1001})
    (path := tmp_path / "h.trace.json.gz").write_bytes(gzip.compress(events.encode()))
    with pytest.raises(api.InputError, match=r"json\.gz: more than the limit of 1,000 events"):
        api.analyze(path)


@pytest.mark.parametrize("text", ["a = " + "[" * 100_000, "a." * 100_000 + "b = 1"], ids=range(2))
def test_toml(tmp_path, text):
    (path := tmp_path / "chip.toml").write_text(text)
    with pytest.raises(api.InputError, match=r"chip\.toml: it is nested too deeply"):
        read_settings(path)


def test_yaml():
    path = Path("a.yaml")
    assert parse_yaml("a: &x [1, 2]\nb: *x", path) == {"a": [1, 2], "b": [1, 2]}
    doubling = "a0: &a0 1\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
    for text, cause in ((doubling, "aliases"), ("&a [*a]", "aliases"), ("[" * 9999, "nested")):
        with pytest.raises(api.InputError, match=rf"a\.yaml, line \d+: .*{cause}.* the limit"):
            parse_yaml(text, path)
