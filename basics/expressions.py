"""A small, safe evaluator for FLOP formulas and rule conditions. Nothing is ever executed."""

import ast
import math
import operator
import warnings
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

MAX_LENGTH = 2000
MAX_MAGNITUDE = 1e40
"""No intermediate value may pass this, which is what makes `9**9**9` a quick refusal."""

_FUNCTIONS: dict[str, Callable[..., float]] = {
    "abs": lambda value: abs(value),
    "ceil": math.ceil,
    "exp": math.exp,
    "floor": math.floor,
    "int": int,
    "log": math.log,
    "log2": math.log2,
    "log10": math.log10,
    "max": max,
    "min": min,
    "pow": math.pow,
    "round": lambda value: round(value),  # with digits, it could be made to take hours
    "sqrt": math.sqrt,
}
_CONSTANTS = {"math.pi": math.pi, "math.e": math.e}
_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_TYPOGRAPHY = str.maketrans({"×": "*", "·": "*", "−": "-", "\xa0": " ", "\n": " "})


class ExpressionError(ValueError):
    """The message continues a sentence that begins with the expression's name."""


class Expression:
    """Arithmetic, comparisons, `and`, `or`, `not` and a few functions, over named numbers."""

    def __init__(self, text: str) -> None:
        if len(text) > MAX_LENGTH:
            raise ExpressionError(f"is longer than the limit of {MAX_LENGTH} characters")
        self.names: list[str] = []
        try:
            with warnings.catch_warnings(action="ignore"):  # Python's own, as on `2if`
                tree = ast.parse(text.translate(_TYPOGRAPHY).strip(), mode="eval")
            self._evaluate = self._build(tree.body)
        except ExpressionError:
            raise
        except (RecursionError, MemoryError):
            raise ExpressionError("is nested too deeply") from None
        except (SyntaxError, ValueError) as error:
            if "too many nested" in str(error):
                raise ExpressionError("is nested too deeply") from None
            raise ExpressionError(f"is not an expression: {text[:80]!r}") from None

    def __call__(self, values: Mapping[str, float | None]) -> float | None:
        """The value, or None where it depends on a name whose value is unknown."""
        try:
            return self._evaluate(values)
        except ZeroDivisionError:
            raise ExpressionError("divides by zero") from None
        except OverflowError:
            raise ExpressionError(f"exceeds the limit of {MAX_MAGNITUDE:g}") from None
        except RecursionError:
            raise ExpressionError("is nested too deeply") from None
        except (ValueError, TypeError) as error:
            raise ExpressionError(f"cannot be computed: {error}") from None

    def _build(self, node: ast.expr) -> Callable[[Mapping[str, float | None]], float | None]:
        match node:
            case ast.Constant(value=int() | float() as number):
                return lambda _: _bounded(number)
            case ast.Name(id=name):
                if name not in self.names:
                    self.names.append(name)
                return lambda values: _bounded(values[name])
            case ast.Attribute() if ast.unparse(node) in _CONSTANTS:
                return lambda _: _CONSTANTS[ast.unparse(node)]
            case ast.BoolOp(op=op):
                parts = [self._build(part) for part in node.values]
                return lambda values: _logic(isinstance(op, ast.Or), [p(values) for p in parts])
            case ast.Compare(ops=ops) if len(ops) > 1:
                sides = [node.left, *node.comparators]
                links = [ast.Compare(sides[i], [op], [sides[i + 1]]) for i, op in enumerate(ops)]
                return self._build(ast.BoolOp(ast.And(), [*links]))
            case ast.Compare(ops=[op]) if type(op) in _OPERATORS:
                function, operands = _OPERATORS[type(op)], [node.left, *node.comparators]
            case ast.BinOp(op=op) if type(op) in _OPERATORS:
                function, operands = _OPERATORS[type(op)], [node.left, node.right]
            case ast.UnaryOp(op=op) if type(op) in _OPERATORS:
                function, operands = _OPERATORS[type(op)], [node.operand]
            case ast.Call(keywords=[]) if _function_name(node) in _FUNCTIONS:
                function, operands = _FUNCTIONS[_function_name(node)], node.args
            case ast.BinOp(op=ast.BitXor()):
                raise ExpressionError("uses ^; write ** for a power")
            case _:
                raise ExpressionError(
                    f"may not contain {ast.unparse(node)[:60]!r}; it may use numbers, names,"
                    f" + - * / // % ** and {', '.join(_FUNCTIONS)}"
                )
        arguments = [self._build(operand) for operand in operands]
        return lambda values: _apply(function, [argument(values) for argument in arguments])


parse_expression = lru_cache(maxsize=1024)(Expression)


def _function_name(call: ast.Call) -> str:
    return ast.unparse(call.func).removeprefix("math.")


def _bounded(value: float | None) -> float | None:
    if value is not None and not abs(value) <= MAX_MAGNITUDE:
        raise OverflowError
    return value


def _apply(function: Callable[..., Any], arguments: list[float | None]) -> float | None:
    known = [argument for argument in arguments if argument is not None]
    if len(known) < len(arguments):
        return None
    if function is operator.pow:
        _bounded(math.pow(*known))  # in floats first: the exact integer could take hours
    return _bounded(function(*known))


def _logic(is_or: bool, parts: list[float | None]) -> float | None:
    """Three-valued, as in SQL: one deciding part settles it, whatever else is unknown."""
    if any(part is not None and bool(part) == is_or for part in parts):
        return is_or
    return None if None in parts else not is_or
