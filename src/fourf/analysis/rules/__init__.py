"""The rules of the design check. Each takes a survey and yields what it finds wrong."""

from fourf.analysis.rules import geometry, light, panels, parts
from fourf.analysis.rules.finding import Finding

RULES = (*geometry.RULES, *panels.RULES, *parts.RULES, *light.RULES)

__all__ = ["RULES", "Finding"]
