"""A kernel search: ranks its variants, and says what to try next and how such tries went."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path, PurePosixPath
from statistics import median_low
from typing import Any, get_args

from ..basics.files import read_settings
from ..basics.units import format_count, format_time, ratio
from ..results import Analysis, Finding
from ..results.search import NextStep, Outcome, Reason, SearchAnalysis, Trial, Variant
from ..store import Row
from ..texts import first_few, text
from .analysis import exception_in

_ITERATION = re.compile(r"(?:iter(?:ation)?|round|gen(?:eration)?)[_-]?(\d{1,9})", re.I)
_RAISED = re.compile(r"[\w.]*(Error|Exception|Exit)\b")


@cache
def _table() -> dict[str, Any]:
    return read_settings(Path(__file__).parent / "tables" / "search.toml")


def variant_of(capture: str, row: Row, counters: Mapping[str, float]) -> Variant:
    """`capture` is its folder within the search."""
    parts = PurePosixPath(capture).parts
    name = row["variant"] or (parts[-1] if parts else capture)
    numbers = [int(found[1]) for part in parts if (found := _ITERATION.fullmatch(part))]
    counts = {
        "vector_spills": "Vector Spills",
        "vector_fills": "Vector Fills",
        "bundles": "Bundles",
    }
    return Variant(
        name=name,
        capture=capture,
        iteration=numbers[-1] if numbers else 0 if "baseline" in (name, *parts) else None,
        status=row["status"],
        error=row.get("error") and exception_in(row["error"]),
        time_ns=row.get("time_ns"),
        timing=row.get("timing"),
        reference_time_ns=row.get("reference_time_ns"),
        speedup=row.get("speedup") or ratio(row.get("reference_time_ns"), row.get("time_ns")),
        mxu_utilization_pct=counters.get("MXU"),
        **{key: round(counters[name]) for key, name in counts.items() if name in counters},
    )


def is_search(variants: Sequence[Variant], ids: set[str]) -> bool:
    """Not the nights of one kernel, which share an id, nor the results of different kernels."""
    is_laid_out = any(variant.iteration for variant in variants)
    timed = [variant for variant in variants if variant.time_ns]
    return (is_laid_out or len(ids) > 1) and (not timed or 2 * len(_alike(timed)) > len(timed))


def _alike(timed: Sequence[Variant]) -> list[Variant]:
    """Those on the usual clock, and against the usual reference."""
    timing = median_low(variant.timing or "" for variant in timed)
    timed = [variant for variant in timed if (variant.timing or "") == timing]
    usual_ns = median_low([v.reference_time_ns for v in timed if v.reference_time_ns] or [1])
    most = _table()["max_reference_ratio"]
    return [v for v in timed if 1 / most <= (v.reference_time_ns or usual_ns) / usual_ns <= most]


def rank(variants: Sequence[Variant]) -> list[Variant]:
    """By speed-up, as the search itself does: the reference's time takes out any drift."""
    timed = [variant for variant in variants if variant.time_ns]
    alike = _alike(timed) if timed else []
    by_speedup = all(variant.speedup for variant in alike)
    alike.sort(key=lambda v: -(v.speedup or 0) if by_speedup else v.time_ns or 0)
    for place, variant in enumerate(alike, start=1):
        variant.rank = place
    rest = (variant for variant in variants if variant.rank is None)
    return alike + sorted(rest, key=lambda v: (v.error is not None, v.iteration or 0))


def search_analysis(name: str, variants: list[Variant], best: Analysis) -> SearchAnalysis:
    """`variants` are ranked."""
    search = SearchAnalysis.model_construct(**dict(best), search=name, variants=variants)
    ranked = [variant for variant in variants if variant.rank]
    search.noise_pct = _noise_pct(ranked)
    search.warnings += _caveats(search, ranked)
    search.next_steps = _next_steps(search, ranked)
    return search


def _noise_pct(ranked: list[Variant]) -> float:
    """The reference is the same code each time, so its spread is the noise."""
    times_ns = sorted(v.reference_time_ns for v in ranked if v.reference_time_ns) or [1.0]
    outliers = len(times_ns) // 10
    return max(100 * (times_ns[-1 - outliers] / times_ns[outliers] - 1), _table()["min_noise_pct"])


def _gain(variant: Variant, other: Variant) -> float:
    return ratio(variant.speedup, other.speedup) or ratio(other.time_ns, variant.time_ns) or 1


