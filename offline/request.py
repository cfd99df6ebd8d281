"""What the caller hands to the child process, and the files through which they talk."""

from dataclasses import dataclass
from pathlib import Path

from .devices import Target

REQUEST_FILE = "request.pickle"
REPLY_FILE = "reply.json"  # {"error": text} or {"warnings": [text]}
PROFILE_FOLDER = "profile"
HLO_FILE = "module{number}.pb"


@dataclass(frozen=True)
class FileFunction:
    path: Path
    name: str  # may have dots, to reach an attribute


@dataclass(frozen=True)
class PickledFunction:
    data: bytes  # (function, attributes)


@dataclass(frozen=True)
class LoweredModule:
    mlir: str
    partitions: int
    replicas: int
    warnings: tuple[str, ...]


Program = FileFunction | PickledFunction | LoweredModule


@dataclass(frozen=True)
class Trace:
    program: Program | str | bytes  # or MLIR, as text or bytecode
    label: str  # how messages name the program
    # (args, outputs), pickled apart: their classes may come from the user's file.
    # For tracing alone, a list of args.
    signature: bytes


@dataclass(frozen=True)
class ShardedTrace(Trace):
    mesh: dict[str, int]


@dataclass(frozen=True)
class Request(Trace):
    program: Program
    mesh: dict[str, int]
    donate: tuple[int, ...]
    target: Target
    llo: bool
    strip_paths: bool
