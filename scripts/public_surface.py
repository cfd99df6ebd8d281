"""Print what the installed tpuperf-gap offers to other programs, as tests/released_surface.json.

    scripts/python_at.sh 4106610 scripts/public_surface.py >tests/released_surface.json

A surface maps each owner, such as a function or a view, to its members. An owner may gain members
and may not lose any. For an owner that begins with `required by`, it is the other way round.
"""

import ast
import dataclasses
import inspect
import json
import pkgutil
from collections.abc import Iterable, Iterator
from enum import Enum
from importlib import import_module
from inspect import Parameter
from types import ModuleType
from typing import Any, Literal, Unpack, get_args, get_origin

import typer
from pydantic import BaseModel
from tpuperf_gap import api, offline, results
from tpuperf_gap.cli.commands import load_commands
from tpuperf_gap.compare.rules import METRICS
from tpuperf_gap.model import load_hardware
from tpuperf_gap.store import Store

Surface = dict[str, list[str]]

REQUIRED = "required by "
PACKAGES = (
    *("api", "results", "store", "report", "texts"),
    *("ingest", "model", "compare", "derive", "offline", "profilers", "cli"),
)
PUBLIC_PROTOCOLS = ("__call__", "__enter__", "__exit__", "__iter__", "__len__")


def public_names(module: ModuleType) -> list[str]:
    """Its `__all__`, or else what it defines itself."""
    if hasattr(module, "__all__"):
        return list(module.__all__)
    names: list[str] = []
    for node in ast.parse(inspect.getsource(module)).body:
        match node:
            case (
                ast.FunctionDef(name)
                | ast.ClassDef(name)
                | ast.Assign([ast.Name(name)])
                | ast.AnnAssign(ast.Name(name))
            ) if not name.startswith("_"):
                names.append(name)
    return names


def public_modules() -> dict[str, list[str]]:
    of_results = [f"results.{found.name}" for found in pkgutil.iter_modules(results.__path__)]
    modules = (*PACKAGES, *of_results)
    return {name: public_names(import_module(f"tpuperf_gap.{name}")) for name in modules}


def call_surface(name: str, function: Any) -> Surface:
    """`2:db` may be passed third, and `db=` by name."""
    accepted: list[str] = []
    required: list[str] = []
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        kind, annotation = parameter.kind, parameter.annotation
        if get_origin(annotation) is Unpack:
            (keywords,) = get_args(annotation)
            accepted += [f"{keyword}=" for keyword in keywords.__annotations__]
            required += sorted(keywords.__required_keys__)
        elif kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
            accepted.append(f"{position}:*" if kind is Parameter.VAR_POSITIONAL else "**")
        elif parameter.name != "self":
            if kind is not Parameter.KEYWORD_ONLY:
                accepted.append(f"{position}:{parameter.name}")
            if kind is not Parameter.POSITIONAL_ONLY:
                accepted.append(f"{parameter.name}=")
            if parameter.default is Parameter.empty:
                required.append(parameter.name)
    return {f"call {name}": accepted, f"{REQUIRED}call {name}": required}


def json_keys(annotation: Any, path: str = "", within: tuple[type, ...] = ()) -> Iterator[str]:
    """Each key by its whole path, and each word of a key that holds one of a few."""
    if get_origin(annotation) is Literal:
        yield from (f"{path}={word}" for word in get_args(annotation))
    elif get_origin(annotation):
        for argument in get_args(annotation):
            yield from json_keys(argument, path, within)
    elif is_model(annotation) and annotation not in within:
        fields = {name: f for name, f in annotation.model_fields.items() if not f.exclude}
        held = {f.serialization_alias or name: f.annotation for name, f in fields.items()}
        held |= {name: f.return_type for name, f in annotation.model_computed_fields.items()}
        for key, inner in held.items():
            inner_path = f"{path}.{key}" if path else key
            yield inner_path
            yield from json_keys(inner, inner_path, (*within, annotation))


def is_model(kind: Any) -> bool:
    return inspect.isclass(kind) and issubclass(kind, BaseModel)


def member_names(kind: type) -> list[str]:
    """Those that our own classes declare, or assign to `self`."""
    names: list[str] = []
    for owner in kind.__mro__:
        if owner.__module__.startswith("tpuperf_gap"):
            names += [*vars(owner), *inspect.get_annotations(owner)]
            if "__init__" in vars(owner) and not dataclasses.is_dataclass(owner):
                for node in ast.walk(ast.parse(inspect.getsource(owner))):
                    match node:
                        case ast.Attribute(ast.Name("self"), name, ast.Store()):
                            names.append(name)
    public = {name for name in names if not name.startswith("_") or name in PUBLIC_PROTOCOLS}
    return sorted(public - set(dir(BaseModel)) if is_model(kind) else public)


