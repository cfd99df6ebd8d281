"""A document as one page. It may load nothing, and may run only its own two scripts."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from functools import singledispatch

from ...texts import templates, text
from ..dispatch import blocks_of
from ..document import Block, Bullets, Code, Item, Paragraph, Table, Title
from .chart import vega_library
from .markup import Markup, asset, escaped, packed, prose, tag
from .tables import plain_table, table_widget

Part = Block | Markup
_SCRIPTS = ("basics", "tables", "charts", "timeline", "map", "explorer", "start")
_STYLES = ("colors", "page", "explorer")


@singledispatch
def parts_of(result: object) -> Iterable[Part]:
    """A result that has pictures registers its own."""
    return blocks_of(result, complete=True)


def to_html(parts: Sequence[Part]) -> str:
    title = next((part for part in parts if isinstance(part, Title)), None)
    body = "\n".join(
        heading(title) if title and part is title else markup_of(part) for part in parts
    )
    # Text is escaped, so only a figure's own attribute has these quotes.
    scripts = [vega_library()] if 'data-library="vega"' in body else []
    scripts.append("\n".join(asset(f"{name}.js") for name in _SCRIPTS))
    digests = (base64.b64encode(hashlib.sha256(each.encode()).digest()) for each in scripts)
    allowed = " ".join(f"'sha256-{digest.decode()}'" for digest in digests)
    policy = f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src {allowed}"
    return f"""<!DOCTYPE html>
<html lang="{text("chart.language")}">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<link rel="icon" href="data:,">
{tag("title", title.text if title else "tpuperf-gap")}
<style>{"".join(asset(f"{name}.css") for name in _STYLES)}</style>
</head>
<body>
<main class="tpuperf-gap">
{body}
</main>
{tag("div", packed(templates("page-script")), id="words")}
{escaped(tag("script", Markup(script), type="module") for script in scripts)}
</body>
</html>
"""


def to_notebook(blocks: Sequence[Block]) -> str:
    """For a notebook's cell, whose own style sheet serves, and which runs no script."""
    return tag("div", (plain_table(b) if isinstance(b, Table) else markup_of(b) for b in blocks))


def heading(title: Title) -> Markup:
    name, _, facts = title.text.partition(" · ")
    return tag("header", tag("h1", name), facts and tag("p", facts, class_="dim"))


def markup_of(part: Part) -> Markup:
    match part:
        case Markup():
            return part
        case Title():
            return tag("h2", part.text)
        case Paragraph():
            return tag("p", Markup("<br>".join(map(prose, part.lines))), class_=part.style)
        case Item():
            lines = (tag("p", prose(line)) for line in part.lines)
            named = tag("h3", f"{part.number}. {part.heading}")
            return tag("section", named, lines, class_=f"item {part.style}")
        case Bullets():
            return escaped(
                [tag("h3", part.heading), tag("ul", (tag("li", prose(x)) for x in part.lines))]
            )
        case Code():
            return tag("pre", Markup("\n".join(map(escaped, part.lines))), tabindex=0)
        case Table():
            return table_widget(part)
