"""Reads turnlog's own JSONL export into an empty database, where it can be verified."""

from typing import Any

from msgspec import Struct

from turnlog.events import ModelDelta, codec
from turnlog.events.deltas import event_to_piece
from turnlog.events.errors import InputError, StoreError
from turnlog.importers.lines import Lines, parser
from turnlog.store import exchange
from turnlog.store.database import Database
from turnlog.store.queries.copying import add_rows, add_session
from turnlog.store.upkeep.rebuild import rebuild
from turnlog.store.verify.log import verify
from turnlog.store.writing.appender import check_name
from turnlog.store.writing.commit import write_blobs

BATCH = 1024 * 1024  # characters


class _NewerFormatError(Exception):
    pass


class _Kind(Struct):
    type: str


_parse_kind = parser(_Kind)
_parse_event = parser(exchange.EventLine)
_PARSERS = {
    shape.__struct_config__.tag: parser(shape)
    for shape in (
        exchange.Opening,
        exchange.SessionLine,
        exchange.DeltaLine,
        exchange.BlobLine,
        exchange.Closing,
    )
}


def load_verified(lines: Lines, db: Database) -> None:
    """Raises InputError unless the export is whole and as it was written."""
    loader = _Loader(db)
    try:
        with db.transaction():
            lines.read(loader.take)
            loader.flush()
    except _NewerFormatError as error:
        raise InputError(f"the export has the newer format {error}; upgrade turnlog") from None
    except (StoreError, OverflowError) as error:
        raise InputError(f"the export is damaged near line {lines.number}: {error}") from None
    try:
        problem = _problem(db) if loader.is_whole else "it is cut short"
    except StoreError as error:
        problem = str(error)
    if problem:
        cause = [f" (line {line.line}: {line.reason})" for line in lines.located[:1]]
        raise InputError(f"the export does not verify: {problem}{''.join(cause)}")


def _problem(db: Database) -> str | None:
    rebuild(db)
    for found in verify(db, None, None, lambda done, total: None).problems:
        where = f"session {found.session!r}, event {found.seq}: " if found.session else ""
        return where + found.message
    return None


class _Loader:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._ids: dict[str, int | None] = {}
        self._events: list[tuple[Any, ...]] = []
        self._deltas: list[tuple[Any, ...]] = []
        self._waiting = 0
        self._announced: int | None = None

    @property
    def is_whole(self) -> bool:
        return self._announced == len(self._ids)

    def take(self, text: str) -> None:
        match _PARSERS.get(_parse_kind(text).type, _parse_event)(text):
            case exchange.Opening(version) if version > exchange.FORMAT:
                raise _NewerFormatError(version)
            case exchange.SessionLine(name, head, parent, forked_at):
                parent_id = None if parent is None else self._id(parent)
                added = add_session(self._db, check_name(name), head, parent_id, forked_at)
                self._ids[name] = added.id
            case exchange.EventLine() as line:
                header = (
                    self._id(line.session),
                    line.seq,
                    line.time,
                    line.type,
                    line.run,
                    line.state,
                )
                proof = map(bytes.fromhex, (line.salt, line.digest, line.chain))
                self._events.append((*header, *proof, exchange.unpack(line.type, line.data)))
            case exchange.DeltaLine(name, seq, ms, data):
                delta = codec.decode(ModelDelta.type, bytes(data))
                assert isinstance(delta, ModelDelta)
                self._deltas.append((self._id(name), seq, ms, *event_to_piece(delta)))
            case exchange.BlobLine(key, blob):
                write_blobs(self._db, {key: blob})
            case exchange.Closing(sessions):
                self._announced = (self._announced or 0) + sessions
        self._waiting += len(text)
        if self._waiting > BATCH:
            self.flush()

    def flush(self) -> None:
        add_rows(self._db, self._events, self._deltas)
        self._events, self._deltas, self._waiting = [], [], 0

    def _id(self, name: str) -> int | None:
        if name not in self._ids:
            raise ValueError(f"session {name!r} has not been announced")
        return self._ids[name]
