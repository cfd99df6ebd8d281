"""A report before it has a format. All of its strings are plain text, never markup."""

from dataclasses import dataclass, field

from ..texts import text


@dataclass
class Title:
    text: str


@dataclass
class Paragraph:
    lines: list[str]
    style: str = ""


@dataclass
class Table:
    header: list[str]
    """Empty where each row names itself."""
    rows: list[list[str]]
    numeric: set[int] = field(default_factory=set[int])
    """Columns that are aligned right, and never cut."""
    title: str = ""
    depths: list[int] = field(default_factory=list[int])
    """Of a tree: each row's depth, so that sorting keeps children under their parents."""
    totals: int = 0
    """How many of the last rows sum up the others, and so stay last."""


@dataclass
class Item:
    """A numbered entry with a heading."""

    number: int
    heading: str
    lines: list[str]
    style: str = ""
    labels: str = ""
    """Ids and grades, which stand below it in small print."""


@dataclass
class Bullets:
    heading: str
    lines: list[str]


@dataclass
class Code:
    """Lines that are copied, so they are never wrapped."""

    lines: list[str]
    language: str = ""


Block = Title | Paragraph | Table | Item | Bullets | Code


def folded(table: Table, most: int | None) -> Table:
    """The first `most` rows, and one that counts the rest."""
    if most is not None and (hidden := len(table.rows) - most) > 1:
        blank = [""] * (len(table.header) - 1)
        table.rows[most:] = [[text("report.more-rows", count=hidden), *blank]]
    return table
