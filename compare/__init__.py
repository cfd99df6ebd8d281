"""Holds a stored run against its ideal: matches steps to ops, builds the ledger, names causes."""

from ..model import Hardware, Steps
from ..results import Analysis
from ..store import Store
from .analysis import analyze_xla
from .rules import Rule, Rules, find_rule, load_rules
from .saving import save_analysis

__all__ = ["Rule", "Rules", "analyze", "find_rule", "load_rules", "save_analysis"]

_ORIGIN = """
    SELECT EXISTS (FROM _stored.exports WHERE run_id = $1) AS is_export,
        EXISTS (FROM _stored.devices WHERE run_id = $1 AND platform = 'gpu') AS has_gpu
"""


def analyze(
    store: Store,
    run_id: str,
    steps: Steps | None = None,
    *,
    hardware: Hardware | None = None,
    module: str | None = None,
    rules: Rules | None = None,
    scope: str | None = None,
) -> Analysis:
    """`tpuperf_gap.api.analyze` does the same from a folder and a file name."""
    rules = rules or load_rules()
    (origin,) = store.rows(_ORIGIN, run_id)
    if origin["is_export"]:
        from .exports.analysis import analyze_export

        return analyze_export(store, run_id, steps, hardware, module, rules, scope)
    analysis = analyze_xla(store, run_id, steps, hardware, module, rules, scope)
    if origin["has_gpu"]:
        from .exports.xla_gpu import add_launch_findings, reword_for_gpu

        reword_for_gpu(analysis, rules)
        add_launch_findings(store, analysis, rules)
    return analysis
