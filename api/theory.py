"""Theory alone, and the steps that it needs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..basics.errors import InputError, suggestion
from ..model import DEFAULT_DEVICE, Hardware, load_hardware
from ..model.step_format import SCHEMA_FILE
from ..results import TheoryReport
from .inputs import StepsLike, to_steps

if TYPE_CHECKING:
    from ..derive import DerivedSteps
    from ..results.evaluated import EvaluatedModel
    from ..results.workload import Sweep

_LEVELS = ("step", "micro")


def model(
    steps: StepsLike,
    *,
    device: str | Path | Hardware | None = None,
    variables: Mapping[str, float] | None = None,
    tiling: bool = False,
    blocks: Sequence[str] = (),
    analysis_level: str = "step",
    max_tiles: int = 3,
) -> TheoryReport:
    """Theory alone: the roofline, the fusion table, each kernel's best blocks, and advice.

    Args:
        variables: New values for the file's `vars`.
        tiling: Show the blocks in full in a text report, and fail where there can be none.
        blocks: Your own, to compare: `"m=512,n=256"` or `"STEP:512x256x128"`.
        analysis_level: `"micro"` adds the micro-op schedule.
        max_tiles: How many tiles of that are listed.
    """
    from ..model.full_model import full_model

    if (level := analysis_level.lower()) not in _LEVELS:
        raise InputError(f"unknown analysis level {analysis_level!r}; {suggestion(level, _LEVELS)}")
    if max_tiles < 1:
        raise InputError(f"--max-tiles must be at least 1, not {max_tiles}")
    hardware = load_hardware(DEFAULT_DEVICE if device is None else device)
    return full_model(
        to_steps(steps, variables),
        hardware,
        device_assumed=device is None,
        needs_tiling=tiling,
        blocks=[blocks] if isinstance(blocks, str) else blocks,
        micro_tiles=max_tiles if level == "micro" else None,
    )


def sweep(
    steps: StepsLike,
    *,
    devices: Sequence[str | Path | Hardware] = (),
    variables: Mapping[str, float | Sequence[float]] | None = None,
) -> "Sweep":
    """Times, throughput and memory for each device and each combination of the variables' values.

    Args:
        variables: For each of the file's `vars` that is to change, one value or several.
    """
    from ..model.sweep import sweep as sweep_steps

    named = [devices] if isinstance(devices, str) else devices
    values = {
        name: [given] if isinstance(given, int | float) else list(given)
        for name, given in (variables or {}).items()
    }
    return sweep_steps(
        lambda point: to_steps(steps, point),
        [load_hardware(device) for device in named or [DEFAULT_DEVICE]],
        values,
        device_assumed=not named,
    )


def evaluate(
    steps: StepsLike,
    measured: str | Path,
    *,
    device: str | Path | Hardware | None = None,
    variables: Mapping[str, float] | None = None,
    **options: Any,
) -> "EvaluatedModel":
    """`model` and the main job together, for an eval_result.json or any other profile."""
    from ..results.evaluated import EvaluatedModel
    from . import analyze

    checked = to_steps(steps, variables)
    analysis = analyze(measured, checked, device=device)
    theory = model(checked, device=device or analysis.device, **options)
    theory.device_assumed = analysis.device_assumed or not analysis.device
    analysis.warnings = list(dict.fromkeys(analysis.warnings + theory.warnings))
    return EvaluatedModel(**dict(analysis), model=theory)


def derive_steps(
    source: Any,
    args: Sequence[Any] = (),
    *,
    variables: Mapping[str, float] | None = None,
    dtype: str | None = None,
    mask: str | None = None,
    mesh: str | Mapping[str, int] | None = None,
    phase: str | None = None,
    remat: str | None = None,
    weights: str | None = None,
    kv_cache: str | None = None,
    time_limit_s: float = 600,
) -> "DerivedSteps":
    """Writes steps.json for you.

    Args:
        source: A template's name; `"reference.py:fn"`, a JAX function or a lowered one; a file
            of StableHLO or HLO; or a Hugging Face config.json, its folder or its content.
        args: The function's arguments, as `compile_for_tpu` takes them.
        variables: The sizes of a template or a config, or those named in `args`: `"bf16[SEQ,128]"`.
        dtype: For a template or a config.
        mask: For attention: `"causal"`, `"window=1024"` or `"density=0.25"`.
        mesh: The devices, as `"fsdp=8,tensor=2"`.
        phase: For a config: `"train"`, `"prefill"` or `"decode"`. For a template:
            `"forward"`, `"backward"`, or `"train"` for both.
        remat: In training, `"full"` recomputes each layer, and `"none"` keeps its activations.
        weights, kv_cache: Their dtypes. In training, `weights` is that of a master copy.
    """
    from ..derive import derive
    from ..derive.config import ConfigOptions, read_config, steps_of_config
    from ..derive.sources import is_template

    options = ConfigOptions(phase, remat, weights, kv_cache)
    shared_options = ConfigOptions(phase if is_template(source) else None)
    if config := read_config(source, is_expected=options != shared_options):
        if args or mask:
            raise InputError("--args and --mask are not for a config.json, which states the model")
        return steps_of_config(*config, options, mesh, variables or {}, dtype)
    return derive(
        source, args, variables or {}, dtype, time_limit_s, mask=mask, mesh=mesh, phase=phase
    )


def steps_schema() -> str:
    """The JSON Schema of steps.json."""
    return SCHEMA_FILE.read_text(encoding="utf-8")
