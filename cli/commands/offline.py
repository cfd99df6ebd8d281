"""Compiling with no TPU."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..app import app
from ..output import print_message


@app.command("compile")
def compile_command(
    function: Annotated[str, Argument(help="FILE.py:FUNCTION")],
    output: Annotated[Path, Option("--output", "-o", help="The profile folder to write.")],
    args: Annotated[
        list[str] | None, Option("--args", metavar="SHAPE...", help="Such as 'bf16[4096,128]'.")
    ] = None,
    device: Annotated[str, Option("--device", help="The TPU to compile for.")] = "v7x",
    mesh: Annotated[str | None, Option("--mesh", help="Axis sizes, such as x=4,y=2.")] = None,
    results: Annotated[
        list[str] | None,
        Option("--results", metavar="SHAPE...", help="Pin the results' sharding or layout."),
    ] = None,
    donate: Annotated[
        list[int] | None,
        Option("--donate", metavar="POSITION", help="An argument, from 0, that results may reuse."),
    ] = None,
    llo: Annotated[bool, Option("--llo/--no-llo", help="Keep each kernel's bundles.")] = True,
    time_limit_s: Annotated[float, Option("--time-limit", help="In seconds.")] = 600,
    strip_paths: Annotated[
        bool, Option("--strip-paths", help="Name files without folders.")
    ] = False,
) -> None:
    """Compile a JAX function into a profile folder, with no TPU."""
    from ... import api

    compiled = api.compile_for_tpu(
        function,
        args or (),
        output=output,
        device=device,
        mesh=mesh,
        results=results,
        donate=donate or (),
        llo=llo,
        time_limit_s=time_limit_s,
        strip_paths=strip_paths,
    )
    for warning in compiled.warnings:
        print_message("warning", warning)
    print_message("compiled", f"{compiled.module} for {compiled.device} into {output}")
