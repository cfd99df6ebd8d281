"""A program written against commit 4106610 keeps working.

`scripts/public_surface.py` wrote released_surface.json from that commit. Do not edit it.
"""

import json

import pytest
import typer
from public_surface import (
    breaks,
    call_surface,
    class_surface,
    command_surface,
    installed_surface,
    modules_of,
    python_surface,
    sql_surface,
)
from pydantic import Field, create_model
from samples import ROOT
from tpuperf_gap import api
from tpuperf_gap.cli.commands import load_commands
from tpuperf_gap.results import Analysis, LedgerLine
from tpuperf_gap.store import Store

RELEASED = json.loads((ROOT / "tests" / "released_surface.json").read_text())


@pytest.fixture(scope="module")
def current():
    return installed_surface(RELEASED)


@pytest.fixture
def broken_by(current):
    """What breaks once a changed part stands in for today's."""
    already = set(breaks(RELEASED, current))
    return lambda part: [line for line in breaks(RELEASED, current | part) if line not in already]


def test_nothing_released_is_removed_or_renamed(current):
    found = list(breaks(RELEASED, current))
    assert not found, "\n".join(found)


@pytest.mark.parametrize(
    ("inspect", "expected"),
    [
        (lambda source, *, run=None: 0, None),
        (lambda source, run=None, *, added=None: 0, None),
        (lambda source=".", *, run=None: 0, None),
        (lambda source: 0, "call api.inspect lost run="),
        (lambda path, *, run=None: 0, "call api.inspect lost source="),
        (lambda source, /, *, run=None: 0, "call api.inspect lost source="),
        (lambda *, source, run=None: 0, "call api.inspect lost 0:source"),
        (lambda run=None, source=".": 0, "call api.inspect lost 0:source"),
        (lambda source, *, run: 0, "run is now required by call api.inspect"),
        (lambda source, added, *, run=None: 0, "added is now required by call api.inspect"),
    ],
)
def test_a_changed_signature(inspect, expected, broken_by):
    found = broken_by(call_surface("api.inspect", inspect))
    assert expected in found if expected else found == []


def test_a_removed_function(monkeypatch):
    monkeypatch.delattr(api, "prune")
    found = set(breaks(RELEASED, python_surface({"api": modules_of(RELEASED)["api"]})))
    assert {"module api lost prune", "call api.prune is gone"} <= found


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"added": (int, 0)}, None),
        ({"added": (int, ...)}, "added is now required by class results.Analysis"),
        ({"name": (str, Field("", exclude=True))}, "JSON of results.Analysis lost name"),
        ({"theory": (LedgerLine | None, None)}, "JSON of results.Analysis lost theory.flops"),
    ],
)
def test_a_changed_result(fields, expected, broken_by):
    changed = create_model("Analysis", __base__=Analysis, **fields)
    found = broken_by(class_surface("results.Analysis", changed))
    assert expected in found if expected else found == []


def test_a_renamed_flag_and_a_removed_command(broken_by):
    root = typer.main.get_command(load_commands())
    (option,) = (p for p in root.commands["memory"].params if "--space" in p.opts)
    option.opts = ["--space", "--memory-space"]
    assert broken_by(command_surface(root)) == []
    option.opts = ["--memory-space"]
    assert broken_by(command_surface(root)) == ["command memory lost --space="]
    del root.commands["prune"]
    assert "command prune is gone" in breaks(RELEASED, command_surface(root))


def test_a_renamed_column(broken_by):
    with Store() as store:
        store.rows("CREATE OR REPLACE VIEW ledger AS SELECT *, 1 AS added FROM _stored.ledger")
        assert broken_by(sql_surface(store)) == []
        store.rows(
            "CREATE OR REPLACE VIEW ledger AS SELECT * RENAME cause AS why FROM _stored.ledger"
        )
        assert broken_by(sql_surface(store)) == ["view ledger lost cause"]
