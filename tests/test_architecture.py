"""The flow goes one way."""

import ast
import tomllib
from importlib import import_module

import pytest
from samples import ROOT
from tpuperf_gap.report.dispatch import blocks_of, load_report

LEAVES = {"basics", "results", "texts"}
MAY_IMPORT = {
    **{leaf: set() for leaf in (*LEAVES, "protos")},
    "store": {"basics"},
    "offline": {"basics", "protos", "model"},
    "profilers": LEAVES,
    "ingest": {"basics", "texts", "protos", "store", "profilers", "model"},
    "model": LEAVES,
    "compare": LEAVES | {"model", "store"},
    "derive": LEAVES | {"protos", "ingest", "model", "compare", "offline"},
    "report": LEAVES,
    "api": LEAVES | {"ingest", "model", "compare", "store", "offline", "profilers", "derive"},
    "cli": LEAVES | {"api", "report"},
}


def imported_packages(path):
    depth = len(path.relative_to(ROOT).parts)
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level == depth:
            yield from [node.module.split(".")[0]] if node.module else (a.name for a in node.names)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            assert "tpuperf_gap" not in ast.unparse(node), f"{path}: use a relative import"


@pytest.mark.parametrize("package", sorted(MAY_IMPORT))
def test_imports(package):
    found = {name for path in (ROOT / package).rglob("*.py") for name in imported_packages(path)}
    assert found - {package} <= MAY_IMPORT[package]


def test_every_package_is_shipped():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = [path.parent for name in MAY_IMPORT for path in (ROOT / name).rglob("__init__.py")]
    assert {".".join(["tpuperf_gap", *f.relative_to(ROOT).parts]) for f in folders} == set(listed)


def test_each_result_names_the_module_of_its_report():
    for path in (ROOT / "results").glob("[a-z]*.py"):
        for kind in vars(import_module(f"tpuperf_gap.results.{path.stem}")).values():
            if hasattr(kind, "REPORT"):
                module = load_report(kind)
                assert blocks_of.dispatch(kind).__module__ == module.__name__
