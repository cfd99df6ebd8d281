"""Work that can be done while other threads read, such as loading what comes next."""

from collections.abc import Callable, Generator
from contextlib import contextmanager
from contextvars import ContextVar

_chores = ContextVar[tuple[Callable[[], object], ...]]("chores", default=())


@contextmanager
def while_waiting(chore: Callable[[], object]) -> Generator[None]:
    """The chore may never be done, so nothing may depend on it."""
    token = _chores.set((chore, *_chores.get()))
    try:
        yield
    finally:
        _chores.reset(token)


def do_chores() -> None:
    chores = _chores.get()
    _chores.set(())
    for chore in chores:
        chore()
