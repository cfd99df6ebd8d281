"""Walks a protobuf file of any size without loading it."""

from collections.abc import Callable, Iterator
from copy import copy
from threading import Lock
from typing import IO

from ._decoder import bytes_before, split_piece

Extent = tuple[int, int]
"""From one byte of the file up to another."""

_HEAD_BYTES = 1 << 10
_SKIP_BYTES = 1 << 15
_PIECE_BYTES = 1 << 18
_DELIMITED, _MAX_VARINT_BYTES = 2, 10


class WireFile:
    """Threads may share it. Its methods raise ValueError, naming the byte, where it is damaged."""

    def __init__(self, file: IO[bytes], on_read: Callable[[int], None] = lambda _: None) -> None:
        """`on_read` is told the size of each read, and may stop the work by raising."""
        self._file, self._on_read, self._lock = file, on_read, Lock()
        self.size_bytes = file.seek(0, 2)

    def with_callback(self, on_read: Callable[[int], None]) -> "WireFile":
        """Another reader of the same file."""
        other = copy(self)
        other._on_read = on_read
        return other

    def read(self, start: int, end: int) -> bytes:
        self._on_read(end - start)
        with self._lock:
            self._file.seek(start)
            content = self._file.read(end - start)
        if len(content) < end - start:
            raise ValueError(
                f"it ends at byte {start + len(content):,}, and shrank while it was read"
            )
        return content

    def _message_at(self, start: int, end: int) -> Extent:
        """The body of the message field that starts here."""
        head, at = self.read(start, min(start + 2 * _MAX_VARINT_BYTES, end)), 0
        numbers: list[int] = []
        for _ in range(2):
            size = next(
                (n for n, byte in enumerate(head[at : at + _MAX_VARINT_BYTES], 1) if byte < 0x80), 0
            )
            if not size:
                raise ValueError(f"a number is cut off at byte {start + at:,}")
            numbers.append(
                sum((byte & 0x7F) << 7 * n for n, byte in enumerate(head[at : at + size]))
            )
            at += size
        tag, size = numbers
        if tag < 8 or tag & 7 != _DELIMITED:
            raise ValueError(f"a field is malformed at byte {start:,}")
        if start + at + size > end:
            raise ValueError(f"a field runs past the end at byte {start + at:,}")
        return start + at, start + at + size

    def split(self, extent: Extent, number: int) -> tuple[bytes, list[Extent]]:
        """A message without its fields of this number, and where each of those lies."""
        (at, end), others, found = extent, list[bytes](), list[Extent]()
        while at < end:
            piece = self.read(at, min(at + _SKIP_BYTES, end))
            fields, places, passed = split_piece(piece, number, end - at)
            others.append(bytes(fields))
            found += [(at + start, at + stop) for start, stop in places]
            if not passed:
                passed = self._message_at(at, end)[1] - at
                others.append(self.read(at, at + passed))
            at += passed
        return b"".join(others), found

    def head(self, extent: Extent, number: int) -> bytes:
        """The first few fields of a message, up to the first of this number."""
        piece = self.read(extent[0], min(extent[0] + _HEAD_BYTES, extent[1]))
        return piece[: bytes_before(piece, number)]

    def feed(self, extent: Extent, reader: Callable[[bytes], int]) -> Iterator[Extent]:
        """Gives whole fields to `reader`, piece by piece, and yields what it read of each."""
        at, end = extent
        while at < end:
            piece = self.read(at, min(at + _PIECE_BYTES, end))
            try:
                passed = reader(piece)
            except ValueError as error:
                raise ValueError(f"{error} after byte {at:,}") from None
            passed = passed or reader(self.read(at, self._message_at(at, end)[1]))
            if not passed:
                raise ValueError(f"a field is malformed at byte {at:,}")
            yield at, at + passed
            at += passed
