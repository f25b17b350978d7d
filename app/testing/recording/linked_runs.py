"""The recorded runs that tool calls started."""

from collections import defaultdict
from contextlib import closing, suppress
from threading import Lock

from turnlog.events.errors import InputError, StoreError
from turnlog.store.database import Database, Location
from turnlog.store.opening import connect, resolve
from turnlog.store.queries.sessions import sub_agent_sessions
from turnlog.testing.recording.script import Script, Turn


class LinkedRuns:
    def __init__(self, db: Database, root: Script) -> None:
        self.tools: set[str] = set()  # that they had
        self._by_call: dict[str, dict[str, tuple[Script, Turn]]] = defaultdict(dict)
        self._searched: set[tuple[str, str]] = set()  # a database, and the run sought in it
        self._lock = Lock()
        self._read(db, [turn.started.id for turn in root.turns])

    def of(self, call_id: str) -> list[tuple[Script, Turn]]:
        """In the order in which they started."""
        with self._lock:
            found = self._by_call.get(call_id, {}).values()
            return sorted(found, key=lambda each: (each[1].time, each[0].session.id))

    def look_in(self, location: Location | None, run: str) -> None:
        """A sub-agent may have logged to a database of its own, which may be out of reach."""
        location = resolve(location)
        with self._lock, suppress(InputError, StoreError):
            if (location, run) not in self._searched:
                self._searched.add((location, run))
                with closing(connect(location, "read")) as db:
                    self._read(db, [run])

    def _read(self, db: Database, runs: list[str]) -> None:
        """All that descends from these runs."""
        sessions = sub_agent_sessions(db)
        scripts: dict[str, Script] = {}
        while runs:
            run = runs.pop()
            self._searched.add((db.name, run))
            for session in sessions.pop(run, ()):
                script = scripts[session] = scripts.get(session) or Script(db, session)
                self.tools |= script.tools
                for turn in script.turns:
                    if (parent := turn.started.parent) and parent.run == run and turn.exchanges:
                        self._by_call[parent.call].setdefault(turn.started.id, (script, turn))
                        runs.append(turn.started.id)
