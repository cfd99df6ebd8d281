"""A nest with its blocks and its order: what it moves, holds and computes, and its time.

A block is copied whenever its index changes. VMEM holds two buffers for each block that moves, the
accumulators, and the f32 results that wait for another unit. Compute is the busiest of the MXU, the
VPU and the load and store slots, plus a grid step's overhead. A mask skips only the blocks that it
hides wholly. Spills are in proportion to the registers that are lacking.
"""

import math
from dataclasses import dataclass
from functools import cached_property

from ...basics.dtypes import BITS
from ...basics.units import NS_PER_S
from .core import Core, mxu_fill
from .nest import MaskedScores, Nest, Window, Work

BUFFERS = 2
"""Pallas fills one buffer of a block while it computes on the other."""
_RUNNING_STATISTICS = 2
"""An online softmax keeps each row's maximum and sum."""
_UPDATE_OPERATIONS = 4
"""On each register of those, and of the result that they rescale."""


@dataclass
class Run:
    """One step on one block."""

    work: Work
    level: int
    mxu_ns: float
    """With the MXU's empty part."""
    vector_cycles: float
    loads: float
    stores: float
    results: float
    """Registers of f32 results."""
    registers: int
    """The fewest that it can work in."""
    held_registers: float
    """What is alive across a row's sum, since the compiler finishes one pass before the next."""


