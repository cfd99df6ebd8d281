"""The typed results that the API returns and the reports print. They are the JSON output too.

A result that has a report names its module, within `report`, in `REPORT`.
"""

from .analysis import (
    Analysis,
    CompiledCost,
    Confidence,
    Evidence,
    Finding,
    Group,
    LedgerLine,
    MeasuredCost,
    OpResult,
    Severity,
    Source,
    StepResult,
)
from .rules import RuleDescription
from .theory import DeviceDescription, Peak, StepTheory, Theory, TheoryReport

__all__ = [
    "Analysis",
    "CompiledCost",
    "Confidence",
    "DeviceDescription",
    "Evidence",
    "Finding",
    "Group",
    "LedgerLine",
    "MeasuredCost",
    "OpResult",
    "Peak",
    "RuleDescription",
    "Severity",
    "Source",
    "StepResult",
    "StepTheory",
    "Theory",
    "TheoryReport",
]
