"""The history of runs."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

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
from ..output import Output, print_message
from ..store_options import (
    BudgetsOption,
    DatabaseArgument,
    EstimatesOption,
    LabelFilter,
    OwnStepsOption,
    WaitOption,
    named_texts,
    profile_options,
)

_RUN_HELP = "A profile, or with --db a stored run: an id, name, commit, NAME@COMMIT or NAME~1."


@app.command("ingest")
def ingest(
    profiles: Annotated[list[str], Argument(help="Profiles, or folders that hold many.")],
    db: Annotated[Path, Option("--db", help="The DuckDB file. It is made if need be.")],
    name: Annotated[str | None, Option("--name", help="Default: each one's folder.")] = None,
    commit: Annotated[str | None, Option("--commit", help="What was built.")] = None,
    time: Annotated[
        str | None, Option("--time", help="ISO 8601. Default: the folder's date, else now.")
    ] = None,
    label: Annotated[
        list[str] | None, Option("--label", metavar="KEY=VALUE", help="Keep this with each run.")
    ] = None,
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
    """Add runs to a history. Adding one again changes nothing."""
    from ... import api

    inputs = (*profiles, db, steps, device, *(rule_files or ()))
    destination = Output.checked(output_format, output, complete, inputs, tabular=True)
    report = api.ingest(
        profiles,
        db,
        name=name,
        commit=commit,
        time=time,
        labels=named_texts("--label", label),
        wait_s=wait,
        **profile_options(steps, device, module, scope, rule_files, threshold),
    )
    if len(report.runs) > len(report.unreadable):
        destination.show(report, report.warnings)
    for run in report.unreadable:
        print_message("error", run.error or run.path)
    raise typer.Exit(2 if report.unreadable else 0)


@app.command("history")
def history(
    db: DatabaseArgument,
    names: Annotated[list[str] | None, Argument(help="Names or patterns. Default: all.")] = None,
    label: LabelFilter = None,
    op: Annotated[
        str | None, Option("--op", help="Only these ops: a pattern of a name, scope, line or step.")
    ] = None,
    last: Annotated[int | None, Option("--last", help="Only this many runs of each.")] = None,
    budgets: BudgetsOption = None,
    estimates: EstimatesOption = False,
    wait: WaitOption = None,
    output_format: FormatOption = None,
    output: OutputOption = None,
    complete: AllOption = False,
) -> None:
    """Show trends, and the run at which each change began."""
    from ... import api

    destination = Output.checked(output_format, output, complete, (db, budgets), tabular=True)
    result = api.history(
        db,
        names or (),
        labels=named_texts("--label", label),
        op=op,
        last=last,
        budgets=budgets,
        estimates=estimates,
        wait_s=wait,
    )
    destination.show(result, result.warnings)


@app.command("diff")
def diff(
    before: Annotated[str, Argument(help=_RUN_HELP)],
    after: Annotated[str, Argument(help="The same. FILE:RUN needs no --db.")],
    db: Annotated[Path | None, Option("--db", help="The DuckDB file of stored runs.")] = None,
    estimates: EstimatesOption = False,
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
    """Show which steps and ops changed between two runs, and why."""
    from ... import api

    inputs = (before, after, db, steps, device, *(rule_files or ()))
    destination = Output.checked(output_format, output, complete, inputs, tabular=True)
    result = api.diff(
        before,
        after,
        db=db,
        estimates=estimates,
        wait_s=wait,
        detailed=destination.format == "html",
        **profile_options(steps, device, module, scope, rule_files, threshold),
    )
    destination.show(result, result.warnings)


@app.command("prune")
def prune(
    db: DatabaseArgument,
    keep: Annotated[
        int | None, Option("--keep", help="The newest runs of each name that keep their events.")
    ] = None,
    older_than: Annotated[
        float | None, Option("--older-than", metavar="DAYS", help="Only runs older than this.")
    ] = None,
    forget: Annotated[
        list[str] | None, Option("--forget", metavar="RUN", help="Delete this run whole.")
    ] = None,
    wait: WaitOption = None,
    output_format: FormatOption = None,
    output: OutputOption = None,
) -> None:
    """Drop old runs' events. Their summaries stay."""
    from ... import api

    destination = Output.checked(output_format, output, False, [db])
    destination.show(
        api.prune(db, keep=keep, older_than_days=older_than, forget=forget or (), wait_s=wait)
    )
