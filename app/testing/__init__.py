"""For testing your own agents offline."""

from turnlog.testing.recorded import Recording
from turnlog.testing.recorded_model import RequestChangedError
from turnlog.testing.scripted import Call, Fail, Reply, ScriptedModel

__all__ = ["Call", "Fail", "Recording", "Reply", "RequestChangedError", "ScriptedModel"]
