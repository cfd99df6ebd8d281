"""The time in which a device waits in its collectives for one that reaches them late."""

from collections.abc import Iterator

from ...basics.units import format_time
from ...texts import text
from ..case import CandidateFinding, Case, Facts, measured
from ..utilization import exposed_communication


def straggler_wait(case: Case, others: list[CandidateFinding]) -> Iterator[CandidateFinding]:
    """It is priced before the collectives, since no overlap or sharding removes this wait."""
    found, exposed_ns = case.found.straggler, exposed_communication(case)
    if not (found and exposed_ns and case.ops_are_measured):
        return
    for other in others:
        if other.ops and other.ops[0] in exposed_ns:
            other.share = None  # it is graded by the cost that is left to it
    facts: Facts = {
        "lead_ns": measured(found.lead_ns, "ns"),
        "share_pct": measured(round(found.share_pct, 1), "%"),
    }
    extra = format_time(found.extra_compute_ns)
    facts["sentence"] = text(f"straggler.{found.reason}", who=found.who, extra=extra, **facts)
    yield CandidateFinding(
        "straggler",
        sorted(exposed_ns, key=lambda op: -exposed_ns[op]),
        facts,
        confidence="high" if found.executions > 2 else "medium",
        fix=None if found.reason == "compute" else "straggler.fix-late",
        after_ns=max(sum(exposed_ns.values()) - found.lead_ns, 0),
        goes_first=True,
        site=found.who,
    )
