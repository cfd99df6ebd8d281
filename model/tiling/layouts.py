"""The order of a tensor's dimensions, where a kernel is free to choose it."""

from dataclasses import replace

from .nest import Nest, Window

_SHORT = 64
"""A dimension below this, such as the heads, leaves a register part-empty if it is a minor one."""


def short_axes_first(window: Window) -> Window:
    """The last two dimensions are padded to whole registers, and cut only in such multiples."""
    dims = window.dims
    order = sorted(range(len(dims)), key=lambda at: dims[at] >= _SHORT)
    if sum(size >= _SHORT for size in dims) < 2 or order[-2:] == [len(dims) - 2, len(dims) - 1]:
        return window
    moved, axes = tuple(dims[at] for at in order), tuple(window.axes[at] for at in order)
    return replace(window, dims=moved, axes=axes, stated_dims=dims)


def transposed(nest: Nest) -> Nest | None:
    """With its operands and results transposed outside it. None where that changes nothing."""
    windows = tuple(map(short_axes_first, nest.windows))
    has_matmul = any(work.product for work in nest.works)
    return replace(nest, windows=windows) if has_matmul and windows != nest.windows else None
