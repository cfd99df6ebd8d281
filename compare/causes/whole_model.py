"""What the main job adds for a program of many layers: axes, an overview and opaque kernels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...basics.units import ratio
from ...results import Analysis
from ...results.analysis import Overview
from ...store import Row, Store
from ...texts import text
from ..case import CandidateFinding, Case, Facts, measured, modelled
from ..ledger import Charge, charges_by_op
from ..op_cost import attainable_op_ns
from ..questions.axes import Axes, stored_mesh
from ..questions.comm import device_count
from ..questions.run_selection import grouped
from ..sources import Op, OpKind
from ..sources.scopes import stem_of
from ..sources.selection import StoredProgram
from ..utilization import mfu_pct
from .collectives import name_parallelism
from .memory import capacity_bytes


def _moves_a_scans_arrays(candidate: CandidateFinding) -> bool:
    slices = {"dynamic-slice", "dynamic-update-slice"}
    moves = (op for op in candidate.ops if op.kind is OpKind.MOVEMENT and op.runs > 1)
    return candidate.rule in ("extra-copy", "round-trip") and any(
        op.opcodes & slices for op in moves
    )


@dataclass
class WholeModel:
    store: Store
    run_id: str
    stored: StoredProgram
    case: Case
    analysis: Analysis

    def __post_init__(self) -> None:
        self._key = self.run_id, self.stored.row["module_id"]

    def _rows(self, table: str, rest: str = "") -> list[Row]:
        sql = f"FROM _stored.{table} WHERE run_id = ? AND module_id = ? {rest}"
        return self.store.rows(sql, *self._key)

    def give_places(self, found: Sequence[CandidateFinding]) -> None:
        """Collectives are told their axis, and a scan's copies that they are a scan's."""
        if collectives := [each for each in found if each.rule == "exposed-collective"]:
            name_parallelism(self.case, collectives, self._axis_of_ops())
        for candidate in filter(_moves_a_scans_arrays, found):
            candidate.site, candidate.fix = text("whole-model.stacked"), "whole-model.fix-stacked"

    def _axis_of_ops(self) -> dict[str, str]:
        if not (groups := self._rows("replica_groups")):
            return {}
        axes = Axes(stored_mesh(self.store, *self._key), device_count(self.stored, groups))
        names = {row["groups_id"]: axis.name for row in groups if (axis := axes.of(row))}
        return {
            row[end]: name
            for row in self._rows("collectives")
            for end in ("op", "done_op")
            if (name := "DCN" if row["network"] == "DCN" else names.get(row["groups_id"]))
        }

    def signals(self, charges: Sequence[Charge], peak: Row) -> Iterator[CandidateFinding]:
        """Findings outside the ledger. It fills in the overview too."""
        self.analysis.overview = self._overview(charges, peak)
        return filter(self.case.holds, self._hotspots())

    def _overview(self, charges: Sequence[Charge], peak: Row) -> Overview:
        case, hardware, ledger = self.case, self.case.hardware, self.analysis.ledger
        of_op = charges_by_op(charges)

        def left_ns(op: Op) -> float:
            return case.op_times_ns[op] - sum(charge.time_ns for charge in of_op[op])

        overview = Overview(
            peak_hbm_bytes=peak.get("peak_bytes"), hbm_capacity_bytes=capacity_bytes(hardware)
        )
        overview.mfu_pct = mfu_pct(case)
        if ledger and ledger[0].time_ns is not None:
            unknown_ns = sum(
                max(left_ns(op) - case.attainable_ns.get(op, 0), 0) for op in case.unknown_ops()
            )
            overview.unknown_cost_ns = min(unknown_ns, ledger[-1].time_ns or 0)
        return overview

    def _hotspots(self) -> list[CandidateFinding]:
        case, ops = self.case, self.case.unknown_ops()
        ops = [op for op in ops if op.kind is OpKind.KERNEL] if case.ops_are_measured else []
        found: list[CandidateFinding] = []
        for alike in grouped(ops, (stem_of(op.label) for op in ops)):
            time_ns, runs = sum(case.op_times_ns[op] for op in alike), sum(op.runs for op in alike)
            facts: Facts = {
                "name": stem_of(alike[0].label),
                "time": measured(time_ns, "ns"),
                "runs": measured(runs),
                "each": measured(ratio(time_ns, runs), "ns"),
                "share_pct": measured(round(100 * time_ns / case.time_ns), "%"),
            }
            rule = "opaque-hotspot"
            if case.hardware and all(op.cost_known for op in alike):
                most_ns = sum(attainable_op_ns(op, case.hardware) for op in alike)
                least_ns = sum(case.attainable_ns.get(op, 0) for op in alike)
                facts |= {"least": modelled(least_ns, "ns"), "most": modelled(most_ns, "ns")}
                rule = "data-dependent-kernel"
            found.append(
                CandidateFinding(
                    rule,
                    alike,
                    facts,
                    confidence="low",
                    saves_ns=time_ns if rule == "opaque-hotspot" else None,
                    site=stem_of(alike[0].label),
                )
            )
        return found
