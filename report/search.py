"""The report on a kernel search: the best variant, the ranking, the diagnosis and what to try."""

from collections import defaultdict
from collections.abc import Iterator

from ..basics.terminal import shortened
from ..basics.units import UNKNOWN, format_count, format_percent, format_time
from ..results.search import NextStep, SearchAnalysis, Trial, Variant
from ..texts import first_few, text
from .analysis import analysis_blocks
from .dispatch import blocks_of
from .document import Block, Bullets, Item, Paragraph, Table, Title, folded

_VARIANTS_SHOWN, _FAILURES_SHOWN, _STEPS_SHOWN, _TRIALS_SHOWN = 15, 12, 5, 4
_MAX_ERROR_LENGTH = 150


@blocks_of.register
def search_blocks(search: SearchAnalysis, *, complete: bool) -> Iterator[Block]:
    yield from ranking_blocks(search, complete=complete)
    if search.status == "ok":
        yield from analysis_blocks(search, complete=complete)
    yield from next_step_blocks(search, complete=complete)


def ranking_blocks(search: SearchAnalysis, *, complete: bool) -> Iterator[Block]:
    failed = [variant for variant in search.variants if variant.error]
    ran = [variant for variant in search.variants if not variant.error]
    yield Title(text("search.title", name=search.search, ran=len(ran), failed=len(failed)))
    yield Paragraph(list(_best(search.variants[0])), "bold")
    if ran:
        yield folded(_ranking(ran), None if complete else _VARIANTS_SHOWN)
    if failed:
        yield _failures(failed, complete=complete)


def _label(name: str, iteration: int | None) -> str:
    return text("search.in-iteration", name=name, iteration=iteration) if iteration else name


def _best(best: Variant) -> Iterator[str]:
    if not best.rank:
        yield text("search.no-best")
        return
    time = text(
        f"report.{'host' if best.timing == 'host' else 'measured'}", time=format_time(best.time_ns)
    )
    speedup = text("search.speedup", speedup=best.speedup) if best.speedup else ""
    yield text("search.best", name=_label(best.name, best.iteration), time=time, speedup=speedup)
    counters: list[str] = []
    if best.vector_spills is not None:
        counts = {"spills": best.vector_spills, "fills": best.vector_fills}
        counters.append(text("report.spills", **{k: format_count(n) for k, n in counts.items()}))
    if best.mxu_utilization_pct is not None:
        counters.append(text("report.mxu", share=format_percent(best.mxu_utilization_pct)))
    if counters:
        yield text("report.counters", figures="; ".join(counters))


def _ranking(variants: list[Variant]) -> Table:
    columns = ("variant", "iteration", "speedup", "time", "mxu", "spills")
    rows = [
        [
            variant.name,
            format_count(variant.iteration),
            f"{variant.speedup:.2f}×" if variant.speedup and variant.rank else UNKNOWN,
            format_time(variant.time_ns),
            format_percent(variant.mxu_utilization_pct and round(variant.mxu_utilization_pct, 1)),
            format_count(variant.vector_spills),
        ]
        for variant in variants
    ]
    return Table([text(f"search-column.{name}") for name in columns], rows, {1, 2, 3, 4, 5})


def _failures(failed: list[Variant], *, complete: bool) -> Bullets:
    """Those that failed in the same words share a line."""
    alike: dict[str, list[str]] = defaultdict(list)
    for variant in failed:
        alike[variant.error or ""].append(_label(variant.name, variant.iteration))
    names, length = (None, None) if complete else (3, _MAX_ERROR_LENGTH)
    lines = [f"{first_few(its, names)}: {shortened(error, length)}" for error, its in alike.items()]
    if not complete and (hidden := len(lines) - _FAILURES_SHOWN) > 1:
        lines[:hidden] = [text("search.earlier-failures", count=hidden)]
    return Bullets(text("search.failed"), lines)


def next_step_blocks(search: SearchAnalysis, *, complete: bool) -> Iterator[Block]:
    yield Title(text("search.next"))
    is_host = search.measured.timing == "host"
    yield Paragraph([text("search.by-name") + text("search.by-host-time") * is_host], "dim")
    worth = [step for step in search.next_steps if step.reason != "no-gain"]
    shown = worth if complete else worth[:_STEPS_SHOWN]
    for number, step in enumerate(shown, start=1):
        heading = f"{_title(step)} · {text(f'search-reason.{step.reason}', id=step.finding_id)}"
        lines = [step.advice, *_tried(step, complete=complete)]
        yield Item(number, heading, list(filter(None, lines)), "bold")
    others = (step for step in search.next_steps if step not in shown)
    tries = {_title(step): " ".join(_tried(step, complete=complete)) for step in others}
    if lines := [f"{idea}: {its or text('search-reason.untried')}" for idea, its in tries.items()]:
        yield Bullets(text("search.other-ideas"), lines)


def _title(step: NextStep) -> str:
    return text(f"action-title.{step.kind}")


def _tried(step: NextStep, *, complete: bool) -> Iterator[str]:
    """The best try is never folded away."""
    best = max(step.tried, key=lambda trial: trial.speedup or 0, default=None)
    kept = sorted(step.tried, key=lambda trial: trial is not best)
    kept = kept if complete else kept[:_TRIALS_SHOWN]
    yield from (_trial(trial) for trial in step.tried if trial in kept)
    if hidden := len(step.tried) - len(kept):
        yield text("search.more-trials", count=hidden)


def _trial(trial: Trial) -> str:
    against = trial.against or text("search.reference")
    outcome = text(f"search-outcome.{trial.outcome}", speedup=trial.speedup, against=against)
    if trial.spills_ratio is not None and (change := round(100 * (trial.spills_ratio - 1))):
        outcome += text("search.spills-change", change=change)
    return text("search.tried", name=_label(trial.variant, trial.iteration), outcome=outcome)
