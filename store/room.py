"""Room to work in: one temporary folder for the process, and the error when room runs out."""

import errno
import os
import tempfile
from collections.abc import Generator
from contextlib import contextmanager
from threading import Lock
from weakref import WeakValueDictionary

import duckdb

from ..basics.errors import NoRoomError


class ScratchFolder:
    """It lasts as long as someone holds it."""

    def __init__(self, folder: tempfile.TemporaryDirectory[str]) -> None:
        self._folder, self.path = folder, folder.name

    def __del__(self) -> None:
        self._folder.cleanup()


_folders = WeakValueDictionary[int, ScratchFolder]()
_turn = Lock()


def scratch_folder() -> ScratchFolder | None:
    """None where there can be none. Connections to one file must all name the same."""
    with _turn:
        if (folder := _folders.get(os.getpid())) is None:
            try:
                tempfile.gettempdir().encode()  # DuckDB takes only UTF-8
                folder = ScratchFolder(tempfile.TemporaryDirectory(prefix="tpuperf-gap-"))
            except (OSError, UnicodeEncodeError):
                return None
            _folders[os.getpid()] = folder
        return folder


def no_temporary_room(cause: str) -> NoRoomError:
    return NoRoomError(f"no room for temporary files ({cause}); set TMPDIR to a folder that has it")


def refuse_if_tmpdir_is_full(error: Exception) -> None:
    """DuckDB watches the disk itself, and calls a full one a lack of memory."""
    if "max_temp_directory_size" in str(error) or "duckdb_temp_" in str(error):
        raise no_temporary_room(f"{tempfile.gettempdir()} is full") from None


@contextmanager
def needing_room(subject: object) -> Generator[None]:
    """For work that writes nothing but temporary files."""
    try:
        try:
            yield
        except (duckdb.OutOfMemoryException, MemoryError) as error:
            refuse_if_tmpdir_is_full(error)
            raise NoRoomError("there is not enough memory to work on it") from None
        except duckdb.IOException as error:
            raise no_temporary_room(str(error).partition("\n")[0]) from None
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise no_temporary_room(f"{tempfile.gettempdir()} is full") from None
    except NoRoomError as error:
        raise NoRoomError(f"{subject}: {error}") from None
