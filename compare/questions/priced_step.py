"""The step that the main job diagnoses: the same ops, with the same work and the same times."""

from collections.abc import Iterator
from functools import cached_property

from ...basics.units import total
from ...results.whole_profile import TypicalStep
from ...store import Row
from ...texts import first_few, text
from ..analysis import case_of, read_source
from ..op_cost import estimate_times
from ..sources import Op, Program
from ..sources.selection import StoredProgram
from ..timing import settle_times
from ..utilization import exposed_communication, exposed_communication_ns
from .run_selection import RunSelection, as_list
from .steps import Steps

OpKey = tuple[str | None, str]
"""A program's id and an op's name, as the `ops` table has them."""


class PricedStep:
    def __init__(self, run: RunSelection, module: str | None) -> None:
        places = run.places if run.filters.given.keys() & {"host", "plane"} else None
        analysis, chosen = read_source(run.store, run.run_id, None, module, run.rules, None, places)
        hardware = None if run.device.assumed else run.device.hardware
        self.case = case_of(run.store, analysis, chosen, None, hardware, run.rules)
        settle_times(self.case, analysis)
        self.stored, self._analysis, self._run = chosen.candidate, analysis, run

    @cached_property
    def steps(self) -> Steps:
        return Steps(self._run, self.stored if self._run.is_timed else None)

    @cached_property
    def collectives(self) -> str:
        """Its collective ops, as a parameter for SQL."""
        keys = map(self.key_of, exposed_communication(self.case))
        return as_list(f"{program_id} {name}" for program_id, name in keys)

    @cached_property
    def asked_steps(self) -> dict[tuple[str, str], Row]:
        """With `--step`, the mean of those steps on each device."""
        return self.steps.means(self.collectives) if self._run.step_range else {}

    def warnings(self) -> Iterator[str]:
        """The main job's doubts about the step's times and work."""
        found, program = self.case.found, self.case.program
        is_said = text("warning.one-execution")  # by the report itself
        yield from (each for each in (*found.warnings, *program.warnings) if each != is_said)
        if program.unknown_trips:
            yield text("warning.unknown-trips", names=first_few(program.unknown_trips, 3))

    def key_of(self, op: Op) -> OpKey:
        """In a step of several programs, an op's name may have its program's before it."""
        if self.case.program.is_xla and (row := self.case.found.ops.get(op.name)):
            return row["program_id"], row["name"]
        return self.stored and self.stored.row["program_id"], op.name

    def program_of(self, stored: StoredProgram) -> Program:
        """Any program of a run with no timeline, with its ops' estimated times."""
        if self.stored and stored.row == self.stored.row:
            return self.case.program
        if self.case.hardware:
            estimate_times(stored.program, self.case.hardware)
        return stored.program

    def figures(self) -> TypicalStep | None:
        """With `--step`, the mean of those steps stands for the typical one."""
        analysis, found = self._analysis, self.case.found
        if not (self.stored or analysis.time_ns):
            return None
        host, device = found.place or (None, None)
        # Only a stored run has a TPU's spans, and it must give the profile's answer.
        spans = [] if self.case.program.platform == "tpu" else found.idle_spans
        step = TypicalStep(
            module=analysis.module,
            host=host,
            device=device,
            executions=found.cost.executions,
            time_ns=analysis.time_ns,
            time_source=analysis.time_source,
            period_ns=found.cost.period_ns,
            idle_ns=found.idle_ns,
            flops=analysis.compiled.flops,
            mxu_flops=analysis.compiled.mxu_flops,
            hbm_bytes=analysis.compiled.hbm_bytes,
            exposed_communication_ns=exposed_communication_ns(self.case),
            input_wait_ns=total(span["idle_ns"] for span in spans if span["activity"] == "input"),
        )
        if not self._run.step_range:
            return step
        mean = self.asked_steps.get(found.place or ("", ""), {})
        times = {key: mean.get(key) for key in ("time_ns", "period_ns", "idle_ns", "input_wait_ns")}
        times["exposed_communication_ns"] = mean.get("exposed_ns") if self.collectives else None
        return step.model_copy(update=times | {"executions": mean.get("steps")})
