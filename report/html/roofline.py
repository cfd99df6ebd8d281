"""The roofline, with the ideal, what the program does, and its ops or steps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil, floor, log10

from ...basics.units import NS_PER_S, format_count, format_quantity, format_time
from ...results import DeviceDescription, Theory
from ...texts import text
from .chart import BLUE, PALE_BLUE, Chart, Spec, axis, field, layer, literal

_MOST_PARTS, _LEAST_SHARE = 400, 5e-4
_SAME = 1e-3
_COUNT = "format(datum.value, datum.value < 1000 ? '~r' : '~s')"
_SLOPE_DEGREES = (
    "180 / PI * atan2(scale('y', datum.y2) - scale('y', datum.y),"
    " scale('x', datum.x2) - scale('x', datum.x))"
)


@dataclass
class Point:
    name: str
    flops: float
    hbm_bytes: float
    time_ns: float
    color: str = PALE_BLUE
    shape: str = "circle"
    group: int | None = None
    """The explorer's group of ops that it stands for."""
    is_vector: bool = False
    """It has no matmuls, so its FLOPs are those of the vector unit."""

    @property
    def intensity(self) -> float:
        return self.flops / self.hbm_bytes

    @property
    def flops_per_s(self) -> float:
        return self.flops / self.time_ns * NS_PER_S

    def row(self) -> Spec:
        figures = {"time": format_time(self.time_ns), "intensity": format_count(self.intensity)}
        tip = text("chart.point", name=self.name, rate=_rate(self.flops_per_s), **figures)
        place = {"x": self.intensity, "y": self.flops_per_s, "time": self.time_ns}
        return place | {"tip": tip, "color": self.color, "group": self.group}


def charted_flops(theory: Theory) -> int | None:
    """The units work side by side, so the sum of their FLOPs would lie above the MXU's roof."""
    return theory.mxu_flops or theory.flops


def ideal_points(theory: Theory, ideal_ns: float | None) -> list[Point]:
    if not ((flops := charted_flops(theory)) and theory.min_hbm_bytes and ideal_ns):
        return []
    is_vector, name = not theory.mxu_flops, text("chart.ideal")
    if is_vector and (vector_ns := theory.vpu_time_ns or 0) > ideal_ns:
        # Its roof is the VPU's, which does not bound the ideal.
        ideal_ns, name = vector_ns, text("chart.with-vector-work")
    ideal = Point(name, flops, theory.min_hbm_bytes, ideal_ns, BLUE, "diamond")
    ideal.is_vector = is_vector
    if not (theory.hbm_bytes and theory.time_ns and theory.time_ns > (1 + _SAME) * ideal_ns):
        return [ideal]
    figures = {"hbm_bytes": theory.hbm_bytes, "time_ns": theory.time_ns}
    name = text("chart.with-vector-work" if theory.bound == "VPU" else "chart.declared")
    return [ideal, replace(ideal, name=name, shape="cross", **figures)]


def roofline_chart(
    title: str,
    hardware: DeviceDescription,
    theory: Theory,
    wholes: Sequence[Point],
    parts: Sequence[Point],
) -> Chart | None:
    """`wholes` are the program, and `parts` its ops or steps."""
    bandwidth = next((peak for peak in hardware.peaks if peak.unit == "bytes/s"), None)
    if not bandwidth or not (bytes_per_s := bandwidth.value) or not (wholes or parts):
        return None
    least_ns = _LEAST_SHARE * sum(point.time_ns for point in parts)
    by_time = sorted(parts, key=lambda point: -point.time_ns)[:_MOST_PARTS]
    shown = by_time[:1] + [point for point in by_time[1:] if point.time_ns >= least_ns]
    points = [*wholes, *shown]
    roofs = _roofs(hardware, bytes_per_s, theory, any(point.is_vector for point in points))
    slopes = {bytes_per_s: bandwidth.name}
    is_above = any(p.flops_per_s > (1 + _SAME) * p.intensity * bytes_per_s for p in points)
    if hardware.cache_bytes_per_s and is_above:
        slopes[hardware.cache_bytes_per_s] = text("rates.cache")
    intensities = [*(point.intensity for point in points), max(roofs) / bytes_per_s]
    left, right = min(min(intensities) / 3, intensities[-1] / 100), max(intensities) * 3
    rates = [*(point.flops_per_s for point in points), *roofs]
    low, high = min(left * bytes_per_s, min(rates) / 2), max(rates) * 3
    x = field("x", scale={"type": "log", "domain": [left, right], "nice": False})
    y = field("y", scale={"type": "log", "domain": [low, high], "nice": False})
    x["axis"] = {
        "title": text("chart.intensity"),
        "values": _decades(left, right),
        "labelExpr": _COUNT,
    }
    y["axis"] = axis("", title="FLOP/s", values=_decades(low, high))
    dots = layer(
        {"type": "circle", "opacity": 0.9, "stroke": "var(--panel)", "strokeWidth": 0.8},
        [point.row() for point in shown],
        x=x,
        y=y,
        size=field("time", scale={"range": [36, 300]}, legend=None),
        fill=literal("color"),
    )
    layers = [*_lines(roofs, slopes, (left, right), high / low), dots]
    layers += [_wholes(wholes, x, y)] if wholes else []
    note = text("chart.too-small", count=len(parts) - len(shown)) if parts[len(shown) :] else ""
    return Chart(title, {"layer": layers, "height": 290}, note)


