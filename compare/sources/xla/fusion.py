"""What one occurrence of an instruction does, looking inside it where it is a fusion."""

from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from ....basics.files import read_settings
from ....basics.shapes import Array, arrays_in
from ....model.costs import Dot, Work
from .calls import reduced_product, work_in
from .graph import Computation, Node, origin, root_of

COLLECTIVES = (
    *("all-reduce", "all-gather", "reduce-scatter", "all-to-all", "ragged-all-to-all"),
    *("collective-permute", "collective-broadcast", "send", "recv"),
)
STRUCTURE = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "fusion"}
RELAYOUTS = {"copy", "transpose", "reshape", "pad", "convert", "bitcast-convert"}
MOVES = RELAYOUTS | {"slice", "dynamic-slice", "dynamic-update-slice", "concatenate"}
FILLS = {"broadcast", "iota", "partition-id", "replica-id"}
_NO_ARITHMETIC = STRUCTURE | MOVES | FILLS | {"gather", "reverse", "custom-call", *COLLECTIVES}
_KEEPS_VALUE = {"bitcast", "copy"}
_READS_A_PART = {"slice", "dynamic-slice", "gather"}
_UPDATES_IN_PLACE = {"dynamic-update-slice": 1, "scatter": -1}
"""The operand that holds the update."""
_SAME_BUFFER = {"bitcast", "reshape", "get-tuple-element", *_UPDATES_IN_PLACE}


@cache
def _vector_costs() -> dict[str, int]:
    return read_settings(Path(__file__).parents[2] / "tables" / "vector_costs.toml")


@dataclass(slots=True)
class Contents:
    dots: list[Dot] = field(default_factory=list)
    works: list[Work] = field(default_factory=list)
    """Of the instructions that the cost library knows."""
    library_call: str | None = None
    """The target of a custom call among those."""
    vpu_flops: float = 0
    extra_vpu_slots: int = 0
    opcodes: set[str] = field(default_factory=set)
    scopes: set[str] = field(default_factory=set)
    sizes: set[int] = field(default_factory=set)
    source_line: str | None = None
    collectives: list[tuple[Node, list[Array]]] = field(default_factory=list)
    """Each with its operands."""


class Inspector:
    def __init__(self, computations: dict[str, Computation]) -> None:
        self._computations = computations
        self._works: dict[int, Work | None] = {}

    def _work(self, node: Node, siblings: Computation) -> Work | None:
        if node.opcode in STRUCTURE:
            return None
        if node.opcode == "reduce":
            return reduced_product(node, siblings)
        if id(node) not in self._works:
            operands = [siblings[name].array for name in node.operands]
            self._works[id(node)] = work_in(node, operands)
        return self._works[id(node)]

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
        work = self._work(node, siblings)
        number = value_number(node, numbers, is_known=work is not None)
        operands = [siblings[name].array for name in node.operands]
        elements = max(array.elements for array in (node.array, *operands))
        if opcode in COLLECTIVES:
            into.collectives.append((node, operands))
        if opcode == "custom-call":
            target = node.attributes.get("custom_call_target", opcode)
            into.opcodes.add(target)
            into.library_call = target if work else into.library_call
        elif opcode not in STRUCTURE and elements > 1:
            into.opcodes.add(opcode)
        if work:
            into.works.append(work)
            into.vpu_flops += work.vpu_flops
            into.sizes |= set() if work.dots else {operands[0].elements if operands else elements}
            for at, dot in enumerate(work.dots):
                into.dots.append(replace(dot, value_number=number + at, scope=node.scope))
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
                inner_shares = self.read_shares(inner, body)
                if inner.opcode in _UPDATES_IN_PLACE and not _updates_an_operand(inner, body):
                    inner_shares[0] = 1
                for name, share in zip(inner.operands, inner_shares, strict=True):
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
        elif (work := self._work(node, siblings)) and work.reads:
            return [share for _, share in work.reads]
        return shares

    def written_shares(self, node: Node, siblings: Computation) -> list[float]:
        """For each result, the share of it that is written: an update in place writes little."""
        results = len(arrays_in(node.shape))
        if body := self._body(node):
            shares = self._shares_inside(root_of(body), body)
            if len(shares) == results:
                return shares
        elif node.opcode in _UPDATES_IN_PLACE and isinstance(node.shape, Array):
            update = siblings[node.operands[_UPDATES_IN_PLACE[node.opcode]]]
            return [min(1, update.array.elements / (node.array.elements or 1))]
        elif (work := self._work(node, siblings)) and work.writes:
            return [share for _, share in work.writes] + [0] * (results - len(work.writes))
        return [1.0] * results

    def _shares_inside(self, node: Node, body: Computation) -> list[float]:
        if node.opcode in ("tuple", "bitcast"):
            return [s for name in node.operands for s in self._shares_inside(body[name], body)]
        if node.opcode == "get-tuple-element":
            return self._shares_inside(body[node.operands[0]], body)[node.attributes["index"] :][:1]
        if node.opcode in _UPDATES_IN_PLACE and not _updates_an_operand(node, body):
            return [1.0] * len(arrays_in(node.shape))
        return self.written_shares(node, body)


def _updates_an_operand(update: Node, body: Computation) -> bool:
    """An update of an array that its own fusion computes is not in place: all of it is written."""
    return origin(update.operands[0], body, _SAME_BUFFER).opcode == "parameter"


def value_number(node: Node, operand_numbers: list[int], *, is_known: bool = False) -> int:
    """Equal for two instructions that must give the same values.

    `is_known` says that the cost library knows it, so that a custom call has no hidden state.
    """
    if node.opcode in _KEEPS_VALUE:
        return operand_numbers[0]
    is_opaque = not node.operands and "constant" not in node.attributes
    # What a Pallas kernel does is in its body, which is not kept here.
    is_library_call = is_known and node.attributes.get("custom_call_target", "").startswith("__cu")
    is_unique = node.opcode.startswith(("rng", "custom-call", "fusion", "iota"))
    if is_opaque or (is_unique and not is_library_call):
        return hash(node.name)
    # Two reductions of one operand differ only in the computation that they call.
    settings = repr(node.attributes), node.backend_config, *node.calls
    return hash((node.opcode, node.array.label, *settings, *operand_numbers))
