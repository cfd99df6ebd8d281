import copy
from functools import cache
from pathlib import Path

import pytest
from tpuperf_gap import ingest
from tpuperf_gap.api import main_job

read_profile = ingest.read_profile


@cache
def _read(path, versions, **options):
    return read_profile(path, **options)


@pytest.fixture(autouse=True)
def read_each_profile_once(monkeypatch):
    """Reading is most of a question's time, and tests ask several of one profile."""

    def read(path, **options):
        path = Path(path).resolve()
        files = sorted(f for f in (path, *path.glob("*")) if f.is_file() and f.suffix != ".yaml")
        versions = tuple((file, hash(file.read_bytes())) for file in files)
        profile = copy.copy(_read(path, versions, **options))
        profile.warnings = list(profile.warnings)
        return profile

    for module in (ingest, main_job):
        monkeypatch.setattr(module, "read_profile", read)
