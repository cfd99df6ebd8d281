"""A steps file may hold notes under keys of its own, and some of those have a meaning to us."""

from typing import Any, cast

from ..basics.validation import normalize_keys

_SIDES = ("inputs", "outputs")
_OPTIONAL_KEYS = (
    *("einsum", "axis", "devices", "mesh_axis", "sharding", "shared", "returned"),
    *("mask", "touched"),
    *("holds", "global_shape", "workload"),
    *("vars", "variables", "mesh", "repeat"),
)


def possible_notes(document: Any) -> list[list[str]]:
    """The optional keys that may be the user's own notes: each alone, and then all.

    A file with a mesh means them as we do.
    """
    header: dict[str, Any] = normalize_keys(document) if isinstance(document, dict) else {}
    if isinstance(header.get("mesh"), dict):
        return []
    steps = _objects(header.get("steps", document))
    tensors = [t for step in steps for side in _SIDES for t in _objects(step.get(side))]
    used = [key for key in _OPTIONAL_KEYS if any(key in its for its in (header, *steps, *tensors))]
    return [[key] for key in used] + [used] * (len(used) > 1)


def _objects(items: Any) -> list[dict[str, Any]]:
    listed = cast(list[Any], items) if isinstance(items, list) else []
    return [normalize_keys(item) for item in listed if isinstance(item, dict)]


def without(document: Any, keys: list[str]) -> Any:
    def stripped(part: Any, *levels: tuple[str, ...]) -> Any:
        """`levels` holds the keys that lead inwards: to the steps, and on to their tensors."""
        if isinstance(part, list):
            return [stripped(item, *levels) if isinstance(item, dict) else item for item in part]
        if not isinstance(part, dict):
            return part
        kept = {key: item for key, item in normalize_keys(part).items() if key not in keys}
        inner = levels[0] if levels else ()
        return kept | {key: stripped(kept[key], *levels[1:]) for key in inner if key in kept}

    return stripped(document, *[("steps",)] * isinstance(document, dict), _SIDES)
