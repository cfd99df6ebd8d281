"""The best aligned blocks that fit."""

import math
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import combinations, islice, permutations

from ...basics.shapes import round_up
from ..table import limit
from .core import Core
from .nest import Nest
from .plan import Plan

Blocks = tuple[int, ...]
Choice = tuple[Blocks, Blocks]
"""The order of the axes, and their blocks."""
_MAX_ORDERS = 6
_MAX_STEPS_SCORED = 50_000
"""Past this, any blocks that fit will do. A transformer's kernels take a few hundred."""
_ODD_FACTORS = (1, 3, 5, 7)


def alignments(nest: Nest, core: Core, *, packed: bool = True) -> list[int]:
    """Pallas wants a block's last two sizes in multiples of lanes and sublanes, or whole.

    With `packed`, rows fill whole registers too, which is faster but not required.
    """
    needed = [1] * len(nest.axes)
    for window in nest.windows:
        rows = core.rows_per_register(window.dtype)
        if window.role == "intermediate" and not packed:
            continue
        last_two = [max(rows * packed, core.figures.row_alignment), core.lanes]
        if len(window.dims) == 1 and window.role != "intermediate":
            last_two = [rows * core.lanes // core.sublanes]
        for at, multiple in zip(window.axes[::-1], last_two[::-1], strict=False):
            if at is not None and not nest.axes[at].in_blocks:
                needed[at] = max(needed[at], multiple)
    return needed


def choices(nest: Nest, core: Core) -> list[list[int]]:
    """Sizes that divide each axis. Only where few do, also sizes that leave a part-filled block."""
    sizes: list[list[int]] = []
    for axis, step in zip(nest.axes, alignments(nest, core), strict=True):
        doublings = range(axis.size.bit_length())
        regular = {odd * step << n for odd in _ODD_FACTORS for n in doublings}
        regular |= {axis.size // (odd << n) for odd in _ODD_FACTORS for n in doublings}
        dividing = {n for n in regular if n and n % step == 0 and axis.size % n == 0}
        powers = {step << n for n in doublings if step << n < axis.size}
        if 2 * len(dividing) < len(powers) + 1 and not axis.in_blocks:
            dividing |= {round_up(-(-axis.size // -(-axis.size // n)), step) for n in powers}
        sizes.append(sorted({axis.size, *(dividing if axis.can_tile else ())}))
    return _as_splash_takes(nest, sizes)


def _as_splash_takes(nest: Nest, sizes: list[list[int]]) -> list[list[int]]:
    """No larger blocks than were measured, and several heads in one only where each is small."""
    if not ((scores := nest.scores) and scores.dense_ns):
        return sizes
    softmax = next(work for work in nest.works if scores.keys in work.normalized)
    per_head = nest.axes[scores.queries].size * nest.axes[scores.keys].size
    most_heads = limit("scores_of_several_heads") // per_head
    for at in sorted(softmax.axes, reverse=True):
        is_of_heads = at not in (scores.queries, scores.keys)
        most = most_heads if is_of_heads else limit("masked_attention_block")
        sizes[at] = [size for size in sizes[at] if size <= most] or sizes[at][:1]
        most_heads //= sizes[at][-1] if is_of_heads else 1
    return sizes


def orders(nest: Nest) -> list[tuple[int, ...]]:
    """An axis that moves every block goes outside, and a sum goes inside. The rest may swap."""
    tiled = [at for at, axis in enumerate(nest.axes) if axis.can_tile and axis.size > 1]
    if any(axis.in_blocks for axis in nest.axes):
        return [tuple(tiled)]  # the kernel's code relies on its order
    sums = [at for at in tiled if nest.axes[at].is_reduction]
    batches = [at for at in tiled if at not in sums and all(at in w.axes for w in nest.windows)]
    free = [at for at in tiled if at not in sums + batches]
    return [(*batches, *order, *sums) for order in islice(permutations(free), _MAX_ORDERS)]


def score(plan: Plan, vmem_limit_bytes: float) -> tuple[float, float]:
    """Lower is better. Of blocks nearly as fast: smaller ones, and those that copy less."""
    share = plan.vmem_bytes / plan.core.vmem_bytes
    excess_bytes = max(plan.vmem_bytes - vmem_limit_bytes, 0)
    time_ns = plan.time_ns + limit("hidden_dma_cost") * min(plan.dma_ns, plan.compute_ns)
    return excess_bytes, time_ns * (1 + limit("time_for_all_vmem") * share)


def best_plan(nest: Nest, core: Core, pinned: Mapping[int, int] | None = None) -> Plan:
    """Where nothing fits, the plan that needs the least VMEM."""
    return Plan(nest, core, *_search(nest, core, tuple((pinned or {}).items())))


@lru_cache(maxsize=4096)
def _search(nest: Nest, core: Core, pinned: tuple[tuple[int, int], ...]) -> Choice:
    sizes = choices(nest, core)
    for at, size in pinned:
        sizes[at] = [size]
    limit_bytes = limit("vmem_share") * core.vmem_bytes
    scores: dict[Choice, tuple[float, float]] = {}

    def score_of(choice: Choice) -> tuple[float, float]:
        if choice not in scores:
            scores[choice] = score(Plan(nest, core, *choice), limit_bytes)
        return scores[choice]

    def descended(order: Blocks, blocks: Blocks) -> Choice:
        """Changes one axis, or trades two, for as long as that gains."""
        while True:
            nearby = ((order, its) for its in (blocks, *_neighbours(blocks, sizes)))
            better = min(nearby, key=score_of)
            is_spent = len(scores) * len(nest.works) > _MAX_STEPS_SCORED and not scores[better][0]
            if better[1] == blocks or is_spent:
                return better
            blocks = better[1]

    first, *others = orders(nest)
    best = min((descended(first, start) for start in _starts(nest, core, sizes)), key=score_of)
    # An order matters only as far as it moves the axes that are tiled.
    tiled = {at for at, axis in enumerate(nest.axes) if best[1][at] < axis.size}
    distinct = {tuple(at for at in order if at in tiled): order for order in [*others, first]}
    rivals = (descended(order, best[1]) for order in distinct.values() if order != first)
    return min([best, *rivals], key=score_of)


def _starts(nest: Nest, core: Core, sizes: list[list[int]]) -> list[Blocks]:
    """Blocks that suit the MXU. With whole sums they need no accumulator: another valley."""
    wanted = [2 * core.mxu_size if step > 1 else 1 for step in alignments(nest, core)]
    suited = tuple(
        min(its, key=lambda n: abs(math.log(n / size)))
        for its, size in zip(sizes, wanted, strict=True)
    )
    axes = zip(nest.axes, sizes, suited, strict=True)
    return [tuple(its[-1] if axis.is_reduction else size for axis, its, size in axes), suited]


def _neighbours(blocks: Blocks, sizes: list[list[int]]) -> Iterator[Blocks]:
    def changed(changes: dict[int, int]) -> Blocks:
        return tuple(changes.get(at, size) for at, size in enumerate(blocks))

    free = [at for at, its in enumerate(sizes) if len(its) > 1]
    for at in free:
        place = sizes[at].index(blocks[at])
        near = sizes[at][max(place - 2, 0) : place + 3]
        yield from (changed({at: size}) for size in (*near, sizes[at][-1]))
    for pair in combinations(free, 2):
        for grown, shrunk in (pair, pair[::-1]):
            larger = [size for size in sizes[grown] if size > blocks[grown]]
            smaller = [size for size in sizes[shrunk] if size < blocks[shrunk]]
            if larger and smaller:
                yield changed({grown: larger[0], shrunk: smaller[-1]})
