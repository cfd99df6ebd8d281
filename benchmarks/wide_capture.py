"""Writes a synthetic capture of one large program, as a training step is, for speed.py to repeat.

    ./run python benchmarks/wide_capture.py TPU_CAPTURE.xplane.pb OUT.xplane.pb

Each TPU of the real capture runs a chain of 20,000 fusions three times. Each has the stats of
the real fusion that has the most metadata, and a seeded random duration.
"""

import random
import sys
from pathlib import Path

from tpuperf_gap.protos.xplane_pb2 import XSpace

OPS, EXECUTIONS = 20_000, 3
SHAPE = "bf16[1024,1024]{1,0:T(8,128)(2,1)}"


def widen(plane, rng):
    lines = {line.name: line for line in plane.lines}
    ops, modules = lines["XLA Ops"], lines["XLA Modules"]
    kinds = (plane.event_metadata[event.metadata_id] for event in ops.events)
    template = max((kind for kind in kinds if "fusion" in kind.name), key=lambda k: k.ByteSize())
    module, first = modules.events[-1].metadata_id, max(plane.event_metadata) + 1
    stat_ids = {stat.name: key for key, stat in plane.stat_metadata.items()}
    for line in plane.lines:
        line.ClearField("events")
    for n in range(OPS):
        kind = plane.event_metadata[first + n]
        kind.CopyFrom(template)
        kind.id, kind.display_name = first + n, f"fusion.{n + 1}"
        kind.name = (
            f"%fusion.{n + 1} = {SHAPE} fusion({SHAPE} %fusion.{n}), kind=kLoop, calls=%f.{n}"
        )

    def add(line, kind, start_ps, duration_ps):
        event = line.events.add(metadata_id=kind, offset_ps=start_ps, duration_ps=duration_ps)
        event.stats.add(metadata_id=stat_ids["device_offset_ps"], uint64_value=start_ps)
        event.stats.add(metadata_id=stat_ids["device_duration_ps"], uint64_value=duration_ps)

    now_ps = 0
    for _ in range(EXECUTIONS):
        began_ps = now_ps = now_ps + 10**6
        for n in range(OPS):
            add(ops, first + n, now_ps, duration_ps := rng.randrange(10**6, 10**7))
            now_ps += duration_ps + 200
        add(modules, module, began_ps, now_ps - began_ps)


if __name__ == "__main__":
    capture, target = map(Path, sys.argv[1:])
    planes = XSpace.FromString(capture.read_bytes()).planes
    space = XSpace(planes=[p for p in planes if any(line.name == "XLA Ops" for line in p.lines)])
    for number, tpu in enumerate(space.planes):
        widen(tpu, random.Random(number))
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(space.SerializeToString())
