"""Files that a caller attaches. Text joins the prompt, and a PDF goes as it is."""

import io
import os
from collections.abc import Sequence
from hashlib import sha256
from os import PathLike
from pathlib import Path

from msgspec import Struct

from turnlog.core.tools.tool import RawImage
from turnlog.core.workspace_files import UnusableError, encodable, read_bytes, resolve
from turnlog.events import Image, SkippedImage
from turnlog.events.content import PDF
from turnlog.events.errors import InputError

MAX_FILES = 100
MAX_BYTES = 50 * 1024 * 1024  # of all together; no provider takes more in one request

File = str | PathLike[str] | RawImage


class Documents(Struct):
    texts: list[str] = []  # to follow the prompt
    pdfs: list[Image] = []
    blobs: dict[str, bytes] = {}
    skipped: list[SkippedImage] = []


def load_documents(files: Sequence[File], *, takes_pdf: bool) -> Documents:
    """Raises InputError for a file that no model could read. It blocks."""
    if len(files) > MAX_FILES:
        raise InputError(f"at most {MAX_FILES} files can be attached")
    found, size = Documents(), 0
    for file in files:
        name, data = _read(file)
        if (size := size + len(data)) > MAX_BYTES:
            raise InputError(f"the files are larger than {MAX_BYTES >> 20} MiB together")
        if not data.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"%PDF-"):
            found.texts.append(f"[file {name}]\n{_text(name, data)}\n[end of file {name}]")
        elif takes_pdf:
            key = sha256(data).hexdigest()
            found.pdfs.append(Image(key, PDF, name))
            found.blobs[key] = data
        else:
            reason = "the model is not known to take PDFs"
            found.skipped.append(SkippedImage(name, reason, is_document=True))
            found.texts.append(f"[document {name} left out: {reason}]")
    return found


def _read(file: File) -> tuple[str, bytes]:
    if isinstance(file, RawImage):
        return file.name, file.data
    if not isinstance(file, str | PathLike):
        raise InputError(f"a file is given by its path, not as {type(file).__name__}")
    path = Path(os.path.expanduser(file))
    try:
        return encodable(path.name), read_bytes(resolve(path), MAX_BYTES)
    except UnusableError as problem:
        raise InputError(f"cannot attach {path}: {problem}") from None


def _text(name: str, data: bytes) -> str:
    try:
        text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(
            f"cannot attach {name}: it is neither a PDF nor text in UTF-8;"
            " save it as one of those, or attach a picture as an image"
        )
    return text.strip("\n")
