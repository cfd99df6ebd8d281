"""What is kept of an analysis so that it can be held against the runs of other builds."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import median

from ..basics.metrics import short_kernel_name
from ..model import Steps
from ..results import Analysis, OpResult
from ..store import Row, Store

_MAX_SAMPLES = 1000
_LAYOUT = re.compile(r"\{[^{}]*\}|/\*.*?\*/")
# A run's time is that of a GPU's step, or of a program's execution.
_SAMPLES = """
    SELECT host, device, program_id, any_value(module) AS name,
        list(time_ns ORDER BY start_ns) AS samples_ns,
        list(period_ns ORDER BY start_ns) FILTER (period_ns IS NOT NULL) AS periods_ns
    FROM (
        SELECT true AS is_step, host, device, program_id, module, start_ns, active_ns AS time_ns,
            period_ns
        FROM _stored.step_times WHERE run_id = $1 AND counted AND device LIKE '/device:GPU%'
        UNION ALL
        SELECT false, host, device, program_id, module, start_ns, coalesce(active_ns, duration_ns),
            lead(start_ns) OVER (PARTITION BY host, device, program_id ORDER BY start_ns) - start_ns
        FROM _stored.executions WHERE run_id = $1 AND counted
    ) WHERE time_ns IS NOT NULL
    GROUP BY is_step, host, device, program_id ORDER BY NOT is_step, host, device, program_id
"""
_MEMORY = f"""
    SELECT min(position) AS position, max(size_bytes) AS size_bytes FROM (
        SELECT *, ntile({_MAX_SAMPLES}) OVER (ORDER BY position) AS stretch
        FROM _stored.memory_timeline WHERE run_id = ? AND module_id = ? AND memory_space = 0
    ) GROUP BY stretch ORDER BY stretch
"""
_INSTRUCTIONS = """
    SELECT computation, position, name, opcode, shape, operands, operand_shapes,
        called_computations, scope
    FROM _stored.hlo_instructions WHERE run_id = ? AND module_id = ?
"""


def is_labelled(program: Row, label: str | None) -> bool:
    """Whether a row with a `name` and a `program_id` is the program that a run's `module` names."""
    name = program["name"] or "program"
    return label == name or (label or "").endswith(f"({program['program_id']})")


def memory_timeline(store: Store, analysis: Analysis) -> list[tuple[int, int]]:
    """HBM in use along the program. A long one is thinned, keeping each stretch's highest."""
    modules = store.rows("FROM _stored.hlo_modules WHERE run_id = ?", analysis.run_id)
    own = next((m["module_id"] for m in modules if is_labelled(m, analysis.module)), None)
    rows = store.rows(_MEMORY, analysis.run_id, own) if own is not None else []
    return [(row["position"], row["size_bytes"]) for row in rows]


