"""Holds a file's content between reading and writing, in bounded memory."""

import pickle
import tempfile
from typing import IO, Generic, NamedTuple, TypeVar

IN_MEMORY = 16 * 1024 * 1024  # characters; the rest waits in a file that has no name

T = TypeVar("T")


class _Spilled(int):
    """An offset in the file."""

    __slots__ = ()


class Held(NamedTuple, Generic[T]):
    value: T | _Spilled


class Stash:
    def __init__(self) -> None:
        self._room = IN_MEMORY
        self._file: IO[bytes] | None = None

    def put(self, value: T, size: int) -> Held[T]:
        """All values are put before any is fetched."""
        self._room -= size
        if self._room >= 0:
            return Held(value)
        self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
        offset = _Spilled(self._file.tell())
        self._file.write(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))
        return Held(offset)

    def get(self, held: Held[T]) -> T:
        if not isinstance(held.value, _Spilled):
            return held.value
        assert self._file
        self._file.seek(held.value)
        value: T = pickle.load(self._file)
        return value

    def close(self) -> None:
        if self._file:
            self._file.close()
