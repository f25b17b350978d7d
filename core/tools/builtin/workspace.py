"""The folder that the file tools stay inside, and careful access to its files."""

import fcntl
import os
import stat
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from turnlog.core.tools.functions.function import ToolError
from turnlog.core.workspace_files import OutsideError, UnusableError, confine

PAGE_LINES = 2_000
PAGE_BYTES = 50 * 1024

_changing = threading.Lock()


def inside(workspace: Path, path: str) -> Path:
    """`confine`, with its refusals worded for the model."""
    try:
        return confine(workspace / os.path.expanduser(path), workspace)
    except OutsideError:
        raise ToolError(f"{path} is outside the workspace, {workspace}.") from None
    except UnusableError as problem:
        raise ToolError(f"{path}: {problem}.") from None


def open_file(file: Path) -> BinaryIO:
    require_file(file)
    return open(file, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))


def require_file(file: Path) -> None:
    if not file.exists():
        raise ToolError(f"{file} does not exist.")
    if not file.is_file():
        raise ToolError(f"{file} is {'a folder' if file.is_dir() else 'not a regular file'}.")


def read_whole(file: Path, limit: int) -> bytes:
    with open_file(file) as stream:
        if os.fstat(stream.fileno()).st_size > limit:
            raise ToolError(f"{file} is larger than the limit of {limit >> 20} MiB.")
        return stream.read()


def require_text(file: Path, data: bytes) -> None:
    if b"\0" in data:
        raise ToolError(f"{file} is not UTF-8 text: it holds NUL bytes.")


@contextmanager
def changing(file: Path) -> Iterator[None]:
    """Excludes other threads and processes. The lock is the folder's, as the file gets replaced."""
    folder = os.open(file.parent, os.O_RDONLY)
    try:
        with suppress(OSError):  # NFS locks no folder, which leaves only the threads' lock
            fcntl.flock(folder, fcntl.LOCK_EX)
        with _changing:
            yield
    finally:
        os.close(folder)


def replace_file(file: Path, data: bytes) -> None:
    """Leaves the old content or the new, never a part. Keeps the mode and, if it may, the owner."""
    old = file.stat() if file.exists() else None
    if old and not os.access(file, os.W_OK):
        raise ToolError(f"{file} is read-only.")
    draft = file.with_name(f".turnlog-{os.urandom(6).hex()}")
    try:
        with open(draft, "xb") as stream:
            if old:
                with suppress(PermissionError):
                    os.fchown(stream.fileno(), old.st_uid, old.st_gid)
                os.fchmod(stream.fileno(), stat.S_IMODE(old.st_mode))
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def first_lines(lines: Iterable[str], limit: int) -> tuple[list[str], bool]:
    """The lines that fit `limit` and a page, and whether more were left."""
    kept: list[str] = []
    size = 0
    for line in lines:
        size += len(line.encode(errors="replace")) + 1
        if len(kept) == limit or (kept and size > PAGE_BYTES):
            return kept, True
        kept.append(line)
    return kept, False


def listing(lines: Iterable[str], limit: int, empty: str) -> str:
    kept, more = first_lines(lines, limit)
    if more:
        kept.append(f"[Only the first {len(kept)} are shown. Narrow the search or raise `limit`.]")
    return "\n".join(kept) or empty
