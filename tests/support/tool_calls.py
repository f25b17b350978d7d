"""Calls a tool as the runner does."""

from turnlog.core.tools.function import as_tool
from turnlog.core.tools.seam import ToolContext


async def call(tool, arguments=None, progress=lambda text: None):
    context = ToolContext("session", "run", "call-1", progress, context="mine")
    return await as_tool(tool).invoke(arguments or {}, context)
