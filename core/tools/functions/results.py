"""What a function returned or raised, as output for the model."""

import io
import sys
from typing import Any

import msgspec

from turnlog.core.tools.tool import RawImage, ToolOutput

_PNG_MODES = {"1", "L", "LA", "P", "RGB", "RGBA", "I;16"}


def to_output(value: Any) -> ToolOutput:
    if isinstance(value, str):
        return ToolOutput(value)
    if isinstance(value, ToolOutput):
        return value
    parts = value if isinstance(value, list | tuple) else [value]
    if images := tuple(_raw_image(part) for part in parts if _is_image(part)):
        texts = [_text(part) for part in parts if not _is_image(part)]
        return ToolOutput("\n".join(texts), images=images)
    return ToolOutput(_text(value))


def describe(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(describe(each) for each in error.exceptions)
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def to_plain(value: Any) -> Any:
    """A hook for values that msgspec does not know."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers
        return value.tolist()
    return str(value)


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    try:
        return msgspec.json.encode(value, enc_hook=to_plain).decode()
    except (TypeError, ValueError, RecursionError):
        return repr(value)  # the tool has had its effect, so this must not read as a failure


def _is_image(value: Any) -> bool:
    pillow = sys.modules.get("PIL.Image")
    return isinstance(value, (RawImage, getattr(pillow, "Image", RawImage)))


def _raw_image(image: Any) -> RawImage:
    if isinstance(image, RawImage):
        return image
    buffer = io.BytesIO()
    (image if image.mode in _PNG_MODES else image.convert("RGB")).save(buffer, "PNG")
    return RawImage(buffer.getvalue())
