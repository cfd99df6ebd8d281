"""The digest of a capture: of its files' content, whatever their names and places."""

import hashlib
from collections.abc import Callable, Generator, Iterable
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from .workers import Workers

_PIECE_BYTES = 1 << 18


def file_digest(path: Path, check: Callable[[], None]) -> bytes:
    digest, piece = hashlib.sha256(), memoryview(bytearray(_PIECE_BYTES))
    try:
        with path.open("rb", buffering=0) as file:
            while size_bytes := file.readinto(piece):
                check()
                digest.update(piece[:size_bytes])
    except OSError:
        return b""  # the reader reports it
    return digest.digest()


@contextmanager
def hashing(paths: list[Path]) -> Generator[Callable[[Iterable[bytes]], str]]:
    """Hashes side by side while the block runs. The result takes in the digests of other files."""
    with Workers() as workers:
        futures = [workers.submit(partial(file_digest, check=workers.check), p) for p in paths]

        def digest(others: Iterable[bytes]) -> str:
            digests = [*others, *(future.result() for future in futures)]
            return hashlib.sha256(b"".join(sorted(digests))).hexdigest()

        yield digest
