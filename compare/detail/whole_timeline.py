"""A whole capture in the Trace Event format, which Perfetto opens, with each op's diagnosis."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

from ...results.detail import OpDetail, OpSpan
from ...store import Store
from .spans import Spans

TraceEvent = dict[str, Any]
_OF_OPS = """(
    plane LIKE '/device:TPU%' AND plane NOT ILIKE '%SparseCore%'
        AND line IN ('XLA Ops', 'Async XLA Ops')
)"""
# An event counts from its file's earliest line. An execution counts from that of its plane, or of
# all the host's GPUs.
_SHIFTS = """
    WITH planes AS (
        SELECT f.host, p.name AS plane, min(l.timestamp_ns)::HUGEINT AS origin_ns
        FROM _stored.raw_lines l JOIN _stored.raw_planes p USING (run_id, source_id, plane)
        JOIN _stored.sources f USING (run_id, source_id) GROUP BY ALL
    )
    SELECT host, plane, (
        min(origin_ns) OVER (PARTITION BY host, if(plane LIKE '/device:GPU%', '', plane))
        - min(origin_ns) OVER (PARTITION BY host)
    )::DOUBLE AS shift_ns FROM planes
"""
_SPANS_OF_TPUS = f"""
    INSERT INTO _stored.raw_op_spans BY NAME
    SELECT e.run_id, e.host, e.device, x.program_id, e.name, e.start_ns, e.duration_ns, e.is_async
    FROM (
        SELECT run_id, host, plane AS device, start_ns - shift_ns AS start_ns, duration_ns,
            coalesce(nullif(regexp_extract(name, '^%?(\\S+) = ', 1), ''), name) AS name,
            line <> 'XLA Ops' AS is_async
        FROM events JOIN ({_SHIFTS}) USING (host, plane) WHERE {_OF_OPS} AND start_ns IS NOT NULL
    ) e ASOF LEFT JOIN _stored.executions x
        ON x.host = e.host AND x.device = e.device AND e.start_ns + 0.01 >= x.start_ns
"""
_DEVICES = """
    SELECT coalesce(host, '') AS host, device FROM _stored.raw_op_spans
    UNION SELECT coalesce(host, ''), device FROM _stored.tasks ORDER BY ALL
"""
_LINES = f"""
    SELECT DISTINCT host, plane, line, line_id FROM events
    WHERE NOT coalesce({_OF_OPS}, false) AND start_ns IS NOT NULL ORDER BY ALL
"""
_OF_LINE = """
    SELECT name, start_ns, duration_ns FROM events
    WHERE host = $1 AND plane = $2 AND line IS NOT DISTINCT FROM $3
        AND line_id IS NOT DISTINCT FROM $4 AND start_ns IS NOT NULL AND duration_ns >= 0
    ORDER BY start_ns, duration_ns DESC
"""


class _Slice(NamedTuple):
    track: str
    name: str
    start_ns: float
    duration_ns: float
    args: dict[str, Any]


def add_spans_of_tpus(store: Store) -> None:
    """From the events in a store of one run."""
    store.rows("DELETE FROM _stored.raw_op_spans WHERE device LIKE '/device:TPU%'")
    store.query(_SPANS_OF_TPUS, write=True)


def trace_events(store: Store, spans: Spans, ops: Sequence[OpDetail]) -> Iterator[TraceEvent]:
    """Of a store of one run, with its events: each device's ops, and then all other lines."""
    tracks = _Tracks()
    shifts_ns = {(row["host"], row["plane"]): row["shift_ns"] for row in store.rows(_SHIFTS)}
    for row in store.rows(_DEVICES):
        place = row["host"], row["device"]
        slices = (_of_op(span, ops, shifts_ns.get(place, 0)) for span in spans.of_device(*place))
        yield from tracks.events(place, slices)
    for row in store.query(_LINES).rows():
        track = f"{row['line'] or ''} ({row['line_id']})"
        slices = (
            _Slice(track, event["name"] or "", event["start_ns"], event["duration_ns"], {})
            for event in store.rows(_OF_LINE, *row.values())
        )
        yield from tracks.events((row["host"], row["plane"]), slices)


def _of_op(span: OpSpan, ops: Sequence[OpDetail], shift_ns: float) -> _Slice:
    track = span.lane + " in flight" * span.is_async
    times = span.start_ns + shift_ns, span.duration_ns
    if isinstance(span.op, str):
        return _Slice(track, span.op, *times, {})
    op = ops[span.op]
    # Where one run of an op is several kernels, each states the figures of the whole run.
    runs = op.runs or 1
    ideal_ns, attainable_ns = (ns and ns / runs for ns in (op.ideal_ns, op.attainable_ns))
    args = {
        "ideal_ns": ideal_ns,
        "attainable_ns": attainable_ns,
        "cause": op.cause,
        "kernel": op.name if op.name != op.label else None,
        "scope": op.scope,
        "source_line": op.source_line,
    }
    return _Slice(track, op.label, *times, args)


class _Tracks:
    """A viewer needs the slices of a track to nest, so one that overlaps another gets a new one."""

    def __init__(self) -> None:
        self._processes: dict[tuple[str, str], int] = {}
        self._ids = count(1)

    def events(self, place: tuple[str, str], slices: Iterable[_Slice]) -> Iterator[TraceEvent]:
        if place not in self._processes:
            self._processes[place] = next(self._ids)
            name = " ".join(filter(None, place))
            yield {
                "ph": "M",
                "name": "process_name",
                "pid": self._processes[place],
                "args": {"name": name},
            }
        pid = self._processes[place]
        tracks: dict[str, dict[int, list[int]]] = {}
        for each in slices:
            start_ns, end_ns = round(each.start_ns), round(each.start_ns + each.duration_ns)
            alike = tracks.setdefault(each.track, {})
            tid = next((t for t, ends in alike.items() if _nests(ends, start_ns, end_ns)), None)
            if tid is None:
                alike[tid := next(self._ids)] = []
                name = {"name": each.track}
                yield {"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": name}
            alike[tid].append(end_ns)
            times = {"ts": start_ns / 1e3, "dur": (end_ns - start_ns) / 1e3}
            yield {"ph": "X", "name": each.name, "pid": pid, "tid": tid, **times, "args": each.args}


def _nests(open_ends_ns: list[int], start_ns: int, end_ns: int) -> bool:
    while open_ends_ns and open_ends_ns[-1] <= start_ns:
        open_ends_ns.pop()
    return not open_ends_ns or end_ns <= open_ends_ns[-1]
