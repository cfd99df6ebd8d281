"""HLO text, as XLA dumps it and as a timeline quotes single instructions."""

import math
import re
from pathlib import Path

from ...basics.errors import InputError, LimitError
from ...basics.files import CUT_OFF, read_dump
from .instruction_text import UnclosedError, lines_of_frames, open_brackets, parse_instruction
from .limits import Limits
from .module import Instruction, Module

MAX_TEXT_BYTES = 2 << 30
_MAX_UNCLOSED = 1 << 16

_COMPUTATION = re.compile(r"(ENTRY\s+)?%?([^\s({]+)")
_TABLE_ROW = re.compile(r"(\d+) (.*)")
_TABLES = ("FileNames", "FunctionNames", "FileLocations", "StackFrames")


def read_hlo_text(path: Path) -> Module:
    try:
        return parse_module(read_dump(path, MAX_TEXT_BYTES))
    except LimitError as error:
        raise InputError(f"{path}: {error}") from None
    except ValueError as error:
        raise InputError(f"{path}, {error}") from None


def parse_module(text: str) -> Module:
    """Raises LimitError about the whole, or ValueError with a message that begins with the line."""
    header = entry = computation = table = ""
    tables: dict[str, dict[int, str]] = {name: {} for name in _TABLES}
    instructions: list[Instruction] = []
    frame_lines: dict[int, str] = {}
    limits, lines = Limits(), text.rstrip().split("\n")
    pending, depth, began, number = "", 0, 0, 0
    for number, raw_line in enumerate(lines, start=1):
        line = raw_line.strip()
        if not line or line.startswith("//"):
            continue
        if not header:
            header = line if line.startswith("HloModule") else ""
        elif not computation:
            if line in tables:
                table = line
            elif table and (row := _TABLE_ROW.fullmatch(line)):
                tables[table][int(row[1])] = row[2]
            elif line.endswith("{") and (opening := _COMPUTATION.match(line)):
                computation = opening[2]
                frame_lines = frame_lines if instructions else lines_of_frames(tables)
                entry = computation if opening[1] else entry
        elif not pending and line.startswith("}"):
            computation = ""
        else:
            # A Pallas call's metadata is printed with its newlines.
            if len(pending) > _MAX_UNCLOSED:
                raise ValueError(f"line {began}: a bracket is never closed")
            depth += open_brackets(line) if pending else 0
            pending = f"{pending} {line}" if pending else line
            try:
                if depth <= 0:
                    instructions.append(
                        limits.check(parse_instruction(pending, computation, frame_lines))
                    )
                    pending, depth = "", 0
            except UnclosedError:
                depth, began = open_brackets(pending), number
            except ValueError as error:
                if number < len(lines) or isinstance(error, LimitError):
                    raise ValueError(f"line {number}: {error}") from None
    if computation or not entry:
        problem = f"ends inside {computation}" if computation else "has no ENTRY computation"
        raise ValueError(f"line {number}: the HLO text {problem}; {CUT_OFF}")
    counts = re.findall(r"\b(?:num_partitions|replica_count)=(\d{1,19})\b", header)
    name = re.split(r"[,\s]+", header + " ")[1]
    devices = math.prod(map(int, counts))
    return limits.check_whole(
        Module(name, "text", entry, instructions, "is_scheduled=true" in header, devices)
    )


def module_from_ops(name: str, program_id: str, expressions: list[str]) -> Module:
    """The instructions that a timeline quotes. Fusions' contents are not among them."""
    instructions: list[Instruction] = []
    limits = Limits()
    for expression in expressions:
        try:
            instructions.append(limits.check(parse_instruction(expression, name)))
        except ValueError:
            continue  # long ones are sometimes cut; the op then has a time but no shapes
    return Module(name, "ops", name, instructions, True, None, program_id)
