"""One HLO module as both readers give it."""

import struct
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from .replica_groups import Groups

if TYPE_CHECKING:
    from ...protos.hlo_pb2 import Literal


@dataclass(slots=True)
class Instruction:
    computation: str
    name: str
    opcode: str
    shape: str
    operands: list[str]
    is_root: bool = False
    called_computations: list[str] = field(default_factory=list)
    attributes: dict[str, Any] = field(default_factory=dict)
    """Under the text form's names. Values that are empty or the default are left out."""
    backend_config: str | None = None
    scope: str | None = None
    source_line: str | None = None
    operand_shapes: list[str] | None = None
    """Only where the operands' own instructions may be absent."""
    groups: Groups | None = None
    channel: int | None = None
    placement: str | None = None
    """`sparsecore` for offloaded work; `host` or `dcn` for a transfer that leaves the slice."""
    literal: "Literal | None" = None
    """A constant's values, from a proto. They are not stored."""


@dataclass
class Module:
    name: str
    form: str
    """`proto`, `text`, or `ops` for the instructions that a timeline quotes."""
    entry: str
    instructions: list[Instruction]
    """Each computation's are together, in the order in which they run."""
    is_scheduled: bool
    devices: int | None = 1
    program_id: str | None = None
    buffers: list[dict[str, Any]] = field(default_factory=list)
    memory: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    """What follows from `buffers`, by table."""
    mesh: dict[str, int] = field(default_factory=dict)
    """Axis sizes in order, where the module's shardings have the user's names for them."""


def is_collective(opcode: str) -> bool:
    return opcode.startswith(
        ("all-", "collective-", "reduce-scatter", "ragged-all", "send", "recv")
    )


def placement_of(marks: str, *, is_host_transfer: bool) -> str | None:
    """`marks` holds an instruction's execution thread and its frontend attributes."""
    if is_host_transfer:
        return "dcn" if "megascale" in marks else "host"
    return "sparsecore" if "sparsecore" in marks or "sparseoffload" in marks else None


def scalar_constant(dtype: str, value: float) -> int | float | str | None:
    """A constant as its dtype holds it, so that its printed and its stored form compare equal."""
    if dtype in ("pred", "s32", "s64", "u32", "u64"):
        return int(value)
    if dtype not in ("f32", "bf16"):
        return None
    if not abs(value) < 3.4e38:
        return str(value) if value != value else f"{'-' if value < 0 else ''}inf"
    (bits,) = struct.unpack("<I", struct.pack("<f", value))
    if dtype == "bf16":
        bits = (bits + 0x8000) & 0xFFFF0000
    return struct.unpack("<f", struct.pack("<I", bits))[0]


def without_defaults(attributes: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in attributes.items() if value not in (None, "", [], {})}
