"""`--mesh-spec`: how the user says that the mesh lies on the chips."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, cast

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from ...basics.errors import InputError, suggestion
from ...basics.files import read_text
from ...basics.validation import normalize_keys, validate
from ...model import built_in_devices, find_hardware

_MAX_SPEC_BYTES = 1 << 20
Size = Annotated[int, Field(ge=1, le=1 << 20)]


def _joined(value: object) -> str:
    items = cast(list[object], value) if isinstance(value, list | tuple) else [value]
    return ",".join(map(str, items))


def _sizes(value: Any) -> Any:
    """`2x2x4`, `(2, 2, 4)` and `8` as well as a list."""
    return re.findall(r"[^\sx×*,()]+", _joined(value).lower())


def _letters(value: Any) -> Any:
    """`XY` and `x, y` as well as a list."""
    return [] if value is None else re.findall(r"[^\s,+]", _joined(value).upper())


def _axis(value: Any) -> Any:
    """`data: 4` is a size alone, and `data: [X]` dimensions alone."""
    if isinstance(value, int | list | str):
        return {"size" if isinstance(value, int) else "dims": value}
    return normalize_keys(value or {})


class Axis(BaseModel):
    model_config = ConfigDict(extra="forbid")

    dims: Annotated[list[Literal["X", "Y", "Z"]], BeforeValidator(_letters)] | None = None
    """Empty for the cores of one chip."""
    size: Size | None = None


class MeshSpec(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    tpu_version: str | None = None
    topology: (
        Annotated[list[Size], BeforeValidator(_sizes), Field(min_length=1, max_length=3)] | None
    ) = None
    axes: dict[str, Annotated[Axis, BeforeValidator(_axis)]] = {}
    peak_link_gbps: Annotated[float, Field(gt=0, le=1e5)] | None = None
    links_per_axis: Annotated[int, Field(ge=1, le=2)] = 2

    @model_validator(mode="after")
    def _axes_lie_on_the_topology(self) -> Self:
        for name, axis in self.axes.items():
            beyond = set(axis.dims or ()) - set("XYZ"[: len(self.topology or "XYZ")])
            if beyond:
                raise ValueError(f"axis {name} is on {min(beyond)}, which the topology lacks")
        return self

    @field_validator("tpu_version")
    @classmethod
    def _is_built_in(cls, name: str | None) -> str | None:
        if name is not None and not find_hardware(name):
            raise ValueError(f"{name} is unknown; {suggestion(name, built_in_devices())}")
        return name

    @property
    def chips(self) -> int | None:
        return math.prod(self.topology) if self.topology else None


def _refuse_repeated_keys(node: Any, path: Path) -> None:
    """YAML readers keep the last in silence, which would drop an axis."""
    seen: set[str] = set()
    for key, child in node.value if node is not None and node.id == "mapping" else ():
        if (name := str(key.value)) in seen:
            raise InputError(f"{path}, line {key.start_mark.line + 1}: {name} is given twice")
        seen.add(name)
        _refuse_repeated_keys(child, path)


def load_mesh_spec(source: str | Path | Mapping[str, Any]) -> MeshSpec:
    if isinstance(source, Mapping):
        return validate(MeshSpec, normalize_keys(dict(source)), "mesh_spec")
    import yaml

    from ...basics.yaml_files import parse_yaml

    path = Path(source)
    content = read_text(path, _MAX_SPEC_BYTES).replace("\xa0", " ").expandtabs(2)
    fields = normalize_keys(parse_yaml(content, path) or {})
    _refuse_repeated_keys(yaml.compose(content, yaml.SafeLoader), path)  # pyright: ignore
    if isinstance(fields, dict):
        fields = {
            key: value for key, value in cast(dict[str, Any], fields).items() if value is not None
        }
    return validate(MeshSpec, fields, str(path))
