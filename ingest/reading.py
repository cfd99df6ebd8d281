"""What the readers of one capture share while they work."""

from collections import defaultdict
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path

from ..basics.errors import InputError, NoRoomError
from ..basics.files import describe_os_error, within_memory
from ..basics.wanted import Wanted
from ..store import Table
from .discover import Capture
from .hlo.module import Module
from .hlo.selection import Program, split_program_name
from .profile import Profile
from .recognize import Kind


class Reading:
    def __init__(self, path: Path, capture: Capture, wanted: Wanted) -> None:
        self.profile = Profile(path, capture.name, warnings=list(capture.notes))
        self.profile.steps_files = capture.steps_files
        self.capture, self.wanted = capture, wanted
        self.problems = {item.path: item.problem for item in capture.files if item.problem}
        self.hosts: dict[Path, str] = {}
        self.modules: list[tuple[str, Module]] = []
        self.programs: dict[str, Program] = {}
        self.expressions: dict[str, dict[str, str]] = defaultdict(dict)
        self.intervals: dict[str, dict[str, Table]] = {}
        """By host: each op's and step's interval, kept until the HLO says which are collectives."""
        self.gpu_events: dict[str, dict[str, Table]] = {}
        """By host, kept until the HLO says which op each kernel in a graph belongs to."""

    def files(self, *kinds: Kind) -> list[Path]:
        return [item.path for item in self.capture.files if item.kind in kinds and not item.problem]

    @contextmanager
    def skipping(self, path: Path) -> Generator[None]:
        try:
            with within_memory(path):
                yield
        except NoRoomError:
            raise
        except InputError as error:
            self.problems[path] = str(error)
        except OSError as error:
            self.problems[path] = describe_os_error(path, error)

    def add_proto(self, label: str, content: bytes) -> None:
        from .hlo.proto import parse_hlo_proto  # protobuf loads while the timelines are read

        module = parse_hlo_proto(content)
        module.program_id = split_program_name(label)[1]
        self.modules.append((label, module))
