"""Tools from MCP servers. The SDK is imported only once a server is configured."""

import asyncio
import hashlib
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import partial
from importlib.util import find_spec

from turnlog.core.tools.mcp.config import McpServer
from turnlog.core.tools.tool import Tool
from turnlog.events import ToolSpec
from turnlog.events.errors import missing_extra

__all__ = ["McpServer", "mcp_tools"]


@asynccontextmanager
async def mcp_tools(servers: Mapping[str, McpServer]) -> AsyncIterator[list[Tool]]:
    """Starts the servers side by side. One task may enter this and another leave it."""
    if not servers:
        yield []
        return
    if find_spec("mcp") is None:
        raise missing_extra("an MCP server", "mcp")
    from turnlog.core.tools.mcp.connection import Connection

    connections = [Connection(name, servers[name]) for name in sorted(servers)]
    try:
        listings = await asyncio.gather(*(connection.open() for connection in connections))
        tools: dict[str, Tool] = {}
        for connection, listing in zip(connections, listings, strict=True):
            server = servers[connection.name]
            # In a text, `in` would find any tool whose name is a part of it.
            safe = (server.idempotent,) if isinstance(server.idempotent, str) else server.idempotent
            for listed in sorted(listing, key=lambda each: each.name):
                spec = ToolSpec(
                    name=_tool_name(connection.name, listed.name, tools),
                    description=listed.description or listed.title or "",
                    parameters={"type": "object", "properties": {}, **listed.input_schema},
                    idempotent=safe if isinstance(safe, bool) else listed.name in safe,
                    approval=server.approval,
                )
                tools[spec.name] = Tool(spec, partial(connection.call, listed.name), server.timeout)
        yield list(tools.values())
    finally:
        await asyncio.gather(*(connection.close() for connection in connections))


def name_prefix(server: str) -> str:
    """What the names of a server's tools begin with."""
    return _accepted(f"{server}__")[:55]


def _tool_name(server: str, tool: str, taken: Mapping[str, Tool]) -> str:
    """A name that every provider accepts, and that stays the same from run to run."""
    name = _accepted(f"{server}__{tool}")
    if len(name) > 64 or name in taken or not name.endswith(tool):
        return f"{name[:55]}_{hashlib.sha256(ascii((server, tool)).encode()).hexdigest()[:8]}"
    return name


def _accepted(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]|^(?=[0-9-])", "_", name)
