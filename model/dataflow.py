"""Which step makes each tensor and which steps read it, and the HBM traffic that follows."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from .op_types import is_elementwise, is_matrix_op
from .step_format import Step, Tensor


@dataclass
class Value:
    """One version of a named tensor: a step that writes a name again makes a new one."""

    tensor: Tensor
    producer: int | None
    readers: list[int] = field(default_factory=list[int])
    shares: dict[int, float] = field(default_factory=dict[int, float])
    """How much of it each of its readers takes."""

    def read_bytes(self, readers: Iterable[int]) -> int:
        """What steps that run as one op read of it."""
        share = max(self.shares[reader] for reader in readers)
        size_bytes = self.tensor.array.logical_bytes
        return size_bytes if share == 1 else round(size_bytes * share)

    @property
    def is_intermediate(self) -> bool:
        return self.producer is not None and bool(self.readers) and not self.tensor.returned


def values_of(steps: Sequence[Step]) -> list[Value]:
    values: list[Value] = []
    latest: dict[str, Value] = {}
    for index, step in enumerate(steps):
        for tensor in step.inputs:
            if tensor.name not in latest:
                latest[tensor.name] = Value(tensor, None)
                values.append(latest[tensor.name])
            value = latest[tensor.name]
            if index not in value.shares:
                value.readers.append(index)
            value.shares[index] = max(value.shares.get(index, 0), tensor.share)
        for tensor in step.outputs:
            latest[tensor.name] = Value(tensor, index)
            values.append(latest[tensor.name])
    return values


class Flow:
    """The values of some steps, by the step and the name that they are read or written under."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps, self.values = steps, values_of(steps)
        self.read = {(at, v.tensor.name): v for v in self.values for at in v.readers}
        self.written = {(v.producer, v.tensor.name): v for v in self.values}

    def inputs_of(self, at: int) -> list[Value]:
        return [self.read[at, tensor.name] for tensor in self.steps[at].inputs]

    def outputs_of(self, at: int) -> list[Value]:
        return [self.written[at, tensor.name] for tensor in self.steps[at].outputs]

    def producers(self, at: int) -> list[int]:
        return [value.producer for value in self.inputs_of(at) if value.producer is not None]


def declared_groups(steps: Sequence[Step]) -> list[int]:
    """For each step, the number of the fused group that it is in."""
    return list(accumulate((not step.fusable_with_prev for step in steps[1:]), initial=0))


def always_fusable(producer: Step, reader: Step) -> bool:
    """The pairs that fuse at low register pressure, whatever the file declares."""
    if is_elementwise(reader.op_type):
        return True
    return is_elementwise(producer.op_type) and not is_matrix_op(reader.op_type)


def hbm_bytes_per_step(
    values: Sequence[Value],
    groups: Sequence[int],
    repeats: Sequence[int] = (),
    *,
    floor: bool = False,
) -> list[int]:
    """A tensor is written if it leaves its group, and read once by each other group.

    Each repetition of a step moves it again. At the `floor`, a shared tensor stays on chip.
    """
    traffic = [0] * len(groups)
    for value in values:
        home = None if value.producer is None else groups[value.producer]
        elsewhere: dict[int, list[int]] = defaultdict(list)
        for step in value.readers:
            if groups[step] != home:
                elsewhere[groups[step]].append(step)
        # It counts for the step that reads most of it: a tied embedding, for the logits.
        movers = [
            (max(readers, key=value.shares.__getitem__), value.read_bytes(readers))
            for readers in elsewhere.values()
        ]
        if value.producer is not None and (movers or not value.is_intermediate):
            movers.append((value.producer, value.tensor.moved_bytes))
        for step, size_bytes in movers:
            moves = repeats[step] if repeats and not (floor and value.tensor.shared) else 1
            traffic[step] += moves * size_bytes
    return traffic
