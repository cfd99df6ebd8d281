"""Reading the text files that people save: any usual encoding, with errors that name the place."""

import codecs
import errno
import json
import re
import tomllib
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .errors import InputError, NoRoomError

LFS_POINTER = b"version https://git-lfs.github.com/spec/"
LFS_ADVICE = "a Git LFS pointer, not the file itself; run `git lfs pull`"
MAX_SETTINGS_BYTES = 64 << 20
"""steps.json, hardware files, rules and results: far above any real one."""
GZIP_MAGIC = b"\x1f\x8b"
CUT_OFF = "is the file cut off, or still being written?"
_TOO_DEEP = "it is nested too deeply; the limit is several hundred levels"
_MAX_KEY_PARTS = 1000
"""tomllib takes quadratic time over a dotted key."""


def wide_encoding(start: bytes) -> str | None:
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    is_wide = len(start) >= 4 and start[1] == start[3] == 0 and start[0] and start[2]
    return "utf-16-le" if is_wide else None


def decode_text(data: bytes) -> str:
    """UTF-8 or UTF-16, with or without a BOM, else Windows-1252; newlines become `\\n`."""
    if encoding := wide_encoding(data):
        text = data.decode(encoding, errors="replace")
    else:
        data = data.removeprefix(codecs.BOM_UTF8)
        try:
            text = data.decode()
        except UnicodeDecodeError:
            text = data.decode("cp1252", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def describe_os_error(path: Path, error: OSError) -> str:
    if error.errno == errno.ELOOP:
        return f"{path}: a link that leads back to itself"
    if isinstance(error, FileNotFoundError):
        return f"{path}: " + (
            "a link to nothing" if path.is_symlink() else "no such file or folder"
        )
    return f"{path}: {(error.strerror or str(error)).lower()}"


@contextmanager
def within_memory(path: Path) -> Generator[None]:
    try:
        yield
    except MemoryError:
        raise NoRoomError(f"{path}: there is not enough memory to read it") from None


def _too_large(path: Path, limit_bytes: int) -> InputError:
    return InputError(f"{path}: larger than the limit of {limit_bytes >> 20} MiB")


def read_bytes(path: Path, limit_bytes: int) -> bytes:
    try:
        size_bytes, is_file = path.stat().st_size, path.is_file()
        if size_bytes > limit_bytes:
            raise _too_large(path, limit_bytes)
        with path.open("rb") as file, within_memory(path):
            data = file.read(size_bytes + 1 if is_file else limit_bytes + 1)
    except OSError as error:
        raise InputError(describe_os_error(path, error)) from None
    if is_file and len(data) != size_bytes:
        raise InputError(f"{path}: it is still being written: its size changed while it was read")
    if len(data) > limit_bytes:
        raise _too_large(path, limit_bytes)
    if data.startswith(LFS_POINTER):
        raise InputError(f"{path}: {LFS_ADVICE}")
    return data


def read_text(path: Path, limit_bytes: int = MAX_SETTINGS_BYTES) -> str:
    with within_memory(path):
        return decode_text(read_bytes(path, limit_bytes))


def read_dump(path: Path, limit_bytes: int) -> str:
    """A tool's text output, without what a terminal or a web page adds when it is copied."""
    text = read_text(path, limit_bytes).replace("\xa0", " ").replace("\0", "")
    return re.sub(r"\x1b\[[\d;]*m", "", text) if "\x1b" in text else text


def parse_json(text: str, path: Path, lines_before: int = 0, columns_before: int = 0) -> Any:
    if not text.strip():
        raise InputError(f"{path}: the file is empty. If it is still being written, wait for that")
    try:
        with within_memory(path):
            return json.loads(text)
    except json.JSONDecodeError as error:
        column = error.colno + (columns_before if error.lineno == 1 else 0)
        place = f"line {lines_before + error.lineno}, column {column}"
        before, after = text[: error.pos].rstrip(), text[error.pos :].lstrip()
        cause = error.msg
        if before.endswith(",") and after.startswith(("]", "}")):
            cause = "a comma may not follow the last item"
        elif after.startswith(("//", "/*", "#", "```")):
            cause = "it may hold no comments or code fences"
        elif cause.startswith("Unterminated") or (
            before and cause != "Extra data" and re.fullmatch(r"[\w.+\\-]*", after)
        ):
            cause = f"it ends too soon; {CUT_OFF}"
        raise InputError(f"{path}, {place}: not valid JSON: {cause}") from None
    except RecursionError:
        raise InputError(f"{path}: {_TOO_DEEP}") from None
    except ValueError:
        raise InputError(f"{path}: a number is longer than the limit of 4,300 digits") from None


def read_settings(path: Path) -> Any:
    """A TOML or JSON file, told apart by its first character."""
    text = read_text(path)
    if text.lstrip().startswith("{"):
        return parse_json(text, path)
    if any(line.partition("=")[0].count(".") > _MAX_KEY_PARTS for line in text.split("\n")):
        raise InputError(f"{path}: {_TOO_DEEP}")
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise InputError(f"{path}: {_TOO_DEEP}") from None
    except ValueError as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None
