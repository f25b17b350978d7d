"""Reads files that nobody vouches for: bounded, without blocking, and inside the workspace."""

import errno
import os
import stat
from itertools import accumulate
from pathlib import Path


class UnusableError(Exception):
    """Why a file is left out, in words for the log and the model."""


class OutsideError(UnusableError):
    pass


def resolve(path: Path) -> Path:
    try:
        return Path(os.path.realpath(path))
    except (OSError, ValueError, RecursionError):
        raise UnusableError("not a valid path") from None


def confine(path: Path, root: Path) -> Path:
    """The path with its symlinks resolved, if that lies under the resolved folder `root`.

    This alone decides what is inside the workspace. Open the path that it returns.
    """
    real = resolve(path)
    if real.parts[: len(root.parts)] != root.parts:
        raise OutsideError("outside the workspace")
    # At a loop, realpath gives up and leaves the later links for the kernel to follow.
    if any(map(os.path.islink, accumulate(real.parts, os.path.join))):
        raise UnusableError(f"cannot be read: {os.strerror(errno.ELOOP)}")
    return real


def names_in(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def spelling_of(name: str, names: list[str]) -> str | None:
    """The name as a folder spells it, in whichever letter case. The exact one wins."""
    if name in names:
        return name
    wanted = name.lower()
    return next((other for other in names if other.lower() == wanted), None)


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise UnusableError("not a regular file")
        if status.st_size > limit:
            raise UnusableError(f"larger than {limit:,} bytes")
        # The flags hold even if a FIFO or a link has taken the file's place by now.
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as file:
            return file.read(status.st_size) or b""
    except FileNotFoundError:
        raise UnusableError("file not found") from None
    except OSError as error:
        raise UnusableError(f"cannot be read: {error.strerror}") from None


def read_text(path: Path, root: Path, limit: int) -> str:
    """A workspace file's text, the same however an editor saved it."""
    try:
        text = read_bytes(confine(path, root), limit).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UnusableError("not UTF-8 text") from None
    if "\0" in text:
        raise UnusableError("not UTF-8 text")
    text = text.replace("\r\n", "\n").replace("\r", "\n").rstrip()
    first_visible = len(text) - len(text.lstrip())
    return text[text.rfind("\n", 0, first_visible) + 1 :]


def encodable(text: str) -> str:
    """File names and YAML escapes can hold lone surrogates, which JSON cannot."""
    return text.encode(errors="replace").decode()
