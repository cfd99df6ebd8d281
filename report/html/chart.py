"""A chart, drawn by matplotlib. It is imported only once one is asked for."""

# pyright: reportUnknownParameterType=false, reportUnusedCallResult=false

import hashlib
import html
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from io import BytesIO
from typing import TYPE_CHECKING, Any, Literal

from ...basics.terminal import printable, shortened

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

BLUE, RED, GREEN, GREY, INK = "#2b6cb0", "#c8452d", "#2f855a", "#9aa3ad", "#1f2933"
_WIDTH_INCHES, _PNG_DPI = 9.6, 160
_CJK_FONTS = ("Noto Sans CJK SC", "Noto Sans CJK JP", "PingFang SC", "Microsoft YaHei", "SimHei")
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # text stays text, in the reader's own fonts
    "text.parse_math": False,  # a name may hold dollar signs
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "grid.color": "#e8ebee",
    "legend.frameon": False,
}


@dataclass
class Canvas:
    axes: "Axes"
    tips: dict[str, str] = field(default_factory=dict[str, str])

    def tip(self, artist: "Artist", content: str) -> None:
        """Shown while the pointer rests on it."""
        artist.set_gid(key := f"tip{len(self.tips)}")
        self.tips[key] = content

    def format_axis(self, which: Literal["x", "y"], shown: Callable[[float], str]) -> None:
        from matplotlib.ticker import NullFormatter

        axis = self.axes.xaxis if which == "x" else self.axes.yaxis
        axis.set_major_formatter(lambda value, _: shown(value) if value else "0")
        axis.set_minor_formatter(NullFormatter())
        self.axes.grid(axis=which)


@dataclass
class Chart:
    title: str
    draw: Callable[[Canvas], None]
    height_inches: float = 3.6
    is_captioned: bool = True
    is_the_image: bool = False
    """Whether a result that is saved as an SVG or a PNG may be this chart."""

    def image(self, kind: Literal["svg", "png"], *, titled: bool, salt: int = 0) -> bytes:
        """Charts in one page each need their own `salt`, which keeps their ids apart."""
        from matplotlib import style
        from matplotlib.figure import Figure

        fonts = {"font.family": ["DejaVu Sans", *cjk_fonts()[:1], "sans-serif"]}
        own = {"svg.hashsalt": hashlib.sha256(b"%d" % salt).hexdigest()}
        content = BytesIO()
        with style.context(["default", _STYLE | fonts | own]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph|constrained_layout")
            figure = Figure(
                (_WIDTH_INCHES, self.height_inches + 0.3 * titled), layout="constrained"
            )
            canvas = Canvas(figure.add_subplot())
            self.draw(canvas)
            if titled:
                canvas.axes.set_title(printable(self.title), loc="left", fontweight="bold")
            unstamped = dict.fromkeys(
                ("Creator", "Date", "Format", "Type") if kind == "svg" else ()
            )
            figure.savefig(content, format=kind, dpi=_PNG_DPI, metadata=unstamped)
        if kind == "png":
            return content.getvalue()

        def with_tip(group: re.Match[str]) -> str:
            tip = canvas.tips.get(group[1])
            return "<g>" + (f"<title>{html.escape(printable(tip))}</title>" if tip else "")

        svg = re.sub(r'<g id="([^"]*)">', with_tip, content.getvalue().decode())
        return svg[svg.index("<svg") :].translate({0xFFFE: "?", 0xFFFF: "?"}).encode()


@cache
def cjk_fonts() -> list[str]:
    from matplotlib.font_manager import fontManager

    installed = set(fontManager.get_font_names())
    return [name for name in _CJK_FONTS if name in installed]


def label(name: str, most: int = 40) -> str:
    """A user's text, as a chart can hold it."""
    return printable(shortened(name, most))
