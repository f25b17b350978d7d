"""A recorded session, as all that came from outside the agent."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from turnlog import events as ev
from turnlog.core.tools.seam import RawImage
from turnlog.events.errors import InputError
from turnlog.projections import render
from turnlog.projections.request import Request
from turnlog.projections.state import SessionState
from turnlog.store import blobs, read
from turnlog.store.database import Database


@dataclass
class Exchange:
    number: int
    seq: int
    ending: ev.ModelResponded | ev.ModelFailed | None = None
    results: dict[int, ev.ToolFinished] = field(default_factory=dict)
    steers: list[ev.InputAdded] = field(default_factory=list)  # that came before the next request


@dataclass
class Turn:
    started: ev.RunStarted
    prompt: ev.InputAdded | None = None
    steers: list[ev.InputAdded] = field(default_factory=list)  # before its first request
    exchanges: list[Exchange] = field(default_factory=list)
    cut_short: bool = True  # something outside stopped it, or it has not ended


class Script:
    def __init__(self, db: Database, name: str) -> None:
        self.past: list[ev.Event] = []  # imported history, before the first run
        self.turns: list[Turn] = []
        self.rates: dict[str, ev.Rates] = {}
        state = SessionState()
        self._records = []
        for record in read.walk(db, read.get_session(db, name), state):
            self._records.append(record)
            self._take(state, record)
        if not any(turn.exchanges for turn in self.turns):
            raise InputError(f"session {name!r} has no recorded request")
        self.blobs = read.blobs(db, blobs.image_keys(tuple(r.event for r in self._records)))

    def requests(self) -> Iterator[Request]:
        """One at a time, since together they grow with the square of the session."""
        state = SessionState()
        for record in self._records:
            state.apply(record.event, record.seq, record.time)
            if isinstance(record.event, ev.ModelRequested):
                yield render.request(state, record.event, self.blobs)

    def raw(self, images: Iterable[ev.Image]) -> tuple[RawImage, ...]:
        return tuple(RawImage(self.blobs[image.blob], image.name) for image in images)

    def _take(self, state: SessionState, record: ev.Record) -> None:
        event = record.event
        if isinstance(event, ev.RunStarted):
            self.turns.append(Turn(event))
        if not self.turns:
            self.past += [event] if event.type.endswith(("imported", "forked")) else []
            return
        turn = self.turns[-1]
        match event:
            case ev.InputAdded(source="user"):
                turn.prompt = event
            case ev.InputAdded(source="steer"):
                (turn.exchanges[-1].steers if turn.exchanges else turn.steers).append(event)
            case ev.ModelRequested():
                turn.exchanges.append(Exchange(state.calls, record.seq))
            case ev.ModelResponded() | ev.ModelFailed():
                turn.exchanges[-1].ending = event
                if event.rates:
                    self.rates.setdefault(state.call.requested.model, event.rates)
            case ev.ToolFinished():
                turn.exchanges[-1].results[event.index] = event
            case ev.RunCompleted() | ev.RunFailed() | ev.RunAborted():
                turn.cut_short = state.run.stop is not None
