"""A matmul writes its result in any order at no cost, so it takes the order that is asked of it."""

from dataclasses import replace

from .grouping import Grouping
from .terms import Term, View, strides_of


def store_as_read(dot: Term, grouping: Grouping, returned: list[View]) -> None:
    """The steps that follow then have its own shape, and their loops line up with its loops."""
    uses = grouping.users[dot]
    wanted = [view for user, view in reversed(uses) if user.opcode != "dot"] + returned
    views = wanted + [view for _, view in uses]
    if not wanted or not wanted[0].is_transposed or not all(map(_sources, views)):
        return
    if [view.dims for view in dot.operands] != [array.dims for array in dot.stated]:
        return
    dims, long = dot.array.dims, iter(_sources(wanted[0]).values())
    short = iter(at for at, size in enumerate(dims) if size == 1)
    slots = wanted[0].dims if len(wanted[0].dims) == len(dims) else dims
    order = [next(long) if size > 1 else next(short) for size in slots]
    stored = tuple(dims[at] for at in order)
    stride_of = dict(zip(order, strides_of(stored), strict=True))

    def moved(view: View) -> View:
        sources = _sources(view)
        strides = (stride_of[sources[at]] if at in sources else 0 for at in range(len(view.dims)))
        return replace(view, strides=tuple(strides))

    for user in {user for user, _ in uses}:
        user.operands = [moved(view) if view.term is dot else view for view in user.operands]
    dot.array, dot.result_order = replace(dot.array, dims=stored), order


def _sources(view: View) -> dict[int, int]:
    """The term's dimension for each long one of the view. Empty unless it only transposes."""
    found = {at: view.source_axis(at) for at, size in enumerate(view.dims) if size > 1}
    known = {at: source for at, source in found.items() if source is not None}
    return known if len(known) == len(found) else {}
