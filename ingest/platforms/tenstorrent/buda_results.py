"""What Buda measures: each epoch's cycles, and each core's waits. Clocks are in MHz."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any, cast

from ....basics.errors import InputError
from ....basics.files import parse_json
from ....basics.units import ratio, total
from ....basics.validation import keyword
from ....basics.yaml_files import parse_yaml
from ...exports.export import Export
from ...exports.grouping import Files
from ...exports.table import read_export_text, read_table
from . import EPOCHS, OP_WAITS

Json = dict[str, Any]
_RUNTIME, _UNNAMED = "first-unpack-to-last-pack", "[graph]"
_CORE = r"^\d+-\d+-"
_FIGURES = re.compile("first_unpack_to|total_|math_utilization|trisc_bw")
_WAITS = {
    "starved_pct": "total-unpack-wait-for-tile-after-first-unpack",
    "blocked_pct": "total-wait-for-free-tile-after-first-unpack",
}


@dataclass
class Stage:
    """One op, over all of its cores."""

    cycles: float | None
    total_cycles: float | None
    metrics: dict[str, float | None]
    input_bytes_per_s: dict[int, float]
    output_bytes_per_s: float | None


@dataclass
class Epoch:
    graph: str
    device: str = "0"
    clock_mhz: float | None = None
    inputs: float | None = None
    cycles: float | None = None
    cycles_per_input: float | None = None
    binary_wait_cycles: float | None = None
    stages: dict[str, Stage] = field(default_factory=dict[str, Stage])

    def time_ns(self, cycles: float | None) -> float | None:
        return ratio(cycles, self.clock_mhz, 1000)


def tables_in(document: Any) -> dict[str, Json]:
    entries = cast(dict[Any, Any], document).items() if isinstance(document, dict) else ()
    return {str(key): entry for key, entry in entries if isinstance(entry, dict)}


def read_json(path: Path) -> Json:
    document = parse_json(read_export_text(path), path)
    if not isinstance(document, dict):
        raise InputError(f"{path}: expected a JSON object")
    return cast(Json, document)


def read_yaml(path: Path) -> Any:
    return parse_yaml(read_export_text(path), path)


def _figure(entry: Json, key: str) -> float | None:
    """Buda writes "N/A" for what it did not record, and some numbers as text."""
    try:
        value = float(entry[key])
    except (KeyError, TypeError, ValueError, OverflowError):
        return None
    return value if 0 <= value < 1e18 else None


def read_epochs(files: Files, graph_of: Callable[[str], str | None], export: Export) -> list[Epoch]:
    listed = [epoch for path in files.paths("buda-epochs") for epoch in _from_csv(path, export)]
    listed = listed or [
        epoch for path in files.paths("buda-epochs-yaml") for epoch in _from_yaml(path)
    ]
    tables = [tables_in(read_json(path)) for path in files.paths("buda-runtime")]
    for entries in tables or [_from_op_csv(path, export) for path in files.paths("buda-waits")]:
        timed = _from_runtime_table(entries, graph_of)
        is_only_one = len(listed) == 1 and timed.graph == _UNNAMED
        if epoch := next(
            (e for e in listed if (is_only_one or e.graph == timed.graph) and not e.stages), None
        ):
            epoch.stages = timed.stages
            epoch.cycles = epoch.cycles or (
                None if epoch.inputs and epoch.cycles_per_input else timed.cycles
            )
        elif timed.stages:
            listed.append(timed)
    return listed


def _from_csv(path: Path, export: Export) -> Iterator[Epoch]:
    for row in read_table(path, EPOCHS, export).rows:
        if graph := row.text("graph_name"):
            yield Epoch(
                graph,
                row.label("device_id") or "0",
                row.number("aiclk"),
                row.number("input_count"),
                row.number("num_cycles_all_inputs"),
                row.number("num_cycles_per_tensor_mid_inputs")
                or row.number("num_cycles_per_tensor_all_inputs", "num_cycles_per_tensor"),
                row.number("largest_wait_for_epoch_binary"),
            )


def _from_yaml(path: Path) -> Iterator[Epoch]:
    for program in tables_in(read_yaml(path)).values():
        for label, stated in tables_in(program).items():
            entry = {keyword(str(key)): value for key, value in stated.items()}
            yield Epoch(
                re.sub(r"^\d+-", "", label),
                str(entry.get("device_id", 0)),
                _figure(entry, "aiclk"),
                cycles_per_input=_figure(entry, "number_of_cycles_per_input_skipping_first_input")
                or _figure(entry, "number_of_cycles_first_unpack_to_last_pack_for_last_input"),
                binary_wait_cycles=_figure(
                    entry, "largest_epoch_binary_queue_empty_among_all_cores"
                ),
            )


def _from_op_csv(path: Path, export: Export) -> dict[str, Json]:
    """The runtime table as people copy it out: a row for each op or core, a column for each key."""
    table = read_table(path, OP_WAITS, export)
    return {
        f"{row.line}-0-{re.sub(_CORE, '', name)}": {
            key.replace("_", "-"): row.number(key) for key in table.keys if _FIGURES.match(key)
        }
        for row in table.rows
        if (name := row.text("op", "op_name", "name", "core_label"))
    }


def _from_runtime_table(entries: dict[str, Json], graph_of: Callable[[str], str | None]) -> Epoch:
    whole = entries.pop("per-epoch-events", {})
    cores: dict[str, list[Json]] = defaultdict(list)
    for label, core in entries.items():
        cores[re.sub(_CORE, "", label)].append(core | _steadiest_input(core))
    stages = {name: _stage(its_cores) for name, its_cores in cores.items()}
    last = _figure(whole, "last-input-recorded")
    longest = max((stage.total_cycles or 0 for stage in stages.values()), default=0)
    return Epoch(
        str(whole.get("graph-name") or next(filter(None, map(graph_of, stages)), _UNNAMED)),
        str(whole.get("device-id", 0)),
        _figure(whole, "AICLK"),
        None if last is None else last + 1,
        _figure(whole, "total-runtime") or longest or None,
        _figure(whole, "num-cycles-per-input"),
        stages=stages,
    )


def _steadiest_input(core: Json) -> Json:
    """The middle one of those recorded: the first fills the pipeline and the last drains it."""
    numbered = {
        int(key[6:]): entry
        for key, entry in tables_in(core).items()
        if re.fullmatch(r"input-\d{1,9}", key)
    }
    timed = [numbered[number] for number in sorted(numbered) if _figure(numbered[number], _RUNTIME)]
    return timed[len(timed) // 2] if timed else {}


def _stage(cores: list[Json]) -> Stage:
    def mean(values: Iterator[float | None]) -> float | None:
        return fmean(found) if (found := [value for value in values if value is not None]) else None

    def most(key: str) -> float | None:
        return max(_figure(core, key) or 0 for core in cores) or None

    def rate(operand: str) -> float | None:
        return ratio(total(_figure(core, f"trisc-bw-operand-{operand}") for core in cores), 1, 1e9)

    metrics = {
        name: mean(ratio(_figure(core, key), _figure(core, _RUNTIME), 100) for core in cores)
        for name, key in _WAITS.items()
    }
    metrics["math_pct"] = mean(_figure(core, f"math-utilization-{_RUNTIME}") for core in cores)
    operands = re.findall(r"trisc-bw-operand-input-(\d{1,3})", " ".join(cores[0]))
    rates = {int(operand): found for operand in operands if (found := rate(f"input-{operand}"))}
    cycles = most(_RUNTIME)
    return Stage(
        cycles,
        most("total-runtime") or cycles,
        metrics | {"cores": len(cores)},
        rates,
        rate("output-0"),
    )
