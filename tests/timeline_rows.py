"""A timeline's rows, in a form in which two readers' can be compared."""

import io
from collections import Counter

from tpuperf_gap.basics.wanted import Wanted
from tpuperf_gap.ingest.timeline.files import reduce_file
from tpuperf_gap.ingest.timeline.reduce import STATS_USED, reduce_timeline
from tpuperf_gap.ingest.timeline.scratch import scratch_database
from tpuperf_gap.ingest.timeline.xplane_protobuf import read_with_protobuf
from tpuperf_gap.ingest.workers import Share, Workers
from tpuperf_gap.store import pieces

MAIN_JOB = Wanted()


def listed(table):
    return [row for piece in pieces(table) for row in piece.to_pylist()]


def read_tuned(data, wanted_event_stats=None, in_batches=False):
    from tpuperf_gap.ingest.timeline.wire import WireFile
    from tpuperf_gap.ingest.timeline.xplane_tuned import XPlaneFile

    return XPlaneFile(WireFile(io.BytesIO(data)), wanted_event_stats).timeline(
        in_batches=in_batches
    )


def reduced_rows(reduced):
    def rounded(value):
        return float(f"{value:.9g}") if isinstance(value, float) else value

    tables = {
        name: sorted(repr([rounded(v) for v in row.values()]) for row in listed(table))
        for name, table in (reduced.tables | reduced.gpu_events).items()
        if len(table)
    }
    return tables, reduced.embedded_hlo, reduced.dropped_events, reduced.started_ns


def reduced_by_sql(path, wanted=MAIN_JOB):
    """Whole, through protobuf and with no Cython."""
    with Workers(1) as workers, scratch_database(workers) as scratch:
        timeline = read_with_protobuf(path, None if wanted.contents else STATS_USED)
        return reduced_rows(reduce_timeline(timeline, scratch, wanted))


def reduced_by_the_main_job(path, wanted=MAIN_JOB):
    with Workers(2) as workers:
        _, reduced = reduce_file(
            path, is_xplane=True, wanted=wanted, workers=workers, share=Share(2)
        )
    return reduced_rows(reduced)


def content(timeline):
    """With row numbers replaced by what they refer to: protobuf's maps have no order."""
    tables = {name: listed(table) for name, table in timeline.tables.items()}
    tables["events"].sort(key=lambda event: event["event"])

    def resolved(table, row):
        return None if row is None else repr([*tables[table][row].values()][1:])

    def stats(name, owners=None):
        return Counter(
            repr(
                row
                | {key: resolved("stat_types", row[key]) for key in ("stat_type", "ref_stat_type")}
                | ({"owner": resolved(owners, row["owner"])} if owners else {})
            )
            for row in tables[name]
        )

    events = [
        e | {"event_type": resolved("event_types", e["event_type"])} for e in tables["events"]
    ]
    return (
        (timeline.hostnames, timeline.problems, tables["planes"], tables["lines"], events),
        (stats("plane_stats"), stats("event_stats"), stats("type_stats", "event_types")),
    )
