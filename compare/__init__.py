"""Holds a stored run against its ideal: matches steps to ops, builds the ledger, names causes."""

from .analysis import analyze
from .rules import Rule, Rules, find_rule, load_rules
from .saving import save_analysis

__all__ = ["Rule", "Rules", "analyze", "find_rule", "load_rules", "save_analysis"]
