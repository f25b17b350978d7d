"""What a caller brings to a session, checked before anything is stored."""

import getpass
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from turnlog.core.prompt.images.load import LoadedImages, Source, load_images
from turnlog.core.prompt.images.paths import names_images
from turnlog.core.threads import in_thread
from turnlog.events.errors import InputError

MAX_PROMPT = 20_000_000  # characters, several times the largest window


async def load_prompt(
    text: str, images: Sequence[Source], workspace: Path | None, vision: bool | None
) -> LoadedImages:
    """Checks a prompt, and loads the images that come with it or that it names."""
    if not isinstance(text, str):
        raise InputError(f"the prompt must be text, not {type(text).__name__}")
    if len(text) > MAX_PROMPT:
        raise InputError(f"the prompt is longer than {MAX_PROMPT:,} characters")
    loaded = LoadedImages()
    if images or (workspace and names_images(text)):
        loaded = await in_thread(
            partial(load_images, images, prompt=text, workspace=workspace, vision=vision)
        )
    if not (text.strip() or loaded.images):
        reasons = "".join(f"; {image.name}: {image.reason}" for image in loaded.skipped)
        raise InputError(f"the prompt is empty{reasons}")
    return loaded


def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid {os.getuid()}"
