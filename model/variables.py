"""The variables that a steps file shares, and the formulas in which its numbers may be written."""

import re
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any, cast

from ..basics.errors import InputError, suggestion
from ..basics.expressions import ExpressionError, parse_expression
from ..basics.terminal import shortened
from ..basics.validation import normalize_keys
from .masks import Mask, mask_entries

Variables = Mapping[str, float]

_MAX_LISTED = 200


def exact(value: float) -> float:
    """Whole numbers as integers, whose products do not round."""
    return int(value) if abs(value) < 1e30 and value == int(value) else value


def evaluate(formula: str, variables: Variables, place: str, owner: str = "vars") -> float:
    """`place` begins the message, and `owner` is where a missing name belongs."""
    try:
        expression = parse_expression(formula)
        if missing := [name for name in expression.names if name not in variables]:
            raise ExpressionError(
                f"uses {', '.join(missing)}, which {owner} does not define"
                f" (it has {shortened(', '.join(variables), _MAX_LISTED) or 'none'})"
            )
        return exact(expression(variables) or 0)
    except ExpressionError as error:
        raise InputError(f"{place} {error}") from None


def read_variables(declared: Any, changes: Variables, name: str) -> dict[str, float]:
    """A variable may be a formula over others, and then follows their changes."""
    if not isinstance(declared, dict):
        raise InputError(f'{name}: vars should be an object, such as {{"SEQ": 4096}}')
    given = cast(dict[str, Any], declared)
    for key in changes.keys() - given.keys():
        hint = suggestion(key.upper(), given) if given else 'it has no "vars"'
        raise InputError(f"{name}: there is no variable {key} to set; {hint}")
    formulas = {key: str(value) for key, value in (given | dict(changes)).items()}
    uses = {key: formulas.keys() & re.findall(r"\w+", formula) for key, formula in formulas.items()}
    variables: dict[str, float] = {}
    try:
        for key in TopologicalSorter(uses).static_order():
            variables[key] = evaluate(formulas[key], variables, f"{name}: variable {key}")
    except CycleError as error:
        circle = shortened(" → ".join(error.args[1]), _MAX_LISTED)
        raise InputError(f"{name}: vars go in a circle: {circle}") from None
    return variables


def whole_number(value: Any, variables: Variables, place: str) -> Any:
    """A formula becomes its value. Anything else is left for the step's own check."""
    if not isinstance(value, str):
        return value
    number = evaluate(value, variables, place)
    if number != int(number) or number < 1:
        raise InputError(f"{place} {value} is {number:g}, where a whole number from 1 is needed")
    return number


def with_numbers(entry: Any, variables: Variables, place: str) -> Any:
    """A step's entry, with the formulas in its shapes, counts and flops_vars worked out."""
    if not isinstance(entry, dict):
        return entry
    step: dict[str, Any] = normalize_keys(entry)
    for key in ("repeat", "devices"):
        step[key] = whole_number(step.get(key), variables, f"{place}: {key}")
    if isinstance(own := step.get("flops_vars"), dict):
        step["flops_vars"] = {
            key: evaluate(v, variables, f"{place}: flops_vars.{key}") if isinstance(v, str) else v
            for key, v in own.items()
        }
    if isinstance(step.get("mask"), dict | str):
        step["mask"] = mask_with_numbers(step["mask"], variables, f"{place}: mask")
    for key in ("inputs", "outputs"):
        if isinstance(step.get(key), list):
            step[key] = tensors = [normalize_keys(tensor) for tensor in step[key]]
            for tensor in tensors:
                for shape in ("shape", "global_shape"):
                    if isinstance(tensor, dict) and isinstance(tensor.get(shape), list):
                        where = f"{place}: the {shape} of {tensor.get('name')}:"
                        tensor[shape] = [whole_number(n, variables, where) for n in tensor[shape]]
                if isinstance(tensor, dict) and isinstance(tensor.get("touched"), str):
                    where = f"{place}: touched, of {tensor.get('name')},"
                    tensor["touched"] = evaluate(tensor["touched"], variables, where)
    return step


def mask_with_numbers(mask: Any, variables: Variables, place: str) -> dict[str, Any] | None:
    try:
        entries = mask_entries(mask)
    except ValueError as error:
        raise InputError(f"{place}: {error}") from None
    for key, value in entries.items():
        if isinstance(value, str) and key in Mask.model_fields and key != "causal":
            entries[key] = evaluate(value, variables, f"{place}.{key}")
    return None if entries in ({}, {"none": True}) else entries
