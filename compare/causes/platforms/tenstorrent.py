"""Buda: what holds up the slowest epoch, and how to fix it."""

import math
from collections import defaultdict
from collections.abc import Iterator

from ....texts import text
from ...case import CandidateFinding
from ..formulas import candidate_of
from ..metering import MeteredKernel, MeteredRun, Metrics, Values
from .buda_walk import Edge, Pipeline, Stop


def detect(run: MeteredRun) -> Iterator[CandidateFinding]:
    nodes = {kernel.name: kernel for kernel in run.kernels if kernel.kind in ("stage", "queue")}
    rows = run.store.rows(
        "SELECT * EXCLUDE (run_id, graph) FROM _stored.dataflow WHERE run_id = ?", run.run_id
    )
    edges = [Edge(**row) for row in rows if row["producer"] in nodes or row["consumer"] in nodes]
    yield from _layout_notes(run, nodes, edges)
    epochs = [kernel for kernel in run.kernels if kernel.family == "epoch"]
    if not epochs:
        return
    epoch = max(epochs, key=lambda kernel: (kernel.time_ns or 0, kernel.get("cycles") or 0))
    stages = {name: k for name, k in nodes.items() if k.kind == "stage" and k.scope == epoch.name}
    pipeline = Pipeline(stages, edges, run.rules["pipeline-waits"].thresholds["waiting_pct"])
    if not pipeline.states or not any(edge.consumer in stages for edge in edges):
        yield from _candidate(
            run, "no-graph" if pipeline.states else "no-waits", [epoch], {}, graph=epoch.name
        )
    elif stop := pipeline.likeliest_stop():
        for found in _explain(run, pipeline, stop):
            busy_pct = sorted(pipeline.busy_pct(name) for name in pipeline.states)
            # With the fault gone, the busiest other op sets the pace. A grid is doubled at a time.
            next_pct = max(busy_pct[-2], busy_pct[-1] / 2) if stop.case == "math" else busy_pct[-1]
            share = 1 - next_pct / (busy_pct[-1] if stop.case == "math" else 100)
            found.ops += epoch.ops
            found.facts["graph"], found.saves_ns = (
                epoch.name,
                epoch.time_ns and share * epoch.time_ns,
            )
            yield found


def _candidate(
    run: MeteredRun, rule_id: str, kernels: list[MeteredKernel], figures: Values, **words: str
) -> list[CandidateFinding]:
    rule, own = run.rules[rule_id], kernels[0].metrics if kernels else run.metrics
    metrics = Metrics(own.table, own.values | figures)
    if not rule.holds(metrics.values):
        return []
    found = candidate_of(rule, metrics, kernels, figures)
    found.facts |= words
    return [found]


def _layout_notes(
    run: MeteredRun, nodes: dict[str, MeteredKernel], edges: list[Edge]
) -> Iterator[CandidateFinding]:
    for edge in (edge for edge in edges if edge.consumer in nodes):
        figures: Values = {"transfer_tiles": edge.transfer_tiles}
        yield from _candidate(
            run, "small-transfers", [nodes[edge.consumer]], figures, producer=edge.producer
        )
    queues = {
        edge.producer
        if edge.producer in nodes and nodes[edge.producer].kind == "queue"
        else edge.consumer: edge.channels
        for edge in edges
        if edge.channels
    }
    channels = [channel for its in queues.values() for channel in its]
    yield from _candidate(
        run, "one-channel", [], {"buffers": len(channels), "channels": len(set(channels))}
    )


def _explain(run: MeteredRun, pipeline: Pipeline, stop: Stop) -> list[CandidateFinding]:
    op, edge = pipeline.stages[stop.op], stop.edge
    if edge is None:
        feeders = (pipeline.states.get(e.producer) for e in pipeline.edges if e.consumer == op.name)
        case = "2" if "blocked" in feeders else "3"
        return _candidate(run, "math-bound-op", [op], {}, case=case, **_larger_blocks(op))
    ends = {"producer": edge.producer, "consumer": edge.consumer}
    kernels = [
        op,
        *(
            pipeline.stages[name]
            for name in ends.values()
            if name in pipeline.stages and name != op.name
        ),
    ]
    figures: Values = {"transfer_tiles": edge.transfer_tiles, "pipe_bytes_per_s": edge.bytes_per_s}
    if stop.case == "pipe":
        return _candidate(run, "slow-pipe", kernels, figures, **ends)
    if stop.case == "fork":
        # Each further op on the longer branch holds two macroblocks before the join sees any.
        needed = 2 * stop.extra_ops + (op.get("buf_size_mb") or 2)
        block_bytes = op.get("macroblock_bytes")
        figures = {
            "extra_ops": stop.extra_ops,
            "needed_blocks": needed,
            "buffer_bytes": block_bytes and needed * block_bytes,
        }
        return _candidate(run, "fork-join-buffering", kernels, figures, join=stop.join, **ends)
    loads: dict[int, float] = defaultdict(float)
    for user in (user for user in pipeline.edges if user.link == "dram" and user.bytes_per_s):
        for channel in user.channels or ():
            loads[channel] += (user.bytes_per_s or 0) / len(user.channels or ())
    channel = max(edge.channels or (), key=loads.__getitem__, default=None)
    figures |= {
        "channel": channel,
        "channel_bytes_per_s": loads[channel] or None if channel is not None else None,
    }
    link = {"ethernet": "Ethernet", "host": "PCIe"}.get(edge.link or "", "DRAM")
    case = "4" if edge.producer == op.name else "5"
    return _candidate(run, "slow-link", kernels, figures, link=link, case=case, **ends)


def _larger_blocks(op: MeteredKernel) -> dict[str, str]:
    """Twice the cores along one axis, with grid × mblock × ublock kept; then a deeper `u_kt`."""
    sizes = {
        part: [round(op.get(f"{part}_{axis}") or 0) for axis in ("rows", "columns")]
        for part in ("grid", "mblock", "ublock")
    }
    changes: list[str] = []
    halvable = [
        (part, axis)
        for part in ("mblock", "ublock")
        for axis in (0, 1)
        if sizes[part][axis] % 2 == 0
    ]
    if all(map(all, sizes.values())) and halvable:
        part, axis = halvable[0]
        sizes[part][axis] //= 2
        sizes["grid"][axis] *= 2
        changes += [
            "{} {}×{}".format(label, *sizes[key]) for label, key in (("grid", "grid"), (part, part))
        ]
    depth, tile_bytes = (
        round((op.get("m_k") or 0) * (op.get("u_kt") or 0)),
        op.get("tile_bytes") or 0,
    )
    rows, columns = (sizes["mblock"][axis] * sizes["ublock"][axis] for axis in (0, 1))

    def fits(u_kt: int) -> bool:
        """With min_buffer_input, the larger input is buffered once and not twice."""
        tiles = (
            u_kt * (2 * min(rows, columns) + max(rows, columns))
            + (op.get("buf_size_mb") or 2) * rows * columns
        )
        return tiles * tile_bytes <= (op.get("l1_bytes") or math.inf)

    deeper = (
        n
        for n in range(min(depth // 2, 1024), round(op.get("u_kt") or 0), -1)
        if depth % n == 0 and fits(n)
    )
    if u_kt := next(deeper, None):
        changes += [f"m_k {depth // u_kt}", f"u_kt {u_kt}"]
    return {
        "proposal": text("math-bound-op.proposal", changes=", ".join(changes)) if changes else ""
    }
