"""Quantities as people read them. Unknown is a dash, never a zero."""

from collections.abc import Iterable

UNKNOWN = "–"
NS_PER_S = 1e9


_PREFIXES = ("", "k", "M", "G", "T", "P")


class Quantity(str):
    """A rounded figure that keeps its value, by which a table is sorted."""

    value: float


def quantity(shown: str, value: float) -> str:
    figure = Quantity(shown)
    figure.value = value
    return figure


def total(figures: Iterable[float | None]) -> float | None:
    """Of those that are known; None if none is."""
    known = [figure for figure in figures if figure is not None]
    return sum(known) if known else None


def ratio(above: float | None, below: float | None, scale: float = 1) -> float | None:
    return scale * above / below if above is not None and below else None


def _scaled(value: float | None, units: tuple[str, ...], *, precise: bool = False) -> str:
    """With one decimal. `precise` adds another below 10, for three significant digits."""
    if value is None:
        return UNKNOWN
    position, whole = 0, value
    # 999.96 would round up to "1000.0", so it takes the next unit.
    while round(abs(value), min(position, 1)) >= 1000 and position < len(units) - 1:
        value /= 1000
        position += 1
    digits = 0 if position == 0 else 2 if precise and round(abs(value), 2) < 10 else 1
    return quantity(f"{value:,.{digits}f} {units[position]}", whole)


def _with_prefixes(unit: str) -> tuple[str, ...]:
    return tuple(prefix + unit for prefix in _PREFIXES)


def format_time(time_ns: float | None) -> str:
    return _scaled(time_ns, ("ns", "µs", "ms", "s"), precise=True)


def format_bytes(size_bytes: float | None) -> str:
    return _scaled(size_bytes, _with_prefixes("B"))


def format_flops(flops: float | None) -> str:
    return _scaled(flops, _with_prefixes("FLOP"))


def format_count(count: float | None) -> str:
    if count is None:
        return UNKNOWN
    return quantity(f"{count:,.0f}" if abs(count) >= 100 else f"{count:.3g}", count)


def format_percent(percent: float | None) -> str:
    return UNKNOWN if percent is None else quantity(f"{round(percent, 2):g} %", percent)


def format_quantity(value: float | None, unit: str) -> str:
    """A value in the unit that a piece of evidence names."""
    if rate := {"bytes/s": "B/s", "flops/s": "FLOP/s"}.get(unit):
        return _scaled(value, _with_prefixes(rate), precise=True)
    formats = {"ns": format_time, "bytes": format_bytes, "flops": format_flops, "%": format_percent}
    return formats.get(unit, format_count)(value)