def _outcome(gain: float, search: SearchAnalysis) -> Outcome:
    margin = 1 + (search.noise_pct or 0) / 100
    return "faster" if gain > margin else "slower" if gain < 1 / margin else "same"


def _caveats(search: SearchAnalysis, ranked: list[Variant]) -> Iterator[str]:
    if apart := [v.name for v in search.variants if v.time_ns and not v.rank]:
        yield text("search.apart", names=first_few(apart, 3))
    if not ranked:
        return
    best, others = ranked[0], ranked[1:]
    if ties := [v.name for v in others if _outcome(_gain(v, best), search) == "same"]:
        yield text("search.tie", best=best.name, names=first_few(ties, 3), noise=search.noise_pct)
    counts = best.vector_spills, best.vector_fills
    twins = [v for v in others if (v.vector_spills, v.vector_fills) == counts]
    is_counted = best.timing == "host" and best.vector_spills
    if is_counted and twins and _outcome(_gain(twins[-1], best), search) == "slower":
        times = {"time": format_time(twins[-1].time_ns), "best_time": format_time(best.time_ns)}
        yield text("search.same-counters", name=twins[-1].name, best=best.name, **times)


def _next_steps(search: SearchAnalysis, ranked: list[Variant]) -> list[NextStep]:
    asking: dict[str, Finding] = {}
    for finding in (finding for finding in search.findings if finding.severity != "note"):
        asking.setdefault(finding.action["kind"], finding)
    steps = [
        NextStep(
            kind=kind,
            reason="finding",
            finding_id=finding.id,
            advice=finding.fix + (_fewest_spills(ranked) if kind == "reduce-live-values" else ""),
            tried=_trials(search, ranked, kind),
        )
        for kind, finding in asking.items()
    ]
    for kind in (kind for kind in _table()["ideas"] if kind not in asking):
        tried = _trials(search, ranked, kind)
        advice = text(f"search-idea.{kind}")
        steps.append(NextStep(kind=kind, reason=_reason(tried), advice=advice, tried=tried))

    def order(step: NextStep) -> tuple[int, float]:
        gain = max((trial.speedup or 0 for trial in step.tried), default=0)
        return get_args(Reason).index(step.reason), -gain if step.reason == "paid" else 0

    return sorted(steps, key=order)


def _reason(tried: list[Trial]) -> Reason:
    outcomes = {trial.outcome for trial in tried}
    if "faster" in outcomes:
        return "paid"
    return "untried" if not tried else "never-ran" if outcomes == {"did-not-run"} else "no-gain"


def _fewest_spills(ranked: list[Variant]) -> str:
    counted = [variant for variant in ranked if variant.vector_spills is not None]
    fewest = min(counted, key=lambda variant: variant.vector_spills or 0, default=None)
    if not fewest or 2 * (fewest.vector_spills or 0) > (ranked[0].vector_spills or -1):
        return ""
    return text("search.fewest-spills", name=fewest.name, count=format_count(fewest.vector_spills))


def _trials(search: SearchAnalysis, ranked: list[Variant], kind: str) -> list[Trial]:
    if not (words := _table()["ideas"].get(kind)):
        return []
    named = re.compile(rf"\b({words})\b", re.I)
    variants = [v for v in search.variants if named.search(re.sub(r"[_-]", " ", v.name))]
    variants.sort(key=lambda variant: -(variant.iteration or 0))
    return [_trial(search, ranked, variant) for variant in variants]


def _trial(search: SearchAnalysis, ranked: list[Variant], variant: Variant) -> Trial:
    """Results do not name a variant's parent, so it is held against the best before it."""
    trial = Trial(variant=variant.name, iteration=variant.iteration, outcome="unknown")
    now = 1 if variant.iteration is None else variant.iteration
    before = next((v for v in ranked if v.iteration is not None and v.iteration < now), None)
    if variant.error:
        is_wrong = variant.status == "INCORRECT" and not _RAISED.match(variant.error)
        trial.outcome = "wrong" if is_wrong else "did-not-run"
    elif variant.rank and before:
        trial.against, trial.speedup = before.name, _gain(variant, before)
        trial.outcome = _outcome(trial.speedup, search)
        trial.spills_ratio = ratio(variant.vector_spills, before.vector_spills)
    elif variant.rank and variant.speedup:
        trial.speedup, trial.outcome = variant.speedup, _outcome(variant.speedup, search)
    return trial
