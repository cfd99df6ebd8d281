"""What the answers about a whole profile share."""

from typing import TYPE_CHECKING, ClassVar, get_args

from .analysis import Source
from .base import Result, to_frame

if TYPE_CHECKING:
    import polars as pl


class TypicalStep(Result):
    """One step on one device, as the main job measures it. Fields `step_*` are parts of it."""

    module: str | None
    host: str | None
    device: str | None
    executions: int | None
    """How many steps it is the median of; with `--step`, the mean of."""
    time_ns: float | None
    """The time in which the device works: the main job's `time_ns`."""
    time_source: Source | None
    period_ns: float | None
    """From its start to the next one's."""
    idle_ns: float | None
    input_wait_ns: float | None
    """The part of `idle_ns` in which the host fetches input. On a TPU see `step_summary`."""
    flops: float | None
    """Of the ops under `--scope`, where that is given, as are `mxu_flops` and `hbm_bytes`."""
    mxu_flops: float | None
    hbm_bytes: float | None
    exposed_communication_ns: float | None


class ProfileReport(Result):
    """Each of its tables is a field that holds a list of results."""

    REPORT: ClassVar[str]
    MAIN_TABLE: ClassVar[str]

    run_id: str = ""
    name: str = ""
    partial: bool = False
    """A file was skipped, or the capture is cut short."""
    warnings: list[str] = []
    missing_inputs: list[str] = []
    """What would sharpen the answer, and how to get it."""

    @classmethod
    def tables(cls) -> dict[str, type[Result]]:
        """Each table's name, and the type of its rows."""
        held = {name: get_args(field.annotation) for name, field in cls.model_fields.items()}
        return {
            name: kinds[0]
            for name, kinds in held.items()
            if len(kinds) == 1 and issubclass(kinds[0], Result)
        }

    @classmethod
    def table_name(cls, spelling: str | None) -> str:
        """`opcode` is `by_opcode`, and `op` is `ops`. Raises ValueError."""
        word = (spelling or cls.MAIN_TABLE).strip().lower().replace("-", "_")
        names = cls.tables()
        for name in (word, f"by_{word}", f"{word}s"):
            if name in names:
                return name
        known = ", ".join(name.removeprefix("by_") for name in names)
        raise ValueError(f"unknown table {spelling!r}; known: {known}")

    def frame(self, table: str | None = None) -> "pl.DataFrame":
        name = self.table_name(table)
        return to_frame(self.tables()[name], getattr(self, name))
