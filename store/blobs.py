"""Which events refer to which blobs."""

import re
from collections.abc import Iterator

import msgspec

from turnlog.events import Image
from turnlog.store.database import Database

IMAGE_MARK = '"blob":"'  # in the JSON of every event that holds an image
_KEY = re.compile(f'{IMAGE_MARK}([^"]*)')


def may_hold_images(data: str) -> bool:
    return IMAGE_MARK in data


def image_keys(value: object) -> Iterator[str]:
    if isinstance(value, Image):
        yield value.blob
    elif isinstance(value, msgspec.Struct):
        yield from image_keys(msgspec.structs.astuple(value))
    elif isinstance(value, tuple):
        for item in value:
            yield from image_keys(item)


def stored_keys(db: Database) -> list[str]:
    return [row[0] for row in db.query("SELECT key FROM log_blobs ORDER BY key")]


def drop_unused(db: Database) -> int:
    """Deletes the blobs that no event and no message in the inbox names. Gives their number."""
    if not stored_keys(db):
        return 0
    holders, mark = "WHERE data LIKE ?", f"%{IMAGE_MARK}%"
    with db.transaction(durable=True):
        unused = set(stored_keys(db))
        # The inbox first, since messages move from there to the log.
        for (data,) in db.query(f"SELECT data FROM inbox {holders}", (mark,)):
            unused.difference_update(_KEY.findall(data))
        for (session,) in db.query("SELECT id FROM log_sessions"):
            sql = f"SELECT data FROM log_events {holders} AND session = ?"
            for (data,) in db.query(sql, (mark, session)):
                unused.difference_update(_KEY.findall(data))
        return sum(db.execute("DELETE FROM log_blobs WHERE key = ?", (key,)) for key in unused)
