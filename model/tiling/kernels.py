"""The kernels that the steps declare, each with its best plan."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from ..dataflow import declared_groups
from ..devices import Hardware
from ..steps import Steps
from .core import Core
from .from_steps import Nests
from .layouts import transposed
from .nest import Nest
from .plan import Plan
from .search import best_plan

MAX_SEARCHED_STEPS = 2000
"""In kernels that differ. Repeated layers count once."""


@dataclass
class Kernel:
    members: Sequence[int]
    plan: Plan
    pinned: list[Plan] = field(default_factory=list[Plan])

    @property
    def in_use(self) -> Plan:
        return self.pinned[0] if self.pinned else self.plan


class Planner:
    def __init__(self, steps: Steps, hardware: Hardware, core: Core) -> None:
        self.steps, self.core, self._nests = steps.steps, core, Nests(steps, hardware)
        self._plans: dict[Nest, Plan] = {}
        self._searched_steps = 0
        self.too_large: list[Kernel] = []
        """The declared fusions that do not fit, with their smallest blocks."""

    @property
    def is_exhausted(self) -> bool:
        return self._searched_steps > MAX_SEARCHED_STEPS

    def plan(self, members: Sequence[int]) -> Plan:
        """Only a fusion whose loops are known can be said not to fit. The rest is streamed."""
        if nest := self._nests.tiled(members):
            plans = [self._best(its) for its in (nest, transposed(nest)) if its]
            plan = min(plans, key=lambda its: (not its.fits, its.time_ns))
            if plan.fits or (nest.is_exact and len(members) > 1):
                return plan
        return self._best(self._nests.streamed(members))

    def _best(self, nest: Nest) -> Plan:
        if nest not in self._plans:
            self._plans[nest] = best_plan(nest, self.core)
            self._searched_steps += len(nest.works)
        return self._plans[nest].named_as(nest)

    def kernels(self) -> Iterator[Kernel]:
        """In order, until the limit. A collective is no part of a kernel."""
        groups = declared_groups(self.steps)

        def group_of(index: int) -> int | None:
            return None if self.steps[index].family == "collective" else groups[index]

        for group, run in groupby(range(len(groups)), group_of):
            members = list(run)
            if len(members) > MAX_SEARCHED_STEPS:
                self._searched_steps += len(members)
            if self.is_exhausted:
                return
            if group is not None:
                whole = Kernel(members, self.plan(members))
                if not whole.plan.fits and len(members) > 1:
                    self.too_large.append(whole)
                yield from self._fitting(whole)

    def _fitting(self, kernel: Kernel) -> Iterator[Kernel]:
        if kernel.plan.fits or len(kernel.members) == 1:
            yield kernel
        else:
            for half in self.halves(kernel):
                yield from self._fitting(half)

    def halves(self, kernel: Kernel) -> list[Kernel]:
        """Cuts near the middle, and rather before a matmul or a sum than before an epilogue."""
        members = kernel.members
        cut = min(
            range(1, len(members)),
            key=lambda at: (
                self.steps[members[at]].family == "elementwise",
                abs(2 * at - len(members)),
            ),
        )
        return [Kernel(part, self.plan(part)) for part in (members[:cut], members[cut:])]
