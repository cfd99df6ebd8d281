"""When each op ran, whatever the source, and the one step that is drawn."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from math import inf

from ...basics.metrics import short_kernel_name
from ...model.costs import collective_kind
from ...results.detail import Lane, OpSpan, StepTimeline
from ...store import Row, Store
from ..case import Case
from ..sources import Op, OpKind
from ..sources.xla.walk import CONTAINERS

_MOST_SPANS = 60_000
"""Of the step that is drawn. They take about 0.6 MB of the page."""
_LANES: dict[str, Lane] = {
    OpKind.COLLECTIVE: "communication",
    OpKind.TRANSFER: "transfer",
    OpKind.HOST_TRANSFER: "transfer",
}
_PLACE = "run_id = $1 AND coalesce(host, '') = $2 AND device = $3"
_SPANS = f"""
    SELECT program_id, name, NULL AS shape, NULL AS kind, NULL AS execution, start_ns, duration_ns,
        is_async
    FROM _stored.raw_op_spans WHERE {_PLACE}
    UNION ALL
    SELECT program_id, name, shape, kind, execution, start_ns, duration_ns, false
    FROM _stored.launches JOIN _stored.tasks USING (run_id, task_id)
    WHERE {_PLACE} AND kind IN ('kernel', 'collective', 'transfer')
"""
_BETWEEN = f"""
    FROM ({_SPANS}) WHERE start_ns >= $4 AND start_ns < $5 AND duration_ns >= 0
    ORDER BY start_ns, duration_ns DESC, name
"""
_REACH = f"""
    SELECT min(start_ns) AS first_ns, max(start_ns + duration_ns) AS last_ns FROM ({_SPANS})
    WHERE program_id = $4 AND NOT is_async
"""
_STEPS = f"""
    SELECT start_ns, duration_ns, period_ns, active_ns AS time_ns, counted
    FROM _stored.step_times WHERE {_PLACE} AND program_id = $4
"""
_EXECUTIONS = f"""
    SELECT start_ns, duration_ns, lead(start_ns) OVER (ORDER BY start_ns) - start_ns AS period_ns,
        coalesce(active_ns, duration_ns) AS time_ns, counted
    FROM _stored.executions WHERE {_PLACE} AND program_id = $4
"""
_TYPICAL = f"""
    FROM ({{turns}}), ({_REACH})
    WHERE counted AND start_ns + 0.75 * duration_ns >= first_ns
        AND start_ns + 0.25 * duration_ns <= last_ns
    ORDER BY period_ns IS NULL, abs(time_ns - $5) + coalesce(abs(period_ns - $6), 0), start_ns
    LIMIT 1
"""
_OTHER_PROGRAMS = f"""
    SELECT module, start_ns, duration_ns FROM _stored.executions
    WHERE {_PLACE} AND program_id <> $4 AND start_ns >= $5 AND start_ns < $6
"""


class Spans:
    """Ties a run's events to its ops. Other devices that run the program have the same ops."""

    def __init__(self, store: Store, run_id: str, case: Case, ops: Sequence[Op]) -> None:
        self._store, self._run_id, self._case, self._ops = store, run_id, case, ops
        self._positions: dict[Hashable, list[int]] = defaultdict(list)
        for at, op in enumerate(ops):
            if not case.program.is_xla:
                # The nth launch of a kernel in a step belongs to the nth call that launches it.
                for launch in op.launches:
                    launches = max(round(launch.occurrences or 1), 1)
                    self._positions[launch.name, launch.shape] += [at] * launches
            elif row := case.found.ops.get(op.name):
                self._positions[row["program_id"], row["name"]].append(at)

    def of_device(
        self, host: str, device: str, start_ns: float = -inf, end_ns: float = inf, most: int = 0
    ) -> Iterator[OpSpan]:
        """In the order of their starts."""
        statement = _BETWEEN + f"LIMIT {most}" * bool(most)
        return self._tied(self._store.rows(statement, self._run_id, host, device, start_ns, end_ns))

    def _tied(self, rows: Iterable[Row]) -> Iterator[OpSpan]:
        seen: Counter[Hashable] = Counter()
        for row in rows:
            name, kind, is_async = row["name"], row["kind"], bool(row["is_async"])
            key = (name, row["shape"]) if kind else (row["program_id"], name)
            op: int | str = name
            if positions := self._positions.get(key):
                op = positions[seen[key, row["execution"]] % len(positions)]
                seen[key, row["execution"]] += 1
                # An operator's memset is a part of its work, and no transfer.
                kind = self._ops[op].kind
            lane = _LANES.get(kind, "transfer" if is_async else "compute")
            if (is_async or not kind) and collective_kind(name):
                lane = "communication"
            named = short_kernel_name(op) if isinstance(op, str) else op
            yield OpSpan(named, lane, row["start_ns"], row["duration_ns"], is_async)

    def typical_step(self) -> StepTimeline | None:
        """The one that is nearest to the median's time and period."""
        found, cost = self._case.found, self._case.found.cost
        if not found.place or cost.time_ns is None:
            return None
        host, device = found.place[0] or "", found.place[1]
        key = self._run_id, host, device, self._case.program_id
        is_of_programs = self._case.program.is_xla and not found.executions_per_step
        statement = _TYPICAL.format(turns=_EXECUTIONS if is_of_programs else _STEPS)
        if not (steps := self._store.rows(statement, *key, cost.time_ns, cost.period_ns)):
            return None
        start_ns, duration_ns = steps[0]["start_ns"], steps[0]["duration_ns"]
        length_ns = max((cost.period_ns and steps[0]["period_ns"]) or 0, duration_ns)
        is_whole_execution = is_of_programs and self._case.program.platform == "tpu"
        until_ns = start_ns + (duration_ns if is_whole_execution else length_ns)
        spans = list(self.of_device(host, device, start_ns, until_ns, _MOST_SPANS))
        if is_cut := len(spans) == _MOST_SPANS:
            length_ns = spans[-1].start_ns - start_ns
        if is_whole_execution:
            others = self._store.rows(_OTHER_PROGRAMS, *key, start_ns, start_ns + length_ns)
            spans += (
                OpSpan(row["module"] or "", "compute", row["start_ns"], row["duration_ns"])
                for row in others
            )
        spans = [
            span._replace(start_ns=span.start_ns - start_ns)
            for span in sorted(spans, key=lambda span: span.start_ns)
            if span.duration_ns >= 1 and not self._holds_others(span)
        ]
        name = device.removeprefix("/device:")
        return StepTimeline(name, length_ns, spans, is_cut) if spans and length_ns else None

    def _holds_others(self, span: OpSpan) -> bool:
        name = span.op if isinstance(span.op, str) else self._ops[span.op].name
        return self._case.program.is_xla and name.partition(".")[0] in CONTAINERS
