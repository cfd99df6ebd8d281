"""Sizes with names in --args, as in bf16[SEQ,MODEL], which stay variables in the steps.

The function is traced at several sizes. Each number in its steps becomes the product or the sum of
variables that gives it in all of them, and one more trace checks that.
"""

import math
import re
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, cast

from ..basics.errors import InputError, suggestion
from ..model.variables import exact, whole_number
from .steps_text import Entry

Sizes = dict[str, int]

_SHAPE = re.compile(r"(?<=\[)[^\]]*(?=\])")
_NAMED_SIZE = re.compile(r"(?P<skipped>@\s*(?:\([^)]*\)|\w+))|[^,@]*[A-Z][^,@]*")


def with_sizes(argument: Any, sizes: Mapping[str, float], used: set[str]) -> Any:
    """An argument, or a tree of them, with numbers for its names. Those are added to `used`."""
    if isinstance(argument, dict):
        items = cast(dict[Any, Any], argument).items()
        return {key: with_sizes(item, sizes, used) for key, item in items}
    if type(argument) in (list, tuple):
        return type(argument)(with_sizes(item, sizes, used) for item in argument)
    if not isinstance(argument, str):
        return argument

    def number(size: re.Match[str]) -> str:
        if size["skipped"]:
            return size[0]
        used.update(names := re.findall(r"[A-Za-z_]\w*", size[0]))
        for name in (name for name in names if name not in sizes):
            raise InputError(f'--args "{argument}": give the size {name}, as in --set {name}=128')
        return str(whole_number(size[0].strip(), sizes, f'--args "{argument}":'))

    return _SHAPE.sub(lambda shape: _NAMED_SIZE.sub(number, shape[0]), argument)


def sizes_to_trace(args: Sequence[object], variables: Mapping[str, float]) -> list[Sizes]:
    """The given sizes, each of them doubled in turn, and all of them tripled."""
    used: set[str] = set()
    with_sizes(args, variables, used)
    for name in variables.keys() - used:
        hint = suggestion(name, used) if used else "name one, as in 'bf16[SEQ,128]'"
        raise InputError(f"--set {name}: no size in --args has that name; {hint}")
    # jax drops dimensions of size 1, which would change the steps.
    base = {n: max(whole_number(str(v), {}, f"--set {n}:"), 2) for n, v in variables.items()}
    if not base:
        return [{}]
    doubled = [base | {name: 2 * size} for name, size in base.items()]
    return [base, *doubled, {name: 3 * size for name, size in base.items()}]


def with_variables(
    documents: Sequence[Any], traced: list[Sizes], variables: Mapping[str, float], label: str
) -> Entry:
    """From the steps at each of the `traced` sizes."""
    steps: list[Entry] = []
    for sizes, document in zip(traced, documents, strict=True):
        if len(document) != len(documents[0]):
            shown = ", ".join(f"{name}={size}" for name, size in sizes.items())
            raise InputError(f"{label}: it has other steps at {shown}; give such sizes as numbers")
    for versions in zip(*documents, strict=True):
        try:
            steps.append(_merged(versions, traced))
        except ValueError:
            raise InputError(
                f'{label}: the sizes of step "{versions[0]["name"]}" are no product or sum of'
                f" {', '.join(variables)}; give some of these as numbers"
            ) from None
    return {"vars": {name: exact(size) for name, size in variables.items()}, "steps": steps}


def _merged(versions: Sequence[Any], traced: list[Sizes]) -> Any:
    """Raises ValueError where they differ in more than numbers that follow the variables."""
    first = versions[0]
    if all(version == first for version in versions):
        return first
    if isinstance(first, dict) and all(isinstance(v, dict) for v in versions):
        keys = dict.fromkeys(key for version in versions for key in version)
        return {key: _merged([version.get(key) for version in versions], traced) for key in keys}
    if isinstance(first, list) and all(isinstance(v, list) for v in versions):
        return [_merged(items, traced) for items in zip(*versions, strict=True)]
    numbers = [int(str(version)) for version in versions]
    if not (formula := _product(numbers, traced) or _sum(numbers, traced)):
        raise ValueError(numbers)
    return formula


def _product(numbers: list[int], traced: list[Sizes]) -> str | None:
    if min(numbers) < 1:
        return None
    names = zip(traced[0], numbers[1:], strict=False)
    powers = {name: round(math.log2(number / numbers[0])) for name, number in names}
    factor, *others = (
        number / math.prod(Fraction(sizes[name]) ** power for name, power in powers.items())
        for number, sizes in zip(numbers, traced, strict=True)
    )
    if any(other != factor for other in others):
        return None
    ratio = Fraction(factor)
    above = [str(ratio.numerator)] * (ratio.numerator > 1)
    above += [name for name, power in powers.items() for _ in range(power)]
    below = [name for name, power in powers.items() for _ in range(-power)]
    below += [str(ratio.denominator)] * (ratio.denominator > 1)
    return "/".join(["*".join(above) or "1", *below])


def _sum(numbers: list[int], traced: list[Sizes]) -> str | None:
    pairs = zip(traced[0].items(), numbers[1:], strict=False)
    slopes = {name: Fraction(number - numbers[0], size) for (name, size), number in pairs}
    rest, *others = (
        number - sum(slope * sizes[name] for name, slope in slopes.items())
        for number, sizes in zip(numbers, traced, strict=True)
    )
    # A fraction here is a rounded size, which lies on a line only by chance.
    if any(other != rest for other in others) or any(s.denominator > 1 for s in slopes.values()):
        return None
    terms = [name if slope == 1 else f"{slope}*{name}" for name, slope in slopes.items() if slope]
    return "+".join(terms + [str(rest)] * bool(rest)).replace("+-", "-")
