"""Which calls the log already counts, so that one that appears again counts once."""

from collections.abc import Mapping
from itertools import count, islice, takewhile

from msgspec import Struct
from msgspec.structs import replace

from turnlog.core.models.catalog import ModelSettings, describe
from turnlog.events import ImportedCall
from turnlog.importers.transcript import Transcript
from turnlog.importers.values import total
from turnlog.store.database import Database

IDS_PER_QUERY = 256
_PRICED_AS = {"google": "gemini", "openai-codex": "openai", "amazon-bedrock": "bedrock"}
_COUNTED = """SELECT c.source_id, s.name, c.seq, c.source_request,
    coalesce(c.input + c.output + c.cache_read + c.cache_write, -1), i.copied_from
FROM proj_model_calls c JOIN log_sessions s ON s.id = c.session
JOIN proj_imports i ON i.session = c.session WHERE """
_IMPORTS = "proj_imports i JOIN log_sessions s ON s.id = i.session"
_COPIED_FROM = f"SELECT i.copied_from FROM {_IMPORTS} WHERE s.name = ?"
_COPIES = f"SELECT s.name FROM {_IMPORTS} WHERE i.copied_from = ?"
_EXISTS = "SELECT 1 FROM log_sessions WHERE name = ?"


class Counted(Struct, gc=False):
    session: str
    seq: int
    request: str
    tokens: int  # -1: not recorded
    copied_from: str | None  # of its session


class Ledger:
    """For one transcript."""

    def __init__(self, db: Database, transcript: Transcript) -> None:
        self._db = db
        self._name, self._copied_from = transcript.name, transcript.origin.copied_from
        self._counted: dict[str, list[Counted]] = {}
        self._originals: dict[str, str] = {}
        if transcript.unique_call_ids:
            column, keys = "c.source_id", iter({n.call.id for n in transcript.nodes if n.call})
        else:
            column, keys = "c.source_id IS NOT NULL AND s.name", iter(self._relatives())
        while group := list(islice(keys, IDS_PER_QUERY)):
            marks = ",".join("?" * len(group))
            for call_id, *row in db.query(f"{_COUNTED} {column} IN ({marks})", group):
                self._counted.setdefault(call_id, []).append(Counted(*row))

    def find(self, call: ImportedCall) -> Counted | None:
        candidates = self._counted.get(call.id)
        if not candidates:
            return None
        for counted in candidates:
            if counted.request == call.request or not (counted.request and call.request):
                return counted
        # A sub-agent or a fork repeats a call of its original under a request of its own.
        mine = self._original(self._copied_from or self._name)
        for counted in candidates:
            if counted.copied_from or self._copied_from:
                own = counted.session.partition("~")[0] == self._name
                theirs = self._original(counted.copied_from or counted.session.partition("~")[0])
                if theirs == mine and not own:
                    return counted
        return None

    def improves(self, call: ImportedCall, counted: Counted) -> bool:
        """The original's figures win over a repetition's, and otherwise the larger ones."""
        if call.request and counted.request and call.request != counted.request:
            return self._copied_from is None and total(call.usage) != counted.tokens
        return total(call.usage) > counted.tokens

    def unreported_at(self, session: str, seq: int) -> Counted | None:
        sql = f"{_COUNTED} s.name = ? AND c.seq = ? AND c.input IS NULL"
        return next((Counted(*row[1:]) for row in self._db.query(sql, (session, seq))), None)

    def add(self, call: ImportedCall, session: str, seq: int) -> None:
        counted = Counted(session, seq, call.request, total(call.usage), self._copied_from)
        self._counted.setdefault(call.id, []).append(counted)

    def _relatives(self) -> set[str]:
        """The sessions that descend from this one's original, with their branches."""
        original = self._original(self._name)
        found, waiting = set[str](), [original, self._name]
        while waiting:
            if (name := waiting.pop()) not in found:
                found.add(name)
                waiting += [row[0] for row in self._db.query(_COPIES, (name,))]
        branches = (f"{original}~{number}" for number in count(2))
        return found | set(takewhile(lambda name: self._db.query(_EXISTS, (name,)), branches))

    def _original(self, name: str) -> str:
        if name not in self._originals:
            line = [name]
            while (earlier := self._source_of(line[-1])) and earlier not in line:
                line.append(earlier)
            self._originals[name] = line[-1]
        return self._originals[name]

    def _source_of(self, name: str) -> str | None:
        if name == self._name:
            return self._copied_from
        return next((row[0] for row in self._db.query(_COPIED_FROM, (name,))), None)


def priced(call: ImportedCall, settings: Mapping[str, ModelSettings]) -> ImportedCall:
    """A recorded cost is kept."""
    if call.cost is not None or call.usage is None:
        return call
    provider = _PRICED_AS.get(call.provider, call.provider)
    bare = not provider or call.model.startswith(f"{provider}/")
    name = call.model if bare else f"{provider}/{call.model}"
    price = describe(name, settings.get(name) or settings.get(call.model)).price(call.usage)
    return replace(call, cost=price[0], rates=price[1]) if price else call
