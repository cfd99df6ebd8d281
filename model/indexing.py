"""A step in index notation: which loop each dimension of each tensor runs along."""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice

from .op_types import CONVOLUTIONS, NORMALIZATIONS, is_elementwise, is_movement
from .step_format import Step

Labels = tuple[str | None, ...]
"""None: the dimension is broadcast, or can only be taken whole."""
Dims = tuple[int, ...]
Reading = list[tuple[int | None, int | None]]
"""For each dimension of a matmul's result, its place in each operand."""

_MAX_MATMUL_RANK = 6
_MAX_READINGS = 32


@dataclass
class Indexing:
    inputs: list[Labels]
    outputs: list[Labels]
    reduced: set[str] = field(default_factory=set[str])
    """Summed over."""
    normalized: set[str] = field(default_factory=set[str])
    """Summed over and kept, as by a softmax."""

    def sizes(self, step: Step) -> dict[str, int]:
        tensors = zip(step.inputs + step.outputs, self.inputs + self.outputs, strict=True)
        pairs = (pair for t, labels in tensors for pair in zip(labels, t.shape, strict=True))
        return {label: size for label, size in pairs if label}


def indexing_of(step: Step, of_rows: Collection[str] = ()) -> Indexing | None:
    """None where the shapes do not show it. Raises ValueError where `einsum` or `axis` is wrong.

    A tensor in `of_rows` holds one value for each row, should NumPy's broadcasting also fit it.
    """
    if step.einsum:
        return _from_einsum(step, step.einsum)
    if step.op_type in CONVOLUTIONS:
        return _convolution(step)
    if step.on_mxu:
        return _matmul(step)
    if step.op_type == "transpose":
        return _transposition(step)
    if step.family == "collective" or not step.inputs:
        return None
    return _vector(step, of_rows)


def _from_einsum(step: Step, equation: str) -> Indexing:
    parts = re.fullmatch(r"([a-zA-Z,]*)->([a-zA-Z]*)", re.sub(r"\s", "", equation))
    if not parts:
        raise ValueError(f"einsum {equation!r} should have the form bmk,bkn->bmn")
    terms, result = [tuple(term) for term in parts[1].split(",")], tuple(parts[2])
    if len(terms) > min(len(step.inputs), 2):
        most = min(len(step.inputs), 2)
        raise ValueError(f"einsum {equation!r} has {len(terms)} operands, where {most} can be")
    seen: dict[str, tuple[int, str]] = {}
    for tensor, term in [*zip(step.inputs, terms, strict=False), (step.outputs[0], result)]:
        shown = f"{tensor.name} {tensor.array.label}"
        if len(term) != len(tensor.shape):
            raise ValueError(f"einsum gives {''.join(term)!r} for {shown}")
        for label, size in zip(term, tensor.shape, strict=True):
            if (first := seen.setdefault(label, (size, shown)))[0] != size:
                raise ValueError(f"einsum's {label} is {first[0]} in {first[1]}, {size} in {shown}")
    return _with_others(step, [*terms], result)


def _with_others(step: Step, operands: list[Labels], result: Labels) -> Indexing:
    """Further inputs and outputs, such as a bias, are broadcast against the result."""
    others = step.inputs[len(operands) :] + step.outputs[1:]
    full = step.outputs[0].shape
    labels = [_aligned(t.shape, full, result) or (None,) * len(t.shape) for t in others]
    count = len(step.inputs) - len(operands)
    reduced = {label for term in operands for label in term if label and label not in result}
    return Indexing(operands + labels[:count], [result, *labels[count:]], reduced)


def _aligned(shape: Dims, full: Dims, labels: Labels, *, from_left: bool = False) -> Labels | None:
    """The labels of `shape` as a part of `full`, which may have dimensions between its own."""
    if len(shape) == len(full):
        fits = all(size in (1, whole) for size, whole in zip(shape, full, strict=True))
        same = zip(labels, shape, full, strict=True)
        return tuple(label if a == b else None for label, a, b in same) if fits else None
    way = 1 if from_left else -1
    remaining = iter([*zip(labels, full, strict=True)][::way])
    found: list[str | None] = []
    for size in shape[::way]:
        match = (None, 1) if size == 1 else next((p for p in remaining if p[1] == size), None)
        if match is None:
            return None
        found.append(match[0])
    return tuple(found[::way])


def _plain_labels(rank: int) -> Labels:
    return (*(f"b{n}" if n > 1 else "b" for n in range(1, rank - 1)), "m", "n")[-rank:][:rank]


def _vector(step: Step, of_rows: Collection[str]) -> Indexing | None:
    is_plain = is_elementwise(step.op_type) or is_movement(step.op_type)
    if not (is_plain or step.op_type == "reduce" or step.op_type in NORMALIZATIONS):
        return None
    tensors = step.inputs + step.outputs
    full = max(step.outputs if is_plain else step.inputs, key=lambda t: t.array.elements).shape
    labels = _plain_labels(len(full))
    if wrong := [axis for axis in step.axis or () if not -len(full) <= axis < len(full)]:
        raise ValueError(f"axis {wrong[0]} is outside its {len(full)} dimensions")
    chosen = {label for axis in step.axis or () if (label := labels[axis])}
    kept = [at for at, label in enumerate(labels) if label not in chosen]
    found: list[Labels] = []
    for at, tensor in enumerate(tensors):
        is_output = at >= len(step.inputs)
        aligned = _aligned(
            tensor.shape, full, labels, from_left=is_output or tensor.name in of_rows
        )
        if is_output and chosen and tensor.shape == tuple(full[at] for at in kept):
            aligned = tuple(labels[at] for at in kept)
        if aligned is None and is_movement(step.op_type) and len(tensor.shape) == len(full):
            sizes = zip(labels, tensor.shape, full, strict=True)  # a slice, a pad or a join
            aligned = tuple(label if a == b else None for label, a, b in sizes)
        if aligned is None:
            return None
        found.append(aligned)
    if is_movement(step.op_type):  # a dimension that is cut or joined can only be taken whole
        shared = set(labels).intersection(*found)
        found = [tuple(x if x in shared else None for x in own) for own in found]
    indexing = Indexing(found[: len(step.inputs)], found[len(step.inputs) :])
    if step.op_type in NORMALIZATIONS:
        indexing.normalized = chosen or {label for label in labels[-1:] if label}
    elif step.op_type == "reduce":
        indexing.reduced = {label for label in labels if label and label not in indexing.outputs[0]}
    return indexing


