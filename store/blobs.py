"""Which events refer to which blobs."""

from collections.abc import Iterator

import msgspec

from turnlog.events import Image
from turnlog.store.database import Database

IMAGE_MARK = '"blob":"'  # in the JSON of every event that holds an image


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
