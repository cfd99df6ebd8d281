"""Stored runs, in the form in which they are compared."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property, partial

from ...basics.errors import InputError
from ...basics.terminal import shortened
from ...model import find_hardware
from ...results import Finding
from ...results.nightly import RunInfo
from ...store import Row, Store
from ...texts import text
from .. import analyze
from ..run_summary import RunSummary

_RUNS = """
    SELECT h.*, r.samples_ns, coalesce(r.content_id, r.run_id) AS content_id, r.input_shapes,
        r.step_shapes, r.partial, r.module, r.stored_at, r.compiled_time_ns, r.compiled_hbm_bytes,
        r.measured_hbm_bytes, r.content_id IS NULL AS is_from_format_1,
        (SELECT min(chip) FROM _stored.devices d WHERE d.run_id = h.run_id) AS chip
    FROM history h JOIN _stored.runs r USING (run_id) ORDER BY h.run_at, r.stored_at, h.number
"""
_MAX_SHAPES_SHOWN = 80


@dataclass(eq=False, slots=True)
class OpCost:
    """A row of `op_costs`."""

    name: str
    kind: str | None = None
    structure: str | None = None
    shape: str | None = None
    position: int | None = None
    scope: str | None = None
    source_line: str | None = None
    steps: list[str] | None = None
    occurrences: float | None = None
    flops: int | None = None
    hbm_bytes: int | None = None
    compiled_time_ns: float | None = None
    measured_time_ns: float | None = None
    spread_ns: float | None = None

    def time_ns(self, measured: bool) -> float | None:
        return self.measured_time_ns if measured else self.compiled_time_ns


@dataclass
class StepGroup:
    steps: list[str]
    hbm_bytes: int | None
    ledger: dict[str, float]


@dataclass
class Details:
    ops: list[OpCost] = field(default_factory=list[OpCost])
    ledger: dict[str, float] = field(default_factory=dict[str, float])
    findings: list[Finding] = field(default_factory=list[Finding])
    groups: list[StepGroup] = field(default_factory=list[StepGroup])


@dataclass(eq=False)
class Run:
    info: RunInfo
    load_details: Callable[[], Details] = Details
    place: int = 0
    """Among all the runs of its store, oldest first."""
    stored_at: datetime = datetime.min
    samples_ns: Sequence[float] = ()
    content_id: str | None = None
    chip: str | None = None
    input_shapes: str | None = None
    step_shapes: str | None = None
    module: str | None = None
    partial: bool = False
    compiled_time_ns: float | None = None
    compiled_hbm_bytes: int | None = None
    measured_hbm_bytes: int | None = None

    @cached_property
    def details(self) -> Details:
        """Read when first needed: of a long history, most runs give only their time."""
        return self.load_details()

    @property
    def is_measured(self) -> bool:
        return self.info.timing_source in ("device", "host")

    @property
    def time_ns(self) -> float:
        """For a run that is known to have one."""
        return self.info.time_ns or 0

    def as_estimate(self) -> "Run":
        """A measured run as the compiler saw it. Its ledger is of the measured time, so it goes."""
        if not self.is_measured:
            return self
        time_ns, ideal_ns = self.compiled_time_ns, self.info.ideal_time_ns
        figures = {
            "time_ns": time_ns,
            "timing_source": "compiler" if time_ns else None,
            "ratio_to_ideal": time_ns / ideal_ns if time_ns and ideal_ns else None,
            "hbm_bytes": self.compiled_hbm_bytes,
        }
        return replace(
            self,
            info=self.info.model_copy(update=figures),
            load_details=lambda: Details(self.details.ops, findings=self.details.findings),
            samples_ns=(),
            measured_hbm_bytes=None,
        )


def load_runs(store: Store) -> list[Run]:
    """Oldest first. The store must stay open while their details are used."""
    own = ("content_id", "input_shapes", "step_shapes", "module", "compiled_time_ns")
    runs: list[Run] = []
    chips: dict[str | None, str | None] = {None: None}
    for row in store.query(_RUNS).rows():
        if (chip := row["chip"]) not in chips:
            chips[chip] = hardware.name if (hardware := find_hardware(chip)) else chip
        row["run_at"] = row["run_at"].isoformat(timespec="seconds") + "Z"
        runs.append(
            Run(
                RunInfo.model_validate(row),
                partial(_load_details, store, row),
                place=len(runs),
                stored_at=row["stored_at"],
                samples_ns=row["samples_ns"] or (),
                chip=chips[chip],
                partial=bool(row["partial"]),
                **{key: row[key] for key in (*own, "compiled_hbm_bytes", "measured_hbm_bytes")},
            )
        )
    return runs


def _load_details(store: Store, run: Row) -> Details:
    def rows(table: str, order: str) -> list[Row]:
        statement = f"SELECT * EXCLUDE (run_id) FROM _stored.{table} WHERE run_id = ?"
        return store.rows(f"{statement} ORDER BY {order}", run["run_id"])

    ledgers: dict[int, dict[str, float]] = defaultdict(dict)
    for line in rows("step_ledger", "group_id, cause"):
        ledgers[line["group_id"]][line["cause"]] = line["time_ns"] or 0
    ops = _recomputed_ops(store, run) if run["is_from_format_1"] else rows("op_costs", "name")
    return Details(
        ops=[OpCost(**op) for op in ops],
        ledger={line["cause"]: line["time_ns"] or 0 for line in rows("ledger", "position")},
        findings=[
            Finding.model_validate({key: value for key, value in row.items() if value is not None})
            for row in rows("findings", "rank")
        ],
        groups=[
            StepGroup(
                row["steps"],
                row["measured_hbm_bytes"] or row["compiled_hbm_bytes"],
                ledgers[row["group_id"]],
            )
            for row in rows("raw_groups", "group_id")
        ],
    )


def _recomputed_ops(store: Store, run: Row) -> list[Row]:
    """Format 1 kept no op_costs, but it kept all that they are made from."""
    hardware = find_hardware(run["device"]) if run["device"] else None
    try:
        analysis = analyze(store, run["run_id"], hardware=hardware, module=run["module"])
    except InputError:
        return []
    return RunSummary(store, analysis).op_costs()


def differences(before: Run, after: Run) -> list[str]:
    """Why the times of two runs do not compare. What either does not state is no difference."""

    def differ(first: str | None, second: str | None) -> bool:
        return None not in (first, second) and first != second

    def said(what: str, *values: str | None) -> str:
        old, new = (shortened(value or "", _MAX_SHAPES_SHOWN) for value in values)
        return text(f"differs.{what}", before=old, after=new)

    devices = (before.chip, after.chip), (before.info.device, after.info.device)
    found = [said("device", *pair) for pair in devices if differ(*pair)][:1]
    if differ(*(sources := (before.info.timing_source, after.info.timing_source))):
        found.append(said("timing", *sources))
    # Sharding changes the arguments but not the steps, and a rewritten steps.json the reverse.
    shapes = (before.step_shapes, after.step_shapes), (before.input_shapes, after.input_shapes)
    stated = [pair for pair in shapes if None not in pair]
    if stated and all(differ(*pair) for pair in stated):
        found.append(said("shape", *stated[0]))
    return found


def usable(run: Run, others: Sequence[Run]) -> list[Run]:
    """Those that have a time which compares with its own. A capture counts once."""
    fitting = [other for other in others if other.time_ns and not differences(other, run)]
    newest = {(other.is_measured and other.content_id) or other: other for other in fitting}
    kept = set(newest.values())
    return [other for other in fitting if other in kept]