def class_surface(name: str, kind: type) -> Surface:
    members: list[str] = []
    surface: Surface = {f"class {name}": members}
    for member in member_names(kind):
        value = inspect.getattr_static(kind, member, None)
        if inspect.isfunction(value) or isinstance(value, classmethod | staticmethod):
            members.append(f"{member}()")
            surface |= call_surface(f"{name}.{member}", getattr(kind, member))
        else:
            members.append(member)
    if issubclass(kind, BaseModel):
        surface[f"JSON of {name}"] = list(json_keys(kind))
        fields = kind.model_fields.items()
        surface[f"{REQUIRED}class {name}"] = [key for key, field in fields if field.is_required()]
    elif issubclass(kind, Enum):
        members += [f"={choice.value}" for choice in kind]
    elif not issubclass(kind, Exception):
        surface |= call_surface(name, kind)
    return surface


def python_surface(modules: dict[str, list[str]], *, each_object_once: bool = False) -> Surface:
    """Of those names that can be imported, wherever they are defined."""
    surface: Surface = {}
    seen: set[int] = set()
    for module_name, names in modules.items():
        try:
            module = import_module(f"tpuperf_gap.{module_name}")
        except ModuleNotFoundError:
            continue
        present = surface[f"module {module_name}"] = [n for n in names if hasattr(module, n)]
        for name in present:
            value = getattr(module, name)
            if each_object_once and id(value) in seen:
                continue
            seen.add(id(value))
            if inspect.isclass(value):
                surface |= class_surface(f"{module_name}.{name}", value)
            elif inspect.isfunction(inspect.unwrap(value)):
                surface |= call_surface(f"{module_name}.{name}", value)
    return surface


def command_surface(root: Any) -> Surface:
    """`--db=` takes a value, and `--set=...` may be repeated."""
    surface: Surface = {}
    for name, command in {"tpuperf-gap": root, **root.commands}.items():
        accepted = surface[f"command {name}"] = []
        required = surface[f"{REQUIRED}command {name}"] = []
        positions = [p for p in command.params if p.param_type_name == "argument"]
        for parameter in command.params:
            if parameter in positions:
                spellings = [f"{positions.index(parameter)}:{parameter.name}"]
            else:
                flags = parameter.opts + parameter.secondary_opts
                spellings = [flag if parameter.is_flag else f"{flag}=" for flag in flags]
            accepted += spellings
            if parameter.multiple or parameter.nargs == -1:
                accepted += [f"{spelling}..." for spelling in spellings]
            if parameter.required:
                required.append(parameter.name)
    return surface


def sql_surface(store: Store) -> Surface:
    views = """
        SELECT 'view ' || view_name, list(column_name ORDER BY column_index)
        FROM duckdb_views() v JOIN duckdb_columns() c ON c.table_oid = v.view_oid
        WHERE NOT v.internal AND v.schema_name = 'main' GROUP BY ALL ORDER BY ALL
    """
    macros = """
        SELECT 'macro ' || function_name, parameters FROM duckdb_functions()
        WHERE NOT internal AND schema_name = 'main' ORDER BY ALL
    """
    return dict([*store.query(views).lists(), *store.query(macros).lists()])


def catalogue_surface() -> Surface:
    rules = api.rules()
    devices = [load_hardware(device.name) for device in api.devices()]
    return {
        "causes": sorted({rule.cause for rule in rules if rule.cause}),
        **{f"rule {rule.id}": list(rule.thresholds) for rule in rules},
        **{f"metrics of scope {scope}": list(names) for scope, names in METRICS.items()},
        "devices": [name for device in devices for name in (device.name, *device.aliases)],
        "devices of compile": list(offline.device_names()),
    }


def installed_surface(released: Surface | None = None) -> Surface:
    """With `released`, Python is described under the names that were public then."""
    if released is None:
        python = python_surface(public_modules(), each_object_once=True)
    else:
        python = python_surface(modules_of(released))
    with Store() as store:
        sql = sql_surface(store)
    commands = command_surface(typer.main.get_command(load_commands()))
    return python | commands | sql | catalogue_surface()


def modules_of(surface: Surface) -> dict[str, list[str]]:
    modules = (owner for owner in surface if owner.startswith("module "))
    return {owner.removeprefix("module "): surface[owner] for owner in modules}


def breaks(released: Surface, current: Surface) -> Iterable[str]:
    for owner, members in released.items():
        if owner.startswith(REQUIRED):
            added = [member for member in current.get(owner, []) if member not in members]
            yield from (f"{member} is now {owner}" for member in added)
        elif owner not in current:
            yield f"{owner} is gone"
        else:
            yield from (f"{owner} lost {m}" for m in members if m not in current[owner])


if __name__ == "__main__":
    lines = (
        f"{json.dumps(key)}: {json.dumps(value)}" for key, value in installed_surface().items()
    )
    print("{", ",\n".join(lines), "}", sep="\n")
