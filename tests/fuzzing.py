"""Mutated inputs for the parsers that we wrote. A target may only return, or refuse its input.

tests/test_fuzzing.py runs a few thousand of them, and benchmarks/fuzz.py over a million.
"""

import base64
import ctypes
import io
import random
import re
import tempfile
from array import array
from collections import Counter
from contextlib import suppress
from functools import cache
from pathlib import Path

import duckdb
from random_planes import random_plane
from samples import FIXTURES
from timeline_rows import content, listed, read_tuned, reduced_by_sql, reduced_by_the_main_job
from tpuperf_gap.basics.errors import InputError
from tpuperf_gap.basics.expressions import Expression
from tpuperf_gap.basics.wanted import EVERYTHING
from tpuperf_gap.ingest.hlo.collectives import collective_rows
from tpuperf_gap.ingest.hlo.pallas import describe_kernel
from tpuperf_gap.ingest.hlo.rows import module_rows
from tpuperf_gap.ingest.hlo.text import parse_module
from tpuperf_gap.ingest.llo import read_schedule
from tpuperf_gap.ingest.timeline.reduce import STATS_USED
from tpuperf_gap.ingest.timeline.xplane_protobuf import read_with_protobuf
from tpuperf_gap.protos.xplane_pb2 import XSpace

EDGE_BYTES = (0, 1, 0x7F, 0x80, 0xFF, 0x0A, 0x12, 0x1A, 0x22)
TOKENS = [
    *'(){}[],=%"\\\n-*/.:<>',
    "**",
    "9" * 30,
    "-1",
    "0",
    "1e999",
    "ROOT ",
    "é",
    "LB:",
    "(((((",
]


def mutated(rng, seed, pieces):
    data = bytearray(seed)
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        at, span = rng.randrange(len(data) + 1), rng.choice([1, 1, 2, 8, 64])
        match rng.randrange(6):
            case 0 | 1:
                data[at : at + 1] = (
                    bytes([rng.randrange(256)]) if pieces is BINARY else rng.choice(pieces)
                )
            case 2:
                data[at : at + rng.randrange(2)] = rng.choice(pieces)
            case 3:
                del data[at : at + span]
            case 4:
                data[at:at] = seed[(start := rng.randrange(len(seed))) : start + span]
            case _:
                data[at : at + 1] = bytes(
                    byte ^ 1 << rng.randrange(7) for byte in data[at : at + 1]
                )
    return bytes(data)


BINARY = [*(bytes([byte]) for byte in EDGE_BYTES), b"\xff" * 9 + b"\x01", b"\xff" * 11]
TEXT = [token.encode() for token in TOKENS]


def small_xplanes():
    """The fixtures with a few events on each line, and only the metadata that those use."""
    for path in sorted(FIXTURES.glob("[!h]*/*.xplane.pb")):
        for plane in XSpace.FromString(path.read_bytes()).planes:
            del plane.lines[3:]
            for line in plane.lines:
                del line.events[3:]
            used = {event.metadata_id for line in plane.lines for event in line.events}
            for key in plane.event_metadata.keys() - used:
                del plane.event_metadata[key]
            if used:
                yield XSpace(planes=[plane], hostnames=["h"]).SerializeToString(deterministic=True)


def exactly(data):
    """In a block of exactly its size, so that AddressSanitizer sees a read of one byte too many."""
    return memoryview((ctypes.c_ubyte * len(data)).from_buffer_copy(data)).cast("B")


