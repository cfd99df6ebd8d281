"""Reads one capture of another vendor's profiler."""

from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from ...basics.errors import InputError, NoRoomError
from ...basics.files import describe_os_error
from ...basics.metrics import short_kernel_name
from ...basics.units import format_time
from ...texts import text
from ..profile import Profile
from ..recognize import export_in
from .export import Export
from .grouping import Files, captures_of
from .rows import ExportRows


def read_export(profile: Profile, files: Files, root: Path) -> None:
    """A rank whose file is damaged is skipped, where others can be read."""
    rows, hosts = ExportRows(profile), files.by_host()
    problems: dict[Path, str] = {}
    program = ""
    for host, own in hosts.items():
        try:
            export = _checked(own, root)
        except NoRoomError:
            raise
        except InputError as error:
            problems[own.lead.path] = str(error)
            if len(problems) == len(hosts):
                raise
            profile.warnings.append(text("timeline.skipped", problem=str(error)))
            continue
        rows.add(export, host)
        program = export.program
        profile.warnings += [w for w in dict.fromkeys(export.warnings) if w not in profile.warnings]
        profile.partial |= export.partial
    rows.finish()
    profile.partial |= bool(problems)
    tool = {"platform": files.tool.platform, "tool": files.tool.name, "program_id": program}
    profile.add("exports", [tool])
    host_of = {own.lead.path: host for host, own in hosts.items()}
    sources = [
        {
            "source_id": source_id,
            "path": file.path.relative_to(root).as_posix(),
            "kind": file.format.kind,
            "size_bytes": file.path.stat().st_size,
            "host": host_of.get(file.path) or None,
            "problem": problems.get(file.path),
        }
        for source_id, file in enumerate(files.members)
    ]
    profile.add("sources", sources)


def _checked(files: Files, root: Path) -> Export:
    try:
        export = _read_report(files) if files.lead.format.is_report else _read(files)
    except OSError as error:
        raise InputError(describe_os_error(Path(error.filename or root), error)) from None
    if not export.tasks:
        raise InputError(
            f"{files.lead.path}: no device work in it: it records no kernel and no copy"
        )
    if all(task.kind == "host" for task in export.tasks.values()):
        export.warnings.insert(0, _host_calls(export))
    kernels = (task for task in export.tasks.values() if task.kind == "kernel")
    untimed = [launch.duration_ns is None for task in kernels for launch in task.launches]
    if any(untimed) and not all(untimed):
        export.warnings.append(text("export.untimed", count=sum(untimed)))
        export.partial = True
    return export


def _read(files: Files) -> Export:
    return import_module(files.tool.reader).read(files)


def _read_report(files: Files) -> Export:
    from ...profilers import export_report

    with TemporaryDirectory(prefix="tpuperf-gap-") as folder:
        exported = export_report(files.tool.name, files.lead.path, Path(folder))
        captures = captures_of([found for path in exported if (found := export_in(path))])
        if not captures:
            raise InputError(f"{files.lead.path}: no device work in it: its export is empty")
        return _read(captures[0])


def _host_calls(export: Export) -> str:
    calls = export.tasks.values()
    top = max(calls, key=lambda task: task.total_ns or 0)
    return text(
        "export.host-only",
        count=len(calls),
        time=format_time(sum(task.total_ns or 0 for task in calls)),
        name=short_kernel_name(top.name),
        top_time=format_time(top.total_ns),
    )
