import json
import random

import pytest
from samples import FIXTURES, array, hlo, shared
from tpuperf_gap import api
from tpuperf_gap.ingest.hlo.instruction_text import parse_instruction
from tpuperf_gap.ingest.hlo.proto import parse_hlo_proto
from tpuperf_gap.ingest.hlo.rows import module_rows
from tpuperf_gap.ingest.hlo.text import parse_module

TEXTS = [*FIXTURES.glob("*/module.hlo.txt"), *shared("compiled/*/profile/module.hlo.txt")]


@pytest.mark.parametrize("path", TEXTS)
def test_both_forms_give_the_same_rows(path):
    text = module_rows(parse_module(path.read_text()))
    proto = module_rows(parse_hlo_proto(path.with_name("module.hlo_proto.pb").read_bytes()))
    for rows in (text, proto):
        rows["hlo_instructions"].sort(key=lambda row: row["name"])
        del rows["hlo_modules"][0]["form"], rows["buffers"]
        for table in ("memory_peaks", "memory_timeline", "peak_buffers", "mesh_axes"):
            rows.pop(table, None)
    assert len(text["hlo_instructions"]) >= 3
    assert text == proto


def test_the_buffer_assignment_agrees_with_the_compilers_memory_analysis():
    folder = FIXTURES / "attention_slow"
    memory = json.loads((folder / "compile_info.json").read_text())["memory_analysis"]
    statement = """SELECT role, sum(allocation_bytes) FROM (
        SELECT DISTINCT role, allocation, allocation_bytes FROM buffers WHERE memory_space = 0
    ) GROUP BY ALL"""
    sizes = dict(api.query(folder, statement).lists())
    assert sizes["parameter"] == memory["argument_size_in_bytes"] == 3 * 4096 * 128 * 2
    named = "SELECT instruction FROM buffers WHERE role = 'parameter' ORDER BY 1"
    assert [name[0] for (name,) in api.query(folder, named).lists()] == ["k", "q", "v"]
    assert sizes["output"] == memory["output_size_in_bytes"]


def test_source_lines_go_through_the_stack_frame_tables():
    source = (FIXTURES.parent / "examples" / "attention.py").read_text().split("\n")
    line = 1 + next(at for at, text in enumerate(source) if "jax.nn.softmax" in text)
    statement = "SELECT DISTINCT source_line FROM hlo_instructions WHERE opcode = 'exponential'"
    assert api.query(FIXTURES / "attention_slow", statement).lists() == [[f"attention.py:{line}"]]


@pytest.mark.parametrize(
    ("groups", "size"),
    [
        ("{{0,1},{2,3}}", 2),
        ("{}", None),
        ("[4,2]<=[2,4]T(1,0)", 2),
        ("mesh['dp'=2,'tp'=4] {'tp'}", 4),
        ("mesh['x'=16], device_ids=([4,4]T(1,0)) {'x':(2)4}", 4),
    ],
)
def test_group_sizes(groups, size):
    line = f"%r = f32[8] all-reduce(f32[8] %x), replica_groups={groups}, to_apply=%add"
    assert parse_instruction(line, "main").attributes.get("group_size") == size


def test_awkward_but_valid_text():
    module = parse_module(
        "HloModule m\nENTRY main {\n"
        "  t = (f32[2], /*index=1*/s32[]) parameter(0)\n"
        '  ROOT c = f32[2]{0} custom-call(/*index=0*/t), frontend_attributes={k={\n"a":"}"\n}},'
        ' metadata={op_name="a, \\"b\\")" source_file="\\345\\220\\215.py" source_line=7}\n}\n'
    )
    call = module.instructions[1]
    assert (call.operands, call.scope, call.source_line) == (["t"], 'a, "b")', "名.py:7")
    assert module.instructions[0].shape == "(f32[2], s32[])"


def test_the_largest_int64_means_unknown():
    config = f'backend_config={{"window_config":{{"estimated_cycles":"{2**63 - 1}"}}}}'
    rows = module_rows(parse_module(hlo(f"%a = {array(8, 128)} iota(), {config}")))
    assert rows["hlo_instructions"][0]["estimated_cycles"] is None


@pytest.mark.parametrize("name", ["module.hlo.txt", "module.hlo_proto.pb"])
@pytest.mark.parametrize("folder", ["scanned_layers", "small_blocks"])
def test_damage_gives_a_result_or_a_message(tmp_path, folder, name):
    original, generator = (FIXTURES / folder / name).read_bytes(), random.Random(2)
    refused = 0
    for _ in range(25):
        damaged, at = bytearray(original), generator.randrange(len(original))
        damaged[at : at + generator.choice([1, 1, 40, 10**6])] = generator.choice([b"", b"7", b"("])
        (tmp_path / name).write_bytes(damaged)
        try:
            api.analyze(tmp_path)
        except api.InputError:
            refused += 1
    assert refused > 3
