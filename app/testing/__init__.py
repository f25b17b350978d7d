"""For testing your own agents offline."""

from turnlog.testing.scripted import Call, Fail, Reply, ScriptedModel

__all__ = ["Call", "Fail", "Reply", "ScriptedModel"]
