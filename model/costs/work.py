"""What an op is asked to do, and the work that follows from it. Amounts are for one call."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from ...basics.dtypes import BITS
from ...basics.shapes import Array


class Family(StrEnum):
    MATMUL = "matmul"
    CONVOLUTION = "convolution"
    ATTENTION = "attention"
    ELEMENTWISE = "elementwise"
    REDUCTION = "reduction"
    NORM = "norm"
    SOFTMAX = "softmax"
    LOSS = "loss"
    EMBEDDING = "embedding"
    """Gathers and scatters too."""
    OPTIMIZER = "optimizer"
    SORT = "sort"
    FFT = "fft"
    SOLVER = "solver"
    COPY = "copy"
    """It moves or converts data, with no arithmetic."""
    FILL = "fill"
    COLLECTIVE = "collective"


@dataclass(frozen=True)
class Call:
    """An op as its source states it: `dot`, `__cublas$gemm`, `aten::mm` or a kernel's name."""

    name: str
    inputs: tuple[Array, ...] = ()
    outputs: tuple[Array, ...] = ()
    """Empty where the source does not state them, as in a PyTorch trace."""
    attributes: Mapping[str, Any] = field(default_factory=dict[str, Any])


@dataclass(eq=False)
class Dot:
    """A matmul, however often it runs. Sizes are 0 where only its FLOPs are known."""

    flops: float
    batch: int = 0
    m: int = 0
    n: int = 0
    k: int = 0
    dtypes: tuple[str, ...] = ()
    precision: str = "default"
    value_number: int | None = None
    """Equal for two dots that compute the same thing from the same inputs."""
    scope: str | None = None

    @property
    def widest_dtype(self) -> str:
        return max(self.dtypes, key=lambda dtype: BITS.get(dtype, 16), default="bf16")

    @property
    def label(self) -> str:
        return product_label((self.m, self.n, self.k))


def product_label(sizes: Iterable[int]) -> str:
    m, n, k = sizes
    return f"[{m},{k}]×[{k},{n}]"


@dataclass(frozen=True)
class Attention:
    """The sizes of a fused attention."""

    batch: int
    heads: int
    kv_heads: int
    queries: int
    keys: int
    head_dim: int
    value_dim: int
    dtype: str = "bf16"
    visible_share: float = 1
    """Of the scores, the share that the mask keeps: about a half if it is causal."""
    matmuls: float = 2
    """How many products of the scores' size it does: 2 forward, and 5 backward."""


class Traffic(NamedTuple):
    array: Array
    share: float = 1
    """How much of it is touched: a gather reads little of its table, and a workspace is 0."""


@dataclass
class Work:
    family: Family
    dots: list[Dot] = field(default_factory=list[Dot])
    vpu_flops: float = 0
    reads: list[Traffic] | None = None
    """One for each of the call's inputs. None where each is read once, whole."""
    writes: list[Traffic] | None = None
    """One for each of its outputs, stated or not. None where the stated ones are written whole."""
    attention: Attention | None = None
    block_mask_at: int | None = None
    """The input that has an entry for each step of a kernel's grid: 0 where the step is skipped."""
    listed_blocks: int | None = None
    """How many blocks of one head's scores it computes, where its operands list them."""
    collective: str | None = None
    """Its kind, as XLA names it: all-reduce, all-gather..."""
    link_bytes: float = 0
    """What one device sends."""
    group_size: int | None = None
    least_share: float = 1
    """Below 1 where the work depends on data. The amounts are then the top of a range."""
