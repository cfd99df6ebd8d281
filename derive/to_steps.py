"""Groups of terms, as the entries of steps.json."""

import math
import re
import string
from collections import Counter, defaultdict
from dataclasses import replace

from ..basics.errors import InputError
from ..compare.sources.xla.calls import dot_of
from ..ingest.hlo.module import Module
from ..model.op_types import COLLECTIVES, NORMALIZATIONS, is_movement
from ..texts import first_few, text
from .attention import FoundAttention, find_attention, side_by_side
from .flatten import Flattener
from .grouping import PARTS, Group, Grouping
from .layouts import store_as_read
from .steps_text import DerivedSteps, Entry
from .terms import PRODUCTS, Term, View

_OP_TYPES = {"dot": "matmul", "dynamic-slice": "slice", "reverse": "copy"}
_PLAIN_MATMUL = re.compile(r"(b?)mk,\1kn->\1mn")
_LETTERS = {"batch": "bhgc", "rows": "mlpq", "columns": "nstu", "summed": "kjio"}
_JAX_SCOPE = re.compile(
    r".*\bp?jit\(.*|while|body|cond|closed_call|checkpoint|shard_map|branch_.*|.*->.*"
)
_COMMON = {"add", "subtract", "multiply", "divide", "negate", "compare", "convert"}


def steps_of(module: Module, label: str, mask: str | None = None) -> DerivedSteps:
    """`mask` is for each attention whose own mask is not a constant."""
    try:
        flat = Flattener(module, label)
        writer = _Writer(Grouping(flat.terms), flat.results, module.devices or 1)
        steps = writer.steps()
    except (LookupError, ValueError, RecursionError):
        raise InputError(
            f"{label}: its instructions do not fit together; is a part missing?"
        ) from None
    if not steps:
        raise InputError(f"{label}: it computes nothing from its arguments, so it has no steps")
    warnings = flat.warnings
    if module.is_scheduled:
        warnings.insert(0, text("derive.optimized"))
    if writer.guessed:
        warnings.append(text("derive.guessed", names=first_few(writer.guessed, 5)))
    if mask and not writer.attention:
        raise InputError(f"--mask is for attention, and {label} has none")
    fused: list[str] = []
    unread: list[str] = []
    for found, its_steps in writer.attention:
        scores = its_steps[0]
        if mask:
            scores.setdefault("mask", mask)
        if found.mask.is_hidden and "mask" not in scores:
            unread.append(scores["name"])
        if found.is_private:
            fused.append(f"{scores['name']} → {its_steps[-1]['name']}")
    if unread:
        warnings.append(text("derive.unread-mask", names=first_few(unread, 5)))
    notes = [text("derive.flash-attention", names=first_few(fused, 3))] if fused else []
    return DerivedSteps(steps, warnings, notes)


