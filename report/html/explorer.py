"""The timeline, the map, the roofline and the table of ops, which all show one selection."""

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from ...basics.terminal import shortened
from ...results.detail import OpDetail, RunDetail, StepTimeline
from ...texts import text
from ..cells import cause_name
from .chart import PALE_BLUE, Chart, Spec
from .markup import Content, Markup, packed, tag
from .roofline import Point

_LANES = ("compute", "communication", "transfer")
_LONGEST_NAME = 48


@dataclass
class Selection:
    """What a finding or a ledger line stands for."""

    key: str
    name: str
    panel: Content
    ops: Sequence[int] | None
    """Positions among the ops of all runs. None where it is about no ops."""
    is_idle_time: bool = False


@dataclass
class Explorer:
    runs: Sequence[RunDetail]
    """One, or the two of a diff."""
    colors: dict[str, str]
    ops: list[OpDetail] = field(init=False)

    def __post_init__(self) -> None:
        self.ops = [op for run in self.runs for op in run.ops]
        self._run_of = [at for at, run in enumerate(self.runs) for _ in run.ops]
        numbers: dict[Hashable, int] = {}
        self._likeness = [numbers.setdefault(_likeness(op), len(numbers)) for op in self.ops]

    def where(self, holds: Callable[[OpDetail], object]) -> list[int]:
        return [at for at, op in enumerate(self.ops) if holds(op)]

    def points(self, run_colors: Sequence[str] = ()) -> Iterator[Point]:
        """One for each op, with its like in all other layers."""
        groups: dict[int, list[int]] = {}
        for at, op in enumerate(self.ops):
            if op.flops and op.hbm_bytes and op.time_ns:
                groups.setdefault(2 * self._likeness[at] + self._run_of[at], []).append(at)
        for group, members in groups.items():
            ops = [self.ops[at] for at in members]
            first = max(ops, key=lambda op: op.time_ns or 0)
            name = shortened(first.label, _LONGEST_NAME) + f" ×{len(ops)}" * (len(ops) > 1)
            name = " · ".join(filter(None, (name, "/".join(first.layer[-1:]))))
            color = self.colors.get(first.cause or "", PALE_BLUE)
            yield Point(
                name,
                sum(op.flops or 0 for op in ops),
                sum(op.hbm_bytes or 0 for op in ops),
                sum(op.time_ns or 0 for op in ops),
                run_colors[self._run_of[members[0]]] if run_colors else color,
                group=group,
                is_vector=first.kind not in ("matmul", "kernel"),
            )

    def markup(self, selections: Sequence[Selection], roofline: Chart | None, hint: str) -> Markup:
        options = (tag("option", each.name, value=each.key) for each in selections)
        everything = tag("option", text("page.everything"), value="all")
        panels = (
            tag("section", each.panel, class_="panel", data_panel=each.key, hidden=True)
            for each in selections
        )
        aside = tag(
            "aside",
            tag("label", text("page.showing"), tag("select", everything, options)),
            tag("div", class_="selected", aria_live="polite"),
            tag("section", tag("p", hint, class_="dim"), class_="panel", data_panel="all"),
            panels,
        )
        has_timeline = any(run.timeline for run in self.runs)
        is_cut = any(run.timeline and run.timeline.is_cut for run in self.runs)
        has_map = len({self._likeness[at] for at in self.where(lambda op: op.time_ns)}) > 1
        timeline = _figure("timeline", text("page.timeline"), text("page.timeline-cut") * is_cut)
        pair = [
            _figure("map", text("page.map"), "") if has_map else None,
            roofline and _figure("roofline", roofline.title, roofline.note),
        ]
        ops = tag("h3", text("chart.ops")), tag("div", class_="table")
        pictures = tag(
            "div",
            timeline if has_timeline else None,
            tag("section", ops, class_="ops card") if self.ops else None,
            tag("div", pair, class_="pair") if any(pair) else None,
            class_="pictures",
        )
        return tag(
            "section",
            tag("h2", text("page.explore"), tabindex=-1),
            tag("div", aside, pictures, class_="columns"),
            packed(self._data(selections, roofline)),
            class_="explorer",
            data_widget="explorer",
        )

    def _data(self, selections: Sequence[Selection], roofline: Chart | None) -> Spec:
        """By column, which packs several times smaller than by op."""
        ops, first = self.ops, [0, len(self.runs[0].ops)]
        columns = {
            "run": self._run_of,
            "likeness": self._likeness,
            "label": [op.label for op in ops],
            "kernel": [op.name if op.name != op.label else None for op in ops],
            "stem": [_stem(op) for op in ops],
            "kind": [text(f"page-kind.{op.kind}") for op in ops],
            "path": [op.layer for op in ops],
            "scope": [op.scope for op in ops],
            "line": [op.source_line for op in ops],
            "cause": [op.cause for op in ops],
            "runs": [op.runs for op in ops],
            "time": [_rounded(op.time_ns) for op in ops],
            "attainable": [_rounded(op.attainable_ns) for op in ops],
            "flops": [_rounded(op.flops) for op in ops],
            "bytes": [_rounded(op.hbm_bytes) for op in ops],
        }
        return {
            "ops": columns,
            "causes": {c: {"name": cause_name(c), "color": v} for c, v in self.colors.items()},
            "timelines": [
                run.timeline and _timeline(run.timeline, first[at])
                for at, run in enumerate(self.runs)
            ],
            "selections": {
                each.key: {"ops": each.ops, "isIdleTime": each.is_idle_time} for each in selections
            },
            "roofline": roofline and roofline.whole_spec,
        }


def _figure(name: str, title: str, note: str) -> Markup:
    said = note and tag("p", note, class_="note")
    return tag(
        "figure",
        tag("figcaption", title),
        said,
        class_=f"{name} card",
        aria_label=title,
        data_library="vega",
    )


def _stem(op: OpDetail) -> str:
    return re.sub(r"(\.\d+|\.clone|\.remat\d*)+$", "", op.label) or op.label


def _likeness(op: OpDetail) -> Hashable:
    """What an op shares with the same op of the other layers."""
    work = f"{op.flops or op.hbm_bytes or 0:.1g}"
    return op.layer, _stem(op), op.kind, op.source_line, work


def _rounded(figure: float | None) -> float | None:
    return figure and (round(figure) if figure >= 1e4 else round(figure, 1))


def _timeline(timeline: StepTimeline, first_op: int) -> Spec:
    """Each start is from the one before, in whole nanoseconds."""
    spans = timeline.spans
    starts_ns = [round(span.start_ns) for span in spans]
    return {
        "device": timeline.device,
        "length": timeline.length_ns,
        "op": [s.op if isinstance(s.op, str) else s.op + first_op for s in spans],
        "lane": [_LANES.index(span.lane) for span in spans],
        "isAsync": [int(span.is_async) for span in spans],
        "after": [now - was for was, now in zip([0, *starts_ns], starts_ns, strict=False)],
        "duration": [round(span.duration_ns) for span in spans],
    }
