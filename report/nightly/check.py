"""The gate's report, for a terminal or a pull request, and as JUnit XML."""

from collections.abc import Iterator

from ...basics.terminal import printable
from ...basics.units import format_time
from ...results.nightly import CheckReport, Outcome, RunCheck
from ...texts import text
from ..cells import table
from ..dispatch import blocks_of, table_of
from ..document import Block, Item, Paragraph, Title
from ..rows import Rows
from .cells import day_of, op_sentence, signed_percent
from .diff import explanation

_OPS_SHOWN, _EXPLAINED_SHOWN, _ROWS_SHOWN = 3, 20, 50
_LUCKY_PCT = 15


@blocks_of.register
def check_blocks(report: CheckReport, *, complete: bool) -> Iterator[Block]:
    checks = report.checks
    failing = sum(not check.passed for check in checks)
    unjudged = sum(check.passed and check.status != "ok" for check in checks)
    key = "gate.failed" if failing else "gate.passed-unjudged" if unjudged else "gate.passed"
    yield Title(text(key, failing=failing, unjudged=unjudged, count=len(checks)))
    shown = checks if complete else checks[:_ROWS_SHOWN]
    if len(checks) > 1:
        rows = [
            [
                check.name,
                text(f"status.{check.status}"),
                format_time(check.baseline_time_ns),
                format_time(check.run.time_ns if check.run else None),
                signed_percent(check.change_pct),
                signed_percent(check.period_change_pct),
            ]
            for check in shown
        ]
        yield table(("name", "verdict", "baseline", "time", "change", "period"), rows, [2, 3, 4, 5])
    notable = [
        check for check in checks if not check.passed or check.status in ("noisy", "incomparable")
    ]
    explained = checks if complete or len(checks) == 1 else notable[:_EXPLAINED_SHOWN]
    for number, check in enumerate(explained, start=1):
        run = check.run and check.run.mark
        heading = " · ".join(filter(None, (check.name, run, text(f"status.{check.status}"))))
        outcomes = sorted(check.outcomes, key=lambda outcome: not outcome.fails)
        lines = [line for outcome in outcomes for line in _lines(check, outcome)]
        style = "bold" if check.status == "ok" else "bold yellow" if check.passed else "bold red"
        yield Item(number, heading, lines, style)
    if len(shown) < len(checks) or len(explained) < len(notable):
        yield Paragraph([text("gate.more")], "dim")


def _lines(check: RunCheck, outcome: Outcome) -> Iterator[str]:
    yield outcome.message
    if outcome.status in ("regression", "drift"):
        if check.began and check.run and check.began.run_id != check.run.run_id:
            yield text("gate.began", run=check.began.mark, day=day_of(check.began))
        ops = check.ops[:_OPS_SHOWN]
        yield from (text("gate.op", op=op_sentence(op)) for op in ops)
        if not ops and check.diff and len(check.diff.ops) > 1 and check.diff.basis == "time":
            yield text("gate.no-op")
        if check.diff:
            yield from explanation(check.diff)
        if _may_be_a_lucky_baseline(check):
            yield text("gate.one-night")
        if check.began and check.run and check.run.is_stored:
            accepted = check.run if outcome.status == "drift" else check.began
            yield text("gate.accept", run=accepted.mark)
    elif outcome.fails and check.diff and outcome is next(o for o in check.outcomes if o.fails):
        yield from explanation(check.diff)
    elif outcome.test == "time" and check.run and check.period_change_pct is not None:
        change, detectable = check.period_change_pct, check.period_detectable_pct
        period = format_time(check.run.period_ns)
        yield text("gate.period", time=period, change=change, detectable=detectable)


def _may_be_a_lucky_baseline(check: RunCheck) -> bool:
    """The times alone cannot tell a lucky first night from a small slowdown on the second."""
    is_measured = check.run is not None and check.run.timing_source in ("device", "host")
    is_small = 0 < (check.change_pct or 0) < _LUCKY_PCT
    return (
        is_measured
        and is_small
        and len(check.baseline) == 1
        and bool(check.began)
        and not check.ops
    )


@table_of.register
def check_table(report: CheckReport) -> Rows:
    rows = [
        [check.name, check.run and check.run.run_id, *outcome.model_dump().values()]
        for check in report.checks
        for outcome in check.outcomes
    ]
    return Rows(["name", "run_id", *Outcome.model_fields], rows)


def to_junit(report: CheckReport) -> str:
    """A suite for each run, and a case for each test of it. What was not judged is skipped."""
    from xml.etree.ElementTree import Element, SubElement, indent, tostring

    root = Element("testsuites", name="tpuperf-gap check")
    for check in report.checks:
        name = _xml_text(check.name)
        suite = SubElement(root, "testsuite", name=name)
        if check.run:
            suite.set("timestamp", check.run.run_at.removesuffix("Z"))
        is_partial = any(o.test == "run" and o.status == "missing" for o in check.outcomes)
        for outcome in check.outcomes:
            case = SubElement(suite, "testcase", classname=name, name=_xml_text(outcome.test))
            case.set("time", "0")
            if outcome.fails:
                tag = "error" if outcome.status in ("failed", "missing") else "failure"
                body = SubElement(case, tag, type=outcome.status)
            else:
                is_pass = outcome.status == "ok" and not is_partial
                body = SubElement(case, "system-out" if is_pass else "skipped")
            if outcome.status != "ok":
                body.set("message", _xml_text(outcome.message))
            body.text = "\n".join(map(_xml_text, _lines(check, outcome)))
    counted = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for element in (root, *root):
        for attribute, tag in counted.items():
            if element is not root or tag != "skipped":  # the schema has none at the top
                element.set(attribute, str(len(element.findall(f".//{tag}"))))
        element.set("time", "0")
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _xml_text(content: str) -> str:
    """XML has no way to write most control characters, nor these two."""
    return printable(content).translate({0xFFFE: "?", 0xFFFF: "?"})
