"""Our protobuf subsets, against the descriptors that are compiled into XProf."""

import re
from importlib.util import find_spec
from pathlib import Path

import pytest
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from tpuperf_gap.ingest.hlo import proto
from tpuperf_gap.protos import hlo_pb2, xplane_pb2

FILES = rb"\n[\x10-\x7f][\w/]+/(hlo|xla_data|xplane|op_metrics)\.proto\x12"
ALIKE = {Field.TYPE_ENUM: Field.TYPE_INT64, Field.TYPE_INT32: Field.TYPE_INT64}
ALIKE[Field.TYPE_STRING] = Field.TYPE_BYTES
"""Types that are the same on the wire."""


@pytest.fixture(scope="module")
def theirs():
    """Messages and enums, by their full names."""
    if not (spec := find_spec("xprof")):
        pytest.skip("XProf is not installed")
    library = max(Path(spec.origin).parent.rglob("*.so"), key=lambda path: path.stat().st_size)
    content, types = library.read_bytes(), {}

    def add(prefix, declared):
        for each in declared:
            types[name := f"{prefix}.{each.name}"] = each
            add(name, [*getattr(each, "nested_type", ()), *getattr(each, "enum_type", ())])

    for found in re.finditer(FILES, content):
        end = content.index(b"\x62\x06proto3", found.start())  # the last field is the syntax
        file = FileDescriptorProto.FromString(content[found.start() : end])
        add(f".{file.package}", [*file.message_type, *file.enum_type])
    return types


def test_every_field_has_their_number_name_and_type(theirs):
    pending = [
        (hlo_pb2.HloProto.DESCRIPTOR, ".xla.HloProto"),
        (xplane_pb2.XSpace.DESCRIPTOR, ".tensorflow.profiler.XSpace"),
        (xplane_pb2.MemoryAccessBreakdown.DESCRIPTOR, ".tensorflow.profiler.MemoryAccessBreakdown"),
    ]
    absent = set()
    for ours, name in pending:
        by_number = {field.number: field for field in theirs[name].field}
        for field in ours.fields:
            if not (other := by_number.get(field.number)):
                absent.add(field.name)
                continue
            assert field.name == other.name
            assert field.is_repeated == (other.label == other.LABEL_REPEATED)
            assert ALIKE.get(field.type, field.type) == ALIKE.get(other.type, other.type)
            if field.message_type and (field.message_type, other.type_name) not in pending:
                pending.append((field.message_type, other.type_name))
    assert len(pending) > 40
    # XLA has dropped the first, and the second is newer than this XProf.
    assert absent <= {"iota_replica_group_list", "compressed_str_value"}


def test_element_types_have_their_numbers(theirs):
    names = {
        value.number: re.sub("^primitive_type_|_type$", "", value.name.lower())
        for value in theirs[".xla.PrimitiveType"].value
    }
    assert proto._DTYPES.items() <= names.items()
