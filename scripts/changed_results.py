"""List what changed between two recordings of `record_results.py`. Exits with 1 if anything did.

Only results that both recordings hold are compared, so a partial recording can meet a full one.
"""

import argparse
import json
import math
import re
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

# The values that are always listed. The rest are counted, unless --all is given.
HEADLINE = re.compile(
    r"[^.\[]+"
    r"|theory\.(min_time_ns|flops|min_hbm_bytes)|compiled\.(flops|hbm_bytes)|overview\.mfu_pct"
    r"|(overlap|hbm)\.\w+"
    r"|(ledger|warnings)\[.*\](\.time_ns)?"
    r"|findings\[.*\](\.severity|\.recoverable_ns)?"
)
# The fields that say which row of a list is which.
ROW_IDENTITY = ("rule", "cause", "name", "label", "key")
NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
ABSENT = object()


@dataclass(frozen=True)
class Change:
    path: str
    before: Any
    after: Any

    @property
    def is_new_key(self) -> bool:
        return self.before is ABSENT and not self.path.endswith("]")

    def __str__(self) -> str:
        if self.before is ABSENT:
            return f"+ {self.path.split('[')[0]}: {shown(self.after, self.path)}"
        if self.after is ABSENT:
            table = self.path.split("[")[0] if self.path.endswith("]") else self.path
            return f"- {table}: {shown(self.before, self.path)}"
        line = f"  {self.path}: {shown(self.before, self.path)} -> {shown(self.after, self.path)}"
        if is_number(self.before) and is_number(self.after) and self.before:
            return f"{line} ({self.after / self.before - 1:+.1%})"
        return line


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def shown(value: Any, path: str) -> str:
    if is_number(value):
        return f"{value / 1e3:,.2f} us" if path.endswith("_ns") else f"{value:.5g}"
    if isinstance(value, dict) and "rule" in value:
        return f"{value['rule']} ({value.get('severity')}): {value.get('summary', '')[:120]}"
    if isinstance(value, dict) and "cause" in value:
        return f"{value['cause']} {shown(value.get('time_ns'), 'time_ns')}"
    return json.dumps(value, ensure_ascii=False)[:200]


def keyed(rows: list[Any]) -> dict[str, Any]:
    """Rows by what they are about, so that a new row does not shift the others."""
    seen: Counter[str] = Counter()
    by_key: dict[str, Any] = {}
    for row in rows:
        if isinstance(row, dict):
            key = next((str(row[field]) for field in ROW_IDENTITY if field in row), "")
        else:
            key = NUMBER.sub("N", row)[:40] if isinstance(row, str) else ""
        seen[key] += 1
        by_key[key if key and seen[key] == 1 else f"{key}#{seen[key]}"] = row
    return by_key


def changes(before: Any, after: Any, tolerance: float, path: str = "") -> Iterator[Change]:
    if before == after:
        return
    if isinstance(before, list) and isinstance(after, list):
        before, after, template = keyed(before), keyed(after), "{}[{}]"
    elif isinstance(before, dict) and isinstance(after, dict):
        template = "{}.{}" if path else "{}{}"
    else:
        numbers = is_number(before) and is_number(after)
        if not (numbers and math.isclose(before, after, rel_tol=tolerance, abs_tol=1e-6)):
            yield Change(path, before, after)
        return
    for key in before | after:
        inner = template.format(path, key)
        yield from changes(before.get(key, ABSENT), after.get(key, ABSENT), tolerance, inner)


def error_of(result: dict[str, Any]) -> str | None:
    kinds = [kind for kind in ("refused", "crashed") if kind in result]
    return f"{kinds[0]}: {result[kinds[0]]}" if kinds else None


def result_changes(before: dict[str, Any], after: dict[str, Any], tolerance: float) -> list[Change]:
    if error_of(before) or error_of(after):
        outcomes = [error_of(result) or "a result" for result in (before, after)]
        return list(changes(*outcomes, tolerance, "outcome"))
    return list(changes(before, after, tolerance))


def lines_of(changed: list[Change], everything: bool) -> list[str]:
    lines: list[str] = []
    unlisted: Counter[str] = Counter()
    for change in changed:
        is_lost_key = change.after is ABSENT and "[" not in change.path
        if everything or is_lost_key or HEADLINE.fullmatch(change.path):
            lines.append(str(change))
        else:
            unlisted[re.split(r"[.\[]", change.path)[0]] += 1
    if unlisted:
        lines.append("  also: " + ", ".join(f"{n} in {table}" for table, n in unlisted.items()))
    return lines


def recorded(folder: Path, globs: list[str]) -> set[Path]:
    files = {file.relative_to(folder) for file in folder.rglob("*.json") if file.is_file()}
    return {file for file in files if any(fnmatch(file.parent.as_posix(), g) for g in globs)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("before", type=Path)
    parser.add_argument("after", type=Path)
    parser.add_argument("globs", nargs="*", default=["*"], help="cases, such as 'h100/jax_*'")
    parser.add_argument("--tolerance", type=float, default=1e-4, help="relative; 1e-4 by default")
    parser.add_argument("--all", action="store_true", help="list every value that changed")
    arguments = parser.parse_args()
    old, new = (recorded(folder, arguments.globs) for folder in (arguments.before, arguments.after))
    if not old & new:
        parser.error("the recordings have no such result in common")
    new_keys: set[str] = set()
    changed_results = 0
    for file in sorted(old & new):
        before = json.loads((arguments.before / file).read_text())
        after = json.loads((arguments.after / file).read_text())
        found = result_changes(before, after, arguments.tolerance)
        added = (change.path for change in found if change.is_new_key)
        new_keys |= {f"{file.stem}: " + re.sub(r"\[.*?\]", "[]", path) for path in added}
        if changed := [change for change in found if not change.is_new_key]:
            changed_results += 1
            print(f"{file.parent} {file.stem}", *lines_of(changed, arguments.all), sep="\n  ")
    if new_keys:
        print("New keys", *sorted(new_keys), sep="\n  ")
    print(
        f"{changed_results} of {len(old & new)} results changed. Not compared:"
        f" {len(old - new)} recorded only before, and {len(new - old)} only after."
    )
    return 1 if changed_results else 0


if __name__ == "__main__":
    sys.exit(main())
