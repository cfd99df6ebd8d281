"""Scores the diagnosis against programs that were timed on a device, before and after a fix.

./run python benchmarks/device/score.py CASES [GLOB]

CASES has one folder for each program, as jax_cases.py, torch_cases.py, ncu_cases.py and label.py
write them. docs/benchmarks.md defines the marks.
"""

import json
import statistics
import sys
from collections import Counter
from functools import cache
from pathlib import Path

from tpuperf_gap import api
from tpuperf_gap.results import Analysis

Marks = dict[str, bool | float]
_TIME_TOLERANCE, _FLOPS_TOLERANCE = 0.04, 0.03


@cache
def analysed(case: Path, *, with_steps: bool = True) -> Analysis:
    steps = case / "steps.json"
    if with_steps and not steps.exists():
        return analysed(case, with_steps=False)
    return api.analyze(case / "profile", steps if with_steps else None)


def promised_ns(analysis: Analysis) -> Counter[str]:
    """By cause. A note promises nothing, and `headroom` names no cause."""
    gains_ns: Counter[str] = Counter()
    for finding in analysis.findings:
        if finding.severity != "note" and finding.cause != "headroom":
            gains_ns[finding.cause] += finding.recoverable_ns or 0
    return gains_ns


def marks_of(case: Path) -> Marks:
    truth, analysis = json.loads((case / "truth.json").read_text()), analysed(case)
    marks: Marks = {}
    if not case.name.startswith("ncu_"):
        errors = (abs(analysis.time_ns / truth[key] - 1) for key in ("device_ns", "kernel_ns"))
        marks["time"] = min(errors) <= _TIME_TOLERANCE
    if truth["mxu_flops_between"]:
        least, most = truth["mxu_flops_between"]
        flops = analysed(case, with_steps=False).theory.mxu_flops or 0
        marks["flops"] = (1 - _FLOPS_TOLERANCE) * least <= flops <= (1 + _FLOPS_TOLERANCE) * most
    if truth["healthy"]:
        marks["quiet"] = not analysis.alarms
    if accepted := truth["accepted"]:
        before_ns, after_ns = map(promised_ns, (analysis, analysed(case.parent / truth["twin"])))
        leading = [alarm.cause for alarm in analysis.alarms[:1]]
        if truth["whole_model"]:
            leading = [cause for cause, _ in before_ns.most_common(3)]
        marks["cause"] = not set(leading).isdisjoint(accepted)
        gain_ns = sum(before_ns[cause] - after_ns[cause] for cause in accepted)
        marks["price error"] = abs(gain_ns / truth["gain_ns"] - 1)
    if truth["whole_model"] and "no_shapes" not in case.name:
        marks["unexplained"] = analysis.ledger[-1].time_ns / analysis.time_ns
    return marks


def totals(all_marks: list[Marks]) -> dict[str, tuple[int, int] | float]:
    """How many of a check's cases are right, or the median of a share."""
    found: dict[str, tuple[int, int] | float] = {}
    for name in ("time", "flops", "cause", "quiet", "price error", "unexplained"):
        if values := [marks[name] for marks in all_marks if name in marks]:
            is_check = isinstance(values[0], bool)
            found[name] = (sum(values), len(values)) if is_check else statistics.median(values)
    return found


def _shown(value: bool | float | tuple[int, int]) -> str:
    if isinstance(value, tuple):
        return "{} of {}".format(*value)
    return ("right" if value else "WRONG") if isinstance(value, bool) else f"{value:.0%}"


def main(cases: str, pattern: str = "*") -> None:
    folders = sorted(path.parent for path in Path(cases).glob(f"{pattern}/truth.json"))
    rows = {case.name: marks_of(case) for case in folders}
    for name, marks in [*rows.items(), ("all (medians)", totals([*rows.values()]))]:
        print(f"{name:26}", "  ".join(f"{key} {_shown(value)}" for key, value in marks.items()))


if __name__ == "__main__":
    main(*sys.argv[1:])
