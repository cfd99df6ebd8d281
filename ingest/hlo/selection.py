"""One module per program, out of the copies, forms and stages that a folder may hold."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from ...texts import text
from .module import Module


@dataclass(frozen=True)
class Program:
    """A program as a timeline shows it."""

    name: str
    op_names: set[str]
    categories: dict[str, str | None] = field(default_factory=dict[str, str | None])
    """Of each op, in the order in which they first ran."""


def split_program_name(label: str) -> tuple[str, str | None]:
    """`jit_f(123)`, as in an xplane and in XProf's file names."""
    named = re.match(r"(.*)\((\d+)\)", label)
    return (named[1], named[2]) if named else (label, None)


def _worth(module: Module) -> tuple[bool, ...]:
    has_estimates = any("estimated_cycles" in (i.backend_config or "") for i in module.instructions)
    return module.is_scheduled, has_estimates, bool(module.buffers), module.form == "proto"


def _signature(module: Module) -> tuple[str, ...]:
    entry = (i for i in module.instructions if i.computation == module.entry)
    inputs = sorted(i.shape.partition("{")[0] for i in entry if i.opcode == "parameter")
    return module.name, *inputs


def select_modules(
    candidates: list[tuple[str, Module]], programs: dict[str, Program]
) -> tuple[list[Module], list[str]]:
    """From (file name, module) pairs: the best copy of each, with its program id; and notes."""
    optimized = {module.name for _, module in candidates if module.is_scheduled}
    copies: dict[object, list[Module]] = defaultdict(list)
    notes: list[str] = []
    for file_name, module in candidates:
        if not module.is_scheduled and module.name in optimized:
            continue
        if module.program_id is None and programs:
            module.program_id = _program_of(module, programs)
            if module.program_id is None:
                notes.append(text("inputs.hlo-not-joined", file=file_name, module=module.name))
        dump_number = re.match(r"module_\d+", file_name)
        identity = (dump_number and dump_number[0], _signature(module))
        copies[module.program_id or identity].append(module)
    modules: list[Module] = []
    for same in copies.values():
        best = max(same, key=_worth)
        # The stage that has the cycle estimates lacks the buffer assignment.
        assigned = next((module for module in (best, *same) if module.buffers), best)
        best.buffers, best.memory = assigned.buffers, assigned.memory
        modules.append(best)
    return modules, notes[:3]


def _program_of(module: Module, programs: dict[str, Program]) -> str | None:
    names = {instruction.name for instruction in module.instructions}
    fitting = [
        program_id
        for program_id, program in programs.items()
        if program.name in (module.name, "") and program.op_names <= names
    ]
    return fitting[0] if len(fitting) == 1 else None
