"""The events of a file in Chrome's trace format, a block at a time, so that any size fits.

A block is cut where one event seems to end and the next to begin. It began between two events, so
it parses as a list only if that is so.
"""

import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from ...basics.errors import InputError
from ...basics.files import (
    CUT_OFF,
    GZIP_MAGIC,
    decode_text,
    describe_os_error,
    parse_json,
    wide_encoding,
)

BLOCK_BYTES = 1 << 20
MAX_PART_BYTES = 64 << 20
"""Of one event, and of what stands before or after the events."""
_TRIES = 4
_KEY = "traceEvents"
_BARE_LIST = re.compile(rb"(?:\xef\xbb\xbf)?\s*\[")
_NAMED_LIST = re.compile(rb'"traceEvents"\s*:\s*\[')
_BETWEEN_EVENTS = re.compile(rb'\}\s*,(?=\s*\{\s*")')
_Event = TypeVar("_Event")
_Read = Callable[[int], bytes]


class TraceStream(Generic[_Event]):
    def __init__(self, path: Path, event_type: type[_Event]) -> None:
        self._path, self._type = path, list[event_type]
        self.members: dict[str, Any] = {}
        """The document's other members. Those after the events are known once all are read."""
        self._pending = b""
        self._opening = b""
        """With it in front, what is pending reads as a document."""
        self._events = self._lines = self._columns = 0

    def __iter__(self) -> Iterator[list[_Event]]:
        with _opened(self._path) as read:
            while block := read(max(BLOCK_BYTES, len(self._pending))):
                self._pending += block
                if (self._opening or self._open()) and (events := self._whole_events()):
                    yield events
                    self._events += len(events)
                elif len(self._pending) > MAX_PART_BYTES:
                    self._refuse()
        yield self._last_events()

    def malformed(self, number: int, cause: str) -> InputError:
        """`number` counts from 0 within the latest block."""
        place = f"number {self._events + number + 1}"
        return InputError(f"{self._path}: an event is malformed: {place}: {cause}")

    def _open(self) -> bool:
        if bare := _BARE_LIST.match(self._pending):
            self._opening = b"["
            self._skip(bare.end())
            return True
        for named in islice(_NAMED_LIST.finditer(self._pending), _TRIES):
            with suppress(ValueError, RecursionError):
                self.members = json.loads(decode_text(self._pending[: named.end()] + b"]}"))
                self._opening = b'{"traceEvents":['
                self._skip(named.end())
                return True
        return False

    def _skip(self, size_bytes: int) -> None:
        self._lines += self._pending.count(b"\n", 0, size_bytes)
        line_start = self._pending.rfind(b"\n", 0, size_bytes) + 1
        self._columns = size_bytes - line_start + (0 if line_start else self._columns)
        self._pending = self._pending[size_bytes:]

    def _whole_events(self) -> list[_Event]:
        pending = self._pending
        for cut in islice(_BETWEEN_EVENTS.finditer(pending, len(pending) * 15 // 16), _TRIES):
            listed = b"".join((b"[", memoryview(pending)[: cut.start() + 1], b"]"))
            try:
                events = msgspec.json.decode(listed, type=self._type)
            except (ValueError, RecursionError):
                try:
                    events = self._typed(json.loads(decode_text(listed)))
                except (json.JSONDecodeError, RecursionError):
                    continue
            self._skip(cut.end())
            return events
        return []

    def _typed(self, events: Any) -> list[_Event]:
        """From Python's own parser, which reads NaN and other encodings. NaN becomes null."""
        try:
            return msgspec.json.decode(msgspec.json.encode(events), type=self._type)
        except (UnicodeError, RecursionError) as error:
            raise InputError(f"{self._path}: an event is malformed: {error}") from None
        except ValueError as error:
            cause, _, place = str(error).partition(" - at `$[")
            number, _, member = place.rstrip("`").partition("]")
            raise self.malformed(int(number or 0), f"{member[1:]} {cause}".strip()) from None

    def _document(self) -> Any:
        text = decode_text(self._opening + self._pending)
        return parse_json(text, self._path, self._lines, self._columns - len(self._opening))

    def _last_events(self) -> list[_Event]:
        events = self._document()
        if isinstance(events, dict):
            self.members |= events
            events = self.members.pop(_KEY, None)
        if not isinstance(events, list):
            raise InputError(f"{self._path}: not a trace: it has no {_KEY} list")
        return self._typed(events)

    def _refuse(self) -> None:
        try:
            self._document()
        except InputError as error:
            if CUT_OFF not in str(error) and self._pending.strip():
                raise
        raise InputError(
            f"{self._path}: an event, or what stands around the events, is larger than the limit"
            f" of {MAX_PART_BYTES >> 20} MiB"
        )


@contextmanager
def _opened(path: Path) -> Generator[_Read]:
    try:
        with path.open("rb") as saved:
            file = gzip.GzipFile(fileobj=saved) if saved.peek().startswith(GZIP_MAGIC) else saved
            if encoding := wide_encoding(file.peek(4)):
                text = io.TextIOWrapper(file, encoding, errors="replace")
                yield lambda size: text.read(size).encode()
            else:
                yield file.read
    except EOFError:
        raise InputError(f"{path}: damaged gzip file: it ends too soon; {CUT_OFF}") from None
    except (zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path}: damaged gzip file: {error}") from None
    except OSError as error:
        raise InputError(describe_os_error(path, error)) from None
