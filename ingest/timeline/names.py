"""What names.toml says of a kernel, a custom call or a host span."""

import re
import tomllib
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple


class KernelRole(NamedTuple):
    family: str = "other"
    part: str = "main"


@cache
def rules(section: str) -> list[dict[str, Any]]:
    return tomllib.loads(Path(__file__).with_name("names.toml").read_text("utf-8"))[section]


def _rule(section: str, name: str) -> dict[str, Any] | None:
    return next((rule for rule in rules(section) if re.search(rule["pattern"], name)), None)


@lru_cache(maxsize=1 << 14)
def role_of(kernel: str) -> KernelRole:
    rule = _rule("kernel", kernel)
    return KernelRole(rule["family"], rule["part"]) if rule else KernelRole()


def span_role(name: str) -> dict[str, Any]:
    """Its `role` and its `activity`. The last rule fits every name."""
    return _rule("span", name) or {}


def families_of(call_target: str) -> list[str] | None:
    """None where it may launch any kernel."""
    rule = _rule("call", call_target)
    return rule["families"] if rule else None
