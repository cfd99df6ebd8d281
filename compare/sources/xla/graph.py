"""A module's instructions, out of the store and by computation."""

import re
from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from operator import itemgetter
from typing import Any

import msgspec

from ....basics.shapes import Array, Shape, arrays_in, parse_shape
from ....store import Store

_ASYNC_SLICE = re.compile(r"(dynamic-(update-)?)?slice-(start|done)")
_SAME_VALUES = ("copy", "bitcast", "convert")
_as_stored = itemgetter(
    "is_root", "estimated_cycles", "trip_count", "scope", "source_line", "backend_config"
)


@dataclass(slots=True)
class Node:
    name: str
    opcode: str
    shape: Shape
    operands: list[str]
    calls: list[str]
    attributes: dict[str, Any]
    is_root: bool = False
    estimated_cycles: int | None = None
    trip_count: int | None = None
    scope: str | None = None
    source_line: str | None = None
    backend_config: str | None = None
    """Only of a custom call."""

    @property
    def array(self) -> Array:
        """The result; of a tuple, its first array."""
        if isinstance(self.shape, Array):
            return self.shape
        return (arrays_in(self.shape) or [Array("token", ())])[0]


Computation = dict[str, Node]
"""By name, in running order."""


def root_of(computation: Computation) -> Node:
    nodes = list(computation.values())
    return next((node for node in nodes if node.is_root), nodes[-1])


def origin(name: str, nodes: Computation, through: Container[str] = _SAME_VALUES) -> Node:
    """The instruction behind any chain of these opcodes, along their first operands."""
    node = nodes[name]
    for _ in nodes:  # no further, should they go in a circle
        if node.opcode not in through:
            break
        node = nodes[node.operands[0]]
    return node


def load_computations(store: Store, run_id: str, module_id: int) -> dict[str, Computation]:
    rows = store.rows(
        """SELECT * EXCLUDE (backend_config),
               if(starts_with(opcode, 'custom-call'), backend_config, NULL) AS backend_config,
               contains(backend_config, '__cudnn$fusion') AS is_cudnn_fusion
           FROM _stored.hlo_instructions
           WHERE run_id = ? AND module_id = ? ORDER BY computation, position""",
        run_id,
        module_id,
    )
    computations: dict[str, Computation] = defaultdict(dict)
    for row in rows:
        computations[row["computation"]][row["name"]] = Node(
            row["name"],
            row["opcode"],
            parse_shape(row["shape"]),
            row["operands"],
            row["called_computations"],
            msgspec.json.decode(row["attributes"]),
            *_as_stored(row),
        )
    for name in (name for r in rows if r["is_cudnn_fusion"] for name in r["called_computations"]):
        for node in computations.get(name, {}).values():
            node.attributes["counts_padding"] = True  # as in cuDNN's other convolutions
    quoted = [row for row in rows if row["operand_shapes"] is not None]
    for row in quoted:
        # A timeline does not quote what an `async-start` wraps, but XLA names it after that.
        if row["opcode"].startswith("async-") and (named := _ASYNC_SLICE.match(row["name"])):
            computations[row["computation"]][row["name"]].opcode = named[0]
        for name, shape in zip(row["operands"], row["operand_shapes"], strict=True):
            if name not in (nodes := computations[row["computation"]]):
                nodes[name] = Node(name, "unquoted", parse_shape(shape), [], [], {})
    return {name: _sorted(nodes) if quoted else nodes for name, nodes in computations.items()}


def _sorted(nodes: Computation) -> Computation:
    """A timeline's quotations come in no order."""
    try:
        order = TopologicalSorter({name: nodes[name].operands for name in sorted(nodes)})
        return {name: nodes[name] for name in order.static_order()}
    except CycleError:
        return {}


def trip_count(loop: Node, outer: Computation, computations: dict[str, Computation]) -> int | None:
    """As the compiler states it, or from a counter that goes by a constant up to a constant."""
    if loop.trip_count is not None:
        return loop.trip_count
    body, condition = (computations[name] for name in loop.calls)

    try:
        test = root_of(condition)
        counter, limit = (origin(name, condition) for name in test.operands)
        slot = counter.attributes["index"]
        initial = outer[loop.operands[0]].operands
        if limit.opcode == "get-tuple-element":
            limit = origin(initial[limit.attributes["index"]], outer)
        update = origin(root_of(body).operands[slot], body)
        (step,) = (
            node.attributes["constant"]
            for name in update.operands
            if (node := origin(name, body)).opcode == "constant"
        )
        distance = (
            limit.attributes["constant"] - origin(initial[slot], outer).attributes["constant"]
        )
        if test.attributes["direction"] != "LT" or update.opcode != "add" or step <= 0:
            return None
        return max(0, int(-(-distance // step)))
    except (LookupError, ValueError, TypeError):
        return None
