"""The small pieces that several reports share."""

from collections.abc import Iterable

from ..basics.terminal import cut_to
from ..basics.units import UNKNOWN, quantity
from ..results import DeviceDescription
from ..texts import has_text, text
from .document import Table

BARS = "▁▂▃▄▅▆▇█"


def share(percent: float | None) -> str:
    return (
        UNKNOWN
        if percent is None
        else quantity(f"{percent:.{0 if percent >= 9.95 or not percent else 1}f} %", percent)
    )


def short(name: str | None, most: int = 34) -> str:
    """The end of a path says more than its beginning."""
    if not name:
        return UNKNOWN
    return name if len(name) <= most else cut_to("…" + name[1 - most :], name)


def elided(name: str, most: int | None) -> str:
    """Both ends of a name tell it from its neighbours."""
    if most is None or len(name) <= most:
        return name
    return f"{name[: most // 2]}…{name[most // 2 + 1 - most :]}"


def file_and_line(source_line: str | None) -> str:
    return (source_line or "").rpartition("/")[2]


def cause_name(cause: str) -> str:
    """In plain words. A cause of the user's own keeps its id."""
    return text(f"cause.{cause}") if has_text(f"cause.{cause}") else cause


def source_of(source: str | None) -> str:
    return text(f"timing.{source}") if source else UNKNOWN


def device_label(device: DeviceDescription, assumed: bool) -> str:
    name = text("report.assumed", device=device.name) if assumed else device.name
    if device.platform != "tpu":
        return name
    key = "report.device" if device.cores == 1 else "report.device-cores"
    return text(key, device=name, cores=device.cores)


def table(columns: Iterable[str], rows: list[list[str]], numeric: Iterable[int]) -> Table:
    return known_columns([text(f"column.{key}") for key in columns], rows, numeric)


def known_columns(header: list[str], rows: list[list[str]], numeric: Iterable[int]) -> Table:
    """A column with nothing known in it is left out."""
    numbers = set(numeric)
    kept = [at for at in range(len(header)) if any(row[at] not in ("", UNKNOWN) for row in rows)]
    return Table(
        [header[at] for at in kept],
        [[row[at] for at in kept] for row in rows],
        {place for place, at in enumerate(kept) if at in numbers},
    )
