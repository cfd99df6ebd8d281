"""The main job on a kernel search: all variants are ranked, and the best one is diagnosed."""

from dataclasses import replace
from pathlib import Path

from ..ingest.distant import is_url
from ..ingest.search import UNREADABLE, read_variants
from ..results import Analysis
from .main_job import Job, name_of


def analyze_search(job: Job, db: str | Path | None) -> Analysis | None:
    """None where the profile is no search, or the user has chosen a variant."""
    folder = Path(job.profile)
    is_open = job.run is None and str(job.profile).strip() and not is_url(job.profile)
    if not (is_open and (evaluations := read_variants(folder))):
        return None
    from ..compare.search import is_search, rank, search_analysis, variant_of

    files = {path.parent.relative_to(folder).as_posix(): path for path in evaluations}
    variants = [
        variant_of(capture, found.row, {c["name"]: c["value"] for c in found.counters})
        for capture, found in zip(files, evaluations.values(), strict=True)
    ]
    ids = {found.row["variant"] for found in evaluations.values()} - {None}
    ranked = rank(variants)
    readable = [variant for variant in ranked if variant.status != UNREADABLE]
    if not readable or not is_search(variants, ids):
        return None
    best = readable[0] if readable[0].error is None else readable[-1]
    path = files[best.capture]
    analysis = replace(job, profile=path if path.parent == folder else path.parent).analyze(db)
    analysis.capture = best.capture
    analysis.partial |= len(readable) < len(ranked)
    return search_analysis(name_of(folder, None), ranked, analysis)
