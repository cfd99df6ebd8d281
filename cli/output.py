"""Where results and messages go: results to stdout or a file, everything else to stderr."""

import json
import os
import shutil
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from io import TextIOWrapper
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from ..basics.errors import InputError, suggestion
from ..basics.files import describe_os_error
from ..basics.terminal import printable

if TYPE_CHECKING:
    from ..report import Reportable

_FORMATS = ("text", "json", "markdown", "csv", "html", "svg", "png", "junit", "parquet", "perfetto")
_SPELLINGS = (
    {name: name for name in _FORMATS}
    | dict.fromkeys(("txt", "table", "terminal"), "text")
    | {"md": "markdown", "htm": "html", "xml": "junit"}
)
_ONLY_FOR = {
    "junit": "JUnit XML is for check",
    "parquet": "Parquet is for sql",
    "perfetto": "a file for Perfetto is written by the main job",
}
_MAX_WIDTH = 120


def _write(stream: TextIO | None, content: str) -> None:
    """A terminal that lacks a character gets a substitute, not a crash."""
    if stream is None:
        return
    encoding = stream.encoding or "utf-8"
    try:
        content.encode(encoding)
    except UnicodeEncodeError:
        plain = content.translate(str.maketrans("µ×·█–…→▁▂▃▄▅▆▇", "ux|#-~>_.-=+*%"))
        content = plain.encode(encoding, "replace").decode(encoding)
    try:
        stream.write(content)
        stream.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # or it fails again at exit
        if not isinstance(error, BrokenPipeError):  # `| head` is no error
            raise InputError(f"cannot write the output: {error.strerror}") from None


def print_message(kind: str, message: str) -> None:
    _write(sys.stderr, f"{kind}: {printable(message)}\n")


def print_json_error(message: str, exit_status: int) -> None:
    """For a program that reads stdout. A result has the keys `status` and `error` too."""
    content = {"status": "error", "error": message, "exit_status": exit_status}
    with suppress(InputError):  # stdout itself may be what failed
        _write(sys.stdout, json.dumps(content) + "\n")


@dataclass
class Output:
    format: str
    path: Path | None
    complete: bool = False
    brief: bool = False

    @classmethod
    def checked(
        cls,
        spelling: str | None,
        path: Path | None,
        complete: bool,
        inputs: Iterable[object] = (),
        *,
        tabular: bool = False,
        also: Iterable[str] = (),
    ) -> "Output":
        """Refuses what cannot work before the long job, not after it.

        `also` names those formats of one command's own that this one has.
        """
        ending = path.suffix[1:].lower() if path else ""
        ending = "perfetto" if path and path.name.lower().endswith(".json.gz") else ending
        spelling = (spelling or _SPELLINGS.get(ending, "text")).lower()
        if spelling not in _SPELLINGS:
            raise InputError(f"unknown --format {spelling!r}; {suggestion(spelling, _FORMATS)}")
        if path and not path.parent.is_dir():
            raise InputError(f"{path}: there is no folder {path.parent}")
        if path and any(item and Path(str(item)).resolve() == path.resolve() for item in inputs):
            raise InputError(f"{path}: the output would overwrite an input")
        if path and path.is_file():
            from ..api.main_job import holds_measurements

            if holds_measurements(path):
                raise InputError(f"{path}: the output would overwrite a profile's file or a store")
        if _SPELLINGS[spelling] == "csv" and not tabular:
            raise InputError("CSV is for queries: tpuperf-gap sql PROFILE 'FROM findings' -f csv")
        chosen = _SPELLINGS[spelling]
        if chosen in _ONLY_FOR and chosen not in also:
            raise InputError(f"{path or '--format ' + spelling}: {_ONLY_FOR[chosen]}")
        if chosen in ("png", "parquet", "perfetto") and path is None:
            raise InputError(f"--format {chosen} is not text, so it needs -o FILE")
        if path and path.is_dir():
            raise InputError(f"{path}: a folder, where a file to write is needed")
        return cls(chosen, path, complete)

    def show(self, result: "Reportable", warnings: Iterable[str] = ()) -> None:
        from ..report.render import render, render_image
        from ..texts import Aside

        is_for_a_reader = self.format == "text" and not self.complete
        for warning in (w for w in warnings if not (is_for_a_reader and isinstance(w, Aside))):
            print_message("warning", warning)
        if self.format == "perfetto":
            return  # the job has written it
        if self.format == "png":
            self.write(render_image(result, "png"))
            return
        on_terminal = self.path is None and bool(sys.stdout) and sys.stdout.isatty()
        content = render(
            result,
            self.format,
            complete=self.complete,
            brief=self.brief,
            width=min(max(shutil.get_terminal_size().columns, 40), _MAX_WIDTH),
            color=on_terminal
            and not os.environ.get("NO_COLOR")
            and os.environ.get("TERM") != "dumb",
        )
        if self.path is None:
            is_markup = self.format in ("html", "svg", "junit")  # they say that they are UTF-8
            if is_markup and isinstance(sys.stdout, TextIOWrapper):
                sys.stdout.reconfigure(encoding="utf-8")
            _write(sys.stdout, content)
        else:
            self.write(content.encode(errors="replace"))

    def write(self, content: bytes, warnings: Iterable[str] = ()) -> None:
        assert self.path
        for warning in warnings:
            print_message("warning", warning)
        try:
            self.path.write_bytes(content)
        except OSError as error:
            raise InputError(describe_os_error(self.path, error)) from None
