"""Which steps there are, how long they take, and whether the hosts agree about them."""

from collections.abc import Iterator
from functools import cached_property

from ...basics.errors import InputError
from ...basics.units import format_time
from ...results.compute import DeviceTime, StepSummary, StepTime
from ...store import Row
from ...texts import aside, first_few
from ..sources.selection import StoredProgram
from .run_selection import RunSelection, among

_FIGURES = ("duration_ns", "period_ns", "busy_ns", "idle_ns", "gap_ns")
_STALLS = ("input_wait_ns", "infeed_ns")
_IDLE = ("idle_ns", "gap_ns", "input_wait_ns")
_FROM_EXECUTIONS = """(
    SELECT run_id, host, device, execution AS step, false AS marked, program_id, module, counted,
        start_ns, duration_ns, busy_ns,
        lead(start_ns) OVER (PARTITION BY run_id, host, device, program_id ORDER BY start_ns)
            - start_ns AS period_ns
    FROM _stored.executions
    UNION ALL BY NAME FROM _stored.step_times WHERE false
)"""
"""For a run that has no `step_times`."""


class Steps:
    """The marked steps of the chosen devices, or else the program's executions."""

    def __init__(self, run: RunSelection, program: StoredProgram | None) -> None:
        self._run = run
        self.are_stored = run.has("step_times")
        self.marked = run.has("step_times", "marked")
        self.program = program and program.row
        on_places, places = run.on_places()
        first, last = run.step_range or (None, None)
        program_id = self.program and self.program["program_id"]
        self.parameters: tuple[object, ...] = run.run_id, places, program_id
        leads = run.rows("step_times", "AND program_id = ? LIMIT 1", program_id)
        takes_all = self.marked and not (leads and run.filters.module)
        self._all = f"""
            FROM {"_stored.step_times" if self.are_stored else _FROM_EXECUTIONS}
            WHERE run_id = ? AND {on_places} AND marked = {self.marked}
                AND ({takes_all} OR program_id = ?)
        """
        # The line also marks evaluation steps, and programs that ran outside every annotation.
        self._own = ""
        if takes_all and leads and first is None:
            self._own = leads[0]["module"] or ""
        # A step that is asked for by number counts, though it be the warm-up.
        in_range = f"step BETWEEN {first} AND {last}"
        asked = f"SELECT * REPLACE (true AS counted) {self._all} AND {in_range}"
        self.sql = self._all if first is None else asked
        if self._own:
            self.sql = f"""
                WITH steps AS ({self._all})
                SELECT * REPLACE (counted AND module IS NOT DISTINCT FROM ? AS counted) FROM steps
            """
            self.parameters += (self._own,)
        if first is not None and not self.select("1", "LIMIT 1"):
            raise InputError(f"--step {run.filters.step}: no such step; {self._known()}")

    @cached_property
    def of_other_programs(self) -> int:
        """How many marked steps are not counted because the program does not run in them."""
        if not self._own:
            return 0
        sql = f"SELECT count(DISTINCT step) AS steps FROM ({self.sql}) WHERE module != ?"
        return self._run.store.rows(sql, *self.parameters, self._own)[0]["steps"]

    def _known(self) -> str:
        sql = f"SELECT min(step) AS first, max(step) AS last {self._all}"
        (row,) = self._run.store.rows(sql, *self.parameters)
        if row["first"] is None:
            return "the profile has no timed steps"
        return f"the steps are {row['first']} to {row['last']}"

    def select(self, columns: str, rest: str = "") -> list[Row]:
        sql = f"SELECT {columns} FROM ({self.sql}) {rest}"
        return self._run.store.rows(sql, *self.parameters)

    def _known_figures(self, row: Row) -> Row:
        """Lost time is not idle time."""
        return row | dict.fromkeys(row.keys() & _IDLE) if self._run.lost_events else row

    @cached_property
    def summary(self) -> StepSummary | None:
        (row,) = self.select(
            f"""mode(module) AS module, count(DISTINCT step) AS count, min(duration_ns) AS min_ns,
            quantile_cont(duration_ns, 0.9) AS p90_ns, max(duration_ns) AS max_ns,
            100 * stddev_samp(duration_ns) / nullif(avg(duration_ns), 0) AS spread_pct,
            {", ".join(f"median({name}) AS {name}" for name in _FIGURES)},
            {", ".join(f"avg({name}) AS {name}" for name in _STALLS)}""",
            "WHERE counted",
        )
        row |= {"marked": self.marked, "other_steps": self.of_other_programs}
        return StepSummary(**self._known_figures(row)) if row["count"] else None

    def means(self, collectives: str) -> dict[tuple[str, str], Row]:
        """For `--step`, by host and device. `collectives` is `as_list` of their programs and ops.

        `time_ns` is as in the main job: a TPU's whole step, and a GPU's work in it. A TPU's
        communication is exposed while its ops run, and a GPU's while nothing hides them.
        """
        sql = f"""
            WITH steps AS ({self.sql}), waits AS (
                SELECT run_id, host, step_id, sum(t.self_time_ns) AS waits_ns
                FROM (FROM _stored.step_op_times SEMI JOIN steps USING (run_id, host, step_id)) t
                JOIN _stored.ops USING (run_id, host, op_id)
                WHERE {among("concat(program_id, ' ', name)")} GROUP BY ALL
            )
            SELECT host, device, count(*) AS steps, avg(period_ns) AS period_ns,
                avg(if(device LIKE '%TPU%', duration_ns, active_ns)) AS time_ns,
                avg(idle_ns + coalesce(gap_ns, 0)) AS idle_ns, avg(input_wait_ns) AS input_wait_ns,
                avg(least(exposed_ns, waits_ns)) AS exposed_ns
            FROM steps LEFT JOIN waits USING (run_id, host, step_id) GROUP BY ALL
        """
        rows = self._run.store.rows(sql, *self.parameters, collectives)
        return {(row["host"], row["device"]): self._known_figures(row) for row in rows}

    def rows(self) -> list[StepTime]:
        if not self._run.list_steps:
            return []
        means = ", ".join(f"avg({name}) AS {name}" for name in _FIGURES + _STALLS)
        rows = self.select(
            f"""host, step, bool_and(counted) AS counted, count(DISTINCT device) AS devices,
            max(duration_ns) AS slowest_ns, {means}""",
            "GROUP BY ALL ORDER BY step, host",
        )
        return [StepTime(**self._known_figures(row)) for row in rows]

    @cached_property
    def devices(self) -> list[DeviceTime]:
        """Over the whole capture, or over the steps that were asked for."""
        run = self._run
        rows = self.select(
            """host, device, count(*) AS steps, median(duration_ns) FILTER (counted) AS step_ns,
            sum(duration_ns) AS span_ns, sum(busy_ns) AS busy_ns, sum(idle_ns) AS idle_ns""",
            "GROUP BY ALL",
        )
        by_place = {(row["host"] or "", row["device"] or ""): row for row in rows}
        whole = {(row["host"], row["device"]): row for row in run.rows("device_times")}
        devices: list[DeviceTime] = []
        for place in run.places:
            row = dict.fromkeys(DeviceTime.model_fields) | by_place.get(place, {})
            if run.step_range is None:
                times = whole.get(place, {})
                row |= {key: times.get(key) for key in ("span_ns", "busy_ns")}
                row["idle_ns"] = times["span_ns"] - (times["active_ns"] or 0) if times else None
            row |= {"host": place[0], "device": place[1]}
            devices.append(DeviceTime.model_validate(self._known_figures(row)))
        return devices

    def warnings(self) -> Iterator[str]:
        """Hosts and devices that disagree are not averaged in silence."""
        if not self.summary:
            return
        limits = self._run.rules["hosts-differ"].thresholds
        counts = {device.steps or 0 for device in self.devices}
        if len(counts) > 1:
            fewest = (f"{d.host} {d.device}" for d in self.devices if (d.steps or 0) == min(counts))
            names = first_few(list(fewest), 2)
            yield aside(
                "step-times.counts-differ", fewest=min(counts), most=max(counts), names=names
            )
        times = sorted((device.step_ns, device.host) for device in self.devices if device.step_ns)
        if times and times[-1][0] > limits["max_time_ratio"] * times[0][0]:
            shown = {"fastest": format_time(times[0][0]), "slowest": format_time(times[-1][0])}
            yield aside("step-times.times-differ", host=times[-1][1], **shown)
        if (skew_ns := self._clock_skew_ns()) > limits["max_skew_steps"] * self.summary.duration_ns:
            yield aside("step-times.clocks-differ", time=format_time(skew_ns))
        stretched = f"busy_ns > {limits['max_time_ratio']} * duration_ns AND device LIKE '%TPU%'"
        if self.select("1", f"WHERE {stretched} LIMIT 1"):
            yield aside("step-times.clock-drifts")

    def _clock_skew_ns(self) -> float:
        """How far apart the hosts put the end of the same step."""
        if len({host for host, _ in self._run.places}) < 2:
            return 0
        sql = f"""
            WITH ends AS (
                SELECT step, host, min(
                    (start_ns + duration_ns)::HUGEINT + origin_ns + coalesce(t.started_ns, 0)
                ) AS end_ns
                FROM ({self.sql}) LEFT JOIN _stored.timelines t USING (run_id, host) GROUP BY ALL
            )
            SELECT median(skew_ns) AS skew_ns FROM (
                SELECT (max(end_ns) - min(end_ns))::DOUBLE AS skew_ns FROM ends
                GROUP BY step HAVING count(*) > 1
            )
        """
        return self._run.store.rows(sql, *self.parameters)[0]["skew_ns"] or 0