class RunSummary:
    def __init__(self, store: Store, analysis: Analysis) -> None:
        self._store, self._analysis = store, analysis
        run_id, label = analysis.run_id, analysis.module
        modules = store.rows("FROM _stored.hlo_modules WHERE run_id = ?", run_id)
        self._module = next((module for module in modules if is_labelled(module, label)), None)
        rows = store.rows(_INSTRUCTIONS, run_id, self._module["module_id"]) if self._module else []
        self._instructions = {row["name"]: row for row in rows}
        self._bodies: dict[str, list[Row]] = defaultdict(list)
        for row in rows:
            self._bodies[row["computation"]].append(row)
        self._timed = min(
            (row for row in store.rows(_SAMPLES, run_id) if not label or is_labelled(row, label)),
            key=lambda row: abs(median(row["samples_ns"]) - (analysis.time_ns or 0)),
            default=None,
        )

    def run_columns(self, steps: Steps | None) -> Row:
        fitting = steps.steps if steps and self._analysis.steps_fit is not False else []
        made = {tensor.name for step in fitting for tensor in step.outputs}
        given = {t.name: t.shape for step in fitting for t in step.inputs if t.name not in made}
        entry = self._bodies.get(self._module["entry"], []) if self._module else []
        arguments = (
            [int(size) for size in re.findall(r"\d+", dims)]
            for row in entry
            if row["opcode"] == "parameter"
            for dims in re.findall(r"\[([^\]]*)\]", row["shape"])
        )
        return {
            "input_shapes": _sizes(arguments),
            "step_shapes": _sizes(given.values()),
            "samples_ns": _thinned(self._samples_ns()),
            "period_samples_ns": _thinned(self._period_samples_ns()),
        }

    def _samples_ns(self) -> list[float]:
        evaluated = "SELECT samples_ns FROM _stored.evaluations WHERE run_id = ?"
        rows = [self._timed] if self._timed else self._store.rows(evaluated, self._analysis.run_id)
        return (rows[0]["samples_ns"] if rows else None) or []

    def _period_samples_ns(self) -> list[float]:
        has_period = self._analysis.measured.period_ns is not None
        return (self._timed["periods_ns"] if self._timed and has_period else None) or []

    def op_costs(self) -> list[Row]:
        timed_ops: dict[str, Row] = {}
        if self._timed:
            place = [self._timed[key] for key in ("host", "device", "program_id")]
            statement = """
                FROM _stored.ops WHERE run_id = ? AND host IS NOT DISTINCT FROM ?
                    AND device IS NOT DISTINCT FROM ? AND program_id IS NOT DISTINCT FROM ?
            """
            rows = self._store.rows(statement, self._analysis.run_id, *place)
            timed_ops = {row["name"]: row for row in rows}
        costs: list[Row] = []
        for op in self._analysis.ops:
            instruction, timed = self._instructions.get(op.name, {}), timed_ops.get(op.name, {})
            costs.append(
                op.model_dump(include={"name", "kind", "source_line", "steps", "occurrences"})
                | {
                    "family": _family(op, instruction, timed),
                    "structure": self._structure(instruction, timed),
                    "shape": (instruction and _LAYOUT.sub("", instruction["shape"])[:200]) or None,
                    "position": instruction.get("position") if self._has_order else None,
                    "scope": instruction.get("scope") or timed.get("scope"),
                    "flops": op.compiled.flops,
                    "hbm_bytes": op.compiled.hbm_bytes,
                    "compiled_time_ns": op.compiled.time_ns,
                    "measured_time_ns": op.measured_time_ns,
                    "spread_ns": timed.get("self_time_spread_ns"),
                }
            )
        return costs

    @property
    def _has_order(self) -> bool:
        return self._module is not None and self._module["form"] != "ops"

    def _structure(self, instruction: Row, timed: Row) -> str | None:
        """No name goes into it, and no layout: a layout that changed is the same op, slower."""
        if instruction:
            operands = instruction["operand_shapes"] or [
                self._instructions.get(name, {}).get("shape", "")
                for name in instruction["operands"] or []
            ]
            called = instruction["called_computations"] if instruction["opcode"] == "fusion" else []
            body = [f"{row['opcode']} {row['shape']}" for c in called for row in self._bodies[c]]
            parts = [f"{instruction['opcode']} = {instruction['shape']}", *operands, *body]
        else:
            parts = [f"{key} {timed[key]}" for key in ("category", "flops") if timed.get(key)]
        plain = "\n".join(sorted(_LAYOUT.sub("", part) for part in parts))
        return hashlib.sha256(plain.encode(errors="replace")).hexdigest()[:12] if parts else None


def _thinned(samples_ns: list[float]) -> list[float] | None:
    return samples_ns[:: -(-len(samples_ns) // _MAX_SAMPLES)] if samples_ns else None


def _family(op: OpResult, instruction: Row, timed: Row) -> str:
    """The operator that the user called, else a kernel's name without what marks its variants."""
    opcode = instruction.get("opcode")
    name, kind = (opcode is None and op.operator) or op.name, op.kind
    if opcode is None and name.startswith("aten::"):
        return "matmul" if name.endswith("mm") else name  # these share their kernels
    if opcode in (None, "custom-call"):
        return re.sub(r"<.*|([._]\d+)+$", "", short_kernel_name(name)) or name
    return timed.get("category") or (f"{kind} fusion" if opcode == "fusion" else opcode)


def _sizes(shapes: Iterable[Sequence[int]]) -> str | None:
    """A transposed argument is the same work, and a scalar is none."""
    counts = Counter(tuple(sorted(size for size in shape if size > 1)) for shape in shapes)
    listed = [
        f"{count}×" * (count > 1) + f"[{','.join(map(str, dims))}]"
        for dims, count in sorted(counts.items())
        if dims
    ]
    return " ".join(listed) or None
