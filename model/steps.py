"""steps.json: reading it, and checking each step."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast

from ..basics.errors import InputError
from ..basics.files import parse_json, read_text
from ..basics.terminal import shortened
from ..basics.validation import normalize_keys, validate
from ..texts import text
from .flops import MAX_FLOPS, count_flops, visible_flops
from .indexing import indexing_of
from .sharding import Mesh, link_bytes
from .slips import misspelt_keys, slips_by_step
from .sparsity import narrow_lookups, spread_masks
from .step_format import Step, Tensor
from .user_notes import possible_notes, without
from .variables import Variables, read_variables, whole_number, with_numbers
from .workload import Workload, read_workload

MAX_STEPS = 100_000
_MAX_LABEL = 100
_HEADER_KEYS = ("steps", "vars", "variables", "mesh", "repeat", "workload")


@dataclass(frozen=True)
class Steps:
    """A checked steps.json. Step names are unique, and shapes are those of one device."""

    name: str
    steps: list[Step]
    flops: list[int]
    """Of all of a step's repetitions."""
    warnings: list[str]
    mesh: dict[str, int] = field(default_factory=dict[str, int])
    workload: Workload | None = None


def load_steps(path: str | Path, variables: Variables | None = None) -> Steps:
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path}: a folder, where a steps.json file is needed")
    return parse_steps(parse_json(read_text(path), path), str(path), variables)


def parse_steps(document: Any, name: str = "steps", variables: Variables | None = None) -> Steps:
    """From a list of step objects, or `{"steps": [...]}`. `name` is for messages."""
    _entries(document, name)  # no other reading of the keys mends what this refuses
    try:
        return _parse(document, name, variables or {})
    except InputError as error:
        for keys in () if variables else possible_notes(document):
            with suppress(InputError):
                steps = _parse(without(document, keys), name, {})
                doubt = text("steps.keys-ignored", problem=error, keys=", ".join(keys))
                return replace(steps, warnings=[doubt, *steps.warnings])
        if isinstance(document, dict) and (
            slips := misspelt_keys(normalize_keys(document), _HEADER_KEYS)
        ):
            raise InputError(f"{error}. The key {slips[0]}") from None
        raise


def _parse(document: Any, name: str, variables: Variables) -> Steps:
    entries = _entries(document, name)
    header: dict[str, Any] = normalize_keys(document) if isinstance(document, dict) else {}
    shared = read_variables(header.get("vars") or header.get("variables") or {}, variables, name)
    mesh = Mesh(header.get("mesh") or {}, shared, name)
    repeat = whole_number(str(header.get("repeat") or 1), shared, f"{name}: repeat")
    places = [_place(name, number, entry) for number, entry in enumerate(entries, start=1)]
    steps = [
        validate(Step, with_numbers(entry, shared, place), place)
        for entry, place in zip(entries, places, strict=True)
    ]
    spread_masks(steps, places)
    flops: list[int] = []
    warnings = [f"{name}: {doubt}" for doubt in misspelt_keys(header, _HEADER_KEYS)]
    uses: Counter[str] = Counter()
    known_tensors: dict[str, Tensor] = {}
    slips = slips_by_step(steps)
    for index, (step, place) in enumerate(zip(steps, places, strict=True)):
        step.repeat *= repeat
        try:
            if step.einsum or step.axis:
                indexing_of(step)
            count, doubts = count_flops(step, place, shared)
            doubts += slips[index] + _unchained_inputs(step, known_tensors)
            count = visible_flops(step, count) * step.repeat // mesh.localize(step, place)
        except ValueError as error:
            raise InputError(f"{place}: {error}") from None
        narrow_lookups(step)
        if step.family == "collective" and not (step.devices or link_bytes(step)):
            doubts.append(text("steps.no-devices"))
        if index and step.fusable_with_prev and step.repeat != (before := steps[index - 1].repeat):
            step.fusable_with_prev = False
            doubts.append(text("steps.repeats-differ", repeat=step.repeat, before=before))
        uses[step.name] += 1
        if uses[step.name] > 1:
            step.name = f"{step.name}#{index + 1}"
            doubts.append(text("steps.name-taken", name=step.name))
        warnings += [f"{place}: {doubt}" for doubt in doubts]
        flops.append(count)
    moved_bytes = sum(s.repeat * t.array.logical_bytes for s in steps for t in s.inputs + s.outputs)
    if max(sum(flops), moved_bytes) > MAX_FLOPS:
        raise InputError(f"{name}: its FLOPs or bytes add up to over the limit of {MAX_FLOPS:.1e}")
    if workload := read_workload(header.get("workload"), shared, name):
        warnings += [f"{name}: {doubt}" for doubt in workload.doubts()]
    return Steps(name, steps, flops, warnings + mesh.warnings(), mesh.sizes, workload)


def _entries(document: Any, name: str) -> list[Any]:
    if isinstance(document, dict):
        header: dict[str, Any] = normalize_keys(document)
        if "steps" not in header and "model_type" in header:
            command = "tpuperf-gap steps config.json --phase train"
            raise InputError(f"{name}: a model's config, not steps; `{command}` writes those")
        if "steps" not in header and (slips := misspelt_keys(header, ["steps"])):
            raise InputError(f"{name}: not a steps file: {slips[0]}")
        document = header.get("steps")
    if not isinstance(document, list):
        raise InputError(f'{name}: not a steps file; expected [step, ...] or {{"steps": [...]}}')
    entries = cast(list[Any], document)
    if not entries:
        raise InputError(f"{name}: it holds no steps")
    if len(entries) > MAX_STEPS:
        raise InputError(f"{name}: {len(entries):,} steps, above the limit of {MAX_STEPS:,}")
    return entries


def _place(name: str, number: int, entry: Any) -> str:
    label = normalize_keys(entry).get("name") if isinstance(entry, dict) else None
    return f"{name}, step {number}" + (f' "{shortened(str(label), _MAX_LABEL)}"' if label else "")


def _unchained_inputs(step: Step, known: dict[str, Tensor]) -> list[str]:
    doubts: list[str] = []
    for tensor in step.inputs:
        earlier, here = known.setdefault(tensor.name, tensor.model_copy()).array, tensor.array
        if earlier.logical_bytes != here.logical_bytes:
            labels = {"here": here.label, "before": earlier.label}
            doubts.append(text("steps.unchained", name=tensor.name, **labels))
    known.update({tensor.name: tensor.model_copy() for tensor in step.outputs})
    return doubts
