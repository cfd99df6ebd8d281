"""Any result in any format."""

import json
from enum import StrEnum
from typing import Literal, cast

from ..basics.errors import InputError, suggestion
from ..results import Analysis, DeviceDescription, RuleDescription
from ..results.base import Result
from ..texts import text
from .brief import to_brief
from .catalogues import device_blocks, rule_blocks
from .dispatch import blocks_of, load_report, table_of
from .document import Block, Bullets
from .markdown import to_markdown
from .rows import Rows, rows_to_csv, rows_to_json

Reportable = Result | Rows | list[DeviceDescription] | list[RuleDescription]


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"
    CSV = "csv"
    HTML = "html"
    SVG = "svg"
    JUNIT = "junit"

    @classmethod
    def _missing_(cls, value: object) -> "Format":
        name = str(value).lower()
        if (name := {"md": "markdown"}.get(name, name)) not in [*cls]:
            raise InputError(f"unknown format {value!r}; {suggestion(name, cls)}")
        return cls(name)


def render(
    result: Reportable,
    output_format: Format | str = Format.TEXT,
    *,
    complete: bool = False,
    width: int = 80,
    color: bool = False,
    brief: bool = False,
) -> str:
    """`complete` shows the rows and reasons that text folds away.

    JSON holds everything, unless it is the main job's and `brief`.
    """
    load_report(result)
    match Format(output_format):
        case Format.JSON if brief and isinstance(result, Analysis):
            return to_brief(result)
        case Format.JSON if isinstance(result, Rows):
            return rows_to_json(result)
        case Format.JSON if isinstance(result, list):
            return json.dumps([item.model_dump() for item in result], indent=2) + "\n"
        case Format.JSON if isinstance(result, Result):
            return json.dumps(result.model_dump(), indent=2) + "\n"
        case Format.CSV if table := table_of(result):
            return rows_to_csv(table)
        case Format.MARKDOWN:
            return to_markdown(_blocks(result, complete=complete) + _warnings(result))
        case Format.HTML:
            from .html import parts_of, to_html

            parts = _blocks(result, complete=True) if isinstance(result, list) else parts_of(result)
            return to_html([*parts, *_warnings(result)])
        case Format.SVG:
            return render_image(result, "svg").decode()
        case Format.JUNIT:
            from ..results.nightly import CheckReport
            from .nightly.check import to_junit

            if not isinstance(result, CheckReport):
                raise InputError("JUnit XML is for the gate: tpuperf-gap check")
            return to_junit(result)
        case Format.TEXT:
            from .terminal import to_terminal

            return to_terminal(_blocks(result, complete=complete), width, color=color)
        case _:
            raise InputError("CSV is for queries: tpuperf-gap sql PROFILE 'FROM findings' -f csv")


def render_image(result: Reportable, kind: Literal["svg", "png"]) -> bytes:
    """The result's main chart. That of the main job is its roofline."""
    from .html import to_image

    if isinstance(result, list):
        raise InputError(f"there is no chart to save as {kind.upper()}")
    load_report(result)
    return to_image(result, kind)


def render_for_notebook(result: Reportable) -> str | None:
    """None for a part of a result, which has no report of its own."""
    from .html import to_notebook

    load_report(result)
    if blocks_of.dispatch(type(result)) is blocks_of.dispatch(object):
        return None
    return to_notebook(_blocks(result, complete=False) + _warnings(result))


def _warnings(result: Reportable) -> list[Block]:
    warnings = getattr(result, "warnings", None)
    return [Bullets(text("report.warnings"), warnings)] if warnings else []


def _blocks(result: Reportable, *, complete: bool) -> list[Block]:
    if not isinstance(result, list):
        return list(blocks_of(result, complete=complete))
    if result and isinstance(result[0], DeviceDescription):
        return list(device_blocks(cast(list[DeviceDescription], result)))
    return list(rule_blocks(cast(list[RuleDescription], result), explained=complete))
