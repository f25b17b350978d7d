"""An MCP result as output for the model."""

import base64
import json

import mcp_types as types

from turnlog.core.tools.tool import RawImage, ToolOutput


def to_output(result: types.CallToolResult) -> ToolOutput:
    parts = [_part(block) for block in result.content]
    texts = [part for part in parts if isinstance(part, str)]
    if not texts and result.structured_content is not None:
        texts = [json.dumps(result.structured_content, ensure_ascii=False)]
    images = tuple(part for part in parts if isinstance(part, RawImage))
    return ToolOutput("\n".join(texts), "error" if result.is_error else "ok", images)


def _part(block: object) -> str | RawImage:
    match block:
        case types.TextContent(text=text) | types.TextResourceContents(text=text):
            return text
        case types.EmbeddedResource(resource=resource):
            return _part(resource)
        case types.ResourceLink(name=name, uri=uri):
            return f"[Resource {name}: {uri}]"
        case types.ImageContent(data=data):
            return _image(data)
        case types.BlobResourceContents(blob=data, mime_type=str(kind)) if kind[:6] == "image/":
            return _image(data)
    return f"[Content of type {getattr(block, 'mime_type', None) or 'unknown'} is left out.]"


def _image(data: str) -> str | RawImage:
    try:
        return RawImage(base64.b64decode(data))
    except ValueError:
        return "[An image that is not valid base64 is left out.]"
