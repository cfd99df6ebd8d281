"""A temporary folder that stands in for a URL, so that a capture is found as it is on a disk.

A large file starts as its first bytes and a hole, and is fetched only if the capture needs it.
"""

import os
import posixpath
import re
import time
from collections.abc import Callable, Generator, Iterable
from contextlib import contextmanager, nullcontext, suppress
from datetime import datetime
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from ...basics.errors import InputError
from ..discover import OBSTACLES_SHOWN
from ..profile import Profile
from ..recognize import MAX_LOG_BYTES, Kind, kind_by_name
from ..walking import MAX_FILES
from ..workers import MAX_THREADS, Workers
from .storage import RemoteFile, file_system, list_files, reaching

_HEAD_BYTES = 64 << 10
"""What `recognize` looks at."""
_TIME_KEYS = ("mtime", "LastModified", "last_modified", "created", "date_time")


class Mirror:
    def __init__(self, url: str, scratch: Path) -> None:
        self.url, self.scratch = url, scratch
        self.files: dict[Path, RemoteFile] = {}
        self.obstacles: list[str] = []
        """Files that are listed and cannot be read, and whose names say nothing."""
        self._unfetched: set[Path] = set()
        self._key = file_system(url)[1]
        self._is_local = url.startswith("file://")
        if self._is_local:
            self.path = Path(self._key)
            return
        if self._key.startswith(("http://", "https://")):
            self._key = self._key.partition("?")[0]  # a signature, too long for a file's name
        # The folders on the way may name the run and its night. A whole archive has its own name.
        parts = PurePosixPath(self._key.strip("/") or PurePosixPath(url).stem).parts
        self.path = scratch.joinpath("0", *(part.lstrip(".") for part in parts))
        listing = list_files(url)
        if len(listing) > MAX_FILES:
            raise InputError(f"{url}: more than {MAX_FILES:,} files; name the profile's folder")
        self._stand_in(listing)

    def _stand_in(self, listing: dict[str, dict[str, Any]]) -> None:
        # An object store may hold an empty object that is named as a folder.
        folders = {parent for key in listing for parent in PurePosixPath(key).parents}
        for key, info in listing.items():
            rest = key.strip("/").removeprefix(self._key.strip("/"))
            inner = PurePosixPath("" if rest.startswith("?") else rest.lstrip("/"))
            is_hidden = any(part.startswith(".") for part in inner.parts)  # `..` too
            if not (is_hidden or key.endswith("/") or PurePosixPath(key) in folders):
                path, is_encoded = self.path / inner, info.get("contentEncoding") == "gzip"
                self.files[path] = RemoteFile(self.url, key, self.named(str(path)), is_encoded)
        (self.path.parent if self.path in self.files else self.path).mkdir(parents=True)

        def start(path: Path) -> str | None:
            remote = self.files[path]
            try:
                with reaching(remote.name):
                    self._start(path, listing[remote.key], workers.check)
            except InputError as error:
                if path == self.path:
                    raise
                with suppress(OSError):
                    path.unlink()
                return f"not searched: {error}"
            return None

        with Workers(MAX_THREADS) as workers:
            self.obstacles = [*filter(None, workers.map(start, self.files))][:OBSTACLES_SHOWN]

    def _start(self, path: Path, info: dict[str, Any], check: Callable[[], None]) -> None:
        remote, kind, head = self.files[path], kind_by_name(path), b""
        # A web server lists no sizes, and may answer a range with the whole file.
        has_ranges = info.get("size") is not None and not remote.is_encoded
        size_bytes = remote.size_bytes() if info.get("size") is None else info["size"]
        if has_ranges and size_bytes:
            # A profile's file that is out of reach is an error once the capture needs it.
            with suppress(InputError) if kind else nullcontext():
                head = remote.head(min(size_bytes, _HEAD_BYTES))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(head)
        is_known = kind if has_ranges else kind is Kind.XPLANE
        if size_bytes is None or (not is_known and _is_known_only_whole(head, size_bytes)):
            remote.fetch(path, check)
        elif size_bytes > len(head):
            os.truncate(path, size_bytes)
            self._unfetched.add(path)
        modified_s = _modified_s(info)  # it decides which capture is the newest
        os.utime(path, (modified_s, modified_s))

    def fetch(self, paths: Iterable[Path]) -> None:
        wanted = self._unfetched.intersection(paths)
        with Workers(MAX_THREADS) as workers:
            list(workers.map(lambda path: self.files[path].fetch(path, workers.check), wanted))

    def url_of(self, path: Path) -> str:
        """In a chain such as zip://folder::gs://bucket/a.zip, the path is the first one."""
        inner = path.relative_to(self.path).parts
        found = re.search("(?<=://).*?(?=::|$)", self.url)
        if not (inner and found):
            return self.url
        joined = posixpath.join(found[0], *inner)
        return self.url[: found.start()] + joined + self.url[found.end() :]

    def named(self, message: str) -> str:
        """With the URL in place of the temporary folder."""
        shown = self.url if self.url.endswith("://") else self.url.rstrip("/")
        return message.replace(str(self.path), shown)

    def rename(self, profile: Profile) -> None:
        if self._is_local:
            return
        place = Path("/", self._key)
        profile.path = place.parent if self.path in self.files else place
        profile.steps_files = []  # steps are read from a disk only
        profile.warnings = [self.named(warning) for warning in profile.warnings] + self.obstacles
        for table, rows, _ in profile.batches:
            for row in rows if table == "sources" and isinstance(rows, list) else ():
                row["problem"] = row.get("problem") and self.named(row["problem"])


@contextmanager
def mirrored(url: str) -> Generator[Mirror]:
    with TemporaryDirectory(prefix="tpuperf-gap-") as scratch:
        mirror = Mirror(url, Path(scratch))
        try:
            yield mirror
        except InputError as error:
            raise InputError("; ".join([mirror.named(str(error)), *mirror.obstacles])) from None


def _is_known_only_whole(head: bytes, size_bytes: int) -> bool:
    """A log has its result at its end, and a database its list of tables anywhere."""
    is_log = b"\0" not in head and size_bytes <= MAX_LOG_BYTES
    return size_bytes > len(head) and (is_log or head.startswith(b"SQLite format"))


def _modified_s(info: dict[str, Any]) -> float:
    moment = next((info[key] for key in _TIME_KEYS if info.get(key)), 0)
    if isinstance(moment, tuple):  # in a zip file
        return time.mktime((*moment, 0, 0, -1))
    if isinstance(moment, datetime):
        return moment.timestamp()
    return moment if isinstance(moment, int | float) else 0
