"""Finds attention among the groups, and writes it in one form whatever the order of its axes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

from .find_masks import FoundMask, mask_of
from .grouping import Group, Grouping
from .steps_text import Entry
from .terms import Term, View

_LEADING_LETTERS = "acefbh"
_MAX_CHAIN = 8


@dataclass
class FoundAttention:
    groups: list[Group]
    """The scores' matmul, the vector steps with the softmax among them, and the values' matmul."""
    operands: tuple[Term, Term, Term]
    """Q, K and V."""
    heads: tuple[int, ...]
    """The dimensions that K and V have too: the batch and their heads."""
    rows: int
    """The queries, times the query heads that share a key head."""
    queries: int
    keys: int
    mask: FoundMask
    is_private: bool
    """No other step reads its scores, as a backward pass does."""

    def rewrite(self, steps: list[Entry], names: dict[Term, str]) -> None:
        """`steps` are those of `groups`. Their tensors get the axes [batch, head, group, q, k]."""
        group = (self.rows // self.queries,) * (self.rows > self.queries)
        scores = (*self.heads, *group, self.queries, self.keys)
        for step in steps[1:-1]:
            step.pop("axis", None)
            step.pop("einsum", None)
            for tensor in step["inputs"] + step["outputs"]:
                tensor["shape"] = _part_of(scores, tensor["shape"])
        _, key, value = (names[term] for term in self.operands)
        for step, right in ((steps[0], key), (steps[-1], value)):
            if step["inputs"][1]["name"] != right:
                step["inputs"].reverse()
            for tensor, leading in (
                (step["inputs"][0], scores[:-1]),
                (step["inputs"][1], (*self.heads, self.keys)),
                (step["outputs"][0], scores[:-1]),
            ):
                tensor["shape"] = [*leading, math.prod(tensor["shape"]) // math.prod(leading)]
            step.pop("flops_formula", None)
            step["op_type"] = "matmul"
        heads = _LEADING_LETTERS[len(_LEADING_LETTERS) - len(self.heads) :]
        rows = heads + "g" * len(group) + "q"
        steps[0]["einsum"] = f"{rows}d,{heads}kd->{rows}k"
        steps[-1]["einsum"] = f"{rows}k,{heads}kd->{rows}d"
        if self.mask.keys:
            steps[0]["mask"] = "causal" if self.mask.keys == {"causal": True} else self.mask.keys
        for step in steps[1:] if self.is_private else ():
            step["fusable_with_prev"] = True


def _part_of(scores: tuple[int, ...], shape: list[int]) -> list[int]:
    """A bias, a mask or a statistic has some of the scores' dimensions, by choice the last."""
    for count in range(len(scores) + 1):
        for kept in combinations(reversed(range(len(scores))), count):
            if math.prod(scores[at] for at in kept) == math.prod(shape):
                return [size if at in kept else 1 for at, size in enumerate(scores)]
    return shape


def find_attention(grouping: Grouping, groups: list[Group]) -> Iterator[FoundAttention]:
    taken: set[Group] = set()
    for softmax in (group for group in groups if group.kind == "softmax"):
        found = _around(grouping, softmax)
        if found and taken.isdisjoint(found.groups):
            taken.update(found.groups)
            yield found


