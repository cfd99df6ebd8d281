"""Seeded, synthetic TPU planes, with all that makes an op's place hard to tell."""

from tpuperf_gap.protos.xplane_pb2 import XEvent, XPlane, XStat

STATS = [
    "device_offset_ps",
    "device_duration_ps",
    "program_id",
    "flops",
    "tf_op",
    "% util",
    "spills",
]
DEVICE_OFFSET, DEVICE_DURATION, PROGRAM, FLOPS, SCOPE, UTIL, SPILLS = range(len(STATS))
# Two ids are one program, and two are one op.
NAMES = ["f(1)", "f(1)", "g(2)", "%a = f32[] add()", "%a = f32[] add()", "b", "c", "while"]
NAMES += ["MXU", "Vector Spills", "Scalar ALU", "ep_wait_in", "barrier-cores"]
MODULES, OPS, COUNTERS, TRACED = range(3), [*range(3, 8), 99], range(8, 11), (11, 12)


def _event(rng, kind, start, duration):
    event = XEvent(metadata_id=kind, offset_ps=start, duration_ps=duration)
    event.stats.add(metadata_id=DEVICE_OFFSET, uint64_value=2 * start + 1000)
    event.stats.add(metadata_id=DEVICE_DURATION, uint64_value=2 * duration)
    if rng.random() < 0.03:
        event.stats.append(
            rng.choice(
                [
                    XStat(metadata_id=FLOPS, int64_value=rng.randrange(1, 9)),
                    XStat(metadata_id=SCOPE, str_value=rng.choice("xyz")),
                ]
            )
        )
    return event


def _ops(rng, start, end, depth=0):
    while start < end:
        duration = min(rng.choice([0, 1, 5, 5, 20, 60]), end - start)
        yield _event(rng, rng.choice(OPS), start, duration)
        if duration > 5 and depth < 2:
            yield from _ops(rng, start + rng.randrange(2), start + duration, depth + 1)
        start += duration + rng.choice([0, 0, 3])


def random_plane(rng, name, executions=12):
    plane = XPlane(name=name)
    for key, stat in enumerate(STATS):
        plane.stat_metadata[key].name = stat
    for key, kind in enumerate(NAMES):
        plane.event_metadata[key].name = kind
        if key in (3, 4, 5):
            plane.event_metadata[key].stats.add(metadata_id=PROGRAM, uint64_value=1)
    modules, ops = plane.lines.add(name="XLA Modules"), plane.lines.add(name="XLA Ops")
    now = rng.randrange(1000)
    for _ in range(executions):
        duration = rng.randrange(10, 200)
        if rng.random() < 0.9:
            modules.events.append(_event(rng, rng.choice(MODULES), now, duration))
        if rng.random() < 0.9:
            ops.events.extend(_ops(rng, now, now + duration))
        now += duration + rng.choice([0, 1, 30])
    counters = plane.lines.add(name="_counters_", timestamp_ns=rng.randrange(2))
    traced = plane.lines.add(name="XLA TraceMe")
    for start in sorted(rng.randrange(now) for _ in range(8 * executions)):
        counter = counters.events.add(
            metadata_id=rng.choice(COUNTERS), offset_ps=start, duration_ps=rng.randrange(30)
        )
        counter.stats.add(metadata_id=UTIL, double_value=rng.choice([0, 12.5, 80, float("nan")]))
        counter.stats.add(metadata_id=SPILLS, int64_value=rng.randrange(4))
        traced.events.add(metadata_id=rng.choice(TRACED), offset_ps=start, duration_ps=7)
    return plane
