"""The built-in tool that reads a file."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated, BinaryIO

from msgspec import Meta

from turnlog.core.tools.builtin.workspace import (
    PAGE_BYTES,
    PAGE_LINES,
    first_lines,
    inside,
    open_file,
    read_whole,
    require_text,
)
from turnlog.core.tools.functions.function import ToolError, tool
from turnlog.core.tools.tool import RawImage

IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff"}
IMAGE_BYTES = 20 << 20
REACH_BYTES = 256 << 20


@tool(
    idempotent=True,
    description=f"Read a text file, up to {PAGE_LINES} lines at a time, or look at an image.",
)
def read(
    workspace: Path,
    path: Annotated[str, "Relative to the workspace, or absolute."],
    offset: Annotated[int, Meta(ge=0), "The first line to show, counted from 1."] = 1,
    limit: Annotated[int, Meta(ge=1), "How many lines to show."] = PAGE_LINES,
) -> str | list[str | RawImage]:
    file = inside(workspace, path)
    if file.suffix.lower() in IMAGE_SUFFIXES:
        return [f"Image {path}", RawImage(read_whole(file, IMAGE_BYTES), path)]
    offset = max(offset, 1)
    with open_file(file) as stream:
        require_text(file, stream.read(8192))
        stream.seek(0)
        lines = _lines(stream)
        skipped = sum(1 for _ in islice(lines, offset - 1))
        page, more = first_lines(lines, min(limit, PAGE_LINES))
    if not page and offset > 1:
        raise ToolError(f"{path} has only {skipped} lines.")
    if more:
        following = offset + len(page)
        page.append(f"[Lines {offset}-{following - 1}. Use offset={following} to go on.]")
    return "\n".join(page) if page else "[The file is empty.]"


def _lines(stream: BinaryIO) -> Iterator[str]:
    position = 0

    def piece() -> bytes:
        nonlocal position
        data = stream.readline(PAGE_BYTES)
        position += len(data)
        return data if position <= REACH_BYTES else b""

    while last := piece():
        text = last.decode("utf-8-sig" if position == len(last) else "utf-8", "replace")
        text = text.removesuffix("\n").removesuffix("\r")
        start = position
        while last and not last.endswith(b"\n"):
            last = piece()
        yield text if position == start else f"{text} [The rest of this line is cut.]"
    if position > REACH_BYTES:
        yield f"[Only the first {REACH_BYTES >> 20} MiB of a file can be read.]"
