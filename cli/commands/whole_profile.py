"""Questions about a whole profile."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ...basics.errors import InputError
from ..app import app
from ..options import (
    AllOption,
    DeviceOption,
    FormatOption,
    OutputOption,
    ScopeOption,
    ThresholdOption,
    thresholds_of,
)
from ..output import Output

if TYPE_CHECKING:
    from ...results.whole_profile import ProfileReport

Source = Annotated[str, Argument(help="A profile, or a database.")]
Run = Annotated[
    str | None, Option("--run", help="Which capture, or which stored run. Default: the newest.")
]
Module = Annotated[str | None, Option("--module", help="Only this program, by name or id.")]
Step = Annotated[str | None, Option("--step", help="Only this step, or a range such as 5-9.")]
Host = Annotated[str | None, Option("--host", help="Only this host's devices.")]
Plane = Annotated[
    str | None, Option("--plane", help="Only this device: 0 or TPU:0. --device takes these too.")
]


def _show(destination: Output, report: "ProfileReport", table: str | None) -> None:
    from ...report.whole_profile import one_table

    destination.show(report if table is None else one_table(report, table), report.warnings)


def _check_table(kind: "type[ProfileReport]", table: str | None) -> None:
    try:
        kind.table_name(table)
    except ValueError as error:
        raise InputError(f"--by: {error}") from None


def _shows_steps(kind: "type[ProfileReport]", table: str | None, destination: Output) -> bool:
    if table is not None:
        return kind.table_name(table) == "steps"
    return destination.complete or destination.format in ("json", "html")


def _by(tables: str) -> object:
    return Option("--by", metavar="TABLE", help=f"Show one table: {tables}.")


@app.command("inspect")
def inspect(
    source: Source,
    by: Annotated[
        str | None, _by("health, files, devices, modules, lines, events or stats")
    ] = None,
    run: Run = None,
    output_format: FormatOption = None,
    output: OutputOption = None,
    complete: AllOption = False,
) -> None:
    """List what a profile holds, and what its capture lacks."""
    from ... import api
    from ...results.contents import InspectReport

    destination = Output.checked(output_format, output, complete, [source], tabular=True)
    _check_table(InspectReport, by)
    _show(destination, api.inspect(source, run=run), by)


@app.command("compute")
def compute(
    source: Source,
    by: Annotated[
        str | None,
        _by(
            "op, site, family, category, kind, source, layer, scope, pass, module, audit, step,"
            " device or sparsecore"
        ),
    ] = None,
    step: Step = None,
    host: Host = None,
    plane: Plane = None,
    module: Module = None,
    scope: ScopeOption = None,
    device: DeviceOption = None,
    run: Run = None,
    output_format: FormatOption = None,
    output: OutputOption = None,
    complete: AllOption = False,
) -> None:
    """Show where the time goes, by op, layer and step, and the MFU."""
    from ... import api
    from ...results.compute import ComputeReport

    destination = Output.checked(output_format, output, complete, [source, device], tabular=True)
    _check_table(ComputeReport, by)
    report = api.compute(
        source,
        device=device,
        run=run,
        module=module,
        scope=scope,
        step=step,
        host=host,
        plane=plane,
        list_steps=_shows_steps(ComputeReport, by, destination),
    )
    _show(destination, report, by)


@app.command("memory")
def memory(
    source: Source,
    by: Annotated[
        str | None,
        _by("buffer, role, opcode, op-name, layer, source, timeline, module or allocator"),
    ] = None,
    space: Annotated[str, Option("--space", help="hbm, vmem or host.")] = "hbm",
    module: Annotated[
        str | None, Option("--module", help="Which program. Default: that with the highest peak.")
    ] = None,
    device: DeviceOption = None,
    run: Run = None,
    output_format: FormatOption = None,
    output: OutputOption = None,
    complete: AllOption = False,
) -> None:
    """Show the memory peak, and every buffer that is alive at it."""
    from ... import api
    from ...results.memory import MemoryReport

    destination = Output.checked(output_format, output, complete, [source, device], tabular=True)
    _check_table(MemoryReport, by)
    _show(destination, api.memory(source, device=device, run=run, module=module, space=space), by)


@app.command("comm")
def comm(
    source: Source,
    by: Annotated[str | None, _by("collective, axis, step, device or sparsecore")] = None,
    mesh: Annotated[
        str | None, Option("--mesh", help="The JAX mesh's axes in order: data=4,model=2.")
    ] = None,
    mesh_spec: Annotated[
        Path | None, Option("--mesh-spec", help="A YAML file: the topology, and the axes on it.")
    ] = None,
    step: Step = None,
    host: Host = None,
    plane: Plane = None,
    module: Module = None,
    scope: ScopeOption = None,
    device: DeviceOption = None,
    run: Run = None,
    threshold: ThresholdOption = None,
    output_format: FormatOption = None,
    output: OutputOption = None,
    complete: AllOption = False,
) -> None:
    """Show the collectives' cost and overlap, and any straggler."""
    from ... import api
    from ...results.comm import CommReport

    inputs = (source, device, mesh_spec)
    destination = Output.checked(output_format, output, complete, inputs, tabular=True)
    _check_table(CommReport, by)
    report = api.comm(
        source,
        mesh=mesh,
        mesh_spec=mesh_spec,
        device=device,
        run=run,
        module=module,
        scope=scope,
        step=step,
        host=host,
        plane=plane,
        thresholds=thresholds_of(threshold),
        list_steps=_shows_steps(CommReport, by, destination),
    )
    _show(destination, report, by)
