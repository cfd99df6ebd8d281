"""The gate."""

from pathlib import Path
from typing import Annotated

import typer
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
    ScopeOption,
    ThresholdOption,
)
from ..output import Output
from ..store_options import (
    BudgetsOption,
    EstimatesOption,
    LabelFilter,
    OwnStepsOption,
    WaitOption,
    named_texts,
    profile_options,
)


@app.command("check")
def check(
    source: Annotated[str, Argument(help="A database, for its newest runs; or a profile.")],
    baseline: Annotated[
        str | None, Option("--baseline", help="A profile or a stored run. Default: the history.")
    ] = None,
    db: Annotated[Path | None, Option("--db", help="The history, for a profile.")] = None,
    budgets: BudgetsOption = None,
    name: Annotated[
        list[str] | None,
        Option(
            "--name", metavar="PATTERN", help="Only this name or pattern, which must have a run."
        ),
    ] = None,
    commit: Annotated[
        str | None, Option("--commit", help="Every name must have a run of this commit.")
    ] = None,
    label: LabelFilter = None,
    since: Annotated[
        str | None, Option("--since", help="Accept a slowdown: the history begins at this run.")
    ] = None,
    min_effect: Annotated[
        float | None, Option("--min-effect", metavar="PERCENT", help="The least slowdown to fail.")
    ] = None,
    max_age: Annotated[
        float | None, Option("--max-age", metavar="HOURS", help="An older run counts as missing.")
    ] = None,
    estimates: EstimatesOption = False,
    junit: Annotated[Path | None, Option("--junit", help="Also write JUnit XML here.")] = None,
    markdown: Annotated[Path | None, Option("--markdown", help="Also write Markdown here.")] = None,
    steps: OwnStepsOption = None,
    device: DeviceOption = None,
    module: ModuleOption = None,
    scope: ScopeOption = None,
    rule_files: RulesOption = None,
    threshold: ThresholdOption = None,
    wait: WaitOption = None,
    output_format: FormatOption = None,
    output: OutputOption = None,
    complete: AllOption = False,
) -> None:
    """Exit 1 if a run is slower, over budget, failed or missing."""
    from ... import api

    inputs = (source, baseline, db, budgets, steps, device, *(rule_files or ()))
    wanted = [("junit", junit), ("markdown", markdown)]
    paths = [path.resolve() for path in (output, junit, markdown) if path]
    if len(set(paths)) < len(paths):
        raise InputError("-o, --junit and --markdown each need a file of their own")
    destination, *others = (
        Output.checked(spelling, path, complete, inputs, tabular=True, also=("junit",))
        for spelling, path in [(output_format, output), *(pair for pair in wanted if pair[1])]
    )
    report = api.check(
        source,
        baseline=baseline,
        db=db,
        budgets=budgets,
        names=name or (),
        commit=commit,
        labels=named_texts("--label", label),
        since=since,
        min_effect_pct=min_effect,
        max_age_hours=max_age,
        estimates=estimates,
        wait_s=wait,
        **profile_options(steps, device, module, scope, rule_files, threshold),
    )
    destination.show(report, report.warnings)
    for other in others:
        other.show(report)
    raise typer.Exit(0 if report.passed else 1)
