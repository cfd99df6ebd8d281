"""Writes a real capture again, with each line's events repeated later in time up to any size.

    ./run python benchmarks/repeated_capture.py CAPTURE.xplane.pb MEGABYTES OUT.xplane.pb

The mix of events, stats and metadata is the capture's. All times are moved late enough to take the
same number of bytes, so that a copy is the last one's bytes with new times written in. Each device
duration gets up to 127 ps of seeded noise, since a reader could profit from exact repeats.
"""

import sys
from pathlib import Path

import numpy as np
from tpuperf_gap.protos.xplane_pb2 import XLine, XSpace

PLANES, LINES = 1, 3
COPIES_AT_ONCE = 64
MOVED_STATS = ("device_offset_ps", "correlation_id", "step_num")
"""Ids move as times do, so that each copy has its own."""


def varint(value, width):
    return bytes((value >> 7 * n) & 0x7F | 0x80 * (n < width - 1) for n in range(width))


def header(number, size_bytes):
    width = max(-(-size_bytes.bit_length() // 7), 1)
    return bytes([number << 3 | 2]) + varint(size_bytes, width)


class RepeatedLine:
    def __init__(self, plane, line, width):
        on_device = {k for k, stat in plane.stat_metadata.items() if stat.name in MOVED_STATS}
        durations = {
            k for k, stat in plane.stat_metadata.items() if stat.name == "device_duration_ps"
        }
        self.noisy_places = []
        self.width, self.places, self.times = width, [], []
        self.events, later_ps = bytearray(), 1 << 7 * (width - 1)
        for event in line.events:
            event.offset_ps += later_ps
            times = [event.offset_ps]
            for stat in (stat for stat in event.stats if stat.metadata_id in on_device):
                field = stat.WhichOneof("value")
                times.append(getattr(stat, field) + later_ps)
                setattr(stat, field, times[-1])
            content, at = XLine(events=[event]).SerializeToString(), 0
            for time_ps in times:
                at = content.index(varint(time_ps, width), at) + width
                self.places.append(len(self.events) + at - width)
            for stat in (stat for stat in event.stats if stat.metadata_id in durations):
                value = getattr(stat, stat.WhichOneof("value"))
                written = stat.SerializeToString()
                if value > 127:
                    end = content.rindex(written) + len(written)
                    self.noisy_places.append(len(self.events) + end - (value.bit_length() + 6) // 7)
            self.times += times
            self.events += content
        self.count = len(line.events)
        line.ClearField("events")
        self.head = line.SerializeToString()

    def size_bytes(self, copies):
        return len(self.head) + copies * len(self.events)

    def write(self, file, copies, period_ps):
        file.write(header(LINES, self.size_bytes(copies)) + self.head)
        for first in range(0, copies if self.count else 0, COPIES_AT_ONCE):
            numbers = np.arange(first, min(first + COPIES_AT_ONCE, copies))[:, None]
            block = np.tile(np.frombuffer(self.events, np.uint8), (len(numbers), 1))
            times = np.array(self.times) + numbers * period_ps
            for n in range(self.width):
                block[:, np.array(self.places) + n] = (times >> 7 * n) & 0x7F | 0x80 * (
                    n < self.width - 1
                )
            noise = np.random.default_rng(first).integers(
                128, 256, (len(numbers), len(self.noisy_places))
            )
            block[:, self.noisy_places] = noise
            file.write(block.tobytes())


def write_repeated(capture, size_bytes, target):
    """Returns the number of events."""
    space = XSpace.FromString(capture.read_bytes())
    events = [event for plane in space.planes for line in plane.lines for event in line.events]
    period_ps = max(event.offset_ps + event.duration_ps for event in events)
    most_copies = int(size_bytes / sum(event.ByteSize() for event in events)) + 2
    width = -(-(2 * most_copies * period_ps).bit_length() // 7)
    lines = [[RepeatedLine(plane, line, width) for line in plane.lines] for plane in space.planes]
    for plane in space.planes:
        plane.ClearField("lines")
    copy_bytes = sum(len(line.events) for its in lines for line in its)
    copies = max(round((size_bytes - space.ByteSize()) / copy_bytes), 1)
    with target.open("wb") as file:
        for plane, its in zip(space.planes, lines, strict=True):
            outline = plane.SerializeToString()
            sizes = [line.size_bytes(copies) for line in its]
            total = len(outline) + sum(len(header(LINES, size)) + size for size in sizes)
            file.write(header(PLANES, total) + outline)
            for line in its:
                line.write(file, copies, period_ps)
        space.ClearField("planes")
        file.write(space.SerializeToString())
    return copies * len(events)


if __name__ == "__main__":
    print(write_repeated(Path(sys.argv[1]), float(sys.argv[2]) * 1e6, Path(sys.argv[3])))
