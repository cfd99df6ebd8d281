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


def with_steps(rng, plane):
    """Makes some ops collectives, and adds their spans, time scales, and perhaps a Steps line."""
    names = ["all-reduce", "all-gather-start", "all-gather-done", "send", "all-to-all-start"]
    for key, name in enumerate([*names, "infeed", "copy-start", "train 7"], 20):
        plane.event_metadata[key].name = name
        plane.event_metadata[key].stats.add(metadata_id=PROGRAM, uint64_value=1)
    plane.stat_metadata[20].name = "Time Scale Multiplier"
    spans, steps = plane.lines.add(name="Async XLA Ops"), plane.lines.add(name="Steps")
    has_spans, has_offsets, starts = rng.random() < 0.5, rng.random() < 0.7, set()
    for event in plane.lines[1].events:
        # Of runs that start together, SQL takes any.
        if rng.random() < 0.4 and event.offset_ps not in starts:
            event.metadata_id = rng.randrange(20, 27)
            starts.add(event.offset_ps)
        del event.stats[0 if not has_offsets else 2 :]
        event.stats.add(metadata_id=20, double_value=rng.choice([1, 0.5]))
        if has_spans and event.metadata_id in (23, 26):
            spans.events.append(_event(rng, event.metadata_id, event.offset_ps, rng.randrange(90)))
    now = rng.randrange(500)
    for _ in range(rng.choice([0, 15])):
        steps.events.add(
            metadata_id=27, offset_ps=now, duration_ps=(length := rng.randrange(1, 200))
        )
        now += length + rng.choice([0, 9])
    return plane


def random_host(rng):
    plane = XPlane(name="/host:CPU")
    names = ["PjitFunction(f)", "DataLoader", "TransferToDevice", "mine", "MemoryAllocation"]
    for key, name in enumerate(names):
        plane.event_metadata[key].name = name
    plane.stat_metadata[2].name = "requested_bytes"
    line, now = plane.lines.add(name="main"), 0
    for _ in range(150):
        event = line.events.add(metadata_id=rng.randrange(5), offset_ps=now)
        event.duration_ps = rng.randrange(40)
        event.stats.add(metadata_id=2, int64_value=rng.randrange(9))
        now += event.duration_ps + rng.randrange(9)
    return plane
