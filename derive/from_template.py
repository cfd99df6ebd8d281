"""The steps of a named template, with the user's sizes, dtype, mask, phase and mesh."""

from collections.abc import Mapping
from pathlib import Path

from ..basics.dtypes import canonical_dtype
from ..basics.errors import InputError, suggestion
from ..basics.files import parse_json, read_text
from ..basics.validation import keyword, validate
from ..model import parse_steps
from ..model.masks import Mask
from ..model.variables import exact, mask_with_numbers, read_variables
from .backward import as_one_kernel, attention_backward_steps, backward_steps
from .steps_text import DerivedSteps, Entry
from .template_mesh import shard

_TEMPLATES = Path(__file__).parent / "templates"
_TEMPLATE_DTYPE = "bf16"
_PHASES = ("forward", "backward", "train")


def from_template(
    name: str,
    variables: Mapping[str, float],
    dtype: str | None,
    mask: str | None,
    mesh: Mapping[str, int],
    phase: str | None,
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
    scores = next((step for step in document["steps"] if step["name"] == "scores"), None)
    if mask and not scores:
        raise InputError(f"--mask is for attention, and {label} has none")
    if scores and mask and checked_mask(mask, read_variables(document["vars"], variables, label)):
        scores["mask"] = f"{scores['mask']},{mask}" if "mask" in scores else mask
        document["steps"] = as_one_kernel(document["steps"])  # only such a kernel skips scores
    document["steps"] = _in_phase(document["steps"], phase or "forward", label)
    if mesh:
        shard(document, mesh, label)
    warnings = parse_steps(document, label, variables).warnings
    document["vars"] |= {key: exact(value) for key, value in variables.items()}
    return DerivedSteps(document, warnings)


def _file_of(name: str) -> Path:
    files = {path.stem: path for path in _TEMPLATES.glob("*.json")}
    by_key = {stem.replace("_", ""): path for stem, path in files.items()}
    if (path := by_key.get(keyword(name).replace("_", ""))) is None:
        raise InputError(f"{name}: no such template or file; {suggestion(name.lower(), files)}")
    return path


def checked_mask(mask: str, variables: Mapping[str, float]) -> str | None:
    """None for `none`."""
    entries = mask_with_numbers(mask, variables, f"--mask {mask}")
    return mask if entries and validate(Mask, entries, f"--mask {mask}") else None


def _in_phase(forward: list[Entry], phase: str, label: str) -> list[Entry]:
    if (word := keyword(phase)) not in _PHASES:
        raise InputError(f"{label} has no phase {phase}; {suggestion(word, _PHASES)}")
    if word == "forward":
        return forward
    if any(t.get("holds") == "kv_cache" for step in forward for t in step["inputs"]):
        raise InputError(f"{label} is for decoding, and has no backward pass")
    if forward[0]["name"] == "scores":
        forward, backward = as_one_kernel(forward), attention_backward_steps(forward)
    else:
        backward = backward_steps(forward)
    return backward if word == "backward" else forward + backward
