"""Theory alone, and the steps that it needs."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, echo

from ...basics.errors import InputError
from ..app import app
from ..options import (
    AllOption,
    FormatOption,
    OutputOption,
    SetOption,
    StepsOption,
    listed_devices,
    named_number_lists,
    named_numbers,
    one_steps_file,
)
from ..output import Output, print_message


@app.command("model")
def model(
    steps: Annotated[Path | None, Argument(help="steps.json")] = None,
    steps_option: StepsOption = None,
    device: Annotated[
        str | None,
        Option("--device", help="A name or a hardware file; A,B sweeps. Default: v7x."),
    ] = None,
    settings: SetOption = None,
    tiling: Annotated[
        bool, Option("--tiling", help="Show the best blocks, as BlockSpecs.")
    ] = False,
    blocks: Annotated[
        list[str] | None, Option("--blocks", metavar="[STEP:]m=512,n=256", help="Compare your own.")
    ] = None,
    level: Annotated[
        str,
        Option("--analysis-level", metavar="step|micro", help="micro adds the micro-op schedule."),
    ] = "step",
    show_timeline: Annotated[
        bool,
        Option(
            "--show-timeline",
            "--show-residency",
            "--show-critical-path",
            help="List each micro-op and slot.",
        ),
    ] = False,
    mermaid: Annotated[
        bool, Option("--mermaid", help="Draw the schedule; -o FILE.mmd, .svg or .png saves that.")
    ] = False,
    max_tiles: Annotated[int, Option("--max-tiles", help="How many tiles to list and draw.")] = 3,
    measured: Annotated[
        Path | None, Option("--eval", help="Compare with this eval_result.json, or profile.")
    ] = None,
    output_format: FormatOption = None,
    output: OutputOption = None,
    complete: AllOption = False,
) -> None:
    """Theory alone: the ideal time, what to fuse, and which blocks."""
    from ... import api
    from ..diagram_files import DIAGRAM_ENDINGS, check_destination, write_diagrams

    if (steps := one_steps_file(steps, steps_option)) is None:
        raise InputError("no steps.json is given; `tpuperf-gap steps` writes one")
    is_picture = output and not output_format and output.suffix.lower() in DIAGRAM_ENDINGS
    picture = output if is_picture else None
    if picture:
        check_destination(picture)
    inputs = (steps, device, measured)
    shown = None if picture else output
    destination = Output.checked(output_format, shown, complete, inputs, tabular=True)
    wants_micro = (show_timeline or mermaid or picture) and level.lower() == "step"
    devices, values = listed_devices(device), named_number_lists("--set", settings)
    if destination.format == "csv" or any(len(its) > 1 for its in (devices, *values.values())):
        if tiling or blocks or measured or wants_micro or level.lower() != "step":
            raise InputError(
                "a sweep, or CSV, has no tiling, micro level or --eval; give one device, one"
                " value for each variable, and another format"
            )
        swept = api.sweep(steps, devices=devices, variables=values)
        destination.show(swept, swept.warnings)
        return
    options: dict[str, Any] = {
        "device": device,
        "variables": named_numbers("--set", settings),
        "tiling": tiling,
        "blocks": blocks or (),
        "analysis_level": "micro" if wants_micro else level,
        "max_tiles": max_tiles,
    }
    evaluated = api.evaluate(steps, measured, **options) if measured else None
    report = evaluated.model if evaluated else api.model(steps, **options)
    if report.micro:
        report.micro.show_timeline = show_timeline
    if mermaid or picture:
        from ...report import mermaid_diagrams

        report.diagrams = mermaid_diagrams(report, complete=complete)
    if picture:
        for path in write_diagrams(report.diagrams, picture):
            print_message("wrote", str(path))
        report.diagrams = []
    destination.show(evaluated or report, (evaluated or report).warnings)


@app.command("steps")
def steps_command(
    source: Annotated[
        str | None,
        Argument(help="FILE.py:FUNCTION, a StableHLO or HLO file, a config.json, or a template."),
    ] = None,
    args: Annotated[
        list[str] | None, Option("--args", metavar="SHAPE...", help="Such as 'bf16[4096,128]'.")
    ] = None,
    template: Annotated[
        str | None, Option("--template", help="Such as matmul, attention, gqa, mlp or moe.")
    ] = None,
    settings: SetOption = None,
    dtype: Annotated[
        str | None, Option("--dtype", help="A template's or a config's dtype. Default: bf16.")
    ] = None,
    mask: Annotated[
        str | None,
        Option("--mask", metavar="causal|window=N|density=X", help="Attention's mask."),
    ] = None,
    mesh: Annotated[
        str | None, Option("--mesh", metavar="fsdp=8,tensor=2", help="The devices, by axis.")
    ] = None,
    phase: Annotated[
        str | None,
        Option("--phase", metavar="train|prefill|decode", help="For a template: train, backward."),
    ] = None,
    remat: Annotated[
        str | None,
        Option("--remat", metavar="full|none", help="Recompute layers in training. Default: full."),
    ] = None,
    weights: Annotated[
        str | None,
        Option("--weights", metavar="DTYPE", help="A config's quantised, or master, weights."),
    ] = None,
    kv_cache: Annotated[
        str | None, Option("--kv-cache", metavar="DTYPE", help="Quantise its KV cache.")
    ] = None,
    schema: Annotated[
        bool, Option("--schema", help="Print the JSON Schema of steps.json.")
    ] = False,
    time_limit_s: Annotated[float, Option("--time-limit", help="For tracing, in seconds.")] = 600,
    output: OutputOption = None,
) -> None:
    """Write steps.json from a function, HLO, config.json or template."""
    from ... import api

    if [bool(source), bool(template), schema].count(True) != 1:
        raise InputError(
            "give one of FILE.py:FUNCTION, a StableHLO, HLO or config file, --template, --schema"
        )
    Output.checked("json", output, False, [source, (source or "").rpartition(":")[0]])
    if schema:
        content = api.steps_schema()
    else:
        variables = named_numbers("--set", settings)
        derived = api.derive_steps(
            source or template,
            args or (),
            variables=variables,
            dtype=dtype,
            mask=mask,
            mesh=mesh,
            phase=phase,
            remat=remat,
            weights=weights,
            kv_cache=kv_cache,
            time_limit_s=time_limit_s,
        )
        for warning in derived.warnings:
            print_message("warning", warning)
        for note in derived.notes:
            print_message("note", note)
        content = derived.text()
    if output:
        output.write_text(content, encoding="utf-8")
    else:
        echo(content.encode(), nl=False)
