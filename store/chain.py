"""The digests that tie a session's events together."""

from hashlib import sha256

import msgspec

SALT_BYTES = 16


def first_link(session: str, parent_link: bytes = b"") -> bytes:
    """What a session's chain starts from. A fork's includes its parent's link at the fork."""
    return sha256(parent_link + session.encode()).digest()


def row_digest(salt: bytes, data: bytes) -> bytes:
    return sha256(salt + data).digest()


def link(
    previous: bytes, digest: bytes, seq: int, time: int, kind: str, run: str | None, state: str
) -> bytes:
    return sha256(previous + digest + msgspec.json.encode((seq, time, kind, run, state))).digest()
