"""The diagnosis tables: the built-in rules, the user's changes to them, and the user's own."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, Literal, cast

from pydantic import BaseModel, ConfigDict

from ..basics.errors import InputError, suggestion
from ..basics.expressions import ExpressionError, parse_expression
from ..basics.files import read_settings
from ..basics.validation import normalize_keys, validate
from ..results import Confidence, RuleDescription, Severity
from ..texts import text

METRICS = {
    "run": (
        *("time_ns", "ideal_ns", "time_over_ideal", "unexplained_share", "timed_on_device"),
        *("compiled_hbm_bytes", "theory_hbm_bytes", "min_hbm_bytes", "hbm_utilization_pct"),
        *("mxu_utilization_pct", "scalar_alu_pct", "vector_alu_pct", "vmem_use_pct"),
        *("vector_spills", "vector_fills", "compute_ratio", "arithmetic_intensity"),
        *("fusion_count", "nop_bundles"),
    ),
    "op": (
        *("time_ns", "time_share", "occurrences", "flops", "mxu_flops", "hbm_bytes"),
        *("grid_steps", "is_kernel", "is_matmul", "is_movement", "is_collective"),
    ),
}
"""What the condition of a rule of each scope may name, besides its own thresholds."""
_USERS_KEYS = {
    *("id", "cause", "scope", "when", "thresholds", "severity", "advisory", "enabled"),
    *("source", "summary", "fix", "why"),
}


class Rule(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    id: str
    cause: str = "custom"
    scope: Literal["run", "op", "device", "kernel", "detector", "setting"] = "run"
    """`device` and `kernel` are formulas over a profiler's metrics. A `detector` is Python."""
    when: str = "1"
    thresholds: dict[str, float] = {}
    severity: Severity = "note"
    """For a rule with a cost, the most that it may reach."""
    advisory: bool = False
    """The cost is real, but the steps as they stand do not allow a simple fix."""
    enabled: bool = True
    source: str = "the user's rules file"
    summary: str | None = None
    fix: str | None = None
    why: str | None = None
    within_limit: bool = False
    """Known kernels pay this cost too, so `practical-limit` holds it."""

    # For the scopes `kernel` and `device`.
    kinds: tuple[str, ...] = ("kernel",)
    cost: str | None = None
    """A formula: the share of the kernel's time that the fix could gain; for a device, the ns."""
    in_ledger: bool = True
    """False for time in which the device does not work."""
    symptom: bool = False
    """It matters only for a kernel that is below its roof, and is graded by how far below."""
    beyond_roof: bool = False
    """It wastes a unit, so it costs time even where that unit is saturated."""
    harmless_when: str = "0"
    """Where this holds, the finding is a note."""
    only_where_limiting: bool = False
    """What would be such a note is no finding at all."""
    fixes: dict[str, str] = {}
    """Text `fix-KEY` is given for the first condition that holds, else `fix`."""
    evidence: tuple[str, ...] = ()
    """Metrics to show besides those in the formulas."""
    confidence: Confidence = "medium"

    def holds(self, metrics: Mapping[str, float | None]) -> bool:
        """False where the condition depends on a figure that is unknown."""
        values: dict[str, float | None] = defaultdict(lambda: None, {**metrics, **self.thresholds})
        try:
            return self.enabled and bool(parse_expression(self.when)(values))
        except ExpressionError:
            return False  # a ratio of zeros, say

    @property
    def is_built_in(self) -> bool:
        return self.id in _built_in() or self.id in _of_platforms()

    def identity(self) -> dict[str, Any]:
        """What a stored run's id is a hash of. A key that is added to rules must not change it."""
        if self.id in _of_platforms():
            return self.model_dump(exclude={"within_limit", "only_where_limiting"})
        return self.model_dump(include=_USERS_KEYS)

    def describe(self) -> RuleDescription:
        return RuleDescription(
            id=self.id,
            cause=self.cause if self.scope != "setting" else "",
            scope=self.scope,
            when=self.when if self.enabled else "never (disabled)",
            thresholds=self.thresholds,
            max_severity=self.severity if self.scope != "setting" else "",
            why=self.why or (text(f"{self.id}.why") if self.is_built_in else self.summary or ""),
            source=self.source,
        )


Rules = dict[str, Rule]


@cache
def _built_in() -> Rules:
    path = Path(__file__).parent / "tables" / "tpu.toml"
    rules = [validate(Rule, entry, str(path)) for entry in read_settings(path)["rule"]]
    return {rule.id: rule for rule in rules}


def _of_platforms() -> Rules:
    from .platform_tables import every_rule

    return every_rule()


def load_rules(
    files: Iterable[str | Path] = (),
    thresholds: Mapping[str, float] | None = None,
    *,
    every_platform: bool = False,
) -> Rules:
    """`thresholds` maps `rule-id.threshold` to a value, and applies after the files.

    Without `every_platform`, another vendor's rule is included only where it is changed.
    """
    rules = _built_in() | (_of_platforms() if every_platform else {})
    for path in map(Path, [files] if isinstance(files, str | Path) else files):
        content = normalize_keys(read_settings(path))
        entries = content.get("rule", content.get("rules")) if isinstance(content, dict) else None
        if not isinstance(entries, list):
            raise InputError(f"{path}: expected one [[rule]] table per rule")
        for number, entry in enumerate(cast(list[Any], entries), start=1):
            _add(rules, normalize_keys(entry), f"{path}, rule {number}")
    for key, value in (thresholds or {}).items():
        rule_id, _, name = key.rpartition(".")
        rule = find_rule(rules, rule_id or key)
        _add(rules, {"id": rule.id, "thresholds": {name: value}}, f"threshold {key}")
    return rules


def find_rule(rules: Rules, rule_id: str) -> Rule:
    if rule := rules.get(rule_id) or _of_platforms().get(rule_id):
        return rule
    raise InputError(f"unknown rule {rule_id!r}; {suggestion(rule_id, rules | _of_platforms())}")


def _add(rules: Rules, entry: Any, place: str) -> None:
    """An entry with a known id changes that rule. Any other is a new rule."""
    rule = validate(Rule, entry, place)
    for key in sorted(rule.model_fields_set - _USERS_KEYS):
        raise InputError(f"{place}: {key} cannot be set; {suggestion(key, _USERS_KEYS)}")
    if known := rules.get(rule.id) or _of_platforms().get(rule.id):
        for name in rule.thresholds.keys() - known.thresholds.keys():
            hint = suggestion(name, known.thresholds)
            raise InputError(f"{place}: {rule.id} has no threshold {name!r}; {hint}")
        changes = rule.model_dump(include=rule.model_fields_set - {"scope"})
        rule = known.model_copy(update=changes | {"thresholds": known.thresholds | rule.thresholds})
    elif rule.scope in ("detector", "setting") or "when" not in rule.model_fields_set:
        raise InputError(
            f'{place}: a new rule needs `when`, and the scope "run", "op", "device" or "kernel".'
            " To change a built-in rule, use its id;"
            f" {suggestion(rule.id, rules | _of_platforms())}"
        )
    original = parse_expression(known.when).names if known else ()
    allowed = {*METRICS.get(rule.scope, ()), *rule.thresholds, *original}
    if rule.scope in ("device", "kernel"):
        from .platform_tables import every_metric

        allowed |= every_metric()
    try:
        for name in set(parse_expression(rule.when).names) - allowed:
            raise ExpressionError(f"uses {name}, which is unknown; {suggestion(name, allowed)}")
    except ExpressionError as error:
        raise InputError(f"{place}: the condition {error}") from None
    rules[rule.id] = rule
