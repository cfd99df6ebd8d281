"""One call for each command: files in, typed results and polars frames out.

Bad input raises `InputError`, whose message names the file, the place and the cause.
"""

# Each call imports what it needs when it runs: DuckDB and Arrow take longer than a small job.

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..basics.errors import InputError
from ..model import (
    Hardware,
    built_in_devices,
    load_hardware,
)
from ..model.device_files import vendor_devices
from ..results import Analysis, DeviceDescription, RuleDescription
from .calibration import calibrate
from .inputs import StepsLike, to_steps
from .nightly import check, diff, history, ingest, prune
from .profilers import capture
from .queries import query, sql
from .theory import derive_steps, evaluate, model, steps_schema, sweep
from .whole_profile import comm, compute, inspect, memory

if TYPE_CHECKING:
    from ..offline import CompiledProfile

__all__ = [
    "InputError",
    "analyze",
    "calibrate",
    "capture",
    "check",
    "comm",
    "compile_for_tpu",
    "compute",
    "derive_steps",
    "devices",
    "diff",
    "evaluate",
    "history",
    "ingest",
    "inspect",
    "memory",
    "model",
    "prune",
    "query",
    "rules",
    "sql",
    "steps_schema",
    "sweep",
]


def analyze(
    profile: str | Path,
    steps: StepsLike | None = None,
    *,
    device: str | Path | Hardware | None = None,
    run: str | None = None,
    module: str | None = None,
    scope: str | None = None,
    variables: Mapping[str, float] | None = None,
    db: str | Path | None = None,
    rule_files: Iterable[str | Path] = (),
    thresholds: Mapping[str, float] | None = None,
    scheduler: str | None = None,
    detailed: bool = False,
    source: str | Path | None = None,
    trace: str | Path | None = None,
    with_run_id: bool = True,
) -> Analysis:
    """The main job. With `db`, the run is also kept in that DuckDB file.

    `profile` may be a URL. `scheduler` is the address of a Dask cluster that reads the files.
    The folder of a kernel search gives a `results.search.SearchAnalysis`, of its best variant.
    `detailed` adds what the HTML report shows of single ops: their causes and their places in time.
    `source` is the folder of the program's code, and `trace` a file to write for Perfetto.
    `with_run_id=False` leaves `run_id` empty unless the run is kept, which saves hashing the files.
    """
    from ..ingest.distant import using_scheduler
    from .main_job import Job
    from .searching import analyze_search

    if variables:
        steps = to_steps(steps, variables)
    job = Job(profile, steps, device, run, module, rule_files, dict(thresholds or {}), scope)
    job.with_run_id = with_run_id
    if detailed or source is not None or trace is not None:
        from .detailing import Detailing

        job.detailing = Detailing(
            *(None if path is None else Path(path) for path in (source, trace))
        )
    with using_scheduler(scheduler):
        return analyze_search(job, db) or job.analyze(db)


def devices(device: str | Path | None = None) -> list[DeviceDescription]:
    """The built-in devices, or the one named."""
    chosen = (
        (built_in_devices() | vendor_devices()).values()
        if device is None
        else [load_hardware(device)]
    )
    return [hardware.describe() for hardware in chosen]


def rules(
    rule_id: str | None = None,
    *,
    rule_files: Iterable[str | Path] = (),
    thresholds: Mapping[str, float] | None = None,
) -> list[RuleDescription]:
    """The rules in force. `rule_id` picks one rule, or all those of a cause."""
    from ..compare import find_rule, load_rules

    loaded = load_rules(rule_files, thresholds, every_platform=True)
    described = [rule.describe() for rule in loaded.values()]
    if rule_id is None:
        return described
    chosen = [rule for rule in described if rule_id in (rule.id, rule.cause)]
    return chosen or [find_rule(loaded, rule_id).describe()]


def compile_for_tpu(function: Any, args: Sequence[Any] = (), **options: Any) -> "CompiledProfile":
    """Compiles for a TPU without one. See `tpuperf_gap.offline.compile_for_tpu`."""
    from ..offline import compile_for_tpu as compile_offline

    return compile_offline(function, args, **options)
