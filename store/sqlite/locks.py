"""Ownership of a session as an flock, which the kernel frees when its holder dies.

A lock's file exists only while it is held, or after a crash, so they do not pile up.
"""

import fcntl
import os
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from turnlog.store.database import Release


class FileLocks:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def try_lock(self, session: str) -> Release | None:
        path = self._path(session)
        while True:
            try:
                descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
            except FileNotFoundError:
                self._folder.mkdir(exist_ok=True)
                continue
            if not _flock(descriptor, fcntl.LOCK_EX):
                os.close(descriptor)
                return None
            if os.fstat(descriptor).st_nlink:
                break
            os.close(descriptor)  # its last owner removed it after we had opened it

        def release() -> None:
            with suppress(OSError):
                os.unlink(path)
            # Closing is not enough if a forked child shares the descriptor.
            fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)

        return release

    def is_locked(self, session: str) -> bool:
        try:
            descriptor = os.open(self._path(session), os.O_RDONLY)
        except OSError:
            return False
        try:
            return not _flock(descriptor, fcntl.LOCK_SH)
        finally:
            os.close(descriptor)

    def _path(self, session: str) -> str:
        return f"{self._folder}/{sha256(session.encode()).hexdigest()[:32]}"


def _flock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
