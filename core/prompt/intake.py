"""What a caller brings to a session, checked before anything is stored."""

import getpass
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from turnlog.core.prompt.documents import File, load_documents
from turnlog.core.prompt.images.load import LoadedImages, Source, load_images
from turnlog.core.prompt.images.paths import names_images
from turnlog.core.threads import in_thread
from turnlog.events import ModelChoice
from turnlog.events.errors import InputError

MAX_PROMPT = 20_000_000  # characters, several times the largest window


async def load_prompt(
    text: str,
    images: Sequence[Source],
    files: Sequence[File],
    workspace: Path | None,
    model: ModelChoice,
) -> tuple[str, LoadedImages]:
    """Checks a prompt, and adds its files and the images that come with it or that it names."""
    if not isinstance(text, str):
        raise InputError(f"the prompt must be text, not {type(text).__name__}")
    if len(text) > MAX_PROMPT:
        raise InputError(f"the prompt is longer than {MAX_PROMPT:,} characters")
    loaded = LoadedImages()
    if images or (workspace and names_images(text)):
        loaded = await in_thread(
            partial(load_images, images, prompt=text, workspace=workspace, vision=model.vision)
        )
    if files:
        found = await in_thread(partial(load_documents, files, takes_pdf="pdf" in model.traits))
        text = "\n\n".join(filter(None, [text, *found.texts]))
        loaded = LoadedImages(
            (*loaded.images, *found.pdfs),
            loaded.blobs | found.blobs,
            (*loaded.skipped, *found.skipped),
        )
        if len(text) > MAX_PROMPT:
            raise InputError(f"with its files, the prompt is longer than {MAX_PROMPT:,} characters")
    if not (text.strip() or loaded.images):
        reasons = "".join(f"; {image.name}: {image.reason}" for image in loaded.skipped)
        raise InputError(f"the prompt is empty{reasons}")
    return text, loaded


def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid {os.getuid()}"
