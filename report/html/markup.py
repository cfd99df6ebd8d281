"""HTML in which every plain string is escaped, and data that a page's script unpacks."""

import base64
import gzip
import html
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ...basics.terminal import printable

_SET_APART = re.compile(
    r"`([^`]+)`|(--[a-z]+\b|[\d.,]*\d (?:%|(?:[nµm]?s|[kMGTP]?(?:B|FLOP)(?:/s)?)\b))"
)


class Markup(str):
    """Text that is HTML already."""


Content = str | None | Iterable["Content"]


def escaped(content: Content) -> Markup:
    if isinstance(content, Markup):
        return content
    if isinstance(content, str):
        return Markup(html.escape(printable(content)))
    return Markup("".join(map(escaped, content or ())))


def tag(element: str, *content: Content, **attributes: str | float | bool | None) -> Markup:
    """`class_` is `class`, and `aria_label` is `aria-label`. None and False are left out."""
    written = "".join(
        " " + name.rstrip("_").replace("_", "-") + f'="{escaped(str(value))}"' * (value is not True)
        for name, value in attributes.items()
        if value is not None and value is not False and value != ""
    )
    return Markup(f"<{element}{written}>{escaped(content)}</{element}>")


def prose(sentence: str) -> Markup:
    """What is in backticks is code, and neither a flag nor a figure with its unit is broken."""
    parts = _SET_APART.split(sentence)
    return escaped(
        (part, tag("code", part), tag("span", part, class_="figure"))[at % 3]
        for at, part in enumerate(parts)
        if part
    )


def path(place: str) -> Markup:
    """It wraps after a slash, and not in a name or a line's number."""
    return Markup("/<wbr>".join(map(escaped, place.split("/"))))


def packed(data: object) -> Markup:
    """Gzip and Base64 make it small, and leave no name a way out of its element."""
    content = json.dumps(shown(data), ensure_ascii=False, separators=(",", ":"), allow_nan=False)
    encoded = base64.b64encode(gzip.compress(content.encode(), 6, mtime=0)).decode()
    return tag("script", Markup(encoded), type="application/gzip")


def shown(data: Any) -> Any:
    """With the control characters in its strings spelled out."""
    if isinstance(data, str):
        return printable(data).translate({0xFFFE: "?", 0xFFFF: "?"})
    if isinstance(data, dict):
        return {key: shown(value) for key, value in data.items()}
    return [*map(shown, data)] if isinstance(data, list | tuple) else data


def asset(name: str) -> str:
    return (Path(__file__).parent / "assets" / name).read_text(encoding="utf-8")
