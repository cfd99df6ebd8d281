"""A module's math as one flat list of terms, with calls and loops opened and mere views removed."""

import math
import re
from collections import defaultdict
from dataclasses import replace
from functools import partial

from ..basics.dtypes import BITS
from ..basics.errors import InputError
from ..basics.shapes import Array, Shape, arrays_in, parse_shape
from ..compare.sources.xla.graph import Computation, Node, root_of, trip_count
from ..ingest.hlo.module import Module
from ..texts import text
from .constants import Constant
from .terms import PRODUCTS, Term, Value, View, paired_views, viewed, views_in, whole

MAX_TERMS = 500_000
_SAME_VALUE = {
    "copy",
    "copy-done",
    "opt-barrier",
    "reduce-precision",
    "after-all",
    "add-dependency",
}
_ANNOTATION = re.compile(r"Sharding|SPMD|sdy\.|MoveTo|annotate_|LayoutConstraint|AssumeGather")


class Flattener:
    def __init__(self, module: Module, label: str) -> None:
        self._label, self.terms, self.warnings = label, list[Term](), list[str]()
        self.results: list[View] = []
        self._visits = 0
        self._computations: dict[str, Computation] = defaultdict(dict)
        self._constants: dict[int, Constant] = {}
        for i in module.instructions:
            node = Node(
                i.name,
                i.opcode,
                parse_shape(i.shape),
                i.operands,
                i.called_computations,
                i.attributes,
                i.is_root,
                scope=i.scope,
            )
            self._computations[i.computation][i.name] = node
            if i.opcode == "constant":
                self._constants[id(node)] = Constant(node, [], i.literal)
        entry = self._computations[module.entry]
        parameters = {
            n.attributes["parameter_number"]: n for n in entry.values() if n.opcode == "parameter"
        }
        inputs = [self._inputs(parameters[at], parameters[at].shape) for at in sorted(parameters)]
        result = self._run(entry, inputs, "", 1)
        for view in views_in(result):
            self._keep(view, root_of(entry), 1)

    def _term(
        self, node: Node, array: Array, operands: list[View], scope: str = "", repeat: int = 1
    ) -> Term:
        self.terms.append(
            Term(node, Array(array.dtype, array.dims), operands, len(self.terms), scope, repeat)
        )
        return self.terms[-1]

    def _inputs(self, node: Node, shape: Shape) -> Value:
        if not isinstance(shape, Array):
            return tuple(self._inputs(node, item) for item in shape)
        if shape.dtype not in BITS or not shape.elements:
            return None
        term = self._term(node, shape, [])
        named = node.scope if node.opcode == "parameter" else None
        term.name = ".".join(re.findall(r"\w+", named or re.sub(r"\.\d+$", "", node.name)))
        return whole(term)

    def _keep(self, view: View, node: Node, repeat: int, *, is_update: bool = False) -> None:
        """Marks a value as written to HBM. An input that is changed or moved must be copied."""
        term = view.term
        is_transposed = view.is_transposed
        is_moved = is_transposed or is_update
        if not term.operands and (is_moved or view.dtype != term.array.dtype):
            copy = replace(node, opcode="transpose" if is_transposed else "copy")
            source = whole(term) if is_transposed else replace(view, dtype=term.array.dtype)
            term = self._term(copy, Array(view.dtype, view.dims), [source], "", repeat)
        if term.operands:
            term.is_result, term.array = True, Array(view.dtype, term.array.dims)
            term.is_per_turn |= is_update
            self.results.append(view)

    def _run(self, nodes: Computation, arguments: list[Value], scope: str, repeat: int) -> Value:
        self._visits += len(nodes)
        if self._visits > MAX_TERMS:
            raise InputError(f"{self._label}: more than the limit of {MAX_TERMS:,} instructions")
        values: dict[str, Value] = {}
        for name, node in nodes.items():
            if node.opcode == "parameter":
                values[name] = arguments[node.attributes["parameter_number"]]
            else:
                own = node.scope or ""
                path = own if own.startswith(scope) else f"{scope}/{own}"
                values[name] = self._apply(
                    node, nodes, [values[n] for n in node.operands], path, repeat
                )
        return values[root_of(nodes).name]

    def _apply(
        self, node: Node, nodes: Computation, operands: list[Value], scope: str, repeat: int
    ) -> Value:
        first, target = next(iter(operands), None), node.attributes.get("custom_call_target", "")
        called = [self._computations[name] for name in node.calls]
        if node.opcode == "tuple":
            return tuple(operands)
        if _ANNOTATION.search(target):
            shards = [*map(self._shard, operands, arrays_in(node.shape))]
            return shards[0] if isinstance(node.shape, Array) else tuple(shards)
        if node.opcode == "get-tuple-element":
            return first[node.attributes["index"]] if isinstance(first, tuple) else first
        if node.opcode in _SAME_VALUE or node.opcode.endswith(("-done", "copy-start")):
            return first
        if node.opcode in ("call", "fusion"):
            return self._run(called[0], operands, scope, repeat)
        if not views_in(tuple(operands)):
            known = [value if isinstance(value, Constant) else None for value in operands]
            is_array = isinstance(node.shape, Array)
            return self._constants.get(id(node), Constant(node, known)) if is_array else None
        if node.opcode == "while":
            if (trips := trip_count(node, nodes, self._computations)) is None:
                self.warnings.append(text("derive.unknown-trips", name=node.name))
            if trips == 0:
                return first
            return self._loop(
                node, called[0], _without_counters(first), scope, repeat * (trips or 1)
            )
        if node.opcode == "conditional":
            self.warnings.append(text("derive.branch", name=node.name))
            at = max(range(len(called)), key=lambda at: len(called[at]))
            return self._run(called[at], [operands[at + 1]], scope, repeat)
        if target == "tpu_custom_call":
            raise InputError(
                f"{self._label}: {node.name} is a Pallas kernel, whose math is hidden in it; give"
                " the plain JAX function that it is meant to equal"
            )
        if isinstance(first, View) and (view := viewed(node, first, nodes[node.operands[0]].array)):
            return view
        is_input = isinstance(first, View) and not first.term.operands
        if node.opcode == "dynamic-update-slice" or (node.opcode == "scatter" and is_input):
            # Only the update is written. Whatever reads the whole array finds it in HBM.
            for view in views_in(operands[-1 if node.opcode == "scatter" else 1]):
                self._keep(view, node, repeat, is_update=True)
            name = first.term.name if isinstance(first, View) and not first.term.is_stand_in else ""
            return self._inputs(replace(node, name=name or "stacked"), node.shape)
        return self._computed(
            node, [nodes[name].array for name in node.operands], operands, scope, repeat
        )

    def _shard(self, value: Value, array: Array) -> Value:
        """Inside a shard_map, a device has only its part of an array."""
        if not isinstance(value, View) or array.elements >= math.prod(value.dims):
            return value
        if (term := value.term).operands:
            return View(term, array.dims, value.dtype)
        part = self._term(term.node, Array(term.array.dtype, array.dims), [])
        part.name = term.name
        return replace(whole(part), dtype=value.dtype)

    def _loop(self, node: Node, body: Computation, state: Value, scope: str, repeat: int) -> Value:
        """One turn stands for all. A carry that starts as a constant does not stay one."""
        start, warned = len(self.terms), len(self.warnings)
        result = self._run(body, [state], scope, repeat)
        if (widened := self._widened(node, node.shape, state, result)) != state:
            del self.terms[start:], self.warnings[warned:]
            return self._loop(node, body, widened, scope, repeat)
        for before, after in paired_views(state, result):
            after.term.replaces.append((before.term, range(start, len(self.terms))))
        return result

    def _widened(self, node: Node, shape: Shape, state: Value, result: Value) -> Value:
        """The state, with a stand-in for each constant that the loop's body changes."""
        if isinstance(state, tuple) and isinstance(result, tuple) and not isinstance(shape, Array):
            return tuple(map(partial(self._widened, node), shape, state, result))
        if isinstance(state, View | tuple) or result is state:
            return state
        if not isinstance(result, View):
            return None
        term = Term(node, Array(result.dtype, ()), [], position=-1, name="carry")
        return View(term, (1,) * len(result.dims), result.dtype)

    def _computed(
        self, node: Node, stated: list[Array], operands: list[Value], scope: str, repeat: int
    ) -> Value:
        if node.opcode in PRODUCTS:
            constant = replace(node, name="constant")
            operands = [
                value
                if isinstance(value, View) and not value.term.is_stand_in
                else self._inputs(constant, array)
                for value, array in zip(operands, stated, strict=True)
            ]
        if node.opcode in ("dynamic-slice", "gather") and isinstance(operands[0], View):
            operands = operands[:1]  # the indices are a small part
        results = [
            array for array in arrays_in(node.shape) if array.dtype in BITS and array.elements
        ]
        if not results:
            return None
        # An asynchronous start returns its operand first. A sort's other results ride on its first.
        array = results[-1 if node.opcode == "all-gather-start" else 0]
        term = self._term(node, array, views_in(tuple(operands)), scope, repeat)
        term.stated, term.values = stated, operands
        return whole(term)


def _without_counters(state: Value) -> Value:
    """Forgets the scalars that a loop starts with, which spares most loops a second pass."""
    if isinstance(state, tuple):
        return tuple(map(_without_counters, state))
    return None if isinstance(state, Constant) and not state.node.array.dims else state
