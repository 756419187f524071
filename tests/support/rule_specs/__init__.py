"""Importing this fills RULES."""

from support.rule_specs import arithmetic, control, indexing, matmuls, movement
from support.rules import RULES

__all__ = ["RULES", "arithmetic", "control", "indexing", "matmuls", "movement"]
