"""The roofline, with the ideal and what the program does."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...basics.units import NS_PER_S, format_count, format_quantity, format_time
from ...results import DeviceDescription
from ...texts import text
from .chart import GREY, INK, Canvas, Chart, label


@dataclass
class Point:
    name: str
    flops: float
    hbm_bytes: float
    time_ns: float
    color: str = GREY
    marker: str = "o"

    @property
    def place(self) -> tuple[float, float]:
        return self.flops / self.hbm_bytes, self.flops / self.time_ns * NS_PER_S

    @property
    def described(self) -> str:
        intensity, rate = self.place
        figures = {"rate": format_quantity(rate, "flops/s"), "intensity": format_count(intensity)}
        return text("chart.point", name=self.name, time=format_time(self.time_ns), **figures)


def roofline_chart(
    title: str, hardware: DeviceDescription, wholes: Sequence[Point], parts: Sequence[Point]
) -> Chart | None:
    """`wholes` are the program: the ideal first. `parts` are its ops or steps."""
    bandwidth = next((peak for peak in hardware.peaks if peak.unit == "bytes/s"), None)
    if not bandwidth or not (bytes_per_s := bandwidth.value) or not (wholes or parts):
        return None
    roofs: dict[float, list[str]] = {hardware.ridge_flops_per_byte * bytes_per_s: []}
    for peak in (peak for peak in hardware.peaks if peak.unit == "flops/s"):
        if peak.value:
            same = next((rate for rate in roofs if abs(rate / peak.value - 1) < 1e-6), peak.value)
            roofs.setdefault(same, []).append(peak.name)

    def draw(canvas: Canvas) -> None:
        axes = canvas.axes
        places = [point.place for point in (*wholes, *parts)]
        intensities = [*(x for x, _ in places), *(rate / bytes_per_s for rate in roofs)]
        left, right = min(intensities) / 6, max(intensities) * 12
        top = max(*roofs, *(y for _, y in places))
        axes.set(xscale="log", yscale="log", xlim=(left, right))
        axes.set_ylim(min(left * bytes_per_s, *(y / 2 for _, y in places)), top * 2.5)
        axes.plot([left, max(roofs) / bytes_per_s], [left * bytes_per_s, max(roofs)], color=INK)
        for rate, names in roofs.items():
            dashes = "-" if rate == max(roofs) else "--"
            axes.plot([rate / bytes_per_s, right], [rate, rate], dashes, color=INK, linewidth=1.3)
            note = f"{label(', '.join(names))} {format_quantity(rate, 'flops/s')}"
            axes.annotate(note, (right, rate), (0, 4), textcoords="offset points", ha="right")
        note = f"{label(bandwidth.name)} {format_quantity(bytes_per_s, 'bytes/s')}"
        place = (left * 1.3, left * 1.3 * bytes_per_s)
        axes.annotate(note, place, (8, -4), textcoords="offset points")
        cache = hardware.cache_bytes_per_s
        if cache and any(rate > 1.001 * intensity * bytes_per_s for intensity, rate in places):
            name = f"{text('rates.cache')} {format_quantity(cache, 'bytes/s')}"
            corner = max(left, max(roofs) / cache)
            axes.plot([left, corner], [left * cache, corner * cache], "--", color=GREY, label=name)
        if len(wholes) > 1:
            axes.plot(*zip(wholes[0].place, wholes[-1].place, strict=True), ":", color=GREY)
        for at, point in enumerate(parts):
            name = None if at else text("chart.parts", count=len(parts))
            (dot,) = axes.plot(*point.place, "o", color=GREY, alpha=0.7, markersize=5, label=name)
            canvas.tip(dot, point.described)
        for point in wholes:
            look = {"color": point.color, "markersize": 10, "label": point.described}
            canvas.tip(axes.plot(*point.place, point.marker, **look)[0], point.described)  # pyright: ignore[reportArgumentType]
        canvas.format_axis("x", format_count)
        canvas.format_axis(
            "y", lambda rate: format_quantity(rate, "flops/s").replace(".00", "").replace(".0", "")
        )
        axes.set_xlabel(text("chart.intensity"))
        axes.legend(loc="upper left", bbox_to_anchor=(0, -0.14))

    return Chart(title, draw, 4.4 + 0.22 * len(wholes), is_the_image=True)
