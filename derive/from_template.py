"""The steps of a named template, with the user's sizes, dtype and mask."""

from collections.abc import Mapping
from pathlib import Path

from ..basics.dtypes import canonical_dtype
from ..basics.errors import InputError, suggestion
from ..basics.files import parse_json, read_text
from ..basics.validation import keyword, validate
from ..model import parse_steps
from ..model.masks import Mask
from ..model.variables import exact, mask_with_numbers, read_variables
from .steps_text import DerivedSteps, Entry

_TEMPLATES = Path(__file__).parent / "templates"
_TEMPLATE_DTYPE = "bf16"


def from_template(
    name: str, variables: Mapping[str, float], dtype: str | None, mask: str | None
) -> DerivedSteps:
    path = _file_of(name)
    if path.stem == "attention" and "KV_HEADS" in variables:
        path = _file_of("gqa")
    if dtype and not canonical_dtype(dtype):
        raise InputError(f"--dtype {dtype}: unknown dtype; try bf16, f32, fp8, int8 or int4")
    document: Entry = parse_json(read_text(path), path)
    for tensor in (t for step in document["steps"] for t in step["inputs"] + step["outputs"]):
        if dtype and tensor["dtype"] == _TEMPLATE_DTYPE:
            tensor["dtype"] = canonical_dtype(dtype)
    label = f"template {path.stem}"
    if mask:
        _add_mask(document, mask, read_variables(document["vars"], variables, label), label)
    warnings = parse_steps(document, label, variables).warnings
    document["vars"] |= {key: exact(value) for key, value in variables.items()}
    return DerivedSteps(document, warnings)


def _file_of(name: str) -> Path:
    files = {path.stem: path for path in _TEMPLATES.glob("*.json")}
    by_key = {stem.replace("_", ""): path for stem, path in files.items()}
    if (path := by_key.get(keyword(name).replace("_", ""))) is None:
        raise InputError(f"{name}: no such template or file; {suggestion(name.lower(), files)}")
    return path


def _add_mask(document: Entry, mask: str, variables: Mapping[str, float], label: str) -> None:
    scores = [step for step in document["steps"] if step["name"] == "scores"]
    if not scores:
        raise InputError(f"--mask is for attention, and {label} has none")
    if entries := mask_with_numbers(mask, variables, f"--mask {mask}"):
        validate(Mask, entries, f"--mask {mask}")
        scores[0]["mask"] = mask
