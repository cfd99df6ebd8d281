"""Tells what a file is from its content. The name only matters for a file that is damaged."""

import mmap
import re
import zlib
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

from ..basics.files import GZIP_MAGIC, LFS_ADVICE, LFS_POINTER, decode_text

if TYPE_CHECKING:
    from .exports.formats import ExportFile

EVAL_MARKER = re.compile(r'EVAL_RESULT:\s*(?=\{\s*")', re.I)
OWN_TRACE_START = '{"otherData":{"writer":"tpuperf-gap"}'
"""A file for Perfetto begins so. It is a report, and never a profile."""
_HEAD_BYTES = 64 << 10
MAX_LOG_BYTES = 256 << 20


class Kind(StrEnum):
    XPLANE = "xplane"
    TRACE = "trace"
    HLO_PROTO = "hlo-proto"
    HLO_TEXT = "hlo-text"
    EVAL_RESULT = "eval-result"
    LLO_SLOTS = "llo-slots"
    LLO_BUNDLES = "llo-bundles"
    LLO_UNSCHEDULED = "llo-unscheduled"
    COMPILE_INFO = "compile-info"
    STEPS = "steps"
    EXPORT = "export"
    """Of another vendor's profiler."""


_NAMES = {
    r"\.xplane\.(pb|riegeli|pb\.gz)$": Kind.XPLANE,
    r"(^|\.)trace\.json(\.gz)?$": Kind.TRACE,
    r"(?<!^no_module)\.(hlo_proto|hlo)\.pb$": Kind.HLO_PROTO,  # XProf leaves NO_MODULE empty
    r"(\.hlo|^hlo_post_opt)\.txt$": Kind.HLO_TEXT,
    r"^eval_result.*\.json$": Kind.EVAL_RESULT,
}
_SIZE = rb"[\x80-\xff]{0,9}[\x00-\x7f]"
_PROTOS = {
    # A plane: maybe an id, then a name.
    Kind.XPLANE: rb"\x0a%b(\x08%b)?\x12[\x01-\x7f](/[a-z]+:|Task Env|Host Threads)"
    % (_SIZE, _SIZE),
    # A module, bare or wrapped: its name, its entry's name, a computation.
    Kind.HLO_PROTO: rb"(\x0a%b)?\x0a%b[\w.<>-]+\x12%b[\w.<>-]+\x1a" % (_SIZE, _SIZE, _SIZE),
}
_ARCHIVE = rb"PK\x03\x04|.{257}ustar|\xfd7zXZ\x00|BZh\d1AY|\x28\xb5\x2f\xfd|7z\xbc\xaf"
_TEXTS = {
    Kind.HLO_TEXT: r"\A(.*\n){0,8}?[ \t]*HloModule \S",
    Kind.LLO_SLOTS: r"\A\s*== CAPAC",
    Kind.LLO_BUNDLES: r"\A\s*= control target key start",
    Kind.LLO_UNSCHEDULED: r"\A(//.*\n|\s)*\$region\d+: #\{",
    Kind.TRACE: r'\A\s*(\{.*"traceEvents"\s*:|\[\s*\{[^\]]*"ph"\s*:)',
    Kind.COMPILE_INFO: r'\A\s*\{.*"format"\s*:\s*"tpuperf-gap-compile"',
    Kind.STEPS: r'(?i)\A\s*[\[{].*"op_type"\s*:',
    # Keys that only these dialects have: many tools write a `status` and a `latency_ms`.
    Kind.EVAL_RESULT: (
        r'(?i)\A\s*\{.*"(total_time_us|hw_utilization|variant_id|fitness|compute_ratio)"\s*:'
        r'|\A\s*\{.*"status"\s*:\s*"(INCORRECT|COMPILE_ERROR)"'
    ),
}


def kind_by_name(path: Path) -> Kind | None:
    return next((kind for name, kind in _NAMES.items() if re.search(name, path.name.lower())), None)


def recognize(path: Path) -> Kind | None:
    """Raises OSError where the file cannot be read."""
    return xla_kind(path) or (Kind.EXPORT if export_in(path) else None)


def export_in(path: Path) -> "ExportFile | None":
    """The first call loads every platform's list of formats."""
    from .exports.formats import recognize_export

    content = _inflated(_head(path))
    # A tar file holds its members' text as it is. A vendor's report is known by its name.
    head = "" if re.match(_ARCHIVE, content, re.S) else decode_text(content)
    return recognize_export(path, head, is_trace=bool(re.match(_TEXTS[Kind.TRACE], head, re.S)))


def is_own_trace(path: Path) -> bool:
    return _inflated(_head(path)).startswith(OWN_TRACE_START.encode())


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def _inflated(head: bytes) -> bytes:
    if not head.startswith(GZIP_MAGIC):
        return head
    try:
        return zlib.decompressobj(wbits=31).decompress(head, _HEAD_BYTES)
    except zlib.error:
        return b""


def xla_kind(path: Path) -> Kind | None:
    head = _head(path)
    if re.match(_ARCHIVE, head, re.S):
        return None
    if head.startswith(GZIP_MAGIC):
        return Kind.TRACE if _text_kind(decode_text(_inflated(head))) is Kind.TRACE else None
    for kind, pattern in _PROTOS.items():
        if re.match(pattern, head):
            return kind
    text = decode_text(head)
    if kind := _text_kind(text):
        return kind
    is_log = "\0" not in text and (EVAL_MARKER.search(text) or _has_marker_later(path))
    return Kind.EVAL_RESULT if is_log else None


def _text_kind(text: str) -> Kind | None:
    if text.startswith(OWN_TRACE_START):
        return None
    for kind, pattern in _TEXTS.items():
        is_json = kind in (Kind.TRACE, Kind.COMPILE_INFO, Kind.STEPS, Kind.EVAL_RESULT)
        if re.match(pattern, text, re.S if is_json else 0):
            return kind
    return None


def _has_marker_later(path: Path) -> bool:
    if not _HEAD_BYTES < path.stat().st_size <= MAX_LOG_BYTES:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        at = content.rfind(b"EVAL_RESULT:")
        return at >= 0 and bool(EVAL_MARKER.match(decode_text(content[at : at + 64])))


def unreadable_reason(path: Path) -> str | None:
    """Why a file cannot be what its name says, where that is plain without parsing it."""
    with path.open("rb") as file:
        head = file.read(len(LFS_POINTER))
    if not head:
        is_xplane = kind_by_name(path) is Kind.XPLANE
        hint = "; a capture above 2 GB leaves an empty xplane, so capture less" if is_xplane else ""
        return f"the file is empty{hint}. If it is still being written, wait for that"
    if head == LFS_POINTER:
        return LFS_ADVICE
    if head.startswith(GZIP_MAGIC) and kind_by_name(path) is Kind.XPLANE:
        return "it is compressed; gunzip it first"
    if path.suffix == ".riegeli":
        return "the Riegeli container is not read; export the capture as .xplane.pb"
    return None


def is_archive(path: Path) -> bool:
    """A zip file, or a tar file with or without gzip. Other compression is taken for one too."""
    with suppress(OSError):
        return path.is_file() and re.match(_ARCHIVE, _inflated(_head(path)), re.S) is not None
    return False


def describe_damage(path: Path) -> str:
    """The likely reason why a binary file does not parse."""
    if _head(path).count("\ufffd".encode()) > 8:
        return "it was converted as text (it is full of U+FFFD); copy it again in binary mode"
    return "it is probably cut off or still being written; copy or capture it again"
