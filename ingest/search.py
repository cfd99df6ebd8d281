"""The results of a kernel search: one eval_result.json in each variant's folder."""

from pathlib import Path

from ..basics.errors import InputError
from ..basics.files import describe_os_error
from .eval_result import Evaluation, read_eval_result
from .recognize import Kind, kind_by_name
from .walking import walk

UNREADABLE = "UNREADABLE"


def read_variants(folder: Path) -> dict[Path, Evaluation]:
    """By file. Empty for a folder with fewer than two results, or with other captures too."""
    paths = walk(folder)[0] if folder.is_dir() else []
    kinds = {path: kind_by_name(path) for path in paths}
    results = [path for path in paths if kinds[path] is Kind.EVAL_RESULT]
    by_folder = {p.parent: p for p in sorted(results, key=lambda p: p.name == "eval_result.json")}
    timelines = (path for path in paths if kinds[path] in (Kind.XPLANE, Kind.TRACE))
    if len(by_folder) < 2 or any(by_folder.keys().isdisjoint(p.parents) for p in timelines):
        return {}
    return {path: _read(path) for path in sorted(by_folder.values())}


def _read(path: Path) -> Evaluation:
    """A search that is still running has files that are half written."""
    try:
        return read_eval_result(path)
    except InputError as error:
        problem = str(error)
    except OSError as error:
        problem = describe_os_error(path, error)
    problem = problem.replace(str(path), path.name)
    return Evaluation({"variant": None, "status": UNREADABLE, "error": problem}, [], [])
