"""A chart is a Vega-Lite specification. A page draws it with Vega, and vl-convert saves it."""

import json
import re
from dataclasses import dataclass
from functools import cache, singledispatch
from typing import Any, Literal

from ...basics.errors import InputError
from .markup import Markup, asset, packed, shown, tag

Spec = dict[str, Any]
BLUE, PALE_BLUE, RED, GREEN, GREY, INK = (
    f"var(--{name})" for name in ("blue", "pale-blue", "red", "green", "grey", "ink")
)
_IMAGE_WIDTH, _PNG_SCALE = 760, 2
_SI = "replace(replace(format(datum.value, '.3~s'), /([a-zA-Zµ]?)$/, ' $1'), /^0 $/, '0')"
_CONFIG: Spec = {
    "font": "Inter, system-ui, sans-serif",
    "view": {"stroke": None},
    "axis": {
        "labelColor": "var(--dim)",
        "titleColor": "var(--dim)",
        "gridColor": "var(--line)",
        "titleFontWeight": "normal",
        "titleFontSize": 12,
        "labelFontSize": 11,
        "labelPadding": 6,
        "labelFlush": 20,
        "domain": False,
        "ticks": False,
    },
    "text": {"color": INK, "fontSize": 11},
    "title": {"anchor": "start", "color": INK, "fontSize": 15, "offset": 12},
    "legend": {"labelColor": INK, "labelFontSize": 12, "labelLimit": 0, "title": None},
}
_NOTICE = """/*! Vega, Vega-Lite and Vega-Embed are Copyright University of Washington Interactive
Data Lab, under the BSD-3-Clause licence: https://github.com/vega/vega/blob/main/LICENSE.
They include D3, Copyright Mike Bostock, under the ISC licence. */
"""


@dataclass
class Chart:
    """A mark whose datum has a `tip` can be reached by pointer, touch and keyboard."""

    title: str
    spec: Spec
    note: str = ""

    @property
    def whole_spec(self) -> Spec:
        return self.spec | {"config": _CONFIG, "background": None}

    def markup(self, *, is_captioned: bool = True) -> Markup:
        caption = tag("figcaption", self.title) if is_captioned else None
        note = self.note and tag("p", self.note, class_="note")
        data = packed(self.whole_spec)
        return tag(
            "figure",
            caption,
            note,
            data,
            aria_label=self.title,
            data_widget="chart",
            data_library="vega",
        )


def axis(unit: str, scale: float = 1, **more: Any) -> Spec:
    """Labels such as `250 µs`. `scale` takes the data to the unit."""
    figure = _SI.replace("datum.value", f"datum.value * {scale}")
    return {"labelExpr": f"{figure} + (datum.value ? '{unit}' : '')", "title": None} | more


def field(name: str, **more: Any) -> Spec:
    return {"field": name, "type": "quantitative"} | more


def literal(name: str) -> Spec:
    """A field that holds the colour or the shape itself."""
    return {"field": name, "type": "nominal", "scale": None}


def layer(mark: Spec, rows: list[Spec], **encoding: Spec) -> Spec:
    return {"mark": mark, "data": {"values": rows}, "encoding": encoding}


@singledispatch
def main_chart(result: object) -> Chart | None:
    """What a result that is saved as an SVG or a PNG shows."""
    return None


def to_image(result: object, kind: Literal["svg", "png"]) -> bytes:
    import vl_convert

    if (chart := main_chart(result)) is None:
        raise InputError(
            f"there is no chart to save as {kind.upper()}: a roofline needs a device's peaks and"
            " the FLOPs and bytes of the work, a diff two times, and a history two runs."
            " -o FILE.html shows all that is known"
        )
    frame = {"title": chart.title, "width": _IMAGE_WIDTH, "background": "white", "padding": 16}
    spec = json.dumps(shown(chart.whole_spec | frame))
    light = dict(re.findall(r"(--[\w-]+): light-dark\((#\w+),", asset("colors.css")))
    spec = re.sub(r'"var\((--[\w-]+)\)"', lambda used: f'"{light.get(used[1], GREY)}"', spec)
    if kind == "png":
        return vl_convert.vegalite_to_png(spec, scale=_PNG_SCALE, allowed_base_urls=[])
    return vl_convert.vegalite_to_svg(spec, allowed_base_urls=[]).encode()


@cache
def vega_library() -> str:
    import vl_convert

    return _NOTICE + vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;")
