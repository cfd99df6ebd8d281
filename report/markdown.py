"""A document as Markdown."""

import re

from ..basics.terminal import printable
from .document import Block, Bullets, Code, Item, Paragraph, Table, Title

# An underscore inside a word is no emphasis, and op names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]|~$!#@]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=:)/(?=/)")


def _escaped(text: str) -> str:
    text = printable(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _MARKUP.sub(r"\\\g<0>", text)


def to_markdown(blocks: list[Block]) -> str:
    return "\n\n".join(map(_block, blocks)) + "\n"


def _block(block: Block) -> str:
    match block:
        case Title():
            return f"# {_escaped(block.text)}"
        case Paragraph():
            mark = "**" if "bold" in block.style else ""
            return "  \n".join(f"{mark}{_escaped(line)}{mark}" for line in block.lines)
        case Item():
            lines = [f"**{_escaped(block.heading)}**", *map(_escaped, block.lines)]
            lines += [f"*{_escaped(block.labels)}*"] * bool(block.labels)
            return f"{block.number}. " + "  \n    ".join(lines)
        case Bullets():
            heading = f"## {_escaped(block.heading)}\n"
            return "\n".join([heading, *(f"- {_escaped(line)}" for line in block.lines)])
        case Code():
            lines = [*map(printable, block.lines)]
            longest = max(map(len, re.findall("`+", " ".join(lines))), default=0)
            fence = "`" * max(3, longest + 1)
            return "\n".join([fence + block.language, *lines, fence])
        case Table():
            names = block.header or [""] * len(block.rows[0])
            rule = ["--:" if at in block.numeric else "---" for at in range(len(names))]
            header, *rows = ([*map(_escaped, row)] for row in (names, *block.rows))
            lines = [f"| {' | '.join(row)} |" for row in (header, rule, *rows)]
            return "\n".join([f"## {_escaped(block.title)}\n"] * bool(block.title) + lines)
