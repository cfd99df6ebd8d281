"""Writes a real JSON trace again, with its steps repeated later in time up to any size.

    ./run python benchmarks/repeated_trace.py TRACE.json[.gz] MEGABYTES OUT.json

It takes PyTorch's traces and XLA's. Each copy has ids and step numbers of its own, and each
kernel's duration gets seeded noise, since a reader could profit from exact repeats. As in the
real file, all events of one kind or thread come before the next one's.
"""

import gzip
import json
import random
import re
import sys
from itertools import groupby
from pathlib import Path

IDS = ("External id", "correlation", "Sequence number", "Ev Idx", "correlation_id", "step_num")
STEP = "ProfilerStep#"


def numbers_of(event):
    """What must differ from copy to copy, by the series that it counts in."""
    arguments = event.get("args") or {}
    found = {key: int(arguments[key]) for key in IDS if key in arguments}
    if step := re.fullmatch(rf"{STEP}(\d+)", event.get("name", "")):
        found[STEP] = int(step[1])
    return found


def moved(event, copy, period_us, strides, rng):
    event = event | {"ts": round(event["ts"] + copy * period_us, 3)}
    for key, number in numbers_of(event).items():
        number += copy * strides[key]
        if key == STEP:
            event["name"] = f"{STEP}{number}"
        else:
            event["args"] = event["args"] | {key: type(event["args"][key])(number)}
    if "id" in event:
        event["id"] += copy * strides.get("correlation", 1)
    if event.get("cat") == "kernel":
        event["dur"] = round(event["dur"] * rng.uniform(0.99, 1), 3)
    return event


def write_repeated(trace, size_bytes, target):
    """Returns the number of events."""
    content = trace.read_bytes()
    document = json.loads(gzip.decompress(content) if trace.suffix == ".gz" else content)
    events = document.pop("traceEvents")
    once = [event for event in events if event.get("ph") in ("M", None)]
    timed = [event for event in events if event.get("ph") not in ("M", None)]
    spans = [event for event in timed if event["ph"] == "X" and event.get("cat") != "Trace"]
    period_us = max(e["ts"] + e["dur"] for e in spans) - min(e["ts"] for e in spans) + 1
    series = {}
    for event in timed:
        for key, number in numbers_of(event).items():
            series.setdefault(key, []).append(number)
    strides = {key: max(numbers) - min(numbers) + 1 for key, numbers in series.items()}
    copies, rng = max(round(size_bytes / len(json.dumps(timed))), 1), random.Random(0)
    ends = [at for at, event in enumerate(timed) if event.get("cat") in ("cpu_op", "fwdbwd")]
    host_end = max(ends, default=-1)
    with target.open("w") as file:
        file.write(json.dumps(document | {"traceEvents": once})[:-2])
        for _, section in groupby(enumerate(timed), lambda item: item[0] <= host_end):
            section = [event for _, event in section]
            for copy in range(copies):
                own = [moved(event, copy, period_us, strides, rng) for event in section]
                file.write(", " + json.dumps(own)[1:-1])
        file.write("]}")
    return copies * len(timed)


if __name__ == "__main__":
    print(write_repeated(Path(sys.argv[1]), float(sys.argv[2]) * 1e6, Path(sys.argv[3])))
