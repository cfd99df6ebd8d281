"""How a checkpoint stores its matrices, from the `quantization_config` of its config.json."""

import math
import re
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, Field

from ...basics.dtypes import canonical_dtype
from ...basics.errors import InputError
from ...basics.validation import validate

_FP8 = "f8e4m3fn"


@dataclass(frozen=True)
class Quantization:
    """Of the layers' matrices. Embeddings, routers and norms are never quantised."""

    weight_dtype: str
    activation_dtype: str | None = None
    """Where the other operand is quantised too, so that the matmul runs at that dtype's rate."""
    weights_per_scale: int | None = None
    """None for one scale to a row or a matrix, which is too little to count."""
    scale_dtype: str = "f16"
    spares_attention: bool = False


class _Format(BaseModel):
    num_bits: int
    type: str = "int"
    group_size: int | None = None


class _Group(BaseModel):
    weights: _Format
    input_activations: _Format | None = None


class _Stated(BaseModel):
    quant_method: str = "bitsandbytes"  # its oldest configs do not name it
    bits: int | None = None
    group_size: int | None = None
    weight_block_size: list[Annotated[int, Field(gt=0)]] | None = None
    load_in_4bit: bool = False
    load_in_8bit: bool = False
    config_groups: dict[str, _Group] | None = None
    modules_to_not_convert: list[str] | None = None
    ignore: list[str] | None = None


def read_quantization(content: Any, label: str) -> Quantization:
    place = f"{label}: quantization_config"
    stated = validate(_Stated, content, place)
    skipped = (stated.modules_to_not_convert or []) + (stated.ignore or [])
    spared = any(re.search(r"(?<!\d)[.*]self_attn[.*]*$", f".{name}") for name in skipped)

    def dtype(kind: str, bits: int | None) -> str:
        if found := canonical_dtype(f"{'fp' if kind == 'float' else kind}{bits}"):
            return found
        raise InputError(f"{place}: no dtype is a {kind} of {bits} bits; give --weights DTYPE")

    match stated.quant_method.lower(), list((stated.config_groups or {}).values()):
        case "fp8" | "fbgemm_fp8", _:
            block = math.prod(stated.weight_block_size) if stated.weight_block_size else None
            return Quantization(_FP8, _FP8, block, "f32", spared)
        case "mxfp4", _:
            return Quantization("f4e2m1fn", None, 32, "f8e8m0fnu", spared)
        case "awq" | "gptq", _:
            return Quantization(dtype("int", stated.bits), None, _group(stated), "f16", spared)
        case "bitsandbytes", _ if stated.load_in_4bit or stated.load_in_8bit:
            return Quantization("s4" if stated.load_in_4bit else "s8", spares_attention=spared)
        case "compressed-tensors", [group]:
            weights, inputs = group.weights, group.input_activations
            return Quantization(
                dtype(weights.type, weights.num_bits),
                dtype(inputs.type, inputs.num_bits) if inputs else None,
                _group(weights),
                spares_attention=spared,
            )
        case method, _:
            raise InputError(
                f"{place}: this form of {method!r:.60} is not known; give --weights DTYPE"
            )


def _group(stated: _Stated | _Format) -> int | None:
    """A size of -1 stands for a whole row."""
    return stated.group_size if (stated.group_size or 0) > 0 else None
