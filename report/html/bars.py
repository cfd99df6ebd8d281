"""Times as horizontal bars: a waterfall, a ranking, and changes on either side of zero."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...basics.terminal import shortened
from ...basics.units import NS_PER_S
from .chart import Chart, axis, field, layer, literal
from .markup import Markup, tag

_LONGEST_LABEL = 48


@dataclass
class Bar:
    name: str
    start_ns: float
    length_ns: float
    color: str
    note: str
    selection: str | None = None
    """What a click on it shows in the page's explorer."""

    @property
    def ends_ns(self) -> list[float]:
        return sorted((self.start_ns, self.start_ns + self.length_ns))


def bars_markup(title: str, bars: Sequence[Bar], *after: Markup | None) -> Markup:
    """Of plain elements, so that names wrap on a phone, and a bar is a button."""
    ends_ns = [0, *(end for bar in bars for end in bar.ends_ns)]
    least_ns, span_ns = min(ends_ns), max(ends_ns) - min(ends_ns) or 1

    def row(bar: Bar) -> Markup:
        left, width = (bar.ends_ns[0] - least_ns) / span_ns, abs(bar.length_ns) / span_ns
        style = f"left: min({left:.3%}, 100% - 2px); width: {width:.3%}; background: {bar.color}"
        return tag(
            "button" if bar.selection else "div",
            tag("span", bar.name, class_="name"),
            tag("span", bar.note, class_="number"),
            tag("span", tag("i", style=style), class_="track"),
            class_="bar",
            data_selects=bar.selection,
        )

    return tag("figure", tag("figcaption", title), map(row, bars), after, class_="bars")


def bars_chart(title: str, bars: Sequence[Bar]) -> Chart:
    """The same as an image."""
    rows = [
        {"row": at, "from": bar.ends_ns[0], "to": bar.ends_ns[1], "zero": 0, "color": bar.color}
        | {"name": shortened(bar.name, _LONGEST_LABEL), "note": bar.note}
        for at, bar in enumerate(bars)
    ]
    times = axis("s", 1 / NS_PER_S)
    layers = [
        layer(
            {"type": "bar"},
            rows,
            x=field("from", axis=times),
            x2={"field": "to"},
            color=literal("color"),
        ),
        layer(
            {"type": "text", "align": "left", "dx": 6}, rows, x=field("to"), text={"field": "note"}
        ),
        layer({"type": "text", "align": "right", "x": -8}, rows, text={"field": "name"}),
    ]
    y = {"field": "row", "type": "ordinal", "axis": None, "scale": {"paddingInner": 0.35}}
    return Chart(title, {"layer": layers, "encoding": {"y": y}, "height": {"step": 28}})
