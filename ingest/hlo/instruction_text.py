"""One instruction of HLO text, in a module or as a timeline quotes it."""

import re
from functools import lru_cache
from typing import Any

from ...basics.shapes import format_shape, parse_shape
from .frames import Frame, user_lines
from .module import (
    Instruction,
    is_collective,
    placement_of,
    scalar_constant,
    without_defaults,
)
from .replica_groups import Groups, parse_groups, parse_pairs

_STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"'
_PLAIN = r'[^(){}\[\]"]*'
_DIMS_OR_LAYOUT = rf"\[{_PLAIN}\]|\{{{_PLAIN}(?:\({_PLAIN}\){_PLAIN})*\}}"
"""Most brackets are these, and they are stepped over whole."""
_DELIMITER = re.compile(rf'{_STRING}|\\"|{_DIMS_OR_LAYOUT}|[(){{}}\[\],]')
_COMMENT = re.compile(r"/\*[^*]*\*/")
_HEAD = re.compile(r"\s*(ROOT\s+)?%?([^\s=]+) = ")
_OPCODE = re.compile(r"(?<=[\]})])\s+([a-z][a-z0-9-]*)\(")
_PASSES = re.compile(r"bf16_f32_x(\d)$|f32_f32_f32$")
_NAME = re.compile(r"[^\s%{},]+")
_CALLS = (
    *("calls", "to_apply", "body", "condition", "true_computation", "false_computation"),
    *("branch_computations", "called_computations", "select", "scatter"),
)
_INTEGER_LISTS = (
    *("dimensions", "lhs_contracting_dims", "rhs_contracting_dims"),
    *("lhs_batch_dims", "rhs_batch_dims", "rhs_group_dims", "fft_length"),
)
_WINDOW_DEFAULTS = {"size": None, "stride": 1, "pad": 0, "lhs_dilate": 1, "rhs_dilate": 1}


class UnclosedError(ValueError):
    pass


def open_brackets(text: str) -> int:
    """How many more brackets it opens than it closes."""
    return sum((mark in "({[") - (mark in ")}]") for mark in _DELIMITER.findall(text))


def _split(text: str, start: int, *, until_closed: bool) -> tuple[list[str], int]:
    """The comma-separated parts outside all brackets and strings, and where they end."""
    parts: list[str] = []
    depth = 0
    for match in _DELIMITER.finditer(text, start):
        mark = match[0]
        if mark in "({[":
            depth += 1
        elif depth == 0 and mark in ",)":
            parts.append(text[start : match.start()].strip())
            start = match.end()
            if mark == ")" and until_closed:
                return parts, start
        elif mark in ")}]":
            depth -= 1
    if depth > 0 or until_closed:
        raise UnclosedError("a bracket is never closed")
    return [*parts, text[start:].strip()], len(text)


@lru_cache(maxsize=1 << 16)
def _canonical_shape(text: str) -> str:
    return format_shape(parse_shape(_COMMENT.sub("", text).strip()))


def parse_instruction(
    text: str, computation: str, lines: dict[int, str] | None = None
) -> Instruction:
    """Without the `lines` of a module's frames, it stands alone and keeps its operands' shapes."""
    head = _HEAD.match(text)
    opcode = head and _OPCODE.search(text, head.end())
    if not head or not opcode:
        raise ValueError(f"not an HLO instruction: {text[:60]!r}")
    shape = _canonical_shape(text[head.end() : opcode.start()])
    arguments, end = _split(text, opcode.end(), until_closed=True)
    pairs = (part.partition("=") for part in _split(text, end, until_closed=False)[0])
    given = {key: value for key, _, value in pairs}
    instruction = Instruction(computation, head[2], opcode[1], shape, [], bool(head[1]))
    attributes = _attributes(given)
    if is_collective(opcode[1]):
        instruction.groups = _groups(given)
        instruction.channel = next(iter(_integers(given.get("channel_id", ""))), None)
        if "replica_groups" in given:
            attributes["group_size"] = instruction.groups and instruction.groups.size
    instruction.placement = placement_of(
        given.get("async_execution_thread", "") + given.get("frontend_attributes", ""),
        is_host_transfer=given.get("is_host_transfer") == "true",
    )
    if opcode[1] == "parameter":
        attributes["parameter_number"] = int(arguments[0])
    elif opcode[1] == "constant":
        attributes["constant"] = _constant(shape, arguments[0])
    else:
        operands = [_COMMENT.sub("", part).rpartition(" ") for part in arguments if part]
        instruction.operands = [name.lstrip("%") for _, _, name in operands]
        if lines is None:
            instruction.operand_shapes = [_canonical_shape(shape) for shape, _, _ in operands]
    instruction.attributes = without_defaults(attributes)
    instruction.called_computations = [
        name for key in _CALLS if key in given for name in _NAME.findall(given[key])
    ]
    if config := given.get("backend_config"):
        instruction.backend_config = _unquote(config)
    if metadata := given.get("metadata"):
        fields = _fields(metadata)
        instruction.scope = fields.get("op_name") or None
        instruction.source_line = _source_line(fields, lines or {})
    return instruction


