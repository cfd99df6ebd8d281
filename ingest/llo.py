"""The LLO dumps of one op: how full each bundle's slots are, and which loop each bundle is in."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..basics.errors import InputError
from ..basics.files import read_dump

MAX_DUMP_BYTES = 1 << 30

_FILE_NAME = re.compile(r"(\d+)-(.+?)-\d\d+-[a-z_]")
_BUNDLE = re.compile(r"^ *(?:0x[0-9a-f]+|0) +([A-Z]{2})?: (>*) *\{", re.M)
_EXIT_TEST = re.compile(r"scmp\.g([et])\.\S+ (?:\(\S+\), )?%\w+, (\d{1,12}) /\* loop exit test")
_SPILL_PATTERNS = {
    "VSTORE:SPILL": re.compile(r"= vst\S* \[vmem:\[#\w+_spill"),
    "VLOAD:FILL": re.compile(r"= vld\S* \[vmem:\[#\w+_spill"),
}


@dataclass
class _Loop:
    number: int
    parent: "_Loop | None"
    trips: int | None = None
    has_body_label: bool = False
    bundles: int = 0
    used: Counter[str] = field(default_factory=Counter[str])

    @property
    def nest(self) -> list[int | None]:
        return [*self.parent.nest, self.trips] if self.parent else []


def dump_identity(path: Path) -> tuple[str, str | None]:
    """The dump's id and its op, from a name of the form `<id>-<op>-<NN>-<pass>.txt`."""
    named = _FILE_NAME.match(path.name)
    return (named[1], named[2]) if named else ("", None)


def read_schedule(slots_file: Path | None, bundles_file: Path | None) -> list[dict[str, Any]]:
    """Rows of `bundle_slots`. Either file alone gives what it can."""
    capacities, usage = _read_slots(slots_file) if slots_file else ({}, [])
    if bundles_file is None:
        loops = _around_arithmetic(list(capacities), usage)
    else:
        loops, spills = _read_bundles(bundles_file)
        if slots_file and len(loops) != len(usage):
            raise InputError(
                f"{bundles_file}: {len(loops):,} bundles, but {slots_file.name} has"
                f" {len(usage):,}; one is cut off, or they are of different compilations"
            )
        usage = usage if slots_file else spills
    slots = list(capacities or _SPILL_PATTERNS)
    for loop, counts in zip(loops, usage, strict=True):
        loop.bundles += 1
        loop.used.update(dict(zip(slots, counts, strict=True)))
    return [
        {
            "loop": loop.number,
            "trips": loop.nest if bundles_file else None,
            "bundles": loop.bundles,
            "slot": slot,
            "capacity": capacities.get(slot),
            "used": loop.used[slot],
        }
        for loop in {loop.number: loop for loop in loops}.values()
        for slot in slots
    ]


def _around_arithmetic(slots: list[str], usage: list[list[int]]) -> list[_Loop]:
    """With no loop marks: 1 from the first arithmetic to the last, where any inner loop is."""
    columns = [at for at, slot in enumerate(slots) if slot in ("VALU", "MATMUL", "EUP")]
    busy = [at for at, counts in enumerate(usage) if any(counts[column] for column in columns)]
    outside, inside = _Loop(0, None), _Loop(1, None)
    return [inside if busy and busy[0] <= at <= busy[-1] else outside for at in range(len(usage))]


def _read_slots(path: Path) -> tuple[dict[str, int], list[list[int]]]:
    numbered = enumerate(read_dump(path, MAX_DUMP_BYTES).split("\n"), start=1)
    lines = [(number, line.strip()) for number, line in numbered if line.strip()]
    if len(lines) < 5 or not lines[3][1].upper().startswith("== UTIL"):
        raise InputError(f"{path}: expected slot names, capacities, `== UTILIZATION:` and rows")
    slots = [name.strip().upper() for name in re.split(r"[,|]", lines[1][1])]
    # Some chips have several slots of one name.
    names = [name if name not in slots[:at] else f"{name}#{at}" for at, name in enumerate(slots)]

    def counts(number: int, line: str) -> list[int]:
        words = line.split()
        if len(words) != len(slots) or not all(w.isdecimal() and len(w) < 6 for w in words):
            raise InputError(f"{path}, line {number}: expected {len(slots)} counts: {line[:60]!r}")
        return [int(word) for word in words]

    return dict(zip(names, counts(*lines[2]), strict=True)), [counts(*line) for line in lines[4:]]


def _read_bundles(path: Path) -> tuple[list[_Loop], list[list[int]]]:
    """Each bundle's loop, and its spills and fills."""
    text = read_dump(path, MAX_DUMP_BYTES)
    starts = list(_BUNDLE.finditer(text))
    if not starts:
        raise InputError(f"{path}: it holds no bundles")
    nest, loop_count = [_Loop(0, None)], 1
    loops: list[_Loop] = []
    spills: list[list[int]] = []
    for start, end in zip(starts, [*(s.start() for s in starts[1:]), len(text)], strict=True):
        depth, begins_body = min(len(start[2]), 32), start[1] == "LB"
        if text.startswith("}", start.end()) and not start[2]:
            depth = len(nest) - 1  # an empty bundle is printed without its loop marks
        # A second body label at one depth is the next loop, straight after the last.
        follows_sibling = begins_body and 0 < depth < len(nest) and nest[depth].has_body_label
        del nest[depth + (not follows_sibling) :]
        while len(nest) <= depth:
            nest.append(_Loop(loop_count, nest[-1]))
            loop_count += 1
        nest[-1].has_body_label |= begins_body
        bundle = text[start.end() : end]
        if "loop exit test" in bundle and (test := _EXIT_TEST.search(bundle)):
            nest[-1].trips = int(test[2]) + (test[1] == "t")
        loops.append(nest[-1])
        spills.append(
            [len(p.findall(bundle)) if "_spill" in bundle else 0 for p in _SPILL_PATTERNS.values()]
        )
    return loops, spills
