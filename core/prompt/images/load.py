"""Loads a prompt's images. One that cannot be used is skipped with its reason; nothing raises."""

import base64
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from hashlib import sha256
from os import PathLike
from pathlib import Path
from urllib.parse import unquote, unquote_to_bytes

from msgspec import Struct

from turnlog.core.prompt.images.paths import Mention, find_mentions
from turnlog.core.tools.tool import RawImage
from turnlog.core.workspace_files import (
    UnusableError,
    confine,
    encodable,
    names_in,
    read_bytes,
    resolve,
)
from turnlog.events import Image, SkippedImage

MAX_IMAGES = 20
MAX_MENTIONS = 100
MAX_BYTES = 100 * 1024 * 1024
MAX_NAME_CHARS = 200

_FILE_URL = re.compile(r"file://(?:localhost)?(?=/)", re.IGNORECASE)
_OTHER_URL = re.compile(r"[a-z][a-z0-9+]*://", re.IGNORECASE)

Source = str | PathLike[str] | bytes | RawImage
_Locate = Callable[[], Path | bytes]


class LoadedImages(Struct, frozen=True):
    images: tuple[Image, ...] = ()
    blobs: dict[str, bytes] = {}  # by Image.blob
    skipped: tuple[SkippedImage, ...] = ()

    @property
    def notes(self) -> list[str]:
        """Lines that tell the model of the images that it does not get."""
        return [f"[image {image.name} skipped: {image.reason}]" for image in self.skipped]


def load_images(
    sources: Sequence[Source],
    *,
    prompt: str = "",
    workspace: Path | None = None,
    vision: bool | None = None,
) -> LoadedImages:
    """Loads `sources` from anywhere, then what the prompt names inside the workspace. It blocks."""
    wanted = [_given(source, number) for number, source in enumerate(sources, 1)]
    if workspace is not None:
        wanted += _named(prompt, resolve(workspace))
    images: dict[str, Image] = {}
    blobs: dict[str, bytes] = {}
    skipped: list[SkippedImage] = []
    seen: set[Path | bytes] = set()
    for name, locate in wanted:
        label = encodable(name[-MAX_NAME_CHARS:])
        try:
            if (content := locate()) in seen:
                continue
            seen.add(content)
            if vision is False:
                raise UnusableError("the model does not take images")
            if len(images) == MAX_IMAGES:
                raise UnusableError(f"too many images: at most {MAX_IMAGES} are loaded")
            data, media_type = _load(content)
        except UnusableError as problem:
            skipped.append(SkippedImage(label, str(problem)))
            continue
        blob = sha256(data).hexdigest()
        blobs[blob] = data
        images.setdefault(blob, Image(blob, media_type, label))
    return LoadedImages(tuple(images.values()), blobs, tuple(dict.fromkeys(skipped)))


def _load(content: Path | bytes) -> tuple[bytes, str]:
    data = content if isinstance(content, bytes) else read_bytes(content, MAX_BYTES)
    if len(data) > MAX_BYTES:
        raise UnusableError(f"larger than {MAX_BYTES:,} bytes")
    from turnlog.core.prompt.images.codec import prepare

    return prepare(data)


def _given(source: Source, number: int) -> tuple[str, _Locate]:
    unnamed = f"image {number}"
    if isinstance(source, RawImage):
        return source.name or unnamed, partial(bytes, source.data)
    if isinstance(source, bytes | bytearray | memoryview):
        return unnamed, partial(bytes, source)
    text = os.fspath(source)
    if text[:5].lower() == "data:":
        return unnamed, partial(_decode_data_url, text)
    return _without_secrets(text), lambda: resolve(_path(text))


def _named(prompt: str, root: Path) -> Iterator[tuple[str, _Locate]]:
    workspace = _Workspace(root)
    names: set[str] = set()
    tried: set[Mention] = set()
    for mention in find_mentions(prompt):
        if mention in tried:
            continue
        if len(tried) == MAX_MENTIONS:
            yield _without_secrets(mention.name), _refuse_the_rest
            return
        tried.add(mention)
        name = next(filter(workspace.has, mention.readings), mention.name)
        if name not in names:
            names.add(name)
            yield _without_secrets(name), partial(workspace.locate, name)


def _refuse_the_rest() -> Path:
    raise UnusableError(f"too many images: only the first {MAX_MENTIONS} names are looked up")


class _Workspace:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._spellings: dict[Path, dict[str, str]] = {}  # so that a folder is listed once

    def has(self, name: str) -> bool:
        with suppress(UnusableError):
            return os.path.lexists(self._on_disk(name))
        return False

    def locate(self, name: str) -> Path:
        return confine(self._on_disk(name), self._root)

    def _on_disk(self, name: str) -> Path:
        """People type "img_1.jpg" for IMG_1.JPG, which only some file systems forgive."""
        path = self._root / _path(name)
        if os.path.lexists(path):
            return path
        folder = confine(path.parent, self._root)
        if folder not in self._spellings:
            self._spellings[folder] = {entry.lower(): entry for entry in names_in(folder)}
        return folder / self._spellings[folder].get(path.name.lower(), path.name)


def _path(text: str) -> Path:
    if url := _FILE_URL.match(text):
        return Path(unquote(text[url.end() :], errors="surrogateescape"))
    if _OTHER_URL.match(text):
        raise UnusableError("web URLs are never fetched")
    return Path(os.path.expanduser(text) if text.startswith("~/") else text)


def _without_secrets(name: str) -> str:
    """A URL's password or signed query does not belong in the log."""
    return re.sub(r"(?<=://)[^/]*@|\?.*", "", name) if _OTHER_URL.match(name) else name


def _decode_data_url(url: str) -> bytes:
    header, _, payload = url.partition(",")
    try:
        data = unquote_to_bytes(payload)
        return base64.b64decode(data) if header.lower().endswith(";base64") else data
    except ValueError:
        raise UnusableError("corrupt data: URL") from None