def _roofs(
    hardware: DeviceDescription, bytes_per_s: float, theory: Theory, has_vector_points: bool
) -> dict[float, str]:
    """A point is at its matmuls' rate. Other work that takes longer lowers that rate's roof."""
    roofs: dict[float, list[str]] = {hardware.ridge_flops_per_byte * bytes_per_s: []}
    for peak in (peak for peak in hardware.peaks if peak.unit == "flops/s"):
        if peak.value and (peak.name != "VPU" or has_vector_points):
            same = next((rate for rate in roofs if abs(rate / peak.value - 1) < _SAME), peak.value)
            roofs.setdefault(same, []).append(peak.name)
    named = {rate: ", ".join(names) for rate, names in roofs.items()}
    others_ns = {"VPU": theory.vpu_time_ns, "ICI": theory.min_link_time_ns or theory.link_time_ns}
    for unit, time_ns in others_ns.items():
        if theory.mxu_flops and time_ns and unit in (theory.bound, theory.min_time_bound):
            named.setdefault(
                theory.mxu_flops / time_ns * NS_PER_S, text(f"chart.{unit.lower()}-allows")
            )
    return named


def _lines(
    roofs: dict[float, str], slopes: dict[float, str], span: tuple[float, float], tallness: float
) -> Iterator[Spec]:
    """The roofs are named at the left, above the slopes, where no point can be."""
    (left, right), top = span, max(roofs)
    lines: list[Spec] = []
    labels: list[Spec] = []
    for rate, name in sorted(roofs.items(), reverse=True):
        corner = max(rate / max(slopes), left)
        lines.append({"x": corner, "y": rate, "x2": right, "y2": rate, "top": rate == top})
        is_high = rate > top / tallness**0.2
        # One that is close under another is named below its line.
        height = min(rate, labels[-1]["y"] / tallness**0.06) if labels else rate
        place = {
            "x": left if is_high else right,
            "y": height,
            "align": "left" if is_high else "right",
        }
        labels.append(place | {"name": f"{name} {_rate(rate)}", "rate": rate, "corner": corner})
    ramps = [
        {"x": left, "y": min(left * rate, top), "x2": max(top / rate, left), "y2": top}
        | {"top": rate == min(slopes), "name": f"{name} {format_quantity(rate, 'bytes/s')}"}
        for rate, name in slopes.items()
    ]
    x, y, ends = field("x"), field("y"), {"x2": {"field": "x2"}, "y2": {"field": "y2"}}
    dashes = {"condition": {"test": "datum.top", "value": [1, 0]}, "value": [4, 3]}
    rule, words = {"type": "rule", "color": "var(--dim)"}, {"type": "text", "color": "var(--dim)"}
    yield layer(rule | {"strokeWidth": 1.2}, lines + ramps, x=x, y=y, strokeDash=dashes, **ends)
    leaders = [label for label in labels if label["align"] == "left"]
    faint = rule | {"opacity": 0.3, "strokeDash": [1, 3]}
    yield layer(faint, leaders, x=x, y=field("rate"), x2={"field": "corner"})
    name = {"field": "name"}
    yield layer(words | {"align": {"expr": "datum.align"}, "dy": -7}, labels, x=x, y=y, text=name)
    along = {"align": "left", "dx": 12, "dy": -8, "angle": {"expr": _SLOPE_DEGREES}}
    yield layer(words | along, ramps, x=x, y=y, text=name)


def _wholes(points: Sequence[Point], x: Spec, y: Spec) -> Spec:
    names = [f"{point.name}: {format_time(point.time_ns)}" for point in points]
    rows = [point.row() | {"name": name} for point, name in zip(points, names, strict=True)]
    legend = {"orient": "bottom", "direction": "vertical", "symbolSize": 90, "offset": 8}

    def by_name(values: list[str]) -> Spec:
        scale = {"domain": names, "range": values}
        return {"field": "name", "type": "nominal", "scale": scale, "legend": legend}

    mark = {
        "type": "point",
        "filled": True,
        "size": 150,
        "opacity": 1,
        "stroke": "var(--panel)",
        "strokeWidth": 1,
    }
    looks = {
        "color": by_name([p.color for p in points]),
        "shape": by_name([p.shape for p in points]),
    }
    return layer(mark, rows, x=x, y=y, **looks)


def _decades(low: float, high: float) -> list[float]:
    first, last = ceil(log10(low)), floor(log10(high))
    return [10.0**power for power in range(first, last + 1, 1 + (last - first) // 7)]


def _rate(flops_per_s: float) -> str:
    return format_quantity(flops_per_s, "flops/s")
