"""A user's query, and its result."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import duckdb
import pyarrow as pa

from ..basics.errors import InputError
from .room import refuse_if_tmpdir_is_full

if TYPE_CHECKING:
    import polars as pl

_AS_TEXT = re.compile(r"\b(INTERVAL|UHUGEINT|VARINT|BIGNUM|BIT|TIME|TIME_NS|TIMESTAMP_NS|UNION)\b")
"""Types that Arrow, Python or polars would misread or refuse. DuckDB prints them instead."""


@dataclass
class QueryResult:
    table: pa.Table
    warnings: list[str] = field(default_factory=list[str])
    """Of the profile, where one was read for this query."""

    def frame(self) -> "pl.DataFrame":
        import polars as pl

        return pl.DataFrame(self.table)

    def _repr_html_(self) -> str:
        """For a notebook."""
        return self.frame()._repr_html_()  # pyright: ignore[reportPrivateUsage]

    def parquet(self) -> bytes:
        import pyarrow.parquet

        content = pa.BufferOutputStream()
        pyarrow.parquet.write_table(self.table, content)
        return content.getvalue().to_pybytes()

    def rows(self) -> list[dict[str, Any]]:
        return [dict(zip(self.table.column_names, row, strict=True)) for row in self.lists()]

    def lists(self) -> list[list[Any]]:
        try:
            columns = [column.to_pylist() for column in self.table.columns]
        except (OverflowError, ValueError) as error:
            raise InputError(
                f"query: a value cannot be shown ({error}); cast it to VARCHAR"
            ) from None
        return [list(row) for row in zip(*columns, strict=True)]


def run_query(
    connection: duckdb.DuckDBPyConnection,
    sql: str,
    parameters: Mapping[str, object] | None,
    *,
    write: bool = False,
) -> QueryResult:
    try:
        statements = connection.extract_statements(sql)
        if len(statements) != 1:
            raise InputError(
                f"query: expected one statement, found {len(statements)}"
                + (" (a PIVOT needs its IN list)" if "pivot" in sql.lower() else "")
            )
        _check_parameters(statements[0].named_parameters, parameters or {})
        if statements[0].type != duckdb.StatementType.SELECT:
            if not write:
                raise InputError("query: only SELECT is allowed, unless --write is given")
            counts = connection.execute(sql, parameters or None).fetchall()
            return QueryResult(pa.table({"result": [row[-1] for row in counts]}))
        relation = connection.sql(_without_semicolons(sql), params=parameters or None)
        names = _unique(relation.columns)
        selected = (
            f"#{number}{'::VARCHAR' * bool(_AS_TEXT.search(str(kind)))} AS c{number}"
            for number, kind in enumerate(relation.types, start=1)
        )
        return QueryResult(
            relation.project(", ".join(selected)).to_arrow_table().rename_columns(names)
        )
    except duckdb.Error as error:
        refuse_if_tmpdir_is_full(error)
        raise InputError("query: " + str(error).partition("\n\n")[0]) from None


def _without_semicolons(sql: str) -> str:
    """It becomes a subquery, and DuckDB drops its semicolon only if no comment follows."""
    content = bytearray(sql.encode())
    for at, _ in duckdb.tokenize(sql):
        if content.startswith(b";", at):
            content[at] = ord(" ")
    return content.decode()


def _check_parameters(named: set[str], given: Mapping[str, object]) -> None:
    used, known = ({name.lower() for name in names} for names in (named, given))
    for name in sorted(used - known):
        raise InputError(f"query: ${name} has no value; give it with --param {name}=VALUE")
    for name in sorted(known - used):
        raise InputError(f"query: --param {name} is given, but the query has no ${name}")


def _unique(names: list[str]) -> list[str]:
    """A join gives two columns one name, and JSON and polars need each its own."""
    unique: list[str] = []
    for name in names:
        numbered = (f"{name}_{number}" for number in range(1, 2 * len(names)))
        unique.append(
            next(n for n in numbered if n not in names + unique) if name in unique else name
        )
    return unique
