"""A document for a terminal."""

import re
from io import StringIO

from rich.cells import cell_len
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Table as RichTable
from rich.text import Text

from ..basics.terminal import printable
from .document import Block, Bullets, Code, Item, Paragraph, Table, Title

_MIN_TEXT_WIDTH = 12
_BREAK = "\x1f"
"""Rich wraps only at white space, which Chinese lacks. This counts as some, with no width."""
_MAY_BREAK = re.compile(r"(?<=[\u4e00-\u9fff\u3001\u3002\uff09\uff0c\uff1a\uff1b])(?=\w)")
_GLUE = "\u2800"
"""Stands for a space at which no line breaks. Rich breaks even at a no-break space."""
_BEFORE_A_UNIT = re.compile(r"(?<=\d) (?=(?:[nµm]?s|[kMGTP]?(?:B|FLOP)|%)(?!\w))")
_IN_A_NAME = re.compile(r"(?<=[/,])(?=[^\W\d])")
"""A cell that holds a path or a list of blocks is best broken between its parts."""


def to_terminal(blocks: list[Block], width: int, *, color: bool) -> str:
    output = StringIO()
    console = Console(
        file=output,
        width=width,
        emoji=False,
        force_terminal=color,
        color_system="standard" if color else None,
    )
    for block in blocks:
        if isinstance(block, Code):
            lines = [f"    {line}" for line in block.lines]
            if block.language == "mermaid":  # as it is pasted into a page
                lines = ["```mermaid", *block.lines, "```"]
            output.writelines(f"{printable(line)}\n" for line in [*lines, ""])
            continue
        indent = 0 if isinstance(block, Title) else 2
        console.print(Padding(_renderable(block, width - indent), (0, 0, 1, indent), expand=False))
    lines = output.getvalue().replace(_BREAK, "").replace(_GLUE, " ").split("\n")
    return "\n".join(line.rstrip() for line in lines).rstrip() + "\n"


def _cell(content: str) -> Text:
    return Text(_IN_A_NAME.sub(_BREAK, _text(content).plain), overflow="fold")


def _text(content: str, style: str = "") -> Text:
    glued = _BEFORE_A_UNIT.sub(_GLUE, printable(content))
    return Text(_MAY_BREAK.sub(_BREAK, glued), style, overflow="fold")


def _in_whole_parts(line: str, width: int) -> str:
    """A line of parts breaks between them."""
    parts = line.split(" · ")
    whole = (part.replace(" ", _GLUE) if cell_len(part) < width - 6 else part for part in parts)
    return f"{_GLUE}· ".join(whole) if parts[1:] else line


def _header(table: Table) -> list[str]:
    return table.header or [""] * len(table.rows[0])


def _least_widths(table: Table, longest_word: int) -> list[int]:
    """Numbers are never cut, and text may wrap but not vanish."""

    def least(cell: str, is_number: bool) -> int:
        if is_number:
            return cell_len(printable(cell))
        return min(max(map(cell_len, _cell(cell).plain.split()), default=0), longest_word)

    columns = enumerate(zip(_header(table), *table.rows, strict=True))
    return [max(least(cell, at in table.numeric) for cell in column) for at, column in columns]


def _records(table: Table) -> RenderableType:
    """One line per cell, for a table that is too wide."""
    grid = RichTable.grid(padding=(0, 2))
    grid.add_column(overflow="fold")
    grid.add_column(overflow="fold")
    for number, row in enumerate(table.rows or [[""] * len(table.header)]):
        if number:
            grid.add_row()
        for name, cell in zip(_header(table), row, strict=True):
            grid.add_row(_text(name, "dim"), _text(cell))
    return grid


def _table(table: Table, width: int) -> RenderableType:
    """A name is broken in the middle only where the table would not fit otherwise."""
    room = width - 2 * (len(_header(table)) - 1)
    least = _least_widths(table, width)
    if sum(least) > room and sum(least := _least_widths(table, _MIN_TEXT_WIDTH)) > room:
        return _records(table)
    columns = zip(_header(table), *table.rows, strict=True)
    widths = [max(cell_len(printable(cell)) for cell in column) for column in columns]
    while (excess := sum(widths) - room) > 0:
        widest = max((w, at) for at, w in enumerate(widths) if w > least[at])[1]
        widths[widest] -= min(1 + excess // 8, widths[widest] - least[widest])
    shown = RichTable(box=None, pad_edge=False, header_style="dim", show_header=bool(table.header))
    for at, name in enumerate(_header(table)):
        justify = "right" if at in table.numeric else "left"
        shown.add_column(_text(name), justify=justify, width=widths[at], overflow="fold")
    for row in table.rows:
        shown.add_row(*map(_cell, row))
    return shown


def _renderable(block: Title | Paragraph | Table | Item | Bullets, width: int) -> RenderableType:
    if isinstance(block, Title):
        return _text(_in_whole_parts(block.text, width), "bold")
    if isinstance(block, Paragraph):
        return Text("\n").join(_text(line, block.style) for line in block.lines)
    if isinstance(block, Table):
        return Group(*[_text(block.title, "bold")] * bool(block.title), _table(block, width))
    grid = RichTable.grid(padding=(0, 1))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    if isinstance(block, Item):
        grid.add_row(f"{block.number} ", _text(block.heading, block.style))
    for line in block.lines:
        grid.add_row("-" if isinstance(block, Bullets) else "", _text(line))
    if isinstance(block, Item):
        if block.labels:
            grid.add_row("", _text(_in_whole_parts(block.labels, width), "dim"))
        return grid
    outer = RichTable.grid()
    outer.add_row(_text(block.heading, "dim"))
    outer.add_row(grid)
    return outer
