"""The report of a diff: how much, why, and where."""

from collections.abc import Iterator

from ...basics.metrics import short_kernel_name
from ...basics.units import format_bytes, format_count, format_quantity, format_time
from ...results.nightly import Change, Diff, FamilyChange, FixedFinding, OpChange
from ...texts import first_few, text
from ..cells import file_and_line, source_of, table
from ..dispatch import blocks_of, table_of
from ..document import Block, Paragraph, Table, Title
from ..rows import Rows, rows_of
from .cells import op_label, run_label, signed_percent, signed_time

_ROWS_SHOWN, _LINES_SHOWN = 8, 4
_LEAST_SHARE_SHOWN = 0.005
_STYLES = {"slower": "bold red", "faster": "bold green", "noisy": "bold yellow"}


@blocks_of.register
def diff_blocks(diff: Diff, *, complete: bool) -> Iterator[Block]:
    yield from diff_summary(diff)
    yield from diff_details(diff, complete=complete)


def diff_details(diff: Diff, *, complete: bool) -> Iterator[Block]:
    if diff.direction != "same" and diff.causes:
        lines = (x for x in diff.causes if max(x.before_ns or 0, x.after_ns or 0) >= 0.5)
        rows = [[change.cause, *_times(change)] for change in lines]
        yield table(("ledger", "before", "after", "change"), rows, [1, 2, 3])
    if steps := [s for s in diff.steps if complete or _is_notable(s, diff)]:
        rows = [
            [first_few(step.steps, None if complete else 3), *_times(step), step.cause or ""]
            for step in (steps if complete else steps[:_ROWS_SHOWN])
        ]
        yield table(("step", "before", "after", "change", "cause"), rows, [1, 2, 3])
    shown = diff.ops if complete else [op for op in diff.ops if _is_notable(op, diff)][:_ROWS_SHOWN]
    if shown:
        yield _ops(shown, complete=complete)
    if counters := diff.counters if complete else diff.counters[:_ROWS_SHOWN]:
        rows = [
            [
                counter.name,
                short_kernel_name(counter.op or "", 30),
                *(
                    format_quantity(value, counter.unit)
                    for value in (counter.before, counter.after)
                ),
            ]
            for counter in counters
        ]
        yield table(("counter", "op", "before", "after"), rows, [2, 3])
    if diff.ops:
        paired = sum(bool(op.paired_by) for op in diff.ops)
        new = sum(op.before is None for op in diff.ops)
        lines = [text("diff.paired", paired=paired, new=new, gone=len(diff.ops) - paired - new)]
        if not diff.ops_measured and diff.after.timing_source in ("device", "host"):
            lines.append(text("diff.ops-estimated"))
        if hidden := len(diff.ops) - len(shown):
            lines.append(text("diff.hidden", count=hidden))
        yield Paragraph([" ".join(lines)], "dim")
    elif diff.direction != "unknown":
        yield Paragraph([text("diff.no-ops")], "dim")


def diff_summary(diff: Diff) -> Iterator[Block]:
    before, after = diff.before, diff.after
    yield Title(f"{run_label(before)} → {run_label(after)}")
    sources = dict.fromkeys(source_of(run.timing_source) for run in (before, after) if run.time_ns)
    times = {
        side: text("status.failed") if run.status == "failed" else format_time(run.time_ns)
        for side, run in (("before", before), ("after", after))
    }
    periods = {"before": format_time(before.period_ns), "after": format_time(after.period_ns)}
    if diff.basis == "period":
        figures = text("diff.times", source=text("diff.period"), **periods)
    else:
        figures = text("diff.times", source=" → ".join(sources), **times).strip()
    verdict = text(f"diff.{diff.direction}", change=signed_percent(diff.change_pct))
    yield Paragraph([f"{figures}    {verdict}"], _STYLES.get(diff.direction, "bold"))
    if diff.differences:
        yield Paragraph(
            [text("diff.unlike", differences="; ".join(diff.differences))], "bold yellow"
        )
    lines = list(explanation(diff))
    if diff.basis == "period":
        lines.append(text("diff.busy", **times))
    elif before.period_ns and after.period_ns:
        lines.append(text("diff.step", **periods))
    if diff.noise_pct:
        key = "diff.noise-gain" if (diff.change_ns or 0) < 0 else "diff.noise"
        gain_pct = 100 * diff.noise_pct / (100 + diff.noise_pct)
        lines.append(text(key, noise=diff.noise_pct, gain=gain_pct))
    if lines:
        yield Paragraph(lines)
    sizes = {
        "max_hbm_bytes": (before.hbm_bytes, after.hbm_bytes),
        "max_peak_memory": (before.peak_hbm_bytes, after.peak_hbm_bytes),
    }
    lines = [
        text(
            "diff.size",
            what=text(f"budget.{key}"),
            before=format_bytes(old),
            after=format_bytes(new),
        )
        for key, (old, new) in sizes.items()
        if old and new and format_bytes(old) != format_bytes(new)
    ]
    if lines:
        yield Paragraph(lines)