def native(data):
    """Every entry of the Cython reader, with no SQL: a kind's label and use follow from its row."""
    from tpuperf_gap.ingest.timeline._decoder import Census, Selection
    from tpuperf_gap.ingest.timeline.sampling import sample_plane
    from tpuperf_gap.ingest.timeline.wire import WireFile
    from tpuperf_gap.ingest.timeline.xplane_tuned import ALL, XPlaneFile

    class ExactFile(WireFile):
        def head(self, extent, number):
            return bytes(super().head(extent, number))

        def read(self, start, end):
            return exactly(super().read(start, end))

    file = ExactFile(io.BytesIO(data))
    for piece in XPlaneFile(file, None if len(data) % 2 else STATS_USED).slices(0):
        rows = range(memoryview(piece.metadata.type_id).nbytes // 8)
        for plane in piece.planes:
            kinds = [(row, row - (row % 5 == 4), row % 3, True, row) for row in rows]
            if sampled := sample_plane(file, plane, kinds, 1, EVERYTHING):
                sweep(sampled, rows)
            census = Census(plane.index)
            for line in plane.lines:
                list(file.feed(line.rest, census.feed))
        some = Selection(rows[::2], stat_types=range(len(data) % 3), spans=[(0, 999)])
        piece.read_events(lambda *_, some=some: some)
        piece.read_lines(lambda *_: ALL, in_batches=len(data) % 4 < 2)


def sweep(sampled, rows):
    """Executions stand for marks of each kind in turn, and every other op is a collective."""
    from tpuperf_gap.ingest.timeline._decoder import Sweep

    spans = listed(sampled["sampled_executions"])
    marks = [
        (kind, span["start_ps"], span["end_ps"], rows[at % len(rows)], 1)
        for at, span in enumerate(spans)
        for kind in (0, 1 + at % 3)
    ]
    ops = [(row, row, row + 1 if row % 4 == 1 else None, row % 3, False, row % 2) for row in rows]
    swept = Sweep(
        ops, [memoryview(array("q", column)) for column in zip(*marks, strict=True)], 0, 999
    )
    late, in_order = (
        [exactly(row["packed"]) for row in listed(sampled[name])]
        for name in sorted(sampled)
        if " " in name
    )
    swept.add_late(late)
    for packed in in_order:
        swept.feed(packed)
    swept.finish()


@cache
def scratch():
    return tempfile.TemporaryDirectory()


def saved(data):
    (path := Path(scratch().name, "input")).write_bytes(data)
    return path


def both_readers(data):
    assert content(read_tuned(data)) == content(read_with_protobuf(saved(data)))


def sampler_and_sql(data):
    path = saved(data)
    ours = reduced_by_the_main_job(path)
    with suppress(duckdb.OutOfRangeException):  # in a line that the main job does not read
        assert ours == reduced_by_sql(path)


def small_tpus():
    for seed in range(8):
        plane = random_plane(random.Random(seed), "/device:TPU:0", executions=2)
        del plane.lines[1].events[12:]
        for line in plane.lines[2:]:
            del line.events[4:]
        yield XSpace(planes=[plane]).SerializeToString(deterministic=True)


def hlo_text(data):
    module = parse_module(data.decode(errors="replace"))
    module_rows(module)
    collective_rows(module, None)


def kernel_bodies():
    for path in sorted(FIXTURES.glob("*/*.hlo.txt")):
        yield from map(base64.b64decode, re.findall(r'"body": ?"([^"]+)"', path.read_text()))


def kernel_body(data):
    if problem := describe_kernel(base64.b64encode(data).decode()).get("problem"):
        raise ValueError(problem)


def head_of(pattern, lines, columns=300):
    texts = (path.read_bytes().splitlines()[:lines] for path in sorted(FIXTURES.glob(pattern)))
    return [b"\n".join(line[:columns] for line in text) for text in texts]


def formula(data):
    expression = Expression(data.decode(errors="replace"))
    expression(dict.fromkeys(expression.names, 4096))


FORMULAS = [b"2*M*N*K", b"math.ceil(M/128)*log2(N)**2 % 7", b"a > 1 and not max(b, -c) <= 2e9"]
TARGETS = {
    "xplane, native": (native, lambda: (*small_xplanes(), *small_tpus()), BINARY),
    "xplane, both readers": (both_readers, small_xplanes, BINARY),
    "xplane, sampler and SQL": (sampler_and_sql, small_tpus, BINARY),
    "HLO text": (
        hlo_text,
        lambda: (p.read_bytes() for p in sorted(FIXTURES.glob("[cs]*/*.hlo.txt"))),
        TEXT,
    ),
    "Mosaic body": (kernel_body, kernel_bodies, BINARY),
    "LLO slots": (
        lambda d: read_schedule(saved(d), None),
        lambda: head_of("*/*utilization.txt", 12),
        TEXT,
    ),
    "LLO bundles": (
        lambda d: read_schedule(None, saved(d)),
        lambda: head_of("*/*bundles.txt", 60),
        TEXT,
    ),
    "formula": (formula, lambda: FORMULAS, TEXT),
}


def fuzz(name, count, first=0):
    """How many inputs were read and refused. Input number N is the same in every run."""
    target, seeds, pieces = TARGETS[name]
    seeds, outcomes = list(seeds()), Counter()
    for number in range(first, first + count):
        rng = random.Random(number)
        try:
            target(mutated(rng, rng.choice(seeds), pieces))
            outcomes["read"] += 1
        except (ValueError, InputError):
            outcomes["refused"] += 1
        except Exception as error:
            error.add_note(f"fuzz({name!r}, 1, first={number})")
            raise
    return outcomes
