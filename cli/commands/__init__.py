"""The commands. Each is a few lines over one call of the API, which it imports when it runs."""

from importlib import import_module

from ..app import app

# In the order of --help.
for _name in [
    "main_job",
    "theory",
    "offline",
    "whole_profile",
    "nightly",
    "gate",
    "sql",
    "profilers",
    "catalogues",
]:
    import_module(f"{__name__}.{_name}")

__all__ = ["app"]