def _integers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"-?\d+", text)]


def _attributes(given: dict[str, str]) -> dict[str, Any]:
    attributes: dict[str, Any] = {}
    for key, value in given.items():
        if key == "iota_dimension":
            attributes["dimensions"] = _integers(value)
        elif key in _INTEGER_LISTS:
            attributes[key] = _integers(value)
        elif key in ("kind", "dim_labels", "direction", "custom_call_target"):
            attributes[key] = _unquote(value)
        elif key == "index" or (key == "feature_group_count" and value != "1"):
            attributes[key] = int(value)
        elif key == "slice":
            attributes["slice_starts"] = _integers(" ".join(re.findall(r"\[(\d+)", value)))
        elif key == "operand_precision":
            attributes["precision"] = next((p for p in ("highest", "high") if p in value), None)
        elif key == "window":
            attributes[key] = _window(value)
    if passes := _PASSES.search(given.get("algorithm", "")):
        attributes["precision"] = "high" if passes[1] == "3" else "highest"
    return attributes


def _window(text: str) -> dict[str, list[int]]:
    """`pad` holds the low side of each dimension."""
    fields = dict(re.findall(r"\b(\w+)=([-\dx_]+)", text))
    lists = {
        key: [int(part.partition("_")[0]) for part in fields[key].split("x")]
        for key in _WINDOW_DEFAULTS
        if key in fields
    }
    return {key: sizes for key, sizes in lists.items() if set(sizes) != {_WINDOW_DEFAULTS[key]}}


def _groups(given: dict[str, str]) -> Groups | None:
    """None also for a spelling that is not known: the op's time and bytes are still of use."""
    pairs = re.search(r"source_target_pairs=\"?([{}\d,]+)", given.get("frontend_attributes", ""))
    if text := given.get("source_target_pairs", pairs and pairs[1]):
        return parse_pairs(text)
    if "replica_groups" not in given:
        return Groups()
    try:
        # A mesh has a comma before its ids.
        return parse_groups(given["replica_groups"] + given.get("device_ids", ""))
    except ValueError:
        return None


def _constant(shape: str, literal: str) -> int | float | str | None:
    dtype, scalar, _ = shape.partition("[]")
    literal = {"true": "1", "false": "0"}.get(literal, literal)
    try:
        number = int(literal) if dtype[:1] in "su" else float(literal)
    except ValueError:
        return None
    return scalar_constant(dtype, number) if scalar else None


def _unquote(text: str) -> str:
    """Strings are escaped as in C, with bytes outside ASCII in octal."""
    if not text.startswith('"'):
        return text
    if "\\" not in text:
        return text[1:-1]

    def unescaped(escape: re.Match[bytes]) -> bytes:
        if escape[1][:1].isdigit():
            return bytes([int(escape[1], 8) & 0xFF])
        return {b"n": b"\n", b"t": b"\t", b"r": b"\r"}.get(escape[1], escape[1])

    return re.sub(rb"\\([0-7]{1,3}|[^89])", unescaped, text[1:-1].encode()).decode(errors="replace")


def _fields(text: str) -> dict[str, str]:
    return {key: _unquote(value) for key, value in re.findall(rf"\b(\w+)=({_STRING}|\d+)", text)}


def _source_line(metadata: dict[str, str], lines: dict[int, str]) -> str | None:
    file_name = metadata.get("source_file")
    stated = f"{file_name}:{metadata.get('source_line', 0)}" if file_name else None
    return lines.get(int(metadata.get("stack_frame_id", 0)), stated)


def lines_of_frames(tables: dict[str, dict[int, str]]) -> dict[int, str]:
    """The source line for each `stack_frame_id`, from the tables at a module's head."""
    rows = {key: _fields(row) for key, row in tables["StackFrames"].items()}
    # Some versions of XLA print a parent's id one too high: the first frame is then its own.
    excess = rows.get(1, {}).get("parent_frame_id") == "1"
    frames: dict[int, Frame] = {}
    for key, row in rows.items():
        try:
            location = _fields(tables["FileLocations"][int(row["file_location_id"])])
            file_name = _unquote(tables["FileNames"][int(location["file_name_id"])])
            parent = int(row.get("parent_frame_id", 0)) - excess
            frames[key] = Frame(f"{file_name}:{location['line']}", parent)
        except (KeyError, ValueError):
            continue
    return user_lines(frames)
