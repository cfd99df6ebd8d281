"""The detectors: one module per family of causes. Each names candidates; the ledger prices them."""

from ..case import CandidateFinding, Case
from .counters import counter_candidates
from .fusion import round_trips
from .grid import tiny_blocks
from .matmuls import extra_flops, part_empty_mxu, unasked_matmuls
from .padding import padded_layouts
from .precision import wide_dtypes
from .rereads import rereads
from .vector import spills, vector_work
from .whole_ops import needless_ops

__all__ = ["find_candidates"]


def find_candidates(case: Case) -> list[CandidateFinding]:
    if case.program.is_kernel_list:
        return []
    candidates = [candidate for candidate in needless_ops(case) if case.holds(candidate)]
    if not (hardware := case.hardware):
        return candidates
    removed = {op for candidate in candidates for op in candidate.ops}
    running = [op for op in case.program.ops if op not in removed and op.kind.computes and op.runs]
    ops = [op for op in running if op.cost_known]
    trips = [candidate for candidate in round_trips(case, set(ops)) if case.holds(candidate)]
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
        *counter_candidates(case, hardware, running),
    ]
    found = [candidate for candidate in found if case.holds(candidate)]

    padded = {b.producer for s in found if s.rule == "padded-matmul" for b in s.ops[0].inputs}
    for candidate in candidates:
        if candidate.fix == "extra-copy.fix-pad" and candidate.ops[0] in padded:
            candidate.rule, candidate.fix = "needless-pad", None
    # Larger blocks are the fix for a kernel's other faults too, and those say more.
    faults = (s for s in found if case.rules[s.rule].severity == "high")
    explained = {op for candidate in faults for op in candidate.ops}
    found += filter(case.holds, tiny_blocks(hardware, [op for op in ops if op not in explained]))
    return candidates + trips + found
