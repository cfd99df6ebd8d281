"""A kernel as a loop nest. Nests that differ only in their names compare equal."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Literal

from ..masks import Mask

Role = Literal["input", "output", "intermediate"]


@dataclass(frozen=True)
class Axis:
    name: str = field(compare=False)
    size: int
    is_reduction: bool = False
    """Its blocks are accumulated, so it is innermost in the grid."""
    whole_for: str | None = field(default=None, compare=False)
    """The step that needs all of it at once."""
    can_tile: bool = True
    in_blocks: bool = False
    """It counts the blocks of an existing kernel, which are aligned already."""


@dataclass(frozen=True)
class Window:
    """A tensor in a kernel. A block covers the same share of a dimension as of its axis."""

    name: str = field(compare=False)
    dtype: str
    dims: tuple[int, ...]
    axes: tuple[int | None, ...]
    role: Role
    share: float = 1
    """How much of it is touched, as of a paged cache."""
    stated_dims: tuple[int, ...] | None = None
    """Where the kernel takes it transposed, its shape in the steps."""


@dataclass(frozen=True)
class Work:
    """One step."""

    name: str = field(compare=False)
    flops: float
    axes: frozenset[int]
    reads: tuple[int, ...]
    writes: tuple[int, ...]
    mxu_flops_per_s: float | None = None
    """None for vector work."""
    product: tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...]] | None = None
    """The axes behind a matmul's m, n and k."""
    product_rest: tuple[int, int, int] = (1, 1, 1)
    """What m, n and k hold besides, such as a convolution's window."""
    reduced: frozenset[int] = frozenset()
    normalized: frozenset[int] = frozenset()
    follows_sum: bool = False
    """It needs the finished sum over the reduction axes."""
    is_masked: bool = False
    """Then `flops` are those of the visible scores."""


@dataclass(frozen=True)
class MaskedScores:
    """In a kernel that holds a masked softmax: the axes of its queries and its keys."""

    queries: int
    keys: int
    mask: Mask
    dense_ns: float | None
    """The attainable time of all the scores, where the kernel is a whole forward pass."""


@dataclass(frozen=True)
class Nest:
    axes: tuple[Axis, ...]
    windows: tuple[Window, ...]
    works: tuple[Work, ...]
    is_exact: bool = True
    """False where the shapes do not show how the steps index their tensors."""
    is_stream: bool = False
    """Then every tensor is taken to stream through in equal pieces."""
    scores: MaskedScores | None = None

    @cached_property
    def stages(self) -> list[list[int]]:
        """The works that run as one: each matmul, and each row of vector steps."""

        def kind(at: int) -> object:
            return -at - 1 if self.works[at].mxu_flops_per_s else self.works[at].follows_sum

        return [list(members) for _, members in groupby(range(len(self.works)), kind)]

    @cached_property
    def held(self) -> dict[int, str]:
        """The intermediates that wait in VMEM for another stage, and as what dtype."""
        stage_of = {at: number for number, members in enumerate(self.stages) for at in members}
        makers = {window: at for at, work in enumerate(self.works) for window in work.writes}
        return {
            window: "f32" if self.works[maker].mxu_flops_per_s else self.windows[window].dtype
            for at, work in enumerate(self.works)
            for window in work.reads
            if self.windows[window].role == "intermediate"
            if stage_of[maker := makers[window]] != stage_of[at]
        }
