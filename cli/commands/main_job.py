"""The main job."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ...basics.errors import InputError
from ..app import app
from ..options import (
    AllOption,
    DeviceOption,
    FormatOption,
    ModuleOption,
    OutputOption,
    RulesOption,
    RunOption,
    ScopeOption,
    SetOption,
    StepsOption,
    ThresholdOption,
    named_numbers,
    one_steps_file,
    thresholds_of,
)
from ..output import Output


@app.command("analyze")
def analyze(
    profile: Annotated[str, Argument(help="A log folder, a capture, a variant, a file or a URL.")],
    steps: Annotated[Path | None, Argument(help="steps.json: the math of the program.")] = None,
    steps_option: StepsOption = None,
    settings: SetOption = None,
    device: DeviceOption = None,
    run: RunOption = None,
    module: ModuleOption = None,
    scope: ScopeOption = None,
    db: Annotated[Path | None, Option("--db", help="Keep the run in this DuckDB file.")] = None,
    scheduler: Annotated[
        str | None,
        Option("--scheduler", metavar="ADDRESS", help="Read the hosts' files on a Dask cluster."),
    ] = None,
    source: Annotated[
        Path | None,
        Option("--source", metavar="DIR", help="Your code, for the HTML report to quote."),
    ] = None,
    rule_files: RulesOption = None,
    threshold: ThresholdOption = None,
    output_format: FormatOption = None,
    output: OutputOption = None,
    complete: AllOption = False,
    brief: Annotated[
        bool, Option("--brief", help="JSON in under 8 kB: times, ledger, the first findings.")
    ] = False,
) -> None:
    """Split a profile's time into the ideal and named causes."""
    from ... import api

    steps = one_steps_file(steps, steps_option)
    inputs = (profile, steps, device, db, *(rule_files or ()))
    destination = Output.checked(
        output_format or ("json" if brief else None), output, complete, inputs, also=["perfetto"]
    )
    if brief and (complete or destination.format != "json"):
        raise InputError(
            "--brief is short JSON, so it goes with neither --all nor another --format"
        )
    destination.brief = brief
    if source and destination.format != "html":
        raise InputError("--source is for the HTML report; add -o report.html")
    analysis = api.analyze(
        profile,
        steps,
        device=device,
        run=run,
        module=module,
        scope=scope,
        variables=named_numbers("--set", settings),
        db=db,
        scheduler=scheduler,
        rule_files=rule_files or (),
        thresholds=thresholds_of(threshold),
        detailed=destination.format == "html",
        source=source,
        trace=output if destination.format == "perfetto" else None,
        with_run_id=destination.format == "json",
    )
    destination.show(analysis, analysis.warnings)
