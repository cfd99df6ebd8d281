"""Checking a user's file against a pydantic model, with one plain message for what is wrong."""

import re
import unicodedata
from functools import lru_cache
from typing import Any, TypeVar, cast

from pydantic import BaseModel, ValidationError

from .errors import InputError

Model = TypeVar("Model", bound=BaseModel)


@lru_cache(maxsize=4096)
def keyword(spelling: str) -> str:
    """`Layer Norm`, `layer-norm.` and their full-width forms are all `layer_norm`."""
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", spelling).lower())
    return "_".join(words)


def normalize_keys(value: Any) -> Any:
    """`Op Type` and `op-type` become `op_type`, at the top level only: inner names keep case."""
    if not isinstance(value, dict):
        return value
    return {keyword(str(key)): item for key, item in cast(dict[object, Any], value).items()}


def validate(model: type[Model], value: Any, place: str) -> Model:
    try:
        return model.model_validate(value)
    except ValidationError as failure:
        problem = failure.errors(include_url=False)[0]
    parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in problem["loc"])
    field = "".join(parts).lstrip(".")
    found = repr(problem["input"])[:60]
    match problem["type"]:
        case "missing":
            cause = f"{field} is missing"
        case "extra_forbidden":
            cause = f"unknown key {field}"
        case "value_error":
            cause = f"{field}: {problem['msg'].removeprefix('Value error, ')}".removeprefix(": ")
        case "too_long" | "string_too_long":
            unit = "items" if problem["type"] == "too_long" else "characters"
            most = problem.get("ctx", {})["max_length"]
            cause = f"{field} is longer than the limit of {most} {unit}"
        case "model_type":
            cause = f"{field or 'it'} should be an object, but is {found}"
        case _:
            cause = f"{field} {problem['msg'].removeprefix('Input ')}, but is {found}"
    raise InputError(f"{place}: {cause}")