class Plan:
    """A thing's `level` is the place in the grid of the innermost axis that moves it, or -1.

    It is copied, or computed, whenever that axis or one outside it steps.
    """

    def __init__(
        self, nest: Nest, core: Core, order: tuple[int, ...], blocks: tuple[int, ...]
    ) -> None:
        self.nest, self.core, self.blocks = nest, core, blocks
        counts = [-(-axis.size // block) for axis, block in zip(nest.axes, blocks, strict=True)]
        self.order = tuple(at for at in order if counts[at] > 1)
        self.grid = tuple(counts[at] for at in self.order)
        is_shared = bool(self.order) and not nest.axes[self.order[0]].is_reduction
        self.cores_used = min(core.count, self.grid[0]) if is_shared else 1
        self.core_grid = (-(-self.grid[0] // self.cores_used), *self.grid[1:]) if self.grid else ()
        self._places = {axis: place for place, axis in enumerate(self.order)}
        self.window_blocks = [self._block_of(window) for window in nest.windows]
        self.window_levels = [self._level(window.axes) for window in nest.windows]
        self.block_bytes = [
            math.ceil(math.prod(dims) * BITS[window.dtype] / 8 * window.share)
            for window, dims in zip(nest.windows, self.window_blocks, strict=True)
        ]
        self.accumulators = [
            at
            for work in nest.works
            if work.reduced & self._places.keys()
            for at in work.writes[:1]
        ]
        self._mask_waste = self._computed_over_visible()
        self.runs = [self._run(work) for work in nest.works]

    def named_as(self, nest: Nest) -> "Plan":
        """The same blocks for an equal nest."""
        return self if nest is self.nest else Plan(nest, self.core, self.order, self.blocks)

    @property
    def fits(self) -> bool:
        return self.vmem_bytes <= self.core.vmem_bytes

    def _computed_over_visible(self) -> float:
        """A block that a mask cuts is computed whole."""
        if not (scores := self.nest.scores):
            return 1
        visited = scores.mask.visited_share(self.blocks[scores.queries], self.blocks[scores.keys])
        return visited / scores.mask.visible_share

    def _block_of(self, window: Window) -> tuple[int, ...]:
        return tuple(
            size if at is None else -(-size * self.blocks[at] // self.nest.axes[at].size)
            for size, at in zip(window.dims, window.axes, strict=True)
        )

    def _level(self, axes: tuple[int | None, ...] | frozenset[int]) -> int:
        return max((self._places[at] for at in axes if at in self._places), default=-1)

    def occurrences(self, level: int) -> int:
        """On one core."""
        return math.prod(self.core_grid[: level + 1])

    def _registers(self, at: int, dtype: str | None = None) -> float:
        return self.core.registers(self.window_blocks[at], dtype or self.nest.windows[at].dtype)

    def _run(self, work: Work) -> Run:
        core, windows = self.core, self.nest.windows
        flops = work.flops * math.prod(
            self.blocks[at] / self.nest.axes[at].size for at in work.axes
        )
        flops *= self._mask_waste if work.is_masked else 1
        loads, stores = (
            sum(self._registers(at) for at in side if windows[at].role != "intermediate")
            for side in (work.reads, () if work.writes[0] in self.accumulators else work.writes)
        )
        results = self._registers(work.writes[0], "f32")
        run = Run(work, self._level(work.axes), 0, 0, loads, stores, results, 0, 0)
        if work.writes[0] in self.accumulators:
            run.loads, run.stores = loads + results, stores + results
            run.vector_cycles = results / core.vector_alus
        if work.mxu_flops_per_s:
            run.mxu_ns = flops * core.count / work.mxu_flops_per_s * NS_PER_S / self._fill(work)
            # Each operand and the result pass through in strips as wide as the MXU, two at a time.
            run.registers = 3 * BUFFERS * -(-core.mxu_size // core.lanes)
            return run
        widest = max(work.reads + work.writes, key=lambda at: math.prod(self.window_blocks[at]))
        dims, registers = self.window_blocks[widest], self._registers(widest, "f32")
        run.vector_cycles += flops / math.prod(dims) * registers / core.vector_alus
        run.registers = (len(work.reads) + len(work.writes)) * core.vector_alus
        if work.normalized:
            run.held_registers = registers
            run.registers += -(-math.prod(self.blocks[at] for at in work.normalized) // core.lanes)
        if work.normalized & self._places.keys():
            run.vector_cycles += self._running_registers * _UPDATE_OPERATIONS / core.vector_alus
        return run

    def _fill(self, work: Work) -> float:
        if not work.product:
            return 1
        m, n, k = (
            rest * math.prod(self.blocks[at] for at in side)
            for side, rest in zip(work.product, work.product_rest, strict=True)
        )
        return mxu_fill(m, n, k, self.core.mxu_size)

    @cached_property
    def is_online(self) -> bool:
        return any(work.normalized & self._places.keys() for work in self.nest.works)

    @cached_property
    def _running_registers(self) -> float:
        """The accumulators, and an online softmax's statistics, which fill whole lanes."""
        rows = (self.window_blocks[at][:-1] for at in self.accumulators if self.is_online)
        statistics = sum(self.core.registers((*dims, 1)) for dims in rows) * _RUNNING_STATISTICS
        return statistics + sum(self._registers(at, "f32") for at in self.accumulators)

    def _bundles(self, runs: list[Run]) -> float:
        """Units overlap, except across a row's sum, which everything waits for."""
        figures, cycles_per_ns = self.core.figures, self.core.cycles_per_ns
        mxu = sum(
            max(run.mxu_ns * cycles_per_ns / figures.mxu_cycles_per_bundle, run.results)
            for run in runs
            if run.mxu_ns
        )
        vector = sum(run.vector_cycles for run in runs)
        arithmetic = mxu + vector if any(run.held_registers for run in runs) else max(mxu, vector)
        loads, stores = sum(run.loads for run in runs), sum(run.stores for run in runs)
        slots = max(arithmetic, loads / figures.load_slots, stores / figures.store_slots)
        return slots * figures.schedule_slack

    @cached_property
    def bundles_by_level(self) -> dict[int, float]:
        """The code of a grid step, by how often it runs."""
        figures, levels = self.core.figures, {run.level for run in self.runs}
        bundles = {
            at: self._bundles([run for run in self.runs if run.level == at]) for at in levels
        }
        innermost = len(self.grid) - 1
        bundles[innermost] = bundles.get(innermost, 0) + figures.grid_step_bundles
        if self.accumulators:
            level = max(self.window_levels[at] for at in self.accumulators)
            clear_and_read = self._running_registers * (
                1 / figures.store_slots + 1 / figures.load_slots
            )
            bundles[level] = bundles.get(level, 0) + clear_and_read * figures.schedule_slack
        return bundles

    @cached_property
    def tiles(self) -> int:
        """Grid steps on one core."""
        return math.prod(self.core_grid)

    @cached_property
    def compute_ns(self) -> float:
        """Of all tiles. Nothing beats the MXU's peak, however few bundles ask for it."""
        if (scores := self.nest.scores) and scores.dense_ns and self.core.figures.attention_step_ns:
            return self._attention_ns(scores, scores.dense_ns)
        bundles = sum(n * self.occurrences(level) for level, n in self.bundles_by_level.items())
        mxu_ns = sum(run.mxu_ns * self.occurrences(run.level) for run in self.runs)
        idle_cycles = self.tiles * self.core.figures.grid_step_bundles
        if any(run.held_registers for run in self.runs):
            idle_cycles += sum(run.vector_cycles * self.occurrences(run.level) for run in self.runs)
        cycles = max(bundles, mxu_ns * self.core.cycles_per_ns + idle_cycles)
        return cycles / self.core.cycles_per_ns

    def _attention_ns(self, scores: MaskedScores, dense_ns: float) -> float:
        """As measured: a fixed time for each grid step, skipped or not, and for each score."""
        figures, softmax = self.core.figures, next(r.work for r in self.runs if r.held_registers)
        block_share = math.prod(self.blocks[at] / self.nest.axes[at].size for at in softmax.axes)
        visited = block_share * self.tiles * scores.mask.visible_share * self._mask_waste
        scores_ns = dense_ns * self.core.count * visited * figures.masked_score_slowdown
        mxu_ns = sum(run.mxu_ns * self.occurrences(run.level) for run in self.runs)
        vector_cycles = sum(run.vector_cycles * self.occurrences(run.level) for run in self.runs)
        busiest_ns = max(scores_ns, mxu_ns, vector_cycles / self.core.cycles_per_ns)
        return busiest_ns + self.tiles * figures.attention_step_ns

    @cached_property
    def copied(self) -> list[int]:
        return [at for at, window in enumerate(self.nest.windows) if window.role != "intermediate"]

    def transfer_ns(self, size_bytes: float) -> float:
        """An idle core leaves its share of the bandwidth to the other."""
        return size_bytes / self.core.hbm_bytes_per_ns * self.cores_used / self.core.count

    def core_hbm_bytes(self, at: int) -> int:
        return self.block_bytes[at] * self.occurrences(self.window_levels[at])

    @cached_property
    def dma_ns(self) -> float:
        return self.transfer_ns(sum(map(self.core_hbm_bytes, self.copied)))

    def _copy_ns(self, level: int) -> float:
        """Of the blocks that change when the axis at that level steps."""
        moving = (at for at in self.copied if self.window_levels[at] >= level)
        return self.transfer_ns(sum(self.block_bytes[at] for at in moving))

    def _later_tiles_ns(self, latency_ns: float) -> float:
        """Copies overlap a tile's work. Two buffers, each filled and then used, cover one trip."""
        tile_ns, total_ns = self.compute_ns / self.tiles, 0.0
        for level in range(len(self.grid)):
            copy_ns = self._copy_ns(level)
            turn_ns = max(tile_ns, copy_ns, (latency_ns + copy_ns + tile_ns) / BUFFERS)
            total_ns += (self.occurrences(level) - self.occurrences(level - 1)) * turn_ns
        return total_ns

    @cached_property
    def time_ns(self) -> float:
        """The first blocks come, and the last leave, alone."""
        latency_ns = self.core.figures.dma_latency_ns
        first_ns = 2 * latency_ns + self._copy_ns(-1) + self.compute_ns / self.tiles
        return first_ns + self._later_tiles_ns(latency_ns) + self._transposes_ns

    @property
    def _transposes_ns(self) -> float:
        windows = (self.nest.windows[at] for at in self.copied)
        bits = sum(math.prod(w.dims) * BITS[w.dtype] for w in windows if w.stated_dims)
        return 2 * bits / 8 / (self.core.hbm_bytes_per_ns * self.core.count)

    @property
    def latency_stall_ns(self) -> float:
        """The DMA latency that the tiles are too short to hide."""
        return self._later_tiles_ns(self.core.figures.dma_latency_ns) - self._later_tiles_ns(0)

    @cached_property
    def peak_registers(self) -> int:
        """What would be alive at once with no spills."""
        mxu = (
            max((run.registers for run in self.runs if run.mxu_ns), default=0) * self.core.mxu_count
        )
        vector = max((run.registers for run in self.runs if not run.mxu_ns), default=0)
        return math.ceil(max(mxu + vector, *(run.held_registers for run in self.runs)))

    @cached_property
    def spills(self) -> int:
        """In one tile."""
        figures = self.core.figures
        excess = sum(max(run.held_registers - figures.vector_registers, 0) for run in self.runs)
        return round(excess * figures.spills_per_excess_register)

    def buffers(self, at: int) -> int:
        return BUFFERS if self.window_levels[at] >= 0 and at not in self.nest.held else 1

    def slot_bytes(self, at: int) -> int:
        dtype = self.nest.held.get(at, self.nest.windows[at].dtype)
        return self.core.stored_bytes(self.window_blocks[at], dtype)

    @cached_property
    def vmem_bytes(self) -> int:
        buffered = sum(self.buffers(at) * self.slot_bytes(at) for at in self.copied)
        held = sum(self.slot_bytes(at) for at in self.nest.held if at not in self.accumulators)
        unheld = (
            r.results for r in self.runs if r.mxu_ns and r.work.writes[0] not in self.nest.held
        )
        # A pass over long rows spills its result beside its operand.
        spilled = max(run.held_registers for run in self.runs) if self.spills else 0
        registers = self._running_registers + sum(unheld) + spilled
        return buffered + held + math.ceil(registers * self.core.register_bytes)
