"""Sends a capture's timeline files on errands, to a cluster or to this machine's threads."""

from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from ..reading import Reading
from ..recognize import Kind
from ..workers import Workers, share_among
from . import scheduler_address
from .errands import FileTask, Outcome, run_errand
from .mirror import Mirror

Runner = Callable[[list[FileTask]], Generator[Outcome]]


class DistantTimelines:
    """This process reads none of `paths` where it lies, not even to hash it."""

    def __init__(
        self, reading: Reading, mirror: Mirror | None, run: Runner, stack: ExitStack
    ) -> None:
        self.paths = reading.files(Kind.XPLANE, Kind.TRACE)
        self._remote = mirror.files if mirror else {}
        self._wanted, self._run, self._stack = reading.wanted, run, stack
        self._digests: dict[Path, bytes] = {}

    def outcomes(self, paths: list[Path], read_as: Kind | None) -> Iterator[Outcome]:
        errands = [
            FileTask(
                self._remote.get(path) or path.absolute(),
                str(path),
                path.stat().st_size,
                read_as,
                self._wanted,
            )
            for path in paths
        ]
        outcomes = self._stack.enter_context(closing(self._run(errands)))
        for path, outcome in zip(paths, outcomes, strict=True):
            self._digests[path] = outcome.digest
            yield outcome

    def digests(self) -> list[bytes]:
        list(self.outcomes([path for path in self.paths if path not in self._digests], None))
        return list(self._digests.values())


@contextmanager
def distant_timelines(
    reading: Reading, mirror: Mirror | None
) -> Generator[DistantTimelines | None]:
    """None where the files are on this machine, and so is the work."""
    with ExitStack() as stack:
        if (address := scheduler_address()) and reading.files(Kind.XPLANE, Kind.TRACE):
            from .cluster import connected

            run = stack.enter_context(connected(address)).run
        else:
            run = partial(_on_threads, mirror.scratch) if mirror and mirror.files else None
        yield run and DistantTimelines(reading, mirror, run, stack)


def _on_threads(scratch: Path, errands: list[FileTask]) -> Generator[Outcome]:
    share = share_among(len(errands))
    with Workers(share.files) as workers:
        yield from workers.map(lambda e: run_errand(e, workers, scratch, share), errands)
