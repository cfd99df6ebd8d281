"""The answer of `memory`. Sizes are for one device; unknown is None.

Thread-local allocations do not count. The peak equals the compiler's `peak_memory_in_bytes` unless
the VMEM heap is higher than the HBM heap, which the compiler then uses in its place. An allocator's
`peak_bytes` counts reserved and allocated bytes.
"""

from .base import Result
from .whole_profile import ProfileReport


class MemoryPeak(Result):
    """One module's static peak in one memory space (compiler)."""

    module: str
    space: str
    peak_bytes: int
    padding_bytes: int
    indefinite_bytes: int
    """Arguments, outputs and constants."""
    argument_bytes: int
    output_bytes: int
    total_bytes: int
    """All allocations: what the program needs in order to load."""
    fragmentation_bytes: int
    """The total less the peak."""
    fragmentation_pct: float | None
    """Of the temporary allocations."""
    untraced_bytes: int
    """Temporary allocations that no replayed trace covers. They count as fragmentation."""
    capacity_bytes: float | None
    peak_position: int | None
    peak_instruction: str | None


class LiveBuffer(Result):
    instruction: str
    shape_index: list[int]
    shape: str | None
    role: str
    donated: bool
    size_bytes: int
    padding_bytes: int
    opcode: str | None
    op_name: str | None
    source_line: str | None


class MemoryGroup(Result):
    name: str
    buffers: int
    size_bytes: int
    padding_bytes: int
    share_pct: float | None


class MemoryPoint(Result):
    position: int
    """The order in the program. It is not time."""
    instruction: str | None
    size_bytes: int


class AllocatorUse(Result):
    """What the runtime recorded during the capture (measured)."""

    host: str
    allocator: str
    events: int
    peak_bytes: int | None
    """The most in use while the capture ran."""
    lifetime_peak_bytes: int | None
    """The most allocated since the process began. It leaves out what programs reserve."""
    capacity_bytes: int | None
    rounding_bytes: int | None
    fragmentation_pct: float | None
    """At the peak."""
    unmatched_frees: int
    """Frees of what was allocated before the capture began."""
    cut_short: bool
    """Events were lost, or the process had a higher peak outside the capture."""


class MemoryReport(ProfileReport):
    REPORT = "whole_profile.memory"
    MAIN_TABLE = "buffers"

    device: str | None = None
    device_assumed: bool = False
    module: str | None = None
    hbm: MemoryPeak | None = None
    vmem: MemoryPeak | None = None
    scoped_vmem_bytes: int | None = None
    """The largest scratch of any one op. It lies outside `vmem`."""
    scoped_vmem_op: str | None = None
    space: str = "HBM"
    """The memory space of the buffers, their roll-ups and the timeline."""
    buffers: list[LiveBuffer] = []
    """Alive at the peak. They add up to it, as does each roll-up."""
    by_role: list[MemoryGroup] = []
    by_opcode: list[MemoryGroup] = []
    by_op_name: list[MemoryGroup] = []
    by_layer: list[MemoryGroup] = []
    by_source: list[MemoryGroup] = []
    timeline: list[MemoryPoint] = []
    modules: list[MemoryPeak] = []
    allocators: list[AllocatorUse] = []
