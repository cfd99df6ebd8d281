"""Matmuls that multiply more than the steps need, or leave the MXU part empty."""

from collections import defaultdict
from collections.abc import Iterator

from ...model import Hardware
from ...model.costs.work import product_label
from ..case import CandidateFinding, Case, Facts, compiled, modelled
from ..matching.matmul_shapes import MatmulShape, is_padded_product, shape_of
from ..op_cost import dot_fill, dot_time_ns, load_of, mxu_fill
from ..sources import Dot, Op


def extra_flops(case: Case, hardware: Hardware, ops: list[Op]) -> Iterator[CandidateFinding]:
    done: dict[int, float] = defaultdict(float)
    for dot in (dot for op in ops if op.exact for dot in op.dots):
        if (step := case.matching.step_of_dot.get(dot)) is not None:
            done[step] += dot.flops
    ratios = {
        step: flops / (case.step_theories[step].flops or flops) for step, flops in done.items()
    }
    # A kernel with a mask of its own can only skip whole blocks.
    for op in (
        op for op in ops if op.exact and not (op.attention and op.attention.visible_share < 1)
    ):
        steps = {dot: s for dot in op.dots if (s := case.matching.step_of_dot.get(dot)) in ratios}
        if not (over := {dot: step for dot, step in steps.items() if ratios[step or 0] > 1}):
            continue
        worst = max(over, key=lambda dot: dot.flops)
        step = over[worst] or 0
        shape = case.steps and shape_of(case.steps, step)
        is_padding = shape and is_padded_product(worst, shape)
        if not is_padding and not case.same_inputs:
            continue  # the steps describe one layer of several, say
        kept = sum(dot.flops / (ratios[over[dot] or 0] if dot in over else 1) for dot in op.dots)
        factor = kept / op.mxu_flops
        facts: Facts = {
            "step": case.step(step).name,
            "found": worst.label,
            "wanted": product_label(shape) if shape else "",
            "done": compiled(done[step], "flops"),
            "needed": modelled(case.step_theories[step].flops, "flops"),
            "flops_ratio": compiled(ratios[step], "ratio"),
            "mxu_size": hardware.per_core.mxu_size or 128,
        }
        yield CandidateFinding(
            "padded-matmul" if is_padding else "extra-matmul-flops",
            [op],
            facts,
            [buffer.label for buffer in op.outputs],
            "high" if is_padding else "medium",
            mxu_factor=factor,
            vpu_factor=factor,
            traffic_factors={} if is_padding else dict.fromkeys(op.accesses, factor),
        )


def unasked_matmuls(case: Case, hardware: Hardware, ops: list[Op]) -> Iterator[CandidateFinding]:
    """Only where the steps describe the whole program, and each of their matmuls was found."""
    steps = range(len(case.step_theories))
    wanted = {step for step in steps if case.step(step).on_mxu}
    if not (
        case.same_inputs and case.same_outputs and wanted <= {*case.matching.step_of_dot.values()}
    ):
        return
    for op in (op for op in ops if op.exact):
        if extra := [dot for dot in op.dots if dot.flops and dot not in case.matching.step_of_dot]:
            flops = sum(dot.flops for dot in extra)
            facts: Facts = {"found": extra[0].label, "done": compiled(flops, "flops")}
            tensors = [buffer.label for buffer in op.outputs]
            factor = 1 - flops / op.mxu_flops
            yield CandidateFinding(
                "unasked-matmul", [op], facts, tensors, "medium", mxu_factor=factor
            )


def _whole_problem(case: Case, op: Op, dot: Dot) -> MatmulShape:
    """The product that this dot is a tile of, as far as the user chose the tile."""
    if op.kernel and op.kernel.generated:
        return MatmulShape(dot.m, dot.n, dot.k)
    if case.steps and (step := case.matching.step_of_dot.get(dot)) is not None:
        return shape_of(case.steps, step) or MatmulShape(dot.m, dot.n, dot.k)
    if not op.kernel:
        return MatmulShape(dot.m, dot.n, dot.k)
    # With no steps: a size that is a whole dimension of an operand cannot grow.
    dims = {size for buffer in op.inputs + op.outputs for size in buffer.array.dims[-2:]}
    return MatmulShape(
        *(size if size in dims else max(size, *dims) for size in (dot.m, dot.n, dot.k))
    )


def part_empty_mxu(case: Case, hardware: Hardware, ops: list[Op]) -> Iterator[CandidateFinding]:
    if not (size := hardware.per_core.mxu_size):
        return
    for op in ops:
        fills = {dot: dot_fill(dot, op, hardware) for dot in op.dots if dot.flops}
        if min(fills.values(), default=1) == 1:
            continue
        wholes = {dot: _whole_problem(case, op, dot) for dot in fills}
        best = {
            dot: max(fill, mxu_fill(*wholes[dot], hardware, can_swap=not op.kernel))
            for dot, fill in fills.items()
        }
        avoidable = _fill_candidate("part-empty-mxu", op, hardware, fills, best)
        worst = max(fills, key=lambda dot: dot.flops * (1 / fills[dot] - 1 / best[dot]))
        tile = (worst.m, worst.n, worst.k)
        grown = [
            max(side, min(-(-side // size) * size, whole))
            for side, whole in zip(tile, wholes[worst], strict=True)
        ]
        avoidable.facts |= {"found": worst.label, "better": product_label(grown)}
        avoidable.action["matmul_mnk"] = grown
        avoidable.vpu_factor = avoidable.mxu_factor  # fewer partial sums to add up
        avoidable.confidence = "high" if worst in case.matching.step_of_dot else "medium"
        yield avoidable

        reachable = best if case.holds(avoidable) else fills
        inherent = _fill_candidate(
            "narrow-matmul", op, hardware, reachable, dict.fromkeys(fills, 1)
        )
        worst = max(fills, key=lambda dot: dot.flops * (1 / reachable[dot] - 1))
        shown = wholes[worst] if reachable is best else (worst.m, worst.n, worst.k)
        full = product_label(-(-side // size) * size for side in shown)
        inherent.facts |= {"found": product_label(shown), "better": full}
        yield inherent


def _fill_candidate(
    rule: str, op: Op, hardware: Hardware, before: dict[Dot, float], after: dict[Dot, float]
) -> CandidateFinding:
    full_ns, before_ns, after_ns = (
        sum(dot_time_ns(dot, hardware) / fills.get(dot, 1) for dot in before)
        for fills in (dict[Dot, float](), before, after)
    )
    facts: Facts = {
        "mxu_size": hardware.per_core.mxu_size or 0,
        "fill_pct": modelled(100 * full_ns / before_ns, "%"),
        "best_fill_pct": modelled(100 * full_ns / after_ns, "%"),
        "busy": modelled(load_of(op, hardware).mxu_ns, "ns"),
        "needed": modelled(after_ns, "ns"),
    }
    tensors = [buffer.label for buffer in op.inputs[:2]]
    return CandidateFinding(rule, [op], facts, tensors, mxu_factor=after_ns / before_ns)
