"""Sessions, their events and their requests."""

from collections.abc import Iterator
from typing import Any

from turnlog.events import ModelRequested, Record
from turnlog.events.errors import InputError
from turnlog.log.base import Base
from turnlog.projections import render
from turnlog.projections.state import SessionState
from turnlog.store import read


class Sessions(Base):
    def events(self, session: str, *, after: int = 0, deltas: bool = True) -> Iterator[Record]:
        """The session's events in order. A fork's begin with those that it inherited."""
        return read.records(self._db, read.get_session(self._db, session), after, deltas=deltas)

    def messages(self, session: str, *, at: int | None = None) -> list[dict[str, Any]]:
        """The conversation as the model would next see it, in OpenAI's chat form."""
        context = self._fold(session, at).context
        return render.chat_messages(context, read.blobs(self._db, render.blob_keys(context)))

    def request(self, session: str, call: int) -> dict[str, Any]:
        """The session's Nth request, from 1, exactly as it was handed to the transport."""
        state = SessionState()
        for record in read.walk(self._db, read.get_session(self._db, session), state):
            if isinstance(record.event, ModelRequested) and state.calls == call:
                blobs = read.blobs(self._db, render.blob_keys(state.context))
                return render.request(state, record.event, blobs).as_dict()
        raise InputError(f"session {session!r} has {state.calls} calls, and no call {call}")

    def _fold(self, name: str, at: int | None) -> SessionState:
        session = read.get_session(self._db, name)
        if at is not None and not 1 <= at <= session.head:
            raise InputError(f"session {name!r} has events 1 to {session.head}, and no event {at}")
        return read.fold(self._db, session, at)
