"""A result as one HTML file that needs no network, and its main chart as an image."""

from . import analysis, memory, nightly, theory
from .chart import to_image
from .page import parts_of, to_html, to_notebook

__all__ = [
    "analysis",
    "memory",
    "nightly",
    "parts_of",
    "theory",
    "to_html",
    "to_image",
    "to_notebook",
]
