"""The wording of findings, warnings and reports: one folder of catalogues per language."""

import tomllib
from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path

LANGUAGES = ("en", "zh")
_language = ContextVar("language", default="en")


@contextmanager
def in_language(code: str) -> Generator[None]:
    token = _language.set(code)
    try:
        yield
    finally:
        _language.reset(token)


def language_of(spelling: str) -> str | None:
    """`zh`, `zh-CN` and `zh_CN.UTF-8` are all zh. None for a language that we do not have."""
    code = spelling.lower().replace("-", "_").partition(".")[0].partition("_")[0]
    code = {"cn": "zh", "chinese": "zh", "中文": "zh", "english": "en"}.get(code, code)
    return code if code in LANGUAGES else None


def locale_language(environment: Mapping[str, str]) -> str:
    """As gettext chooses: LANGUAGE is a list of wishes, which the C locale overrules."""
    names = ("LC_ALL", "LC_MESSAGES", "LANG")
    locale = next((environment[name] for name in names if environment.get(name)), "C")
    wishes = [] if locale in ("C", "POSIX") else environment.get("LANGUAGE", "").split(":")
    return next(filter(None, map(language_of, [*wishes, locale])), "en")


@cache
def _files(language: str) -> list[str]:
    paths = sorted((Path(__file__).parent / language).glob("*.toml"))
    return ["\n" + path.read_text(encoding="utf-8") for path in paths]


_parsed = cache(tomllib.loads)


@cache
def _section(language: str, section: str) -> dict[str, str]:
    """Parses only the files that hold the section: all of them would slow a short command."""
    holders = (content for content in _files(language) if f"\n[{section}]" in content)
    return {key: entry for content in holders for key, entry in _parsed(content)[section].items()}


def text(key: str, /, **values: object) -> str:
    """The entry `section.name`, filled in. Values stay text: they are never read as templates."""
    section, _, name = key.partition(".")
    entry = _section(_language.get(), section).get(name) or _section("en", section)[name]
    return entry.format(**values)


class Aside(str):
    """A warning that changes nothing for most readers, so a terminal shows it only with --all."""


def aside(key: str, /, **values: object) -> str:
    return Aside(text(key, **values))


def templates(section: str) -> dict[str, str]:
    """A section's entries as they are, for a page's script to fill in."""
    return _section("en", section) | _section(_language.get(), section)


def has_text(key: str) -> bool:
    section, _, name = key.partition(".")
    return name in _section("en", section)


def first_few(names: Sequence[str], most: int | None) -> str:
    """The first `most` names, and how many more there are."""
    shown, hidden = ", ".join(names[:most]), len(names) - len(names[:most])
    return text("finding.more", names=shown, count=hidden) if hidden else shown
