"""steps.json, HLO and exports that are still being written, or that cannot be reached."""

import os
from pathlib import Path

import pytest
from samples import ATTENTION_STEPS, FIXTURES
from tpuperf_gap import api

SLOW = FIXTURES / "attention_slow"
NAMES = ["steps.json", "module_0001.after_optimizations.txt", "m.hlo_proto.pb", "kernels.csv"]


def commands(path):
    return [["model", path], [SLOW, path]] if path.name == "steps.json" else [[path], [path.parent]]


@pytest.mark.parametrize(
    "whole", [ATTENTION_STEPS, SLOW / "module.hlo.txt", SLOW / "module.hlo_proto.pb"]
)
def test_every_beginning_of_a_file(tmp_path, cli, whole):
    path = tmp_path / ("steps.json" if whole == ATTENTION_STEPS else whole.name)
    content = whole.read_bytes()
    for size in range(0, len(content) - 2, len(content) // 12):
        path.write_bytes(content[:size])
        status, _, message = cli(*commands(path)[0])
        assert status == 2 and path.name in message and "still being written" in message


def test_a_file_that_grows_while_it_is_read(tmp_path, monkeypatch):
    (path := tmp_path / "steps.json").write_bytes(ATTENTION_STEPS.read_bytes())
    plain_open = Path.open

    def grow_and_open(self, *arguments, **options):
        os.truncate(path, path.stat().st_size + 1)
        return plain_open(self, *arguments, **options)

    monkeypatch.setattr(Path, "open", grow_and_open)
    with pytest.raises(api.InputError, match=r"steps\.json: it is still being written"):
        api.model(path)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("target", "cause"),
    [("nowhere", "a link to nothing"), ("itself", "leads back to itself"), (None, "is empty")],
)
def test_a_broken_link_or_an_empty_file(tmp_path, cli, name, target, cause):
    path = tmp_path / name
    if target:
        path.symlink_to(name if target == "itself" else target)
    else:
        path.touch()
    for command in commands(path):
        status, _, message = cli(*command)
        assert status == 2 and name in message and cause in message


def test_a_locked_file_in_a_folder(tmp_path, monkeypatch):
    (locked := tmp_path / "kernels.csv").write_text("?")
    monkeypatch.setattr(os, "access", lambda path, _: path != locked)  # root may read anything
    with pytest.raises(api.InputError, match=r"kernels\.csv: permission denied"):
        api.analyze(tmp_path)
