"""Reads a capture's HLO and LLO, and the record of an offline compile."""

from collections import defaultdict
from pathlib import Path
from typing import Any, cast

from ..basics.errors import InputError, LimitError
from ..basics.files import parse_json, read_bytes, read_text
from ..texts import text
from .hlo.collectives import collective_rows
from .hlo.replica_groups import MAX_DEVICES
from .hlo.rows import mesh_rows, module_rows
from .hlo.selection import select_modules
from .hlo.targets import gpu_rows
from .hlo.text import module_from_ops, read_hlo_text
from .llo import dump_identity, read_schedule
from .reading import Reading
from .recognize import Kind, describe_damage
from .timeline_files import conclude_timelines

_MAX_PROTO_BYTES = 2 << 30


def read_hlo(reading: Reading) -> None:
    for path in reading.files(Kind.HLO_PROTO):
        with reading.skipping(path):
            try:
                reading.add_proto(path.name, read_bytes(path, _MAX_PROTO_BYTES))
            except LimitError as error:
                raise InputError(f"{path}: {error}") from None
            except ValueError as error:
                damage = describe_damage(path)
                raise InputError(f"{path}: damaged HLO proto: {error}; {damage}") from None
    for path in reading.files(Kind.HLO_TEXT):
        with reading.skipping(path):
            reading.modules.append((path.name, read_hlo_text(path)))
    modules, notes = select_modules(reading.modules, reading.programs)
    reading.profile.warnings += notes
    if not reading.profile.has("devices"):
        reading.profile.add("devices", gpu_rows(reading.modules))
    with_hlo = {module.program_id for module in modules}
    named = [key for key in reading.programs if key not in reading.expressions]
    quoted = (
        module_from_ops(
            reading.programs[key].name, key, list(reading.expressions.get(key, {}).values())
        )
        for key in (*reading.expressions, *named)
        if key not in with_hlo
    )
    tables: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for module_id, module in enumerate([*modules, *quoted]):
        try:
            found = collective_rows(module, reading.programs.get(module.program_id or ""))
            # A timeline that quotes nothing still names its collectives.
            if module.program_id in with_hlo or module.program_id in reading.expressions:
                found |= module_rows(module)
            for table, rows in found.items():
                tables[table] += [row | {"module_id": module_id} for row in rows]
        except ValueError as error:
            reading.problems[Path(module.name)] = f"the HLO of {module.name}: {error}"
    for table, rows in tables.items():
        reading.profile.add(table, rows)
    conclude_timelines(reading, modules, tables["collectives"])


def read_schedules(reading: Reading) -> None:
    dumps: dict[str | None, dict[str, dict[Kind, Path]]] = defaultdict(lambda: defaultdict(dict))
    for kind in (Kind.LLO_SLOTS, Kind.LLO_BUNDLES):
        for path in reading.files(kind):  # in name order, so the last pass wins
            dump_id, op = dump_identity(path)
            dumps[op][dump_id][kind] = path
    for op, compilations in dumps.items():
        if len(compilations) > 1:
            reading.profile.warnings.append(text("inputs.llo-ambiguous", op=op))
            continue
        (files,) = compilations.values()
        with reading.skipping(next(iter(files.values()))):
            rows = read_schedule(files.get(Kind.LLO_SLOTS), files.get(Kind.LLO_BUNDLES))
            reading.profile.add("bundle_slots", rows, op=op)
    if not dumps:
        reading.profile.warnings += [
            text("inputs.llo-unscheduled", file=path.name)
            for path in reading.files(Kind.LLO_UNSCHEDULED)[:1]
        ]


def read_compile_info(reading: Reading) -> None:
    for path in reading.files(Kind.COMPILE_INFO)[:1]:
        with reading.skipping(path):
            info = parse_json(read_text(path), path)
            chip, mesh = info.get("device"), info.get("mesh")
            reading.profile.add("devices", [{"platform": "tpu", "chip": chip and str(chip)}])
            if isinstance(mesh, dict):
                sizes = cast(dict[str, Any], mesh)
                if all(
                    isinstance(size, int) and 0 < size <= MAX_DEVICES for size in sizes.values()
                ):
                    reading.profile.add("mesh_axes", mesh_rows(sizes))
