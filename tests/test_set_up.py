"""pins.txt, the package's data files, and ./run with a stand-in for uv."""

import os
import shutil
import subprocess
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from samples import ROOT

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PIN_LINES = [line for line in (ROOT / "pins.txt").read_text().splitlines() if line[0] != "#"]
# It logs its calls, installs a product that prints its arguments, and refuses libtpu.
UV = r"""#!/bin/sh
[ "$1" = --version ] && exit
echo "$*" >>"$UV_LOG"
case "$*" in
venv*)
    for venv; do :; done
    rm -rf "$venv" && mkdir -p "$venv/bin" && sleep 0.2
    printf '#!/bin/sh\nprintf "%%s|" "$@"\n' | tee "$venv/bin/python" >"$venv/bin/tpuperf-gap"
    chmod +x "$venv"/bin/* ;;
*"[jax]"*) exit 1 ;;
esac
"""


def test_pins_are_exact_and_name_no_index_or_url():
    for pin in map(Requirement, PIN_LINES):  # an option such as --index-url does not parse
        assert pin.url is None and [version.operator for version in pin.specifier] == ["=="]
    assert "://" not in (ROOT / "pins.txt").read_text()


def test_every_dependency_is_pinned_within_its_range():
    """Run scripts/update_pins.sh after a change to the dependencies."""
    pinned = {}
    for pin in map(Requirement, PIN_LINES):
        pinned.setdefault(pin.name, []).extend(version.version for version in pin.specifier)
    lists = [
        PYPROJECT["project"]["dependencies"],
        PYPROJECT["build-system"]["requires"],
        *PYPROJECT["project"]["optional-dependencies"].values(),
        *PYPROJECT["dependency-groups"].values(),
    ]
    for wanted in (Requirement(entry) for entries in lists for entry in entries):
        if wanted.name != "tpuperf-gap":
            versions = pinned[canonicalize_name(wanted.name)]
            assert all(version in wanted.specifier for version in versions), wanted


def test_every_data_file_is_shipped():
    settings = PYPROJECT["tool"]["setuptools"]
    folders = [ROOT.joinpath(*package.split(".")[1:]) for package in settings["packages"]]
    patterns = settings["package-data"]["*"]
    shipped = {file for folder in folders for each in patterns for file in folder.glob(each)}
    present = {file for folder in folders for file in folder.rglob("*.*")}
    code = (".py", ".pyc", ".c", ".so")
    assert {file for file in present - shipped if file.suffix not in code} == set()


class Clone:
    def __init__(self, folder):
        self.root, self.log, uv = folder / "a clone", folder / "log", folder / "bin" / "uv"
        (self.root / "ingest" / "timeline").mkdir(parents=True)
        for name in ("run", "pyproject.toml", "pins.txt", "ingest/timeline/_decoder.pyx"):
            shutil.copy(ROOT / name, self.root / name)
        uv.parent.mkdir()
        uv.write_text(UV)
        uv.chmod(0o755)
        path = f"{uv.parent}{os.pathsep}{os.environ['PATH']}"
        self.environment = os.environ | {"PATH": path, "UV_LOG": str(self.log)}

    def start(self, *arguments):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([self.root / "run", *arguments], env=self.environment, **pipes)

    def run(self, *arguments):
        process = self.start(*arguments)
        return *process.communicate(), process.returncode

    def calls(self):
        """`venv` or what was installed, for each call of uv since the last look."""
        lines = self.log.read_text().splitlines()
        self.log.write_text("")
        return [line.partition("--editable ")[2] or line.split()[0] for line in lines]


@pytest.fixture
def clone(tmp_path):
    return Clone(tmp_path)


def test_the_product_installs_only_itself_and_only_once(clone):
    assert clone.run("tpuperf-gap", "a b", "*")[0] == "a b|*|"
    assert clone.calls() == ["venv", "."]
    assert clone.run("tpuperf-gap", "again") == ("again|", "", 0)
    assert clone.calls() == []
    (clone.root / "pins.txt").write_text("duckdb==9\n")
    clone.run("--extra", "steps", "tpuperf-gap")
    clone.run("tpuperf-gap")
    assert clone.calls() == [".[steps]", "."]


def test_only_the_jax_extra_needs_libtpu(clone):
    _, message, status = clone.run("python")
    assert status == 0 and "will skip" in message
    _, message, status = clone.run("--extra", "jax", "tpuperf-gap")
    assert status == 2 and "needs libtpu" in message and "--extra steps" in message


def test_a_moved_clone_gets_a_new_environment(clone):
    clone.run("tpuperf-gap")
    clone.root = clone.root.rename(clone.root.with_name("moved"))
    clone.run("tpuperf-gap")
    assert clone.calls() == ["venv", ".", "venv", "."]


def test_two_runs_at_once_set_up_once(clone):
    processes = [clone.start("tpuperf-gap", name) for name in "ab"]
    assert [process.communicate()[0] for process in processes] == ["a|", "b|"]
    assert clone.calls() == ["venv", "."]
