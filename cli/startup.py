"""Settings for the command's own process. Starting up is most of a small job."""

import gc
import os
import sys

_ALLOCATIONS_PER_COLLECTION = 1_000_000
"""At the default of 700, collecting takes a tenth of a short run and frees next to nothing."""
_M_ARENA_MAX = -8
_SWITCH_INTERVAL_S = 0.0002
"""A reading thread waits this long for the GIL after each statement, while modules load."""


class _WithoutArrowsExtras:
    """Arrow imports these wherever they are installed, and we hand it none of their objects."""

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        arrow = sys.modules.get("pyarrow")
        arrow_is_loading = arrow is not None and not hasattr(arrow, "Table")
        if name == "pandas" or (arrow_is_loading and name in ("numpy", "cloudpickle")):
            raise ModuleNotFoundError(f"{name} is not used", name=name)


def prepare_process(arguments: list[str]) -> None:
    # Dask must see pandas, or it warns that the workers' packages differ.
    if not any(argument.startswith("--scheduler") for argument in arguments):
        sys.meta_path.insert(0, _WithoutArrowsExtras())
    # Arrow's own allocator reserves a gigabyte at once, which a cap on memory counts as used.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    _share_one_heap_under_a_cap()
    # Looking for them reads the metadata of every installed package.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)


def _share_one_heap_under_a_cap() -> None:
    """glibc reserves 64 MB or more for each thread's heap, which `ulimit -v` counts as used."""
    if sys.platform == "linux":
        import resource

        if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
            import ctypes

            if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
                mallopt(_M_ARENA_MAX, 1)


def load_the_report() -> None:
    """Its text form, which most runs want."""
    from ..report import analysis, render, terminal  # noqa: F401 # pyright: ignore[reportUnusedImport]
