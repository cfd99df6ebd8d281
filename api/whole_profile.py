"""Questions about a whole profile: inspect, compute, memory and comm.

`source` is a profile, or a store. `run` picks a profile's capture, or a store's run. Without
`list_steps`, a report's table `steps` is left empty, which is quicker on a long capture.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from ..basics.wanted import Wanted
from ..model import Hardware, load_hardware

if TYPE_CHECKING:
    from ..compare.questions.run_selection import RunSelection
    from ..results.comm import CommReport
    from ..results.compute import ComputeReport
    from ..results.contents import InspectReport
    from ..results.memory import MemoryReport
    from ..results.whole_profile import ProfileReport


_Report = TypeVar("_Report", bound="ProfileReport")
_Device = str | Path | Hardware | None
_PLANE = re.compile(r"(/device:)?([TG]PU:)\d+|\d+", re.I)


def inspect(source: str | Path, *, run: str | None = None) -> "InspectReport":
    """What the profile holds, and what its capture lacks."""
    from ..compare.questions.contents import contents

    return _answer(contents, Wanted(steps=True, contents=True), source, run, accept_empty=True)


def compute(
    source: str | Path,
    *,
    device: _Device = None,
    run: str | None = None,
    module: str | None = None,
    scope: str | None = None,
    step: int | str | None = None,
    host: str | None = None,
    plane: int | str | None = None,
    list_steps: bool = True,
) -> "ComputeReport":
    """Where the time goes. `step` is a number or a range such as `5-9`; `plane` is one device."""
    from ..compare.questions.compute import compute as question

    filters = {"module": module, "scope": scope, "step": step, "host": host, "plane": plane}
    return _answer(
        question, Wanted(steps=True), source, run, device, filters, list_steps=list_steps
    )


def memory(
    source: str | Path,
    *,
    device: _Device = None,
    run: str | None = None,
    module: str | None = None,
    space: str = "HBM",
) -> "MemoryReport":
    """What is alive at the peak: of `module`, or else of the module with the highest peak."""
    from ..compare.questions.memory import memory as question

    return _answer(
        lambda s: question(s, space),
        Wanted(allocators=True),
        source,
        run,
        device,
        {"module": module},
    )


def comm(
    source: str | Path,
    *,
    mesh: str | Mapping[str, int] | None = None,
    mesh_spec: str | Path | Mapping[str, Any] | None = None,
    device: _Device = None,
    run: str | None = None,
    module: str | None = None,
    scope: str | None = None,
    step: int | str | None = None,
    host: str | None = None,
    plane: int | str | None = None,
    thresholds: Mapping[str, float] | None = None,
    list_steps: bool = True,
) -> "CommReport":
    """Every collective. `mesh` is the JAX mesh's shape; `mesh_spec` says how it lies on chips."""
    from ..basics.mesh import parse_mesh
    from ..compare.questions.comm import comm as question
    from ..compare.questions.mesh_spec import load_mesh_spec

    sizes = None if mesh is None else parse_mesh(mesh)
    spec = None if mesh_spec is None else load_mesh_spec(mesh_spec)
    filters = {"module": module, "scope": scope, "step": step, "host": host, "plane": plane}
    return _answer(
        lambda s: question(s, sizes, spec),
        Wanted(steps=True, collectives=True),
        source,
        run,
        device,
        filters,
        thresholds,
        list_steps=list_steps,
    )


def _answer(
    question: Callable[["RunSelection"], _Report],
    wanted: Wanted,
    source: str | Path,
    run: str | None,
    device: _Device = None,
    filters: Mapping[str, object] | None = None,
    thresholds: Mapping[str, float] | None = None,
    *,
    accept_empty: bool = False,
    list_steps: bool = True,
) -> _Report:
    from ..compare import load_rules
    from ..compare.questions.run_selection import Filters, RunSelection
    from ..store import is_store_file
    from .keeping import open_store

    given = {name: str(value) for name, value in (filters or {}).items() if value is not None}
    if (
        filters
        and "plane" in filters
        and isinstance(device, str | int)
        and _PLANE.fullmatch(str(device))
    ):
        given["plane"], device = str(device), None
    hardware = None if device is None else load_hardware(device)
    rules, chosen = load_rules((), thresholds), Filters(**given)

    if is_store_file(Path(source)):
        with open_store(Path(source)) as store:
            row = store.find_run(run)
            subject = RunSelection(store, row["run_id"], rules, chosen, hardware, row, list_steps)
            report = question(subject)
            report.warnings[:0] = subject.losses()
        report.run_id, report.name = row["run_id"], row["name"] or ""
        report.partial = bool(row["partial"])
        return report

    from ..ingest import read_profile
    from .main_job import run_name, store_in_the_making

    wanted = replace(wanted, step_ops=chosen.step_range)
    with store_in_the_making() as store_when_made:
        profile = read_profile(
            source, run=run, accept_empty=accept_empty, wanted=wanted, with_digest=False
        )
        profile.write_summaries(store := store_when_made(), "")
        report = question(RunSelection(store, "", rules, chosen, hardware, {}, list_steps))
    report.name, report.partial = run_name(profile), profile.partial
    report.warnings[:0] = profile.warnings
    return report
