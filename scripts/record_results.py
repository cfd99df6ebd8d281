"""Record the results of every fixture and shared capture, for `changed_results.py` to compare.

It calls only `api`, so it also records an older commit, when run with that commit's Python.
"""

import argparse
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

from pydantic import BaseModel
from tpuperf_gap import api

ROOT = Path(__file__).resolve().parent.parent
SHARED = (ROOT.parent / "shared" / "data").resolve()
JOBS = ("main", "steps", "compute", "comm", "memory", "model")

SIDE_FILES = ("*.md", "*.py", "*.toml", "*.xz", "*steps.json", "truth.json", "nsight_advice.txt")
NOT_CAPTURES = ("tpu-times/*", "h100/ceilings.csv", "h100/programs/*", "*/__pycache__/*", "*/.*")
# Here each file is a capture of its own. Elsewhere a capture is a folder.
SINGLE_FILES = ("vendors/*", "faults/missing-row/*")
# Captures whose steps do not lie beside them. The first match counts.
DISTANT_STEPS = {
    "fixtures/attention_*": ROOT / "examples/attention.steps.json",
    "fixtures/synthetic_[gt]pu": ROOT / "examples/attention.steps.json",
    "faults/cut-last-execution": ROOT / "examples/attention.steps.json",
    "faults/missing-row/*": ROOT / "examples/attention.steps.json",
    "pallas-evolve/chunk_fused*": SHARED / "pallas-evolve/gla_forward_small.steps.json",
    "pallas-evolve/*": SHARED / "pallas-evolve/gla_forward_large.steps.json",
}
# For files that do not say which device they are for.
DEVICES = {"faults/ragged-dot*": "v6e", "faults/moving-ideal*": "v6e", "public/v6e-*": "v6e"}


@dataclass(frozen=True)
class Case:
    name: str
    profile: Path | None
    steps: Path | None
    device: str | None

    def calls(self) -> dict[str, Callable[[], BaseModel]]:
        if self.profile is None:
            return {"model": partial(api.model, self.steps, device=self.device)}
        functions = {"main": api.analyze}
        if self.steps:
            functions["steps"] = partial(api.analyze, steps=self.steps)
        functions |= {"compute": api.compute, "comm": api.comm, "memory": api.memory}
        return {job: partial(f, self.profile, device=self.device) for job, f in functions.items()}


def matches(name: str, patterns: tuple[str, ...] | list[str]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)


def name_of(path: Path) -> str:
    base = SHARED if path.is_relative_to(SHARED) else ROOT
    return path.relative_to(base).as_posix().removesuffix("/profile")


def device_of(name: str, folder: Path) -> str | None:
    if name.startswith("compiled/"):
        return json.loads((folder / "truth.json").read_text())["device"]
    if name.startswith("h100/") and name.endswith("steps.json"):
        return "h100"
    return next((device for pattern, device in DEVICES.items() if fnmatch(name, pattern)), None)


def steps_of(name: str, profile: Path) -> Path | None:
    distant = [steps for pattern, steps in DISTANT_STEPS.items() if fnmatch(name, pattern)]
    candidates = [*distant, profile.parent / "steps.json"]
    return next((steps for steps in candidates if steps.is_file()), None)


def cases() -> Iterator[Case]:
    folders = [ROOT / "fixtures", ROOT / "examples", SHARED]
    files = sorted(path for folder in folders for path in folder.rglob("*") if path.is_file())
    profiles: set[Path] = set()
    for file in files:
        name = name_of(file)
        if file.name.endswith("steps.json"):
            yield Case(name.removesuffix(".json"), None, file, device_of(name, file.parent))
        elif not (
            file.parent in folders or matches(file.name, SIDE_FILES) or matches(name, NOT_CAPTURES)
        ):
            profiles.add(file if matches(name, SINGLE_FILES) else file.parent)
    for profile in sorted(profiles):
        name = name_of(profile)
        yield Case(name, profile, steps_of(name, profile), device_of(name, profile.parent))


def outcome(call: Callable[[], BaseModel]) -> str:
    """The result or the error as JSON, without the paths of this checkout."""
    try:
        result = call().model_dump(mode="json")
    except api.InputError as error:
        result = {"refused": str(error)}
    except Exception as error:
        result = {"crashed": f"{type(error).__name__}: {error}"}
    return json.dumps(result).replace(f"{SHARED}/", "").replace(f"{ROOT}/", "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the results are written")
    parser.add_argument("globs", nargs="*", default=["*"], help="cases, such as 'h100/jax_*'")
    parser.add_argument("--job", action="append", choices=JOBS, help="only this job; may repeat")
    arguments = parser.parse_args()
    chosen = [case for case in cases() if matches(case.name, arguments.globs)]
    if not chosen:
        parser.error(f"no case matches {' '.join(arguments.globs)}")
    recorded = 0
    for case in chosen:
        for job, call in case.calls().items():
            if job in (arguments.job or JOBS):
                target = arguments.folder / case.name / f"{job}.json"
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_text(outcome(call))
                recorded += 1
    print(f"Recorded {recorded} results in {arguments.folder}")


if __name__ == "__main__":
    main()
