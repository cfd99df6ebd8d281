"""Theory beside a measurement."""

from typing import ClassVar

from .analysis import Analysis
from .theory import TheoryReport


class EvaluatedModel(Analysis):
    """The main job's result, with all that the model says alone."""

    REPORT: ClassVar[str] = "evaluated"

    model: TheoryReport
