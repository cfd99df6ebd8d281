"""One capture: collect, export, analyse."""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from itertools import count
from pathlib import Path

from ..basics.errors import InputError
from ..compare import load_rules
from ..model import load_hardware
from ..profilers import collect, plan_capture, profiler_for, remedy, run_exports
from ..profilers.summary import add_analysis
from ..results.capture import CaptureResult
from ..results.exports import ExportAnalysis
from ..texts import text
from .inputs import to_steps
from .keeping import refuse_unless_writable
from .main_job import Job

_SIZE = "{input_size}"


def command_of(
    executable: str, args: Sequence[str], size: str | int | None, *, must_exist: bool
) -> list[str]:
    """By its whole path, so that the profiler cannot take the program for an option."""
    found = shutil.which(executable) or shutil.which(str(Path(executable).absolute()))
    if found is None and must_exist:
        cause = "it is not executable" if os.path.lexists(executable) else "no such program"
        raise InputError(
            f"{executable}: {cause}. For a script, name its interpreter: python -- script.py"
        )
    if size is not None and not any(_SIZE in argument for argument in args):
        args = [*args, _SIZE]
    sized = [argument if size is None else argument.replace(_SIZE, str(size)) for argument in args]
    return [str(Path(found).absolute()) if found else executable, *sized]


class Capturing:
    def __init__(
        self,
        platform: str,
        tool: str | None,
        command: list[str],
        kernel: str | None,
        metrics: list[str],
        parent: Path,
        clock_control: str | None = None,
    ) -> None:
        profiler, now = profiler_for(platform, tool), datetime.now(UTC)
        if "%" in str(parent.absolute()):
            raise InputError(
                f"{parent.absolute()}: profilers expand % in a path; choose another --output-dir"
            )
        stem = f"{profiler.name}-{now:%Y%m%d-%H%M%S}"
        folders = (parent.absolute() / (f"{stem}-{n}" if n > 1 else stem) for n in count(1))
        folder = next(f for f in folders if not f.exists())
        self._plan_skipping = partial(
            plan_capture, profiler, command, folder, kernel, metrics, clock_control=clock_control
        )
        self.plan = self._plan_skipping(profiler.launch_skip)
        self.result = CaptureResult(
            kernel=kernel,
            platform=profiler.platform,
            tool=profiler.name,
            timestamp=now.isoformat(timespec="seconds"),
            commands=self.plan.commands,
        )
        if metrics and not profiler.metrics:
            self.result.warnings.append(text("profiler.no-metrics", tool=profiler.name))

    def run(self, job: Job, db: str | Path | None) -> CaptureResult:
        # Bad input is refused before the program runs, not after it.
        job.steps = None if job.steps is None else to_steps(job.steps)
        job.device = None if job.device is None else load_hardware(job.device)
        load_rules(job.rule_files, job.thresholds)
        if db is not None:
            refuse_unless_writable(Path(db))
        profiler = self.plan.profiler
        if not any("{kernel}" in group for groups in profiler.collect for group in groups):
            job.scope = self.result.kernel
        try:
            exported = self._collect()
        finally:
            with suppress(OSError):
                self.plan.folder.rmdir()  # only if nothing was written
        with suppress(InputError):
            run_exports(profiler, self.plan.extras)
        job.profile = exported[0] if len(exported) == 1 else self.plan.folder
        analysis = job.analyze(db)
        assert isinstance(analysis, ExportAnalysis)
        self.result.raw_output_files = sorted(map(str, self.plan.folder.iterdir()))
        add_analysis(self.result, analysis)
        return self.result

    def _collect(self) -> list[Path]:
        """A program with few launches has none left once the warm-up is skipped."""
        profiler = self.plan.profiler
        output = collect(self.plan)
        if profiler.launch_skip and "No kernels were profiled" in output:
            self.result.warnings.append(text("profiler.no-launches", count=profiler.launch_skip))
            self.plan = self._plan_skipping(0)
            self.result.commands = self.plan.commands
            output = collect(self.plan)
        try:
            return run_exports(profiler, self.plan.exporting)
        except InputError as error:
            advice = remedy(profiler.name, output)
            raise InputError(f"{profiler.name}: {advice}") if advice else error from None
