"""What all results share."""

import ast
import inspect
import json
from collections.abc import Sequence
from importlib import import_module
from itertools import pairwise
from types import UnionType
from typing import TYPE_CHECKING, Any, Union, cast, get_args, get_origin

from pydantic import BaseModel, ConfigDict, GetJsonSchemaHandler

if TYPE_CHECKING:
    import polars as pl


class Result(BaseModel):
    model_config = ConfigDict(defer_build=True)

    @classmethod
    def __get_pydantic_json_schema__(cls, core_schema: Any, handler: GetJsonSchemaHandler) -> Any:
        """Describes each field by its docstring. Pydantic would parse the source at each import."""
        schema = handler(core_schema)
        properties = handler.resolve_ref_schema(schema).get("properties", {})
        for owner in (
            owner for owner in cls.__mro__ if owner.__module__.startswith(__package__ or "")
        ):
            definition = cast(ast.ClassDef, ast.parse(inspect.getsource(owner)).body[0])
            for pair in pairwise(definition.body):
                match pair:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(doc))) if (
                        name in properties
                    ):
                        properties[name]["description"] = doc
                    case _:
                        pass
        return schema

    def _repr_html_(self) -> str | None:
        """For a notebook. Reports import the results, so they are looked up only when this runs."""
        return import_module("..report.render", __package__).render_for_notebook(self)


def to_frame(kind: type[Result], rows: Sequence[Result]) -> "pl.DataFrame":
    """One row per result. A nested result becomes prefixed columns: `theory_flops`."""
    import polars as pl

    def dtype_of(annotation: Any) -> pl.DataType:
        origin, arguments = get_origin(annotation), get_args(annotation)
        if origin is list:
            return pl.List(dtype_of(arguments[0]))
        if origin in (Union, UnionType):
            return dtype_of(arguments[0])  # the other is None
        if isinstance(annotation, type) and issubclass(annotation, Result):
            return pl.Struct(
                {n: dtype_of(f.annotation) for n, f in annotation.model_fields.items()}
            )
        return {int: pl.Int64(), float: pl.Float64(), bool: pl.Boolean()}.get(
            annotation, pl.String()
        )

    schema = {name: dtype_of(field.annotation) for name, field in kind.model_fields.items()}
    as_json = [n for n, field in kind.model_fields.items() if get_origin(field.annotation) is dict]
    dumped = (row.model_dump() for row in rows)
    frame = pl.DataFrame([row | {n: json.dumps(row[n]) for n in as_json} for row in dumped], schema)
    nested = [name for name, dtype in schema.items() if isinstance(dtype, pl.Struct)]
    renamed = (pl.col(name).name.prefix_fields(f"{name}_") for name in nested)
    return frame.with_columns(renamed).unnest(nested) if nested else frame
