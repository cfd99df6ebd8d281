"""Memory-bound ops in a row, each of which passes its result to the next through HBM."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from ...model import Hardware
from ...model.attainable import attainable_ns
from ...model.costs import Family
from ...texts import text
from ..case import CandidateFinding, Case, Facts, compiled, modelled
from ..sources import Buffer, Op, OpKind
from ..sources.scopes import stem_of

_APART = {Family.SORT, Family.FFT, Family.SOLVER, Family.EMBEDDING}
"""Compilers and kernel authors leave these in kernels of their own."""


def memory_bound_chains(
    case: Case, hardware: Hardware, ops: list[Op]
) -> Iterator[CandidateFinding]:
    """`ops` are those that no other fix removes."""
    free = set(ops)

    def is_vector_work(op: Op) -> bool:
        return op.kind in (OpKind.VECTOR, OpKind.MOVEMENT) and op.family not in _APART

    working = (op for op in case.program.ops if op.runs and op.accesses)
    for (is_between_matmuls, _), stretch in groupby(working, lambda o: (is_vector_work(o), o.runs)):
        if is_between_matmuls:
            for chain in _linked([op for op in stretch if op in free]):
                if len(chain) > 1:
                    yield _candidate(case, hardware, chain)


def _linked(ops: list[Op]) -> list[list[Op]]:
    """Ops that share an array of about their own largest size. A shared scalar joins nothing."""
    chain_of: dict[Buffer, list[Op]] = {}
    chains: dict[int, list[Op]] = {}
    for op in ops:
        largest = max(access.array.elements for access in op.accesses)
        shared = [a.buffer for a in op.accesses if 2 * a.array.elements >= largest]
        joined = {id(chain_of[b]): chain_of[b] for b in shared if b in chain_of}
        chain, *others = sorted(joined.values(), key=len, reverse=True) or [[]]
        for other in others:
            chain += chains.pop(id(other))
            for buffer in (a.buffer for member in other for a in member.accesses):
                if chain_of.get(buffer) is other:
                    chain_of[buffer] = chain
        chain.append(op)
        chains[id(chain)] = chain
        chain_of |= dict.fromkeys(shared, chain)
    return list(chains.values())


def _fused_bytes(chain: list[Op]) -> float:
    """Each input is read once, and a result is written only if something else needs it."""
    inside = set(chain)
    reads: dict[Buffer, float] = {}
    written_bytes = 0.0
    for access in (access for op in chain for access in op.accesses):
        buffer = access.buffer
        if access.is_write:
            is_internal = buffer.reads and all(read.op in inside for read in buffer.reads)
            is_kept = buffer.is_output or buffer.is_loop_state or not is_internal
            written_bytes += access.hbm_bytes * is_kept
        elif buffer.producer not in inside:
            reads[buffer] = max(reads.get(buffer, 0), access.hbm_bytes)
    # Statistics over a whole batch need one pass to gather, and another to apply.
    passes = 2 if any("batch_norm" in (op.operator or "") for op in chain) else 1
    return passes * sum(reads.values()) + written_bytes


def _candidate(case: Case, hardware: Hardware, chain: list[Op]) -> CandidateFinding:
    chain.sort(key=case.positions.__getitem__)
    needed_bytes, runs = _fused_bytes(chain), chain[0].runs
    vpu_flops = sum(op.vpu_flops for op in chain)
    after_ns = runs * attainable_ns(
        hardware, vpu_flops=vpu_flops / runs, hbm_bytes=needed_bytes / runs
    )
    largest = max((a for op in chain for a in op.accesses), key=lambda access: access.hbm_bytes)
    families = Counter(op.family for op in chain)
    main = next((f for f in (Family.LOSS, Family.NORM, Family.SOFTMAX) if families[f]), None)
    facts: Facts = {
        "count": len(chain),
        "chain": text(f"unfused-chain.of-{main or 'any'}"),
        "names": ", ".join([*dict.fromkeys(stem_of(op.label) for op in chain)][:3]),
        "tensor": largest.array.label,
        "time": case.time_of(*chain),
        "moved": compiled(sum(op.hbm_bytes for op in chain), "bytes"),
        "needed": modelled(needed_bytes, "bytes"),
        "after": modelled(after_ns, "ns"),
    }
    found = CandidateFinding(
        "unfused-chain",
        chain,
        facts,
        [largest.buffer.label],
        "high" if case.program.framework == "pytorch" else "medium",
        after_ns=after_ns,
        site=None if chain[0].scope else main,
    )
    if case.program.framework == "pytorch" and all(map(_is_compiled, chain)):
        found.fix, found.max_severity = "unfused-chain.fix-compiled", "low"
    return found


def _is_compiled(op: Op) -> bool:
    from ..platform_tables import table_of

    return any(table_of("nvidia").from_name(launch)["is_from_inductor"] for launch in op.launches)
