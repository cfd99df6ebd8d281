"""A Hugging Face config.json, read through the table of the architectures that we know."""

import math
import tomllib
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, cast

from ...basics.errors import InputError, suggestion
from ...basics.expressions import parse_expression
from ...basics.validation import keyword
from ...model.variables import evaluate
from ...texts import text

MAX_LAYERS = 10_000

_PARTS = ("sizes", "features", "defaults")
_NULL_MEANS_NONE = {"sliding_window", "q_lora_rank", "n_shared_experts", "n_routed_experts"}
_MAY_BE_ZERO = {"Q_RANK", "SHARED_HIDDEN"}
_EXPERT_SIZES = {"EXPERTS", "TOP_K", "EXPERT_HIDDEN", "SHARED_HIDDEN"}
_LAYER_TYPES = ("full_attention", "sliding_attention")


class LayerKind(NamedTuple):
    is_moe: bool
    is_sliding: bool


@dataclass(frozen=True)
class Decoder:
    model_type: str
    sizes: dict[str, int]
    """By the names of the variables of steps.json. A part that the model lacks has none."""
    features: set[str]
    layers: Counter[LayerKind]
    warnings: list[str]


@cache
def _table() -> dict[str, dict[str, Any]]:
    entries = tomllib.loads(Path(__file__).with_name("architectures.toml").read_text("utf-8"))
    for name, entry in entries.items():
        base = entries.get(entry.get("like", ""), {})
        entries[name] = {part: base.get(part, {}) | entry.get(part, {}) for part in _PARTS}
    return entries


class _Config:
    """The keys of config.json as numbers, with the architecture's defaults."""

    def __init__(self, content: dict[str, Any], defaults: dict[str, Any], label: str) -> None:
        self._content, self._defaults, self._label = content, defaults, label

    def value(self, formula: str | float, **known: float) -> float:
        if not isinstance(formula, str):
            return formula
        names = parse_expression(formula).names
        values = {name: known[name] if name in known else self._key(name) for name in names}
        return evaluate(formula, values, f"{self._label}: {formula}")

    def size(self, name: str, formula: str | float) -> int:
        value = self.value(formula)
        if value != int(value) or value < (0 if name in _MAY_BE_ZERO else 1):
            raise InputError(
                f"{self._label}: {formula} is {value:g}, where a whole number from 1 is needed"
            )
        return int(value)

    def listed(self, key: str) -> list[Any]:
        items = self._content.get(key) or []
        if not isinstance(items, list):
            raise InputError(f"{self._label}: {key} should be a list, but is {items!r:.60}")
        return cast(list[Any], items)

    def _key(self, key: str) -> float:
        value = self._content.get(key)
        if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
            return value
        if value is not None:
            raise InputError(f"{self._label}: {key} should be a number, but is {value!r:.60}")
        if key in _NULL_MEANS_NONE and key in self._content:
            return 0
        if key not in self._defaults:
            raise InputError(f"{self._label}: {key} is missing")
        return self.value(self._defaults[key])


def read_decoder(content: dict[str, Any], label: str) -> Decoder:
    warnings: list[str] = []
    if isinstance(inner := content.get("text_config"), dict):
        warnings.append(text("config.text-only", file=label))
        content = {"tie_word_embeddings": content.get("tie_word_embeddings")} | inner
    model_type = str(content.get("model_type") or "")
    if not model_type:
        raise InputError(f"{label}: not a Hugging Face config.json, since it has no model_type")
    if (entry := _table().get(keyword(model_type))) is None:
        known = ", ".join(sorted(_table()))
        raise InputError(f"{label}: unknown architecture {model_type!r:.60}; known: {known}")
    if content.get("num_nextn_predict_layers"):
        warnings.append(text("config.no-next-token-layers", file=label))

    config = _Config(content, entry["defaults"], label)
    layers = _layer_kinds(config, entry, label)
    unused = {"LAYERS"}
    if not any(kind.is_moe for kind in layers):
        unused |= _EXPERT_SIZES
    if all(kind.is_moe for kind in layers):
        unused.add("HIDDEN")
    if not any(kind.is_sliding for kind in layers):
        unused.add("WINDOW")
    sizes = {
        name: config.size(name, formula)
        for name, formula in entry["sizes"].items()
        if name not in unused
    }
    if sizes.get("TOP_K", 0) > sizes.get("EXPERTS", 0):
        raise InputError(f"{label}: num_experts_per_tok is above the number of experts")
    features = {name for name, its in entry["features"].items() if config.value(its, layer=0)}
    present = {name: size for name, size in sizes.items() if size}
    return Decoder(keyword(model_type), present, features, layers, warnings)


def _layer_kinds(config: _Config, entry: dict[str, Any], label: str) -> Counter[LayerKind]:
    count = config.size("LAYERS", entry["sizes"]["LAYERS"])
    if count > MAX_LAYERS:
        raise InputError(f"{label}: {count:,} layers, above the limit of {MAX_LAYERS:,}")
    layer_types, dense_layers = config.listed("layer_types"), config.listed("mlp_only_layers")
    if 0 < len(layer_types) < count:
        raise InputError(f"{label}: layer_types has {len(layer_types)} entries for {count} layers")
    for name in (name for name in layer_types if name not in _LAYER_TYPES):
        hint = suggestion(str(name), _LAYER_TYPES)
        raise InputError(f"{label}: unknown layer type {name!r:.60}; {hint}")
    has_window = config.value(entry["sizes"].get("WINDOW", 0)) > 0

    def has(feature: str, layer: int) -> bool:
        return bool(config.value(entry["features"].get(feature, False), layer=layer))

    def kind(layer: int) -> LayerKind:
        slides = layer_types[layer] == "sliding_attention" if layer_types else has("sliding", layer)
        return LayerKind(has("moe", layer) and layer not in dense_layers, has_window and slides)

    return Counter(map(kind, range(count)))