def _transposition(step: Step) -> Indexing | None:
    if len(step.inputs) != 1 or len(step.outputs) != 1:
        return None
    before, after = step.inputs[0].shape, step.outputs[0].shape
    if sorted(before) != sorted(after):
        return None
    labels = _plain_labels(len(before))
    if after == before[:-2] + before[:-3:-1]:
        return Indexing([labels], [labels[:-2] + labels[:-3:-1]])
    moved = {b: labels[a] for a, b in transposed_dimensions(before, after)}
    return Indexing([labels], [tuple(moved[at] for at in range(len(after)))])


def transposed_dimensions(before: Dims, after: Dims) -> list[tuple[int, int]]:
    """Each dimension's place before and after. Equal sizes are taken to keep their order."""
    by_size = (sorted(range(len(dims)), key=dims.__getitem__) for dims in (before, after))
    return [(a, b) for a, b in zip(*by_size, strict=True)]


def _convolution(step: Step) -> Indexing | None:
    """NHWC by HWIO, or NCHW by OIHW. A block takes whole images, so that it needs no halo."""
    if len(step.inputs) < 2:
        return None
    image, kernel, out = step.inputs[0].shape, step.inputs[1].shape, step.outputs[0].shape
    if not len(image) == len(kernel) == len(out) > 2 or image[0] != out[0]:
        return None
    space: Labels = (None,) * (len(out) - 2)
    if kernel[-2:] == (image[-1], out[-1]):
        return _with_others(step, [("m", *space, "k"), (*space, "k", "n")], ("m", *space, "n"))
    if kernel[:2] == (out[1], image[1]):
        return _with_others(step, [("m", "k", *space), ("n", "k", *space)], ("m", "n", *space))
    return None


def _matmul(step: Step) -> Indexing | None:
    if len(step.inputs) < 2:
        return None
    left, right, out = step.inputs[0].shape, step.inputs[1].shape, step.outputs[0].shape
    if max(map(len, (left, right, out))) > _MAX_MATMUL_RANK:
        return None
    readings = _first_readings(left, right, out)
    stated_k = step.flops_vars.get("K")

    def contracts_stated_k(sources: Reading) -> bool:
        return math.prod(_others(left, [a for a, _ in sources]).values()) == stated_k

    if not readings:
        return None
    sources = next(filter(contracts_stated_k, readings), readings[0])
    labels: tuple[list[str | None], list[str | None]] = [None] * len(left), [None] * len(right)
    roles: list[str] = []

    def label(role: str, places: Sequence[int | None]) -> str:
        roles.append(role)
        name = role + (str(roles.count(role)) if roles.count(role) > 1 else "")
        for its_labels, at in zip(labels, places, strict=True):
            if at is not None:
                its_labels[at] = name
        return name

    result = [label("n" if a is None else "m" if b is None else "b", (a, b)) for a, b in sources]
    summed = _others(left, [a for a, _ in sources]), _others(right, [b for _, b in sources])
    for pair in zip(*(sorted(dims, key=dims.__getitem__) for dims in summed), strict=True):
        label("k", pair)
    return _with_others(step, [tuple(its_labels) for its_labels in labels], tuple(result))


def _others(dims: Dims, taken: Collection[int | None]) -> dict[int, int]:
    return {at: size for at, size in enumerate(dims) if at not in taken and size > 1}


@lru_cache(maxsize=4096)
def _first_readings(left: Dims, right: Dims, out: Dims) -> list[Reading]:
    return list(islice(_readings(left, right, out, []), _MAX_READINGS))


def _readings(left: Dims, right: Dims, out: Dims, sources: Reading) -> Iterator[Reading]:
    """The usual one is first."""
    taken = [a for a, _ in sources], [b for _, b in sources]
    if len(sources) == len(out):
        summed = [
            sorted(_others(*pair).values()) for pair in zip((left, right), taken, strict=True)
        ]
        if summed[0] == summed[1] and (summed[0] or 1 in left):
            yield sources
        return
    size, from_end = out[len(sources)], len(out) - len(sources)
    in_left = [at for at, n in enumerate(left) if n == size and at not in taken[0]][:2]
    in_right = [at for at, n in enumerate(right) if n == size and at not in taken[1]]
    rows, columns = [(a, None) for a in in_left], [(None, b) for b in in_right[:-3:-1]]
    batches = [(a, b) for a in in_left[:1] for b in in_right[:1]]
    usual = [columns, rows, batches] if from_end == 1 else [rows, columns, batches]
    for choices in [batches, rows, columns] if from_end > 2 and len(right) > 2 else usual:
        for choice in choices:
            yield from _readings(left, right, out, [*sources, choice])
