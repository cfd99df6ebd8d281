"""Files behind a URL, through fsspec."""

# pyright: reportMissingTypeStubs=false

import logging
from collections.abc import Callable, Generator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...basics.errors import InputError
from . import describe_failure, missing_extra

# It logs a traceback for each error that it also raises.
logging.getLogger("gcsfs").addHandler(logging.NullHandler())


@contextmanager
def reaching(name: str) -> Generator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        # Over HTTP every failure is "not found", and only its cause tells them apart.
        cause = error.__cause__ or error if isinstance(error, FileNotFoundError) else error
        if isinstance(cause, FileNotFoundError):
            hint = ". A pattern is not expanded: name the folder" if "*" in name else ""
            raise InputError(f"{name}: no such file or folder{hint}") from None
        raise InputError(f"{name}: cannot be fetched: {describe_failure(cause)}") from None


def file_system(url: str) -> tuple[Any, str]:
    """And the URL's path within it."""
    try:
        from fsspec.core import url_to_fs
    except ImportError:
        raise missing_extra(f"{url}: a URL", "fsspec") from None
    with reaching(url):
        return url_to_fs(url)


def list_files(url: str) -> dict[str, dict[str, Any]]:
    """What the back end knows of each file under the URL, by its key."""
    system, key = file_system(url)
    with reaching(url):
        system.invalidate_cache()  # s3fs keeps the sizes that this process saw first
        listing = system.find(key, detail=True)
        if not listing:  # `find` hides why
            system.info(key)
            system.ls(key)
        return listing


@dataclass(frozen=True)
class RemoteFile:
    """It holds no credentials: each machine that fetches it uses its own."""

    profile_url: str
    key: str
    """Its path within that URL's file system."""
    name: str
    """For messages."""
    is_encoded: bool
    """Cloud Storage lists the size of what it stores, and gcsfs unpacks it, so ranges fail."""

    def size_bytes(self) -> int | None:
        with reaching(self.name):
            return file_system(self.profile_url)[0].size(self.key)

    def head(self, size_bytes: int) -> bytes:
        with reaching(self.name):
            return file_system(self.profile_url)[0].cat_file(self.key, start=0, end=size_bytes)

    def fetch(self, target: Path, check: Callable[[], None]) -> None:
        """In one pass: the readers' many small reads would each be a request."""
        from fsspec.callbacks import Callback

        system, _ = file_system(self.profile_url)
        progress = Callback(hooks={"stop": lambda *_: check()})
        one_request = {"headers": {}} if self.is_encoded else {}  # with these, gcsfs never splits
        with reaching(self.name):
            system.get_file(self.key, str(target), callback=progress, **one_request)
