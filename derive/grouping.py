"""Which terms make one step: a softmax, a norm, a chain of elementwise ops, or a term alone."""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from .terms import Term, View, whole

ELEMENTWISE = frozenset(
    """
    abs acos acosh add and asin asinh atan2 atanh bitcast-convert cbrt ceil clamp compare
    complex convert cosh cosine count-leading-zeros divide erf exponential exponential-minus-one
    floor imag is-finite log log-plus-one logistic maximum minimum multiply negate not or popcnt
    power real remainder round-nearest-afz round-nearest-even rsqrt select shift-left
    shift-right-arithmetic shift-right-logical sign sine sinh sqrt subtract tan tanh xor
    """.split()  # noqa: SIM905
)
PARTS = ("slice", "dynamic-slice", "gather")
_MAX_NORM_TERMS = 40


@dataclass(eq=False)
class Group:
    kind: str
    """softmax, layer_norm, rms_norm, elementwise, or a lone term's opcode."""
    terms: list[Term]

    @property
    def last(self) -> Term:
        return self.terms[-1]

    @property
    def sources(self) -> set[Term]:
        return {view.term for term in self.terms for view in term.operands}.difference(self.terms)


class Grouping:
    def __init__(self, terms: list[Term]) -> None:
        self.users: dict[Term, list[tuple[Term, View]]] = defaultdict(list)
        live = self._live(terms)
        for term in live:
            self._read_only_parts(term)
            self._narrow(term)
        live = [term for term in live if not self._joins_its_slice(term)]
        self._work = [term for term in live if term.operands]
        self._statistics: set[Term] = set()
        self.group_of: dict[Term, Group] = {}
        for term in self._work:
            self._find_norm(term)
        splits: dict[tuple[Term, int], Group] = {}
        for term in (term for term in self._work if term.opcode == "slice"):
            split = splits.setdefault((term.operands[0].term, term.repeat), Group("slice", []))
            split.terms.append(term)
            self.group_of[term] = split
        for term in reversed(self._work):
            self._join_reader(term)

    def _live(self, terms: list[Term]) -> list[Term]:
        """What the results need, in this turn of a loop or in the next. Fills in `users`."""
        while True:
            self.users.clear()
            live: dict[Term, None] = {}
            for term in reversed(terms):
                if term.is_result or term in self.users:
                    live[term] = None
                    for view in term.operands:
                        self.users[view.term].append((term, view))
            carried = [
                term
                for term in terms
                for carry, body in term.replaces
                if term.operands and term not in live
                if any(user.position in body for user, _ in self.users.get(carry, ()))
            ]
            if not carried:
                return [*reversed(live)]
            for term in carried:
                term.is_result = True

    def _read_only_parts(self, term: Term) -> None:
        """An input that is only ever sliced is as good as those slices, as a scan's weights are."""
        parts = [user for user, _ in self.users[term]]
        if term.operands or not all(part.opcode in PARTS for part in parts):
            return
        # A gradient's two loops each go through the weights once.
        passes = [part.repeat * part.array.elements for part in parts if part.repeat > 1]
        passes.append(sum(part.array.elements for part in parts if part.repeat == 1))
        if max(passes) <= term.array.elements:
            for part in parts:
                read = replace(part, is_result=False) if part.is_result else part
                read.operands, read.name, read.is_per_turn = [], term.name, True
                if read is not part:  # a result must still be copied
                    read.array = replace(part.array, dtype=term.array.dtype)
                    part.operands = [whole(read)]

    def _narrow(self, term: Term) -> None:
        """A result that everyone converts to one narrower dtype is made in that dtype."""
        seen = {replace(term.array, dtype=view.dtype) for _, view in self.users[term]}
        if term.operands and not term.is_result and len(seen) == 1:
            term.array = min(term.array, *seen, key=lambda array: array.bits)

    def _joins_its_slice(self, term: Term) -> bool:
        """An all-reduce of which each device keeps only its own part is a reduce-scatter."""
        if term.opcode != "all-reduce" or term.is_result or len(self.users[term]) != 1:
            return False
        ((part, _),) = self.users[term]
        devices = term.node.attributes.get("group_size", 1)
        if part.opcode != "dynamic-slice" or part.array.elements * devices != term.array.elements:
            return False
        part.node, part.operands = replace(term.node, opcode="reduce-scatter"), term.operands
        for view in term.operands:
            uses = self.users[view.term]
            uses[:] = [(part if user is term else user, its) for user, its in uses]
        return True

    def _reads_statistic(self, term: Term, full_elements: int) -> bool:
        sources = (view.term for view in term.operands)
        return any(s in self._statistics and s.array.elements < full_elements for s in sources)

    def _find_norm(self, term: Term) -> None:
        """From the op that rescales an array by a statistic of its own rows, back to that array."""
        sources, elements = [view.term for view in term.operands], term.array.elements
        follows = any(s in self._statistics and s.array.elements == elements for s in sources)
        if term.opcode == "reduce" or (term.opcode in ELEMENTWISE and follows):
            self._statistics.add(term)
        if term in self.group_of or term.opcode not in ("divide", "multiply", "subtract"):
            return
        if not any(self._reads_statistic(near, elements) for near in (term, *sources)):
            return
        found: Group | None = None
        for region, source in self._regions(term):
            if _rescales(region, source) and (kind := _norm_kind(region, elements)):
                found = Group(kind, region)
                if source.opcode != "subtract" or not self._reads_statistic(source, elements):
                    break  # else the maximum or the mean is still to come
        while found and found.kind != "softmax" and (affine := self._affine_after(found)):
            found.terms.append(affine)
        if found:
            self.group_of |= dict.fromkeys(found.terms, found)

    def _regions(self, last: Term) -> Iterator[tuple[list[Term], Term]]:
        """Ever larger sets of terms that end in `last`, each with the array that it starts from."""
        region, frontier = list[Term](), {last}
        while frontier and len(region) < _MAX_NORM_TERMS:
            term = max(frontier, key=lambda term: (bool(term.operands), term.position))
            is_vector = term.opcode in ELEMENTWISE or term.opcode == "reduce"
            if (
                not (term.operands and is_vector)
                or term in self.group_of
                or term.repeat != last.repeat
            ):
                return
            region.append(term)
            frontier.remove(term)
            sources = (view.term for view in term.operands)
            frontier |= {
                s
                for s in sources
                if s in self._statistics or s.array.elements >= last.array.elements
            }
            if (
                len(frontier) == 1
                and (source := next(iter(frontier))).array.elements == last.array.elements
            ):
                yield region[::-1], source

    def _affine_after(self, norm: Group) -> Term | None:
        """A scale or a shift by a vector of weights."""
        users, elements = self.users[norm.last], norm.last.array.elements
        if (
            len(users) != 1
            or norm.last.is_result
            or (user := users[0][0]).opcode not in ("multiply", "add")
        ):
            return None
        others = [view.term for view in user.operands if view.term is not norm.last]
        # Gemma scales by 1 + weight, so a weight may be one op away from the inputs.
        is_weight = others and all(
            source.array.elements < elements and (source is others[0] or not source.operands)
            for source in (others[0], *(view.term for view in others[0].operands))
        )
        return (
            user
            if is_weight and user.array.elements == elements and user.repeat == norm.last.repeat
            else None
        )

    def _join_reader(self, term: Term) -> None:
        if term in self.group_of:
            return
        readers = {self.group_of[user] for user, _ in self.users[term]}
        group = readers.pop() if len(readers) == 1 and not term.is_result else None
        is_plain = term.opcode in ELEMENTWISE
        # Only at one shape, or the step's tensors would not line up.
        if not (
            is_plain
            and group
            and group.kind == "elementwise"
            and group.last.repeat == term.repeat
            and all(view.dims == term.array.dims for _, view in self.users[term])
        ):
            group = Group("elementwise" if is_plain else term.opcode, [])
        group.terms.insert(0, term)
        self.group_of[term] = group

    def in_order(self) -> list[Group]:
        """As the program has them, where each group's inputs allow."""
        waiting_for: dict[Group, set[Group]] = {group: set() for group in self.group_of.values()}
        readers: dict[Group, set[Group]] = defaultdict(set)
        for group, sources in waiting_for.items():
            sources.update(self.group_of[term] for term in group.sources if term.operands)
            for source in sources:
                readers[source].add(group)
        ready = sorted((g.last.position, g) for g, sources in waiting_for.items() if not sources)
        ordered: list[Group] = []
        while ready:
            ordered.append(group := heapq.heappop(ready)[1])
            for reader in readers[group]:
                waiting_for[reader].remove(group)
                if not waiting_for[reader]:
                    heapq.heappush(ready, (reader.last.position, reader))
        return ordered


def _rescales(region: list[Term], source: Term) -> bool:
    """Whether the array itself reaches the end, and not only its statistics."""
    carriers = {source}
    for term in region:
        if term.opcode != "reduce" and any(view.term in carriers for view in term.operands):
            carriers.add(term)
    return region[-1] in carriers


def _norm_kind(region: list[Term], elements: int) -> str | None:
    sums = [term for term in region if term.opcode == "reduce"]
    opcodes = {term.opcode for term in region}
    if any(
        s.operands[0].term in region and s.operands[0].term.opcode == "exponential" for s in sums
    ):
        return "softmax" if region[-1].opcode != "subtract" or "log" in opcodes else None
    if sums and any(
        t.opcode in ("sqrt", "rsqrt", "power") and t.array.elements < elements for t in region
    ):
        return "layer_norm" if len(sums) > 1 else "rms_norm"
    return None
