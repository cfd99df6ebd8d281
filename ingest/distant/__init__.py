"""Files that are not read where they lie: those behind a URL, and those that a cluster reads."""

import os
import re
from collections.abc import Generator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from ...basics.errors import InputError

_scheduler = ContextVar[str | None]("scheduler", default=None)
_FAILURE_LENGTH = 400


@contextmanager
def using_scheduler(address: str | None) -> Generator[None]:
    """Within it, timelines are reduced by this Dask scheduler's workers."""
    if address is not None and not address.strip():
        raise InputError("the scheduler's address is empty; give one such as tcp://HOST:8786")
    token = _scheduler.set(address and address.strip())
    try:
        yield
    finally:
        _scheduler.reset(token)


def scheduler_address() -> str | None:
    return _scheduler.get()


def is_url(path: str | Path) -> bool:
    return bool(re.match(r"(\w+::)*[A-Za-z][\w+.-]+://", str(path))) and not os.path.lexists(path)


def may_exist(path: str | Path) -> bool:
    """What is behind a URL shows only when it is read."""
    return is_url(path) or Path(path).exists()


def missing_extra(purpose: str, package: str) -> InputError:
    return InputError(f"{purpose} needs {package}: pip install '.[cluster]' in a checkout")


def describe_failure(error: BaseException) -> str:
    """Dask and each of fsspec's back ends raise errors of their own."""
    line = " ".join(f"{type(error).__name__}: {error}".split()).removesuffix(":")
    return line[:_FAILURE_LENGTH] + "..." * (len(line) > _FAILURE_LENGTH)
