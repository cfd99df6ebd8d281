"""A trace read in blocks gives what Python's parser gives for the whole of it, faults included."""

import gzip
import json
import random

import pytest
from tpuperf_gap.basics.errors import InputError
from tpuperf_gap.basics.files import parse_json
from tpuperf_gap.ingest.timeline import json_stream
from tpuperf_gap.ingest.timeline.json_stream import TraceStream

LIKE_A_BOUNDARY = ['}, {"ph": "X"', "}, {", '"traceEvents": [', [{"a": 1}, {"b": 2}], "é\n", 1.5]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(json_stream, "BLOCK_BYTES", 1000)


def document(seed):
    rng = random.Random(seed)
    events = [{"ts": n, "args": rng.choice(LIKE_A_BOUNDARY)} for n in range(rng.randrange(400))]
    members = [("traceEvents", events), ("inner", {"traceEvents": []}), ("more", events[:50])]
    return dict(rng.sample(members, 3)), rng.choice([None, 1])


def read(path):
    stream = TraceStream(path, dict)
    blocks = list(stream)
    return stream.members | {"traceEvents": [e for block in blocks for e in block]}, len(blocks)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_blocks_add_up_to_the_document(tmp_path, encoding):
    path, most_blocks = tmp_path / "trace", 0
    for seed in range(30):
        whole, indent = document(seed)
        content = json.dumps(whole, indent=indent, ensure_ascii=False).encode(encoding)
        path.write_bytes(gzip.compress(content) if seed % 2 else content)
        found, blocks = read(path)
        assert found == whole
        most_blocks = max(most_blocks, blocks)
    assert most_blocks > 5


def test_a_fault_has_its_place_in_the_whole_file(tmp_path):
    path = tmp_path / "trace"
    for seed in range(60):
        whole, indent = document(seed)
        text = json.dumps(whole, indent=indent)
        at = random.Random(seed).randrange(len(text))
        path.write_text(text := text[:at] + ("\x01" + text[at:] if seed % 2 else ""))
        with pytest.raises(InputError) as expected:
            parse_json(text, path)
        with pytest.raises(InputError) as found:
            read(path)
        assert str(found.value) == str(expected.value)


def test_an_event_of_another_type_is_named_by_its_number(tmp_path):
    (path := tmp_path / "trace").write_text(json.dumps([{"ts": 1}] * 500 + [7] + [{"ts": 1}] * 500))
    with pytest.raises(InputError, match="malformed: number 501: Expected `object`, got `int`"):
        read(path)


@pytest.mark.parametrize("start", ["", '{"traceEvents": [{"name": "'])
def test_an_endless_event_is_refused_before_it_fills_the_memory(tmp_path, monkeypatch, start):
    monkeypatch.setattr(json_stream, "MAX_PART_BYTES", 1 << 20)
    (path := tmp_path / "trace").write_bytes(gzip.compress(start.encode() + b" " * (8 << 20)))
    with pytest.raises(InputError, match="larger than the limit of 1 MiB"):
        read(path)
