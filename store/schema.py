"""Turns tables.sql and views.sql, with the comments in them, into the statements of a new store."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

_DEFINITION = re.compile(
    r"(?:^-- (.*)\n)?^CREATE (TABLE _stored\.|VIEW )(\w+)((?:.*\n)*?.*;$)", re.M
)
_COMMENTED_LINE = re.compile(r"^ +(.*?),? -- (.*)$", re.M)
_ADDED_COLUMN = re.compile(r"^ALTER TABLE _stored\.(\w+) ADD COLUMN (\w+) .*; -- (.*)$", re.M)


@dataclass(frozen=True)
class View:
    name: str
    comment: str
    columns: dict[str, str]
    is_plain_table: bool


def _source(kind: str) -> str:
    """`tables.sql` and then each `*_tables.sql`; the same for views."""
    folder = Path(__file__).parent
    paths = [folder / kind, *sorted(folder.glob(f"*_{kind}"))]
    return "\n".join(path.read_text(encoding="utf-8") for path in paths)


def public_views() -> list[View]:
    views: list[View] = []
    sources = _source("tables.sql") + _source("views.sql")
    added = _ADDED_COLUMN.findall(sources)
    for comment, kind, name, body in _DEFINITION.findall(sources):
        is_table = kind.startswith("TABLE")
        columns = {
            re.split(r"[ .]", code)[0 if is_table else -1]: text
            for code, text in _COMMENTED_LINE.findall(body)
        } | {column: text for table, column, text in added if table == name}
        if not name.startswith("raw_"):
            views.append(View(name, comment, columns, is_table))
    return views


def table_statements() -> str:
    return _source("tables.sql")


def unbatching_statements() -> str:
    return _source("unbatched.sql")


def view_statements() -> str:
    """They replace any older view of the same name."""
    whole = {"collective_times": "all_collective_times"}
    plain = (
        f"CREATE VIEW {view.name} AS FROM _stored.{whole.get(view.name, view.name)};"
        for view in public_views()
        if view.is_plain_table
    )
    statements = "\n".join([unbatching_statements(), *plain, _source("views.sql")])
    return re.sub(r"^CREATE (?=VIEW|MACRO)", "CREATE OR REPLACE ", statements, flags=re.M)


def comment_statements() -> str:
    """They take several times as long as the views themselves."""

    def quoted(text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    statements: list[str] = []
    for view in public_views():
        statements.append(f"COMMENT ON VIEW {view.name} IS {quoted(view.comment)};")
        statements += [
            f'COMMENT ON COLUMN {view.name}."{column}" IS {quoted(text)};'
            for column, text in view.columns.items()
        ]
    return "\n".join(statements)


def schema_digest() -> str:
    """Changes with any table, view or comment."""
    sources = _source("tables.sql") + unbatching_statements() + _source("views.sql")
    return hashlib.sha256(sources.encode()).hexdigest()[:16]
