"""Calls a tool as the runner does."""

import asyncio
import subprocess

from turnlog.core.tools.functions.function import as_tool
from turnlog.core.tools.tool import ToolContext


async def call(tool, arguments=None, progress=lambda text: None):
    context = ToolContext("session", "run", "call-1", progress, context="mine")
    return await as_tool(tool).invoke(arguments or {}, context)


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    return state.strip()[:1] not in (b"", b"Z")
