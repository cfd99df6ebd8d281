"""The types of a program. Amounts are for one execution: loops are multiplied out."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from ...basics.metrics import short_kernel_name
from ...basics.shapes import HBM, Array, Shape
from ...model import Hardware
from ...model.costs import Attention, Dot, Family, Traffic, Work
from ...model.roofline import Load


class OpKind(StrEnum):
    MATMUL = "matmul"
    VECTOR = "vector"
    KERNEL = "kernel"
    """A Pallas call, or another custom call."""
    MOVEMENT = "movement"
    COLLECTIVE = "collective"
    TRANSFER = "transfer"
    """Either end of an asynchronous copy. Its own time is a wait."""
    HOST_TRANSFER = "host-transfer"
    OTHER = "other"

    @property
    def computes(self) -> bool:
        return self in _COMPUTING


_COMPUTING = OpKind.MATMUL, OpKind.VECTOR, OpKind.KERNEL
_KINDS = {
    Family.ATTENTION: OpKind.KERNEL,
    Family.COPY: OpKind.MOVEMENT,
    Family.COLLECTIVE: OpKind.COLLECTIVE,
}


@dataclass(eq=False, slots=True)
class Buffer:
    """One array value, followed through tuples, bitcasts and moves between memories."""

    name: str
    array: Array
    value_number: int
    producer: "Op | None" = None
    is_input: bool = False
    is_output: bool = False
    is_loop_state: bool = False
    reads: list["Access"] = field(default_factory=list)
    writes: list["Access"] = field(default_factory=list)

    @property
    def label(self) -> str:
        return f"{self.name} {self.array.label}"

    @property
    def label_for_a_sentence(self) -> str:
        """Only an argument's name is the user's own."""
        return self.label if self.is_input else self.array.label

    @property
    def label_beside_producer(self) -> str:
        """For a sentence that names the producer too."""
        return self.array.label if self.producer and self.producer.name == self.name else self.label


Operand = tuple[Buffer, Array]
"""A buffer, and how it lies where an op finds it."""


@dataclass(eq=False, slots=True)
class Access:
    """HBM traffic of one op on one buffer."""

    op: "Op"
    buffer: Buffer
    array: Array
    """As it lies in HBM."""
    is_write: bool
    passes: float
    """How many times over the array is moved: under 1 for a slice."""
    window: "Window | None" = None

    @property
    def hbm_bytes(self) -> float:
        return self.passes * self.array.padded_bytes


@dataclass(eq=False)
class Window:
    block: Array
    pipelined: bool
    transfers: int | None
    axes: list[list[int]]


@dataclass
class Kernel:
    grid: list[int]
    mean_trips: float
    """How often its vector code runs in one grid step, on average."""
    generated: bool
    """XLA wrote it, so its blocks are not the user's to choose."""


@dataclass
class Loop:
    """A stretch of an op's VLIW schedule."""

    runs: float
    """In one occurrence of the op."""
    bundles: int
    used: dict[str, int]
    capacity: dict[str, int]


@dataclass(eq=False, slots=True)
class Launch:
    """A kernel with one shape of launch, as another vendor's profiler or a GPU plane gives it."""

    name: str
    metrics: dict[str, float | None]
    """Of the mean launch. Each name ends in its unit."""
    kind: str = "kernel"
    task_id: int = 0
    family: str = ""
    shape: str | None = None
    limiter: str | None = None
    occurrences: float | None = None
    time_ns: float | None = None


