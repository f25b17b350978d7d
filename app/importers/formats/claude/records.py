"""The fields of a Claude Code transcript that turnlog reads."""

from typing import Annotated, Any

from msgspec import Meta, Raw, Struct, field

from turnlog.importers.values import Count, Moment


class Block(Struct):
    type: str = ""
    text: str | None = None
    thinking: str | None = None
    signature: str | None = None
    data: Any = None
    source: Any = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    tool_use_id: str | None = None
    content: Any = None
    is_error: bool | None = None


class CacheWrites(Struct):
    ephemeral_1h_input_tokens: Count = None


class Usage(Struct):
    input_tokens: Count = None
    output_tokens: Count = None
    cache_read_input_tokens: Count = None
    cache_creation_input_tokens: Count = None
    cache_creation: CacheWrites | None = None


class Message(Struct):
    content: str | list[Block] | None = None
    id: str | None = None
    model: str | None = None
    usage: Usage | None = None


class Compaction(Struct, rename="camel"):
    pre_tokens: Count = None


class Record(Struct, rename="camel"):
    type: str = ""
    subtype: str | None = None
    uuid: str | None = None
    parent_uuid: str | None = None
    session_id: str | None = None
    request_id: str | None = None
    agent_id: str | None = None
    is_sidechain: bool | None = None
    timestamp: Moment = None
    cwd: str | None = None
    message: Message | None = None
    cost: Annotated[float, Meta(ge=0, le=1e9)] | None = field(default=None, name="costUSD")
    is_meta: bool | None = None
    is_api_error_message: bool | None = None
    is_compact_summary: bool | None = None
    compact_metadata: Compaction | None = None
    error: Any = None


class Signature(Struct, rename="camel"):
    """Any JSON object, to learn whether it is a record of this format."""

    type: Any = None
    uuid: Any = None
    session_id: Any = None
    leaf_uuid: Any = None
    is_sidechain: Any = None
    message: Raw = Raw()
