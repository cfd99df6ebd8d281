"""The work on one timeline file, in a form that another machine can take: fetch, hash, reduce."""

from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from ...basics.errors import InputError, NoRoomError
from ...basics.files import describe_os_error
from ...basics.wanted import Wanted
from ..digests import file_digest
from ..recognize import Kind
from ..timeline.files import reduce_file
from ..timeline.reduce import Reduced
from ..timeline.tables import Timeline
from ..workers import Share, Workers
from .storage import RemoteFile


@dataclass(frozen=True)
class FileTask:
    source: Path | RemoteFile
    name: str
    """The file as the user knows it."""
    size_bytes: int
    read_as: Kind | None
    """None where only its digest is wanted."""
    wanted: Wanted


@dataclass
class Outcome:
    digest: bytes
    timeline: tuple[Timeline, Reduced] | None = None
    problem: str | None = None
    """What is wrong with the file itself. It is then skipped, as on one machine."""

    def result(self) -> tuple[Timeline, Reduced]:
        if self.timeline is None:
            raise InputError(self.problem)
        return self.timeline


def run_errand(errand: FileTask, workers: Workers, scratch: Path, share: Share) -> Outcome:
    """Raises InputError where the file is out of reach, which says nothing about the file."""
    with _on_disk(errand, workers, scratch) as path:
        outcome = Outcome(file_digest(path, workers.check))
        try:
            if errand.read_as:
                outcome.timeline = reduce_file(
                    path,
                    is_xplane=errand.read_as is Kind.XPLANE,
                    wanted=errand.wanted,
                    workers=workers,
                    share=share,
                )
        except NoRoomError:
            raise
        except InputError as error:
            outcome.problem = str(error).replace(str(path), errand.name)
    return outcome


@contextmanager
def _on_disk(errand: FileTask, workers: Workers, scratch: Path) -> Generator[Path]:
    if isinstance(errand.source, RemoteFile):
        with TemporaryDirectory(prefix="tpuperf-gap-", dir=scratch) as folder:
            path = Path(folder, Path(errand.name).name)
            errand.source.fetch(path, workers.check)
            yield path
        return
    try:
        with errand.source.open("rb") as file:
            size_bytes = file.seek(0, 2)
    except OSError as error:
        raise InputError(describe_os_error(errand.source, error)) from None
    if size_bytes < errand.size_bytes:
        raise InputError(
            f"{errand.source}: it has {size_bytes:,} bytes there, and {errand.size_bytes:,} here"
        )
    yield errand.source
