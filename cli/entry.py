"""Starts a command, and turns bad input into one message and exit status 2."""

import errno
import os
import sys
from functools import partial
from itertools import pairwise, takewhile
from pathlib import Path

from ..basics.chores import while_waiting
from ..basics.errors import InputError, suggestion
from ..basics.files import describe_os_error
from ..texts import LANGUAGES, in_language, language_of, locale_language
from .interrupts import exit_with, was_interrupted
from .output import print_json_error, print_message
from .progress import showing_progress
from .startup import load_the_report, prepare_process

_NO_MEMORY = "there is not enough memory for this input"
_LIST_OPTIONS = ("--args", "--results")


def main() -> None:
    prepare_process(sys.argv[1:])
    exit_with(lambda: run(sys.argv[1:]))


def run(arguments: list[str]) -> int:
    """The exit status."""
    from .commands import load_commands  # late, so that Ctrl-C is handled while it loads

    # Every command is a word, so this can only be a profile.
    is_path = bool(arguments) and not arguments[0].isalpha() and not arguments[0].startswith("-")
    app = load_commands(main_job_only=is_path)
    commands = [command.name or "" for command in app.registered_commands]
    refuse = partial(_refuse, as_json=_asks_for_json(arguments))
    try:
        language, arguments = _without_language(arguments)
        with in_language(language), showing_progress(), while_waiting(load_the_report):
            app(_spelled_out(arguments, commands), prog_name="tpuperf-gap")
    except SystemExit as end:
        status = int(end.code or 0)
        # Typer has printed a usage error by now, and exits while it handles it.
        if (usage := getattr(end.__context__, "format_message", None)) and _asks_for_json(
            arguments
        ):
            print_json_error(usage(), status)
        return status
    except InputError as error:
        return refuse(str(error))
    except MemoryError:
        return refuse(_NO_MEMORY)
    except OSError as error:
        return refuse(_described(error))
    except RuntimeError as error:
        # Before Python 3.13, this is how Path.resolve reports a link that loops.
        if isinstance(cause := error.__context__, OSError) and cause.errno == errno.ELOOP:
            return refuse(_described(cause))
        if "start new thread" in str(error):
            return refuse("no thread can be started: raise the limit on memory or on processes")
        raise
    except Exception as error:
        if type(error).__name__ != "OutOfMemoryException":  # DuckDB's, which may not be loaded
            raise
        return refuse(_NO_MEMORY)
    return 0


def _described(error: OSError) -> str:
    return describe_os_error(Path(error.filename or "a file"), error)


def _refuse(message: str, *, as_json: bool) -> int:
    if not was_interrupted():
        print_message("error", message)
        if as_json:
            print_json_error(message, 2)
    return 2


def _asks_for_json(arguments: list[str]) -> bool:
    """Read from the words themselves, since the command line may be what is wrong."""
    own = [word.lower() for word in takewhile("--".__ne__, arguments)]
    pairs = {*pairwise(own)} & {("--format", "json"), ("-f", "json")}
    return bool(pairs or {*own} & {"--format=json", "-fjson", "--brief"})


def _without_language(arguments: list[str]) -> tuple[str, list[str]]:
    """`--lang` may stand anywhere before a `--`, on any command."""
    language, others, remaining = locale_language(os.environ), list[str](), iter(arguments)
    for argument in remaining:
        flag, equals, spelling = argument.partition("=")
        if flag != "--lang":
            others += [argument, *remaining] if argument == "--" else [argument]
            continue
        spelling = spelling if equals else next(remaining, "")
        if (language := language_of(spelling)) is None:
            raise InputError(f"unknown --lang {spelling!r}; {suggestion(spelling, LANGUAGES)}")
    return language, others


def _is_theory_alone(arguments: list[str]) -> bool:
    """`--steps FILE` and no profile, as the tpu-perf-model skill is called."""
    if all(argument.partition("=")[0] != "--steps" for argument in arguments):
        return False
    return all(
        word.startswith("-") or (before.startswith("-") and "=" not in before and before != "--all")
        for before, word in pairwise(["", *arguments])
    )


def _spelled_out(arguments: list[str], commands: list[str]) -> list[str]:
    """Puts in the default command, and repeats `--args` before each of its values."""
    if not arguments or arguments[0] in ("--help", "-h", "--version"):
        return arguments
    if arguments[0] not in commands:
        hint = suggestion(arguments[0], commands)
        if (
            arguments[0].isalpha()
            and hint.endswith("?")
            and not os.path.lexists(Path(arguments[0]))
        ):
            raise InputError(f"{arguments[0]}: no such command, file or folder; {hint}")
        return ["model" if _is_theory_alone(arguments) else "analyze", *arguments]
    spelled: list[str] = []
    option = None
    for at, argument in enumerate(arguments):
        if argument == "--":
            return spelled + arguments[at:]
        if argument.startswith("-"):
            option = argument if argument in _LIST_OPTIONS else None
        elif option and spelled[-1] != option:
            spelled.append(option)
        spelled.append(argument)
    return spelled
