"""Measuring on the user's device: with a vendor's profiler, or with our own kernels."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from ...texts import text
from ..app import app
from ..options import (
    AllOption,
    DeviceOption,
    OutputOption,
    RulesOption,
    ThresholdOption,
    thresholds_of,
)
from ..output import Output, print_message


@app.command("capture")
def capture(
    platform: Annotated[str, Argument(help="nvidia or intel.")],
    executable: Annotated[str, Argument(help="The program to run.")],
    args: Annotated[list[str] | None, Argument(help="Its arguments, after --.")] = None,
    tool: Annotated[
        str | None,
        Option(
            "--tool", help="nsight-compute or nsight-systems; vtune or advisor. Default: the first."
        ),
    ] = None,
    kernel_name: Annotated[str | None, Option("--kernel-name", help="Only this kernel.")] = None,
    input_size: Annotated[
        str | None,
        Option("--input-size", help="Replaces {input_size} in the arguments, or is the last."),
    ] = None,
    metrics: Annotated[
        list[str] | None,
        Option(
            "--metrics",
            metavar="GROUP",
            help="all, memory, compute, occupancy, or ncu's own names.",
        ),
    ] = None,
    output_dir: Annotated[
        Path, Option("--output-dir", help="Each capture gets a new folder here.")
    ] = Path("tpuperf-captures"),
    clock_control: Annotated[
        str | None,
        Option("--clock-control", help="Have ncu lock the clocks: base or boost. Default: none."),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the commands, and run none.")] = False,
    steps: Annotated[
        Path | None, Option("--steps", help="steps.json: the math of the program.")
    ] = None,
    device: DeviceOption = None,
    db: Annotated[Path | None, Option("--db", help="Keep the run in this DuckDB file.")] = None,
    rule_files: RulesOption = None,
    threshold: ThresholdOption = None,
    output_format: Annotated[
        str | None,
        Option(
            "--format", "-f", help="json, text or markdown. Default: json; for a dry run, text."
        ),
    ] = None,
    output: OutputOption = None,
    complete: AllOption = False,
) -> None:
    """Profile a program with NVIDIA's or Intel's tool."""
    from ... import api

    default = None if dry_run or (output and output.suffix) else "json"
    inputs = (executable, steps, device, db, *(rule_files or ()))
    destination = Output.checked(output_format or default, output, complete, inputs)
    result = api.capture(
        platform,
        executable,
        args or (),
        tool=tool,
        kernel_name=kernel_name,
        input_size=input_size,
        metrics=metrics or (),
        output_dir=output_dir,
        dry_run=dry_run,
        clock_control=clock_control,
        steps=steps,
        device=device,
        db=db,
        rule_files=rule_files or (),
        thresholds=thresholds_of(threshold),
    )
    if dry_run and destination.format == "text" and output is None:
        print(*map(shlex.join, result.commands), sep="\n")  # unwrapped, so that they can be pasted
    else:
        destination.show(result, result.warnings)


@app.command("calibrate")
def calibrate(
    device: Annotated[
        str | None,
        Option("--device", help="The built-in device with the peaks. Default: the one JAX names."),
    ] = None,
    largest: Annotated[
        int | None,
        Option("--largest", help="The largest matrix's side. Default: 8192, or 1024 on a CPU."),
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Write the hardware file here, not to stdout.")
    ] = None,
) -> None:
    """Measure this device's rates into a hardware file."""
    from ... import api

    Output.checked("json", output, False, [])
    calibration = api.calibrate(output, device=device, largest=largest)
    for warning in calibration.warnings:
        print_message("warning", warning)
    errors = ", ".join(f"{kind} {error:.0%}" for kind, error in calibration.median_errors.items())
    print_message("note", text("calibrate.errors", errors=errors))
    if not output:
        echo(calibration.toml, nl=False)
