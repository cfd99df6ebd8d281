"""Keys and tensor names that are nearly right, and would otherwise be misread in silence."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches

from ..basics.errors import suggestion
from ..basics.validation import keyword
from ..texts import text
from .dataflow import values_of
from .step_format import Step, Tensor

_MAX_RESULTS_COMPARED = 8
_MAX_LETTERS_COMPARED = 100


def misspelt_keys(keys: Iterable[str], ours: Collection[str]) -> list[str]:
    """Other keys are the user's own notes, unless they look like one of ours."""
    hints = {key: suggestion(key, ours) for key in keys if key not in ours}
    near = {key: hint.split()[-1][:-1] for key, hint in hints.items() if hint.endswith("?")}
    return [text("steps.misspelt", key=key, meant=meant) for key, meant in near.items()]


def slips_by_step(steps: Sequence[Step]) -> list[list[str]]:
    doubts = [misspelt_keys(step.model_extra or (), Step.model_fields) for step in steps]
    for step, its in zip(steps, doubts, strict=True):
        keys = {key: None for t in step.inputs + step.outputs for key in t.model_extra or ()}
        its += misspelt_keys(keys, Tensor.model_fields)
    # An input that no step makes, named nearly as an earlier result of its size that none reads.
    unread: dict[int, list[str]] = defaultdict(list)
    for value in values_of(steps):
        name, alike = value.tensor.name, unread[value.tensor.array.elements]
        if value.tensor.holds:  # state, which is meant to come from HBM and to go back there
            continue
        if value.producer is None:
            doubts[value.readers[0]] += [
                text("steps.misspelt-tensor", name=repr(name), meant=repr(meant))
                for meant in alike[-_MAX_RESULTS_COMPARED:]
                if _is_slip(name, meant)
            ]
        elif not value.readers and not value.tensor.returned:
            alike.append(name)
    return doubts


def _is_slip(name: str, meant: str) -> bool:
    """Spacing, case or one letter. `h1` and `h2`, or `w` and `dw`, differ on purpose."""
    one, other = (keyword(n[:_MAX_LETTERS_COMPARED]).replace("_", "") for n in (name, meant))
    if one == other:
        return True
    if re.findall(r"\d+", one) != re.findall(r"\d+", other) or one[:1] != other[:1]:
        return False
    return abs(len(one) - len(other)) <= 1 and bool(get_close_matches(one, [other], cutoff=0.8))
