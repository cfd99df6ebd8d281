"""What one occurrence of an instruction does, looking inside it where it is a fusion."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from ....basics.files import read_settings
from ....basics.shapes import Array, arrays_in
from ....model.costs import Dot
from .dots import dot_of
from .graph import Computation, Node, root_of

COLLECTIVES = (
    *("all-reduce", "all-gather", "reduce-scatter", "all-to-all", "ragged-all-to-all"),
    *("collective-permute", "collective-broadcast", "send", "recv"),
)
STRUCTURE = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "fusion"}
RELAYOUTS = {"copy", "transpose", "reshape", "pad", "convert", "bitcast-convert"}
MOVES = RELAYOUTS | {"slice", "dynamic-slice", "dynamic-update-slice", "concatenate"}
_FILLS = {"broadcast", "iota", "gather", "reverse", "custom-call", "partition-id", "replica-id"}
UNCOUNTED_DOTS = {"ragged-dot", "scaled-dot"}
"""Matmuls whose FLOPs do not follow from what is read of them. The compiler makes them kernels."""
_NO_ARITHMETIC = STRUCTURE | MOVES | _FILLS | UNCOUNTED_DOTS | set(COLLECTIVES)
_KEEPS_VALUE = {"bitcast", "copy"}
_READS_A_PART = {"slice", "dynamic-slice", "gather"}
_UPDATES_IN_PLACE = {"dynamic-update-slice": 1, "scatter": -1}
"""The operand that holds the update."""


@cache
def _vector_costs() -> dict[str, int]:
    return read_settings(Path(__file__).parents[2] / "tables" / "vector_costs.toml")


@dataclass
class Contents:
    dots: list[Dot] = field(default_factory=list[Dot])
    vpu_flops: int = 0
    extra_vpu_slots: int = 0
    opcodes: set[str] = field(default_factory=set[str])
    scopes: set[str] = field(default_factory=set[str])
    sizes: set[int] = field(default_factory=set[int])
    source_line: str | None = None
    collectives: list[tuple[Node, list[Array]]] = field(
        default_factory=list[tuple[Node, list[Array]]]
    )
    """Each with its operands."""


class Inspector:
    def __init__(self, computations: dict[str, Computation]) -> None:
        self._computations = computations

    def _body(self, node: Node) -> Computation | None:
        wraps = node.opcode in ("fusion", "call") or node.opcode.endswith("-start")
        is_collective = node.opcode.startswith(COLLECTIVES)  # it calls its reducer
        has_body = wraps and node.calls and not is_collective
        return self._computations.get(node.calls[0]) if has_body else None

    def gather(self, node: Node, siblings: Computation, numbers: list[int], into: Contents) -> int:
        """Adds the node's work to `into`. Returns its value number, given its operands'."""
        if node.scope:
            into.scopes.add(node.scope)
        into.source_line = into.source_line or node.source_line
        if body := self._body(node):
            known: dict[str, int] = {}
            for inner in body.values():
                if inner.opcode == "parameter":
                    known[inner.name] = (numbers[inner.attributes["parameter_number"] :] or [0])[0]
                else:
                    operands = [known[name] for name in inner.operands]
                    known[inner.name] = self.gather(inner, body, operands, into)
            return known[root_of(body).name]

        if node.opcode.endswith(("-update", "-done")):  # its start has the work
            return numbers[0]
        opcode = node.opcode.removesuffix("-start")
        number = value_number(node, numbers)
        operands = [siblings[name].array for name in node.operands]
        elements = max(array.elements for array in (node.array, *operands))
        if opcode in COLLECTIVES:
            into.collectives.append((node, operands))
        if opcode == "custom-call":
            into.opcodes.add(node.attributes.get("custom_call_target", opcode))
        elif opcode not in STRUCTURE and elements > 1:
            into.opcodes.add(opcode)
        if opcode in ("dot", "convolution"):
            into.dots.append(dot_of(node, *operands[:2]))
            into.dots[-1].value_number, into.dots[-1].scope = number, node.scope
        elif opcode not in _NO_ARITHMETIC and elements > 1:
            elements = operands[-1].elements if opcode == "scatter" else elements
            into.vpu_flops += elements
            into.extra_vpu_slots += elements * (_vector_costs().get(opcode, 1) - 1)
            into.sizes.add(elements)
        return number

    def read_shares(self, node: Node, siblings: Computation) -> list[float]:
        """For each operand, the share of it that is read: a slice reads little."""
        shares = [1.0] * len(node.operands)
        if body := self._body(node):
            whole, sliced = {root_of(body).name: 1.0}, dict.fromkeys(body, 0.0)
            for inner in reversed(body.values()):
                needed = min(1.0, max(whole.get(inner.name, 0), sliced[inner.name]))
                if inner.opcode == "parameter" and inner.attributes["parameter_number"] < len(
                    shares
                ):
                    shares[inner.attributes["parameter_number"]] = needed
                for name, share in zip(inner.operands, self.read_shares(inner, body), strict=True):
                    if share < 1:
                        sliced[name] += needed * share
                    else:
                        whole[name] = max(whole.get(name, 0), needed)
        elif node.opcode in _READS_A_PART:
            shares[0] = min(
                1, node.array.elements / (siblings[node.operands[0]].array.elements or 1)
            )
        elif node.opcode in _UPDATES_IN_PLACE:
            shares[0] = 0
        return shares

    def written_shares(self, node: Node, siblings: Computation) -> list[float]:
        """For each result, the share of it that is written: an update in place writes little."""
        if body := self._body(node):
            shares = self._shares_inside(root_of(body), body)
            if len(shares) == len(arrays_in(node.shape)):
                return shares
        elif node.opcode in _UPDATES_IN_PLACE and isinstance(node.shape, Array):
            update = siblings[node.operands[_UPDATES_IN_PLACE[node.opcode]]]
            return [min(1, update.array.elements / (node.array.elements or 1))]
        return [1.0] * len(arrays_in(node.shape))

    def _shares_inside(self, node: Node, body: Computation) -> list[float]:
        if node.opcode in ("tuple", "bitcast"):
            return [s for name in node.operands for s in self._shares_inside(body[name], body)]
        return self.written_shares(node, body)


def value_number(node: Node, operand_numbers: list[int]) -> int:
    """Equal for two instructions that must give the same values."""
    if node.opcode in _KEEPS_VALUE:
        return operand_numbers[0]
    is_opaque = not node.operands and "constant" not in node.attributes
    if is_opaque or node.opcode.startswith(("rng", "custom-call", "fusion", "iota")):
        return hash(node.name)
    # Two reductions of one operand differ only in the computation that they call.
    calls = tuple(node.calls)
    return hash((node.opcode, node.array.label, repr(node.attributes), calls, *operand_numbers))