def explanation(diff: Diff) -> Iterator[str]:
    changes = {change.cause: change.change_ns or 0 for change in diff.causes}
    total = signed_time(diff.change_ns)
    if diff.cause:
        if diff.cause_from == "findings" and (part_ns := changes.get(diff.cause)):
            yield text("diff.cause", cause=diff.cause, part=signed_time(part_ns), total=total)
        else:
            yield text(f"diff.cause-{diff.cause_from}", cause=diff.cause)
        if diff.finding and (diff.change_ns or 0) > 0:
            yield diff.finding.summary
            if diff.finding.fix:
                yield text("report.fix", fix=diff.finding.fix)
    elif diff.direction in ("slower", "faster"):
        is_work = changes.get("ideal", 0) / (diff.change_ns or 1) > 0.5
        ideal = signed_time(changes.get("ideal"))
        yield text("diff.other-work" if is_work else "diff.no-cause", part=ideal, total=total)
    yield from map(_fixed, diff.fixed[:_LINES_SHOWN])
    if diff.basis == "period":
        yield from _idle_lines(diff)
    families = [f for f in diff.families if f.change_ns is None or _is_notable(f, diff)]
    device_ns = (diff.after.time_ns or 0) - (diff.before.time_ns or 0)
    if diff.basis == "time" or abs(device_ns) >= abs(diff.change_ns or 0) / 10:
        yield from map(family_sentence, families[:_LINES_SHOWN])
    said = {diff.cause, *(fixed.cause for fixed in diff.fixed)}
    for key, causes in (("new", diff.new_causes), ("gone", diff.gone_causes)):
        if others := [cause for cause in causes if cause not in said]:
            yield text(f"diff.{key}-causes", causes=first_few(others, 5))


def _fixed(fixed: FixedFinding) -> str:
    place = " · ".join(filter(None, (fixed.finding.site, file_and_line(fixed.finding.source_line))))
    return text(
        "diff.partly-fixed" if fixed.remaining_ns else "diff.fixed",
        cause=fixed.cause,
        place=f" · {place}" * bool(place),
        promised=format_time(fixed.promised_ns),
        gained=format_time(fixed.gained_ns),
        remaining=format_time(fixed.remaining_ns),
    )


def _idle_lines(diff: Diff) -> Iterator[str]:
    def said(key: str, change: Change, **more: str) -> str:
        return text(
            key, **dict(zip(("before", "after", "change"), _times(change), strict=True)), **more
        )

    was, now = ((run.period_ns or 0) - (run.time_ns or 0) for run in (diff.before, diff.after))
    yield said("diff.idle", Change(before_ns=was, after_ns=now, change_ns=now - was))
    for span in diff.idle[:2]:
        if span.span and abs(span.change_ns or 0) >= abs(now - was) / 10:
            where = " · ".join(filter(None, (span.span, file_and_line(span.source_line))))
            yield said("diff.idle-span", span, span=where)


def family_sentence(family: FamilyChange) -> str:
    before, after = family.before_count, family.after_count
    if before and after:
        key = "more" if after > before else "fewer"
    else:
        key = ("new" if after else "gone") + "-one" * (before + after == 1)
    return text(
        f"diff.family-{key}",
        family=family.family,
        count=format_count(abs(after - before)),
        before=format_count(before),
        after=format_count(after),
        change=signed_time(family.change_ns),
    )


def _times(change: Change) -> list[str]:
    return [
        format_time(change.before_ns),
        format_time(change.after_ns),
        signed_time(change.change_ns),
    ]


def _is_notable(change: Change, diff: Diff) -> bool:
    if change.change_ns is None:
        return isinstance(change, OpChange) and change.before_hbm_bytes != change.after_hbm_bytes
    whole_ns = max(diff.before.time_ns or 0, diff.after.time_ns or 0)
    return abs(change.change_ns) > _LEAST_SHARE_SHOWN * whole_ns


def _ops(ops: list[OpChange], *, complete: bool) -> Table:
    columns, numeric = ["op", "before", "after", "change", "cause"], [1, 2, 3]
    rows = [[op_label(op, None if complete else 30), *_times(op), op.cause or ""] for op in ops]
    if complete or all(op.change_ns is None for op in ops):
        columns, numeric = [*columns, "bytes-before", "bytes-after", "line"], [*numeric, 5, 6]
        for row, op in zip(rows, ops, strict=True):
            row += [
                *map(format_bytes, (op.before_hbm_bytes, op.after_hbm_bytes)),
                file_and_line(op.source_line),
            ]
    return table(columns, rows, numeric)


@table_of.register
def diff_table(diff: Diff) -> Rows:
    return rows_of(OpChange, diff.ops)
