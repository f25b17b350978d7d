"""Levels of thinking, and the budgets of tokens that stand for them where a model takes those."""

LEVELS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
BUDGETS = {"minimal": 512, "low": 1024, "medium": 2048, "high": 4096, "xhigh": 8192, "max": 16384}
