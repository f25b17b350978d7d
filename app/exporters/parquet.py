"""One of the documented views as a Parquet file, a batch of rows at a time."""

from collections.abc import Iterable, Iterator
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from turnlog.exporters.selection import Selection
from turnlog.store.database import Database
from turnlog.store.writing.appender import Session

WINDOW = 2048  # events whose rows one query reads
BATCH_ROWS = 65_536
BATCH_CHARACTERS = 16_000_000

_COLUMNS = {
    "model_calls": "session seq number run started ended first_token_ms model provider key_name"
    " purpose status cause input output cache_read cache_write reasoning cost",
    "tool_calls": "session seq position run name started ended outcome result_tokens",
    "runs": "session seq run started ended status model attempts cause message tags"
    " parent_session parent_run parent_call",
    "events": "session seq time type run state data",
}
_INTEGERS = (
    *("seq", "number", "position", "attempts", "first_token_ms", "result_tokens"),
    *("input", "output", "cache_read", "cache_write", "reasoning"),
)
_TYPES: dict[str, pa.DataType] = {
    **dict.fromkeys(_INTEGERS, pa.int64()),
    **dict.fromkeys(("started", "ended", "time"), pa.timestamp("ms", "UTC")),
    "cost": pa.float64(),
}


def write(selection: Selection, stream: IO[bytes]) -> int:
    view = selection.view or "model_calls"
    names = _COLUMNS[view].split()
    schema = pa.schema([(name, _TYPES.get(name, pa.string())) for name in names])
    with pq.ParquetWriter(stream, schema, compression="zstd") as writer:
        for rows in _batches(selection.db, selection.sessions, view, names):
            columns = zip(zip(*rows, strict=True), schema.types, strict=True)
            arrays = [pa.array(values, kind) for values, kind in columns]
            writer.write_batch(pa.record_batch(arrays, schema=schema))
    return len(selection.sessions)


def _batches(
    db: Database, sessions: Iterable[Session], view: str, names: list[str]
) -> Iterator[list[Any]]:
    sql = f"SELECT {', '.join(names)} FROM {view} WHERE session = ? AND seq > ? AND seq <= ?"
    rows: list[Any] = []
    size = 0
    for session in sessions:
        for after in range(0, session.head, WINDOW):
            page = db.query(f"{sql} ORDER BY seq", (session.name, after, after + WINDOW))
            rows += page
            size += sum(len(row[-1]) for row in page) if view == "events" else 0
            if len(rows) >= BATCH_ROWS or size > BATCH_CHARACTERS:
                yield rows
                rows, size = [], 0
    if rows:
        yield rows
