"""The commands. Each is a few lines over one call of the API, which it imports when it runs."""

from importlib import import_module

from typer import Typer

from ..app import app

_AREAS = (
    *("main_job", "theory", "offline", "whole_profile"),
    *("nightly", "gate", "sql", "profilers", "catalogues"),
)
"""In the order of --help."""


def load_commands(*, main_job_only: bool = False) -> Typer:
    for area in _AREAS[:1] if main_job_only else _AREAS:
        import_module(f"{__name__}.{area}")
    return app