@dataclass(eq=False, slots=True)
class Op:
    name: str
    opcode: str = ""
    kind: OpKind = OpKind.OTHER
    runs: float = 1
    source_line: str | None = None
    scopes: set[str] = field(default_factory=set)
    opcodes: set[str] = field(default_factory=set)
    """Its own, or those fused into it."""
    sizes: set[int] = field(default_factory=set)
    """The element counts that its vector arithmetic works on."""
    inputs: list[Buffer] = field(default_factory=list)
    outputs: list[Buffer] = field(default_factory=list)
    accesses: list[Access] = field(default_factory=list)
    dots: list[Dot] = field(default_factory=list)
    vpu_flops: float = 0
    extra_vpu_slots: float = 0
    """A sine counts as one FLOP, but takes a hundred slots."""
    cost_known: bool = True
    exact: bool = True
    kernel: Kernel | None = None
    schedule: list[Loop] = field(default_factory=list)
    link_bytes: float = 0
    """What one device sends, for a collective; what moves, for a host transfer."""
    group_size: int | None = None
    started_at: "Op | None" = None
    steps_time_ns: float = 0
    """What the steps matched to it need, which stands in where its own cost is unknown."""
    estimated_cycles: float | None = None
    estimated_ns: float | None = None
    """The compiler's figure where it gives one, else the op's roofline."""
    measured_ns: float | None = None
    counters: dict[str, float] = field(default_factory=dict)
    """Measured, per execution."""
    scope: str | None = None
    """Its own. `scopes` also has those of what is fused into it."""
    is_one_turn: bool = False
    """It stands for one trip of the loop that it is in."""
    family: Family | None = None
    """Where the cost library knows the op."""
    attention: Attention | None = None
    collective: str | None = None
    """Its kind: all-reduce, all-gather..."""
    least_share: float = 1
    """Below 1 where its work depends on data. Its amounts are then the top of a range."""
    operator: str | None = None
    """What was called, where that is not its name: `aten::mm`, or `__cublas$gemm`."""
    phase: str | None = None
    """forward, backward, recompute or other."""
    launches: list[Launch] = field(default_factory=list)
    """The kernels that it runs on a GPU or another vendor's chip, the costliest first."""
    operand_arrays: Sequence[Array] = ()
    """As an HLO instruction states them, which may be other views of its buffers."""
    result_shape: Shape = ()
    fusion_kind: str = ""
    """kLoop, kInput, kOutput or kCustom."""
    known_load: tuple[Hardware, Load] | None = field(default=None, repr=False)
    """Kept by `load_of`, which every cause asks."""
    _hbm_bytes: float | None = field(default=None, repr=False)

    @property
    def label(self) -> str:
        """For a sentence: a C++ kernel's name says less than its operator, and is far longer."""
        if any(launch.name == self.name for launch in self.launches):
            return self.operator or short_kernel_name(self.name, 80)
        return self.name

    @property
    def is_fully_costed(self) -> bool:
        """Its work is one figure, and neither unknown nor a range."""
        return self.cost_known and self.least_share == 1

    @property
    def is_opaque(self) -> bool:
        """A custom call that we cannot see into."""
        return self.kind is OpKind.KERNEL and self.kernel is None and self.family is None

    @property
    def is_users_kernel(self) -> bool:
        return self.kernel is not None and not self.kernel.generated

    @property
    def mxu_flops(self) -> float:
        return sum(dot.flops for dot in self.dots) if self.dots else 0

    @property
    def hbm_bytes(self) -> float:
        if self._hbm_bytes is None:
            self._hbm_bytes = sum(access.hbm_bytes for access in self.accesses)
        return self._hbm_bytes

    @property
    def executed_bundles(self) -> float:
        """In one occurrence."""
        return sum(loop.runs * loop.bundles for loop in self.schedule)

    def scaled_hbm_bytes(self, factors: dict[Access, float]) -> float:
        return sum(access.hbm_bytes * factors.get(access, 1) for access in self.accesses)

    def take_work(self, work: Work, inputs: Sequence[Operand], outputs: Sequence[Operand]) -> None:
        """The library's work of one call, `runs` times over, as its arithmetic and traffic."""
        self.family, self.attention, self.collective = work.family, work.attention, work.collective
        self.cost_known, self.least_share = True, work.least_share
        self.exact = work.least_share == 1
        self.kind = _KINDS.get(work.family, OpKind.MATMUL if work.dots else OpKind.VECTOR)
        self.dots = [replace(d, flops=d.flops * self.runs, scope=self.scope) for d in work.dots]
        self.vpu_flops = work.vpu_flops * self.runs
        self.link_bytes, self.group_size = work.link_bytes * self.runs, work.group_size
        for operands, traffic, is_write in (
            (inputs, work.reads, False),
            (outputs, work.writes, True),
        ):
            stated = [Traffic(array) for _, array in operands] if traffic is None else traffic
            for (buffer, array), (_, share) in zip(operands, stated, strict=False):
                if share and array.memory_space == HBM and array.elements > 1:
                    self.add_access(buffer, array, share * self.runs, is_write=is_write)

    def take_one_of(self, trips: float) -> None:
        self.is_one_turn = True
        for name in (
            "runs",
            "vpu_flops",
            "extra_vpu_slots",
            "link_bytes",
            "estimated_cycles",
            "measured_ns",
        ):
            if (amount := getattr(self, name)) is not None:
                setattr(self, name, amount / trips)
        for dot in self.dots:
            dot.flops /= trips
        for access in self.accesses:
            access.passes /= trips
        for launch in self.launches:
            launch.time_ns = launch.time_ns and launch.time_ns / trips
            launch.occurrences = launch.occurrences and launch.occurrences / trips
        self.counters = {}
        self.known_load = self._hbm_bytes = None

    def scale_traffic(self, factor: float) -> None:
        for access in self.accesses:
            access.passes *= factor
        self.known_load = self._hbm_bytes = None

    def add_access(
        self, buffer: Buffer, array: Array, passes: float, *, is_write: bool = False
    ) -> Access:
        access = Access(self, buffer, array, is_write, passes)
        self.accesses.append(access)
        self.known_load = self._hbm_bytes = None
        (buffer.writes if is_write else buffer.reads).append(access)
        return access


@dataclass
class Program:
    name: str
    ops: list[Op]
    buffers: list[Buffer] = field(default_factory=list)
    devices: int | None = 1
    is_whole: bool = False
    """False where a timeline's quotations are all the HLO that there is."""
    is_optimized: bool = True
    platform: str = "tpu"
    """tpu, gpu, npu or cpu."""
    framework: str | None = "jax"
    """jax or pytorch; None where a vendor's profiler saw only kernels."""
    unknown_trips: list[str] = field(default_factory=list)
    """Loops and conditionals whose bodies had to be counted once."""
    warnings: list[str] = field(default_factory=list)
    """Doubts about its ops' costs, in the user's language."""

    @property
    def is_xla(self) -> bool:
        return self.framework == "jax"

    @property
    def is_kernel_list(self) -> bool:
        """It has kernels with their times and counters, but no shapes and no graph."""
        return not self.is_xla and not self.buffers