def _around(grouping: Grouping, softmax: Group) -> FoundAttention | None:
    total = next(term for term in reversed(softmax.terms) if term.opcode == "reduce")
    axes = total.node.attributes.get("dimensions", [])
    if len(axes) != 1 or not (before := _back_to_dot(total.operands[0], axes[0], grouping)):
        return None
    after = _on_to_dot(softmax, grouping)
    (scores, axis), mix = before[-1], after[-1].last if after else None
    if not mix or mix.repeat != scores.repeat or scores.array.dims[axis] == 1:
        return None
    keys, weights = scores.array.dims[axis], [softmax, *after][-2].last
    batch = scores.node.attributes.get("lhs_batch_dims", [])
    summed = scores.node.attributes.get("lhs_contracting_dims", [])
    left_free = len(scores.stated[0].dims) - len(batch) - len(summed)
    side = int(axis >= len(batch) + left_free)
    key, query = scores.operands[side], scores.operands[1 - side]
    value = next((view for view in mix.operands if view.term is not weights), None)
    if axis < len(batch) or not value or len(key.dims) != len(scores.stated[side].dims):
        return None
    key_batch = scores.node.attributes.get(("lhs", "rhs")[side] + "_batch_dims", [])
    heads = tuple(key.dims[at] for at in key_batch if key.dims[at] > 1)
    head_dim = math.prod(scores.stated[0].dims[at] for at in summed)
    rows = scores.array.elements // (math.prod(heads) * keys)
    value_dim = mix.array.elements // (math.prod(heads) * rows)
    needed = (rows * head_dim, keys * head_dim, keys * value_dim)
    views = (query, key, value)
    mix_summed = mix.node.attributes.get("lhs_contracting_dims", [])
    if (
        [math.prod(view.dims) for view in views] != [math.prod(heads) * size for size in needed]
        or math.prod(mix.stated[0].dims[at] for at in mix_summed) != keys
        or len(heads) > len(_LEADING_LETTERS)
    ):
        return None
    mask = mask_of(before[:-1])
    free = scores.array.dims[len(batch) :][slice(left_free) if side else slice(left_free, None)]
    queries = mask.queries or (keys if keys in free else max(free, default=1))
    if rows % queries:
        return None
    groups = [*dict.fromkeys(grouping.group_of[term] for term, _ in reversed(before)), *after]
    inner = [term for group in groups[:-1] for term in group.terms]
    readers = {grouping.group_of[user] for term in inner for user, _ in grouping.users[term]}
    is_private = readers <= set(groups) and not any(term.is_result for term in inner)
    operands = (query.term, key.term, value.term)
    return FoundAttention(groups, operands, heads, rows, queries, keys, mask, is_private)


def _back_to_dot(view: View, axis: int, grouping: Grouping) -> list[tuple[Term, int]] | None:
    """The terms from this view of the scores back to their matmul, each with its keys' axis."""
    paths: list[tuple[View, int, list[tuple[Term, int]]]] = [(view, axis, [])]
    seen: set[Term] = set()
    while paths:
        view, axis, path = paths.pop(0)
        term, its_axis = view.term, view.source_axis(axis)
        if its_axis is None or term in seen or not term.operands:
            continue
        seen.add(term)
        path = [*path, (term, its_axis)]
        if term.opcode == "dot":
            return path
        if term.opcode != "reduce" and grouping.group_of[term].kind in ("elementwise", "softmax"):
            whole = (v for v in term.operands if v.dims == term.array.dims)
            paths += [(operand, its_axis, path) for operand in whole]
    return None


def _on_to_dot(softmax: Group, grouping: Grouping) -> list[Group]:
    """The groups from after the softmax, through such as dropout, to the first matmul."""
    chain = [softmax]
    while len(chain) < _MAX_CHAIN:
        users = [user for user, _ in grouping.users[chain[-1].last]]
        first = min(users, key=lambda user: (user.opcode != "dot", user.position), default=None)
        if first is None:
            break
        chain.append(grouping.group_of[first])
        if first.opcode == "dot":
            return chain[1:]
        if chain[-1].kind != "elementwise" or first.array.elements != softmax.last.array.elements:
            break
    return []


def side_by_side(groups: list[Group], attentions: list[FoundAttention]) -> list[Group]:
    """The order in which nothing stands between the steps of an attention that is one kernel."""
    ending = {found.groups[-1]: found.groups for found in attentions if found.is_private}
    moved = {group for its in ending.values() for group in its[:-1]}
    return [g for group in groups if group not in moved for g in ending.get(group, [group])]
