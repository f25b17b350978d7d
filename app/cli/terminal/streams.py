"""Standard streams that are closed, or whose reader has left."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from turnlog.events.errors import InputError


class _ClosedInput(io.RawIOBase):
    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        raise InputError("standard input is closed")


class _Remarks(io.FileIO):
    """A remark that cannot be written must change neither the work nor the exit code."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


def prepare() -> None:
    """Fills each closed descriptor, which the next file or socket to be opened would take."""
    if sys.stdin is None:
        point_at_nothing(0)
        sys.stdin = io.TextIOWrapper(io.BufferedReader(_ClosedInput()))
    if sys.stdout is None:
        point_at_nothing(1)
        sys.stdout = io.TextIOWrapper(io.BufferedWriter(io.FileIO(1, "w", closefd=False)))
    if sys.stderr is None:
        point_at_nothing(2)
    remarks = io.BufferedWriter(_Remarks(2, "w", closefd=False))
    sys.stderr = io.TextIOWrapper(remarks, sys.stdout.encoding, "backslashreplace", None, True)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a locale may lack some of a model's characters
        sys.stdout.reconfigure(errors="replace")


def point_at_nothing(descriptor: int) -> None:
    os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    os.set_inheritable(descriptor, True)


@contextmanager
def reader_may_leave() -> Iterator[None]:
    """For writing to standard output, when the command has more to do than that."""
    try:
        yield
    except BrokenPipeError:
        point_at_nothing(1)