class _Writer:
    def __init__(self, grouping: Grouping, results: list[View], devices: int) -> None:
        self._grouping, self._devices = grouping, devices
        self._returned: dict[Term, list[View]] = defaultdict(list)
        for view in results:
            self._returned[view.term].append(view)
        self.attention: list[tuple[FoundAttention, list[Entry]]] = []
        self._names: dict[Term, str] = {}
        self._taken: set[str] = set()
        self._uses: Counter[str] = Counter()
        self.guessed: list[str] = []

    def _unique(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            self._uses[stem] += 1
            name = f"{stem}_{self._uses[stem] + 1}"
        self._taken.add(name)
        return name

    def _tensor(self, term: Term, dims: tuple[int, ...], repeat: int) -> Entry:
        if term not in self._names:
            self._names[term] = self._unique(term.name)
        shared = {"shared": True} if repeat > 1 and self._is_shared(term, repeat) else {}
        return {"name": self._names[term], "shape": list(dims), "dtype": term.array.dtype} | shared

    def _is_shared(self, term: Term, repeat: int) -> bool:
        """Whether it crosses the loop's edge once, rather than in each turn."""
        if term.is_per_turn or term.repeat < repeat:
            return not term.is_per_turn
        return term.is_result or any(user.repeat < repeat for user, _ in self._grouping.users[term])

    def steps(self) -> list[Entry]:
        groups = self._grouping.in_order()
        attentions = list(find_attention(self._grouping, groups))
        groups = side_by_side(groups, attentions)
        in_attention = {group for found in attentions for group in found.groups}
        for group in groups:
            if group.kind == "dot" and group not in in_attention:
                store_as_read(group.last, self._grouping, self._returned[group.last])
        sharing = Counter(_scope_of(group.last) for group in groups)
        steps: dict[Group, Entry] = {}
        kernel: list[Group] = []
        for group in groups:
            scope, kind = _scope_of(group.last), _kind_name(group)
            is_whole_scope = scope and sharing[scope] == 1
            step = steps[group] = self._step(
                group, self._unique(scope if is_whole_scope else f"{scope}_{kind}".lstrip("_"))
            )
            # An attention kernel takes in nothing that follows it.
            is_alike = kernel and (kernel[-1] in in_attention) == (group in in_attention)
            if is_alike and self._fuses(kernel, group):
                step["fusable_with_prev"] = True
            else:
                kernel.clear()
            kernel.append(group)
        for found in attentions:
            self.attention.append((found, [steps[group] for group in found.groups]))
            found.rewrite(self.attention[-1][1], self._names)
        return list(steps.values())

    def _fuses(self, kernel: list[Group], group: Group) -> bool:
        """A vector step joins a kernel whose result it takes, or its like on the same array."""
        before, last = kernel[-1], group.last
        is_vector = group.kind in ("elementwise", "reduce", *NORMALIZATIONS)
        is_local = before.kind.replace("-", "_") not in COLLECTIVES
        if not (is_vector and is_local and before.last.repeat == last.repeat):
            return False
        if any(self._grouping.group_of.get(source) in kernel for source in group.sources):
            return True
        is_alike = before.kind == group.kind == "elementwise"
        common = before.sources & group.sources
        return (
            is_alike
            and before.last.array.dims == last.array.dims
            and any(source.array.dims == last.array.dims for source in common)
        )

    def _step(self, group: Group, name: str) -> Entry:
        last, inside, users = group.last, set(group.terms), self._grouping.users
        views = [view for term in group.terms for view in term.operands if view.term not in inside]
        views = [view for view in views if not view.term.is_stand_in] or views

        def is_read(term: Term) -> bool:
            return any(user not in inside for user, _ in users[term])

        results = [term for term in group.terms[::-1] if term.is_result or is_read(term)]
        op_type = _OP_TYPES.get(group.kind, group.kind.replace("-", "_"))
        own: Entry = {}
        shapes = [result.array.dims for result in results]
        if group.kind in PRODUCTS:
            views, own = _product(last, shapes)
            op_type = own.pop("op_type")
        else:
            first_views = {view.term: view for view in reversed(views)}.values()
            views = sorted(
                first_views, key=lambda view: (-math.prod(view.dims), view.term.position)
            )
            own = self._vector_keys(group, op_type, name, views)
        for result in results:
            result.name = f"{name}_out"
        return {
            "name": name,
            "op_type": op_type,
            **own,
            **({"repeat": last.repeat} if last.repeat > 1 else {}),
            "inputs": [self._tensor(view.term, view.dims, last.repeat) for view in views],
            "outputs": [
                self._tensor(t, dims, last.repeat)
                | ({"returned": True} if t.is_result and is_read(t) else {})
                for t, dims in zip(results, shapes, strict=True)
            ],
        }

    def _vector_keys(self, group: Group, op_type: str, name: str, views: list[View]) -> Entry:
        last = group.last
        if op_type == "elementwise":
            flops = sum(term.array.elements for term in group.terms if term.opcode != "convert")
            each = max(flops // last.array.elements, 1)
            return (
                {"flops_formula": f"{each}*N", "flops_vars": {"N": last.array.elements}}
                if each > 1
                else {}
            )
        if op_type == "reduce" or op_type in NORMALIZATIONS:
            first_sum = next(term for term in group.terms if term.opcode == "reduce")
            axes, rank = first_sum.node.attributes.get("dimensions", []), len(views[0].dims)
            is_plain = axes == [rank - 1] or rank != len(first_sum.stated[0].dims)
            return {} if is_plain else {"axis": axes}
        if op_type in COLLECTIVES:
            return {"devices": last.node.attributes.get("group_size") or self._devices}
        if is_movement(op_type) or last.opcode in PARTS:
            return {}
        if op_type == "scatter":
            return {"flops_formula": "N", "flops_vars": {"N": last.stated[-1].elements}}
        self.guessed.append(name)
        return {
            "flops_formula": "N",
            "flops_vars": {"N": max(a.elements for a in [last.array, *last.stated[:1]])},
        }


def _product(term: Term, shapes: list[tuple[int, ...]]) -> tuple[list[View], Entry]:
    """The operands and the keys of a matmul. It may reshape the result, in `shapes`."""
    views, attributes = term.operands[:2], term.node.attributes
    if term.opcode == "ragged-dot":
        # The three arrays hold each of m, n and k twice, and the groups once.
        sizes = [array.elements for array in (*term.stated[:2], term.array)]
        products = math.isqrt(math.prod(sizes) // term.stated[2].elements)
        return views, {"op_type": "grouped_matmul", "flops_formula": str(2 * products)}
    dot = dot_of(term.node, *term.stated[:2])
    keys: Entry = {"op_type": "matmul"}
    if dot.precision != "default":
        keys["precision"] = dot.precision
    if term.opcode == "dot" and [v.dims for v in views] == [a.dims for a in term.stated[:2]]:
        terms, result = _einsum(views, attributes)
        stored = [replace(v, dims=tuple(v.dims[at] for at in v.stored_order)) for v in views]
        if term.result_order:
            result = "".join(result[at] for at in term.result_order)
            if result[-1] not in terms[1]:  # the right operand gives the columns
                stored.reverse()
                terms.reverse()
        equation = f"{','.join(terms)}->{result}"
        return stored, keys | ({} if _PLAIN_MATMUL.fullmatch(equation) else {"einsum": equation})
    batch = (dot.batch,) * (dot.batch > 1)
    left, right, out = (
        (*batch, *sizes) for sizes in ((dot.m, dot.k), (dot.k, dot.n), (dot.m, dot.n))
    )
    if [*map(math.prod, (left, right, out))] == [
        *(math.prod(v.dims) for v in views),
        term.array.elements,
    ]:
        shapes[0] = out
        return [replace(views[0], dims=left), replace(views[1], dims=right)], keys
    op_type = "convolution" if term.opcode == "convolution" else "einsum"
    return views, keys | {"op_type": op_type, "flops_formula": str(round(dot.flops))}


def _einsum(views: list[View], attributes: Entry) -> tuple[list[str], str]:
    """Over the operands as they are stored, so that a transposed one needs no step."""
    unused = list(string.ascii_letters)

    def letter(role: str) -> str:
        return unused.pop(
            unused.index(next((x for x in _LETTERS[role] if x in unused), unused[-1]))
        )

    labels: list[dict[int, str]] = [{}, {}]
    result: list[str] = []
    for role, key in (("batch", "batch_dims"), ("summed", "contracting_dims")):
        for a, b in zip(
            attributes.get(f"lhs_{key}", ()), attributes.get(f"rhs_{key}", ()), strict=True
        ):
            labels[0][a] = labels[1][b] = letter(role)
            result += [labels[0][a]] * (role == "batch")
    terms: list[str] = []
    for role, view, its in zip(("rows", "columns"), views, labels, strict=True):
        for at in (at for at in range(len(view.dims)) if at not in its):
            its[at] = letter(role)
            result.append(its[at])
        terms.append("".join(its[at] for at in view.stored_order))
    return terms, "".join(result)


def _scope_of(term: Term) -> str:
    """The innermost of the user's named scopes."""
    segments = [s for s in term.scope.split("/")[:-1] if not _JAX_SCOPE.fullmatch(s)]
    names = re.findall(r"\w+(?=\)*$)", segments[-1]) if segments else []
    return names[0] + "_grad" * ("transpose(" in term.scope) if names else ""


def _kind_name(group: Group) -> str:
    if group.kind != "elementwise":
        return _OP_TYPES.get(group.kind, group.kind).replace("-", "_")
    opcodes = [term.opcode for term in group.terms]
    if opcodes in (["multiply"], ["divide"]) and len(group.last.operands) == 1:
        return "scale"
    return next((opcode for opcode in opcodes if opcode not in _COMMON), opcodes[-1]).replace(
        "-", "_"
    )
