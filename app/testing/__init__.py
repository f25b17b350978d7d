"""For testing your own agents offline."""

from turnlog.testing.recording.check import Recording
from turnlog.testing.recording.model import RequestChangedError
from turnlog.testing.scripted import Call, Fail, Reply, ScriptedModel

__all__ = ["Call", "Fail", "Recording", "Reply", "RequestChangedError", "ScriptedModel"]
