"""xplane.pb through protobuf: the tuned reader's reference, and its stand-in with no compiler."""

from collections.abc import Collection, Iterable
from pathlib import Path

from google.protobuf.message import DecodeError

from ...protos.xplane_pb2 import XPlane, XSpace, XStat
from .builder import Event, Stat, TimelineBuilder
from .tables import Inflater, Timeline, has_tpus

_COLUMNS = {
    "double_value": "double_value",
    "uint64_value": "uint_value",
    "int64_value": "int_value",
    "str_value": "text_value",
    "bytes_value": "bytes_value",
}


def read_with_protobuf(path: Path, wanted_event_stats: Collection[str] | None = None) -> Timeline:
    """Raises ValueError where the file is not an XSpace.

    Where only some of the events' stats are wanted, and there is an accelerator, the host's lines
    are left out too: no op runs on them.
    """
    if path.stat().st_size >= 1 << 31:
        raise ValueError("protobuf stops at 2 GB; reinstall with a C compiler to read it")
    try:
        space = XSpace.FromString(path.read_bytes())
    except DecodeError:
        raise ValueError("it does not parse") from None
    builder, inflater = TimelineBuilder(wanted_event_stats), Inflater()
    has_tpu = has_tpus(plane.name for plane in space.planes)
    for plane in space.planes:
        if wanted_event_stats is not None and has_tpu and plane.name.startswith("/host:"):
            plane.ClearField("lines")
        _add_plane(builder, plane, inflater)
    return Timeline(builder.tables(), list(space.hostnames), [*space.errors, *space.warnings])


def _add_plane(builder: TimelineBuilder, plane: XPlane, inflater: Inflater) -> None:
    plane_row = builder.add("planes", plane.id, plane.name)
    stat_types = {
        key: builder.add("stat_types", plane_row, key, metadata.name)
        for key, metadata in plane.stat_metadata.items()
    }

    def converted(stats: Iterable[XStat]) -> list[Stat]:
        return [
            Stat(stat_types.get(stat.metadata_id), *_value(stat, stat_types, inflater))
            for stat in stats
        ]

    event_types: dict[int, int] = {}
    for key, metadata in plane.event_metadata.items():
        row = builder.add("event_types", plane_row, key, metadata.name, metadata.display_name)
        builder.add_stats("type_stats", row, converted(metadata.stats))
        event_types[key] = row
    builder.add_stats("plane_stats", plane_row, converted(plane.stats))
    for line in plane.lines:
        names = line.name, line.display_name
        row = builder.add("lines", plane_row, line.id, *names, line.timestamp_ns, line.duration_ps)
        events = [
            Event(
                event_types.get(event.metadata_id),
                event.offset_ps,
                event.duration_ps,
                event.num_occurrences
                if event.HasField("num_occurrences") and event.num_occurrences >= 0
                else None,
                converted(event.stats),
            )
            for event in line.events
        ]
        builder.add_events(row, events)


def _value(
    stat: XStat, stat_types: dict[int, int], inflater: Inflater
) -> tuple[str | None, object]:
    match stat.WhichOneof("value"):
        case None:
            return None, None
        case "ref_value":  # unsigned on the wire, but the map's keys are signed
            key = stat.ref_value - (1 << 64) if stat.ref_value >> 63 else stat.ref_value
            return "ref_stat_type", stat_types.get(key)
        case "compressed_str_value":
            return "text_value", inflater.text(stat.compressed_str_value)
        case field:
            return _COLUMNS[field], getattr(stat, field)
