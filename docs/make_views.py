"""Writes docs/views.md from the comments that a store has on its views and columns.

./run python docs/make_views.py
"""

import re
from pathlib import Path

from tpuperf_gap.store import Store

PAGE = Path(__file__).with_name("views.md")
_COLUMNS = """
    SELECT v.view_name, v.comment, c.column_name, c.data_type, c.comment
    FROM duckdb_views() v JOIN duckdb_columns() c ON c.table_oid = v.view_oid
    WHERE NOT v.internal AND v.schema_name = 'main' ORDER BY v.view_name, c.column_index
"""


def page():
    views = {}
    with Store() as store:
        for view, about, column, kind, comment in store.query(_COLUMNS).lists():
            kind = re.sub(r"(?<=STRUCT)\((.*)\)", lambda found: fields_of(found[1]), kind)
            meaning = (comment or "").replace("|", "\\|")
            views.setdefault((view, about), []).append(f"| `{column}` | {kind} | {meaning} |")
    lines = [
        "# The SQL views",
        "",
        "`./run python docs/make_views.py` writes this page from the comments in `store/*.sql`.",
        "[SQL](sql.md) shows how to query them. Unknown is NULL.",
        "",
        " · ".join(f"[{view}](#{view})" for view, _ in views),
    ]
    for (view, about), rows in views.items():
        lines += ["", f"## {view}", "", about, "", "| column | type | meaning |", "|---|---|---|"]
        lines += rows
    return "\n".join(lines) + "\n"


def fields_of(struct):
    return " of " + ", ".join(field.split()[0].strip('"') for field in struct.split(", ")) + " "


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
