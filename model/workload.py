"""The `workload` of a steps file: what one run of its steps achieves, in a model's own terms."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, cast

from pydantic import BaseModel, Field

from ..basics.units import NS_PER_S, ratio
from ..basics.validation import normalize_keys, validate
from ..results import Theory
from ..results.workload import Phase, Throughput
from ..texts import text
from .devices import Hardware
from .variables import Variables, evaluate

_Count = Annotated[int, Field(gt=0)]
_WORDS = ("name", "phase")


class Workload(BaseModel):
    """steps.schema.json describes each key."""

    name: str | None = None
    phase: Phase | None = None
    tokens: _Count
    sequences: _Count | None = None
    batch_shards: _Count = 1
    parameters: _Count | None = None
    active_parameters: _Count | None = None
    model_flops: _Count | None = None

    def doubts(self) -> list[str]:
        if not self.sequences or self.sequences % self.batch_shards == 0:
            return []
        padded = math.ceil(self.sequences / self.batch_shards) * self.batch_shards
        sizes = {"sequences": self.sequences, "shards": self.batch_shards, "padded": padded}
        return [text("workload.padded", **sizes)]


def read_workload(declared: Any, variables: Variables, name: str) -> Workload | None:
    """With no `tokens`, the key is the user's own note."""
    entries = normalize_keys(declared)
    if not isinstance(entries, dict) or "tokens" not in entries:
        return None
    place, values = f"{name}: workload", cast(dict[str, Any], entries)
    for key in values.keys() & Workload.model_fields.keys() - set(_WORDS):
        if isinstance(values[key], str):
            values[key] = round(evaluate(values[key], variables, f"{place}.{key}"))
    return validate(Workload, values, place)


def throughput(
    workload: Workload, mesh: Mapping[str, int], theory: Theory, hardware: Hardware
) -> Throughput:
    devices = math.prod(mesh.values())
    flops_per_s = ratio(workload.model_flops, theory.attainable_time_ns, NS_PER_S)
    return Throughput(
        **workload.model_dump(exclude={"batch_shards"}),
        devices=devices,
        chips=devices * hardware.cores_per_device / hardware.cores_per_chip,
        mesh=dict(mesh),
        tokens_per_s=ratio(workload.tokens, theory.attainable_time_ns, NS_PER_S),
        max_tokens_per_s=ratio(workload.tokens, theory.min_time_ns, NS_PER_S),
        mfu_pct=ratio(flops_per_s, devices * hardware.mxu_flops_per_s(), 100),
    )
