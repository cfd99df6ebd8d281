"""The detectors: one module per family of causes. Each names suspects; the ledger prices them."""

from ..case import CandidateFinding, Case
from .counters import counter_suspects
from .fusion import round_trips
from .grid import tiny_blocks
from .matmuls import extra_flops, part_empty_mxu, unasked_matmuls
from .padding import padded_layouts
from .precision import wide_dtypes
from .rereads import rereads
from .vector import spills, vector_work
from .whole_ops import needless_ops

__all__ = ["find_suspects"]


def find_suspects(case: Case) -> list[CandidateFinding]:
    suspects = [suspect for suspect in needless_ops(case) if case.holds(suspect)]
    if not (hardware := case.hardware):
        return suspects
    removed = {op for suspect in suspects for op in suspect.ops}
    running = [op for op in case.program.ops if op not in removed and op.kind.computes and op.runs]
    ops = [op for op in running if op.cost_known]
    trips = [suspect for suspect in round_trips(case, set(ops)) if case.holds(suspect)]
    # A tensor that should not be in HBM at all is not blamed for its size or its re-reads too.
    unwanted = {a for s in trips if not case.rules[s.rule].advisory for a in s.traffic_factors}
    kept = {op: [access for access in op.accesses if access not in unwanted] for op in ops}
    found = [
        *extra_flops(case, hardware, ops),
        *unasked_matmuls(case, ops),
        *wide_dtypes(case, hardware, kept),
        *padded_layouts(case, kept),
        *part_empty_mxu(case, hardware, ops),
        *rereads(case, hardware, kept),
        *vector_work(case, hardware, ops),
        *spills(case, hardware, ops),
        *counter_suspects(case, hardware, running),
    ]
    found = [suspect for suspect in found if case.holds(suspect)]

    padded = {b.producer for s in found if s.rule == "padded-matmul" for b in s.ops[0].inputs}
    for suspect in suspects:
        if suspect.fix == "extra-copy.fix-pad" and suspect.ops[0] in padded:
            suspect.rule, suspect.fix = "needless-pad", None
    # Larger blocks are the fix for a kernel's other faults too, and those say more.
    faults = (s for s in found if case.rules[s.rule].severity == "high")
    explained = {op for suspect in faults for op in suspect.ops}
    found += filter(case.holds, tiny_blocks(hardware, [op for op in ops if op not in explained]))
    return suspects + trips + found
