"""Running another vendor's profiler."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from .inputs import StepsLike

if TYPE_CHECKING:
    from ..results.capture import CaptureResult


def capture(
    platform: str,
    executable: str | Path,
    args: Sequence[str] = (),
    *,
    tool: str | None = None,
    kernel_name: str | None = None,
    input_size: str | int | None = None,
    metrics: str | Sequence[str] = (),
    output_dir: str | Path = "tpuperf-captures",
    dry_run: bool = False,
    steps: StepsLike | None = None,
    device: str | Path | None = None,
    db: str | Path | None = None,
    rule_files: Iterable[str | Path] = (),
    thresholds: Mapping[str, float] | None = None,
    clock_control: str | None = None,
) -> "CaptureResult":
    """Runs a program under the vendor's profiler, exports the report and analyses it.

    `input_size` replaces `{input_size}` in `args`, or else is the last argument. Each capture
    gets a new folder in `output_dir`. The GPU's clocks are left alone unless `clock_control` says.
    """
    from .capturing import Capturing, command_of
    from .main_job import Job

    command = command_of(str(executable), args, input_size, must_exist=not dry_run)
    listed = [metrics] if isinstance(metrics, str) else metrics
    names = [name.strip() for entry in listed for name in entry.split(",") if name.strip()]
    capturing = Capturing(
        platform, tool, command, kernel_name, names, Path(output_dir), clock_control
    )
    if dry_run:
        return capturing.result
    job = Job(
        capturing.plan.folder, steps, device, None, None, [*rule_files], dict(thresholds or {})
    )
    return capturing.run(job, db)
