"""The step that the main job diagnoses: the same ops, with the same work and the same times."""

from ...results.whole_profile import TypicalStep
from ..analysis import case_of, read_source
from ..op_cost import estimate_times
from ..sources import Op, Program
from ..sources.selection import StoredProgram
from ..timing import settle_times
from ..utilization import exposed_communication_ns
from .run_selection import RunSelection

OpKey = tuple[str | None, str]
"""A program's id and an op's name, as the `ops` table has them."""


class PricedStep:
    def __init__(self, run: RunSelection, module: str | None) -> None:
        places = run.places if run.filters.given.keys() & {"host", "plane"} else None
        analysis, chosen = read_source(run.store, run.run_id, None, module, run.rules, None, places)
        hardware = None if run.device.assumed else run.device.hardware
        self.case = case_of(run.store, analysis, chosen, None, hardware, run.rules)
        settle_times(self.case, analysis)
        self.stored, self._analysis = chosen.candidate, analysis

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
        analysis, found = self._analysis, self.case.found
        if not (self.stored or analysis.time_ns):
            return None
        host, device = found.place or (None, None)
        return TypicalStep(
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
        )
