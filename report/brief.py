"""The main job's JSON in under 8 kB, for a program that reads it in a loop."""

import json
from collections import Counter
from typing import Any, cast

from ..basics.terminal import shortened
from ..results import Analysis

MAX_BYTES = 8000
_TEXT_LENGTHS = (600, 240, 80, 24)
_NAMES_KEPT, _NAME_LENGTH = 3, 72
_NAME_LISTS = {"steps", "ops", "tensors", "tried"}
"""Within an entry, such as a finding."""
_LISTS = (
    *("findings", "warnings", "variants", "next_steps", "findings", "next_steps", "findings"),
    *("warnings", "variants", "variants", "next_steps", "findings", "warnings", "warnings"),
    *(
        "findings",
        "missing_inputs",
        "ops",
        "kernels",
        "missing_inputs",
        "unmatched_steps",
        "warnings",
    ),
    *("findings", "findings", "findings", "steps", "groups", "unmatched_ops"),
)
"""Each mention gives a list one more entry, if there is room."""


def to_brief(analysis: Analysis) -> str:
    """Every key stays. `omitted` counts the entries that each list has lost."""
    lengths = {key: len(getattr(analysis, key)) for key in _LISTS if hasattr(analysis, key)}
    firsts = {key: getattr(analysis, key)[: _LISTS.count(key)] for key in lengths}
    whole = analysis.model_copy(update=firsts).model_dump()

    def spelled(kept: Counter[str], length: int) -> str:
        omitted = Counter({key: lengths[key] - kept[key] for key in lengths})
        content = {
            key: _cut(value[: kept[key]] if key in lengths else value, length, key, omitted)
            for key, value in whole.items()
        }
        return json.dumps(content | {"omitted": +omitted}, separators=(",", ":")) + "\n"

    first = Counter(key for key in ("findings", "warnings") if lengths[key])
    fitting = (length for length in _TEXT_LENGTHS if len(spelled(first, length)) < MAX_BYTES)
    length, kept = next(fitting, _TEXT_LENGTHS[-1]), Counter[str]()
    for key in _LISTS:
        more = kept + Counter([key])
        if more[key] <= lengths.get(key, 0) and len(spelled(more, length)) < MAX_BYTES:
            kept = more
    return spelled(kept, length)


def _cut(value: Any, length: int, path: str, omitted: Counter[str]) -> Any:
    """Numbers, ids and actions stay whole."""
    owner, _, key = path.rpartition(".")
    if key in ("id", "finding_id", "action", "capture"):
        return value
    if isinstance(value, dict):
        items = cast(dict[str, Any], value).items()
        return {name: _cut(item, length, f"{path}.{name}", omitted) for name, item in items}
    if isinstance(value, list):
        entries = cast(list[Any], value)
        kept = entries[:_NAMES_KEPT] if owner and key in _NAME_LISTS else entries
        length = min(length, _NAME_LENGTH) if key in _NAME_LISTS else length
        omitted[path] += len(entries) - len(kept)
        return [_cut(entry, length, path, omitted) for entry in kept]
    return shortened(value, length) if isinstance(value, str) else value
