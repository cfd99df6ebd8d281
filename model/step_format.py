"""One step of steps.json, and its tensors. steps.schema.json describes each key."""

import math
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, field_validator, model_validator

from ..basics.dtypes import canonical_dtype
from ..basics.errors import suggestion
from ..basics.expressions import MAX_LENGTH
from ..basics.shapes import Array
from ..basics.validation import keyword, normalize_keys
from .masks import Mask
from .op_types import (
    COLLECTIVES,
    Family,
    is_elementwise,
    is_matrix_op,
    is_movement,
    usual_spelling,
)

MAX_ELEMENTS = 1 << 56
SCHEMA_FILE = Path(__file__).parent / "steps.schema.json"

Size = Annotated[int, Field(gt=0)]
Content = Literal["weights", "optimizer", "gradients", "activations", "kv_cache"]

_array = lru_cache(maxsize=1 << 16)(Array)


class _Entry(BaseModel):
    model_config = ConfigDict(
        extra="allow", coerce_numbers_to_str=True, allow_inf_nan=False, str_max_length=MAX_LENGTH
    )

    @model_validator(mode="before")
    @classmethod
    def _any_key_spelling(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {key: item for key, item in normalize_keys(value).items() if item is not None}


class Tensor(_Entry):
    name: str
    shape: Annotated[tuple[Size, ...], Field(max_length=32)]
    dtype: str
    sharding: tuple[tuple[str, ...], ...] | None = None
    shared: bool = False
    returned: bool = False
    touched: Annotated[float, Field(gt=0, le=1)] | None = None
    holds: Content | None = None
    # The mesh fills it in, so it stays out of a stored run's id.
    global_shape: Annotated[tuple[Size, ...] | None, Field(max_length=32, exclude=True)] = None
    # What we infer stays out of the fields, from which a stored run's id is made.
    _inferred_share: float = PrivateAttr(default=1)

    @field_validator("dtype")
    @classmethod
    def _known_dtype(cls, spelling: str) -> str:
        if dtype := canonical_dtype(spelling):
            return dtype
        common = ["bf16", "f16", "f32", "f64", "fp8", "int4", "int8", "int32", "bool"]
        raise ValueError(f"unknown dtype {spelling!r}; {suggestion(spelling.lower(), common)}")

    @field_validator("shape", "global_shape")
    @classmethod
    def _within_limit(cls, shape: tuple[int, ...]) -> tuple[int, ...]:
        if math.prod(shape) > MAX_ELEMENTS:
            raise ValueError(f"more than the limit of {MAX_ELEMENTS:.1e} elements")
        return shape

    @field_validator("sharding", mode="before")
    @classmethod
    def _as_a_partition_spec(cls, spec: Any) -> Any:
        if not isinstance(spec, list | tuple):
            return spec
        return [[axes] if isinstance(axes, str) else axes or [] for axes in spec]

    @property
    def array(self) -> Array:
        return _array(self.dtype, self.shape)

    @property
    def global_bytes(self) -> int:
        """Of the whole array, of which one device may hold only a part."""
        return _array(self.dtype, self.global_shape or self.shape).logical_bytes

    @property
    def share(self) -> float:
        """How much of it this step reads or writes."""
        return self.touched or self._inferred_share

    @property
    def moved_bytes(self) -> int:
        size_bytes, share = self.array.logical_bytes, self.share
        return size_bytes if share == 1 else round(size_bytes * share)

    def narrow(self, share: float) -> None:
        self._inferred_share = min(self._inferred_share, share)


class Step(_Entry):
    name: str
    op_type: str
    inputs: list[Tensor]
    outputs: Annotated[list[Tensor], Field(min_length=1)]
    flops_formula: str | None = None
    flops_vars: dict[str, float] = {}
    compute_unit: Literal["MXU", "VPU"] | None = None
    fusable_with_prev: bool = False
    precision: Literal["default", "high", "highest"] = "default"
    match: list[str] = []
    einsum: str | None = None
    axis: tuple[int, ...] | None = None
    repeat: Size = 1
    mesh_axis: tuple[str, ...] = ()
    devices: Size | None = None
    mask: Mask | None = None

    @field_validator("op_type", "precision", mode="before")
    @classmethod
    def _lower_case(cls, word: Any) -> Any:
        return usual_spelling(keyword(word)) if isinstance(word, str) else word

    @field_validator("compute_unit", mode="before")
    @classmethod
    def _upper_case(cls, word: Any) -> Any:
        unit = keyword(word).upper() if isinstance(word, str) else word
        return None if unit == "ICI" else unit

    @field_validator("match", "axis", "mesh_axis", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [value] if isinstance(value, str | int) else value

    @property
    def visible_share(self) -> float:
        """Of the scores that it makes or reads, the share that the mask keeps."""
        return self.mask.visible_share if self.mask else 1

    @property
    def on_mxu(self) -> bool:
        return self.compute_unit == "MXU" if self.compute_unit else is_matrix_op(self.op_type)

    @property
    def family(self) -> Family:
        """As the fusion table sees it. A vector step of unknown kind may reduce."""
        if self.op_type in COLLECTIVES:
            return "collective"
        if self.on_mxu:
            return "matmul"
        is_plain = is_elementwise(self.op_type) or is_movement(self.op_type)
        return "elementwise" if is_plain else "reduce"

    @property
    def operand_dtypes(self) -> list[str]:
        return [tensor.dtype for tensor in (self.inputs or self.outputs)[:2]]
