"""One connection to an MCP server, through the official SDK."""

import asyncio
import logging
import os
import re
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from typing import Any, TextIO

import anyio
import httpx2
import mcp_types as types
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError

from turnlog.core.tools.functions.results import describe
from turnlog.core.tools.mcp import launcher
from turnlog.core.tools.mcp.config import McpServer
from turnlog.core.tools.mcp.launcher import ID_BYTES
from turnlog.core.tools.mcp.results import to_output
from turnlog.core.tools.process_session import session_guard
from turnlog.core.tools.tool import ToolContext, ToolOutput
from turnlog.events import Outcome
from turnlog.events.errors import InputError

MAX_PAGES = 1_000
CLOSE_SECONDS = 10
GRACE_SECONDS = 2  # for a server to end by itself, once either side is gone
_GATEWAY_LOST_IT = {502, 504}
_SECRET_CHARACTERS = 8  # a shorter value is no key, and hiding it would garble messages

for _logger in ("mcp", "client"):  # the SDK's, which would otherwise print tracebacks
    logging.getLogger(_logger).addHandler(logging.NullHandler())


class Connection:
    """The SDK must be entered and left by one task, so a task of its own holds it open."""

    def __init__(self, name: str, server: McpServer) -> None:
        self.name = name
        self._server = server
        self._client: Client | None = None  # None once the server is known to be gone
        self._holder: asyncio.Task[None] | None = None
        self._scope = anyio.CancelScope()
        self._closing = asyncio.Event()
        self._variables: dict[str, str] = {}
        self._status = 0  # of the last HTTP response

    async def open(self) -> list[types.Tool]:
        listed: asyncio.Future[list[types.Tool]] = asyncio.get_running_loop().create_future()
        self._holder = asyncio.create_task(self._hold(listed))
        try:
            async with asyncio.timeout(self._server.start_timeout):
                return await listed
        except TimeoutError:
            problem = f"no answer within {self._server.start_timeout:g} s"
            raise InputError(self._about(f"did not start: {problem}")) from None

    async def close(self) -> None:
        patience = CLOSE_SECONDS if self._client else 0
        self._scope.deadline = anyio.current_time() + patience
        self._client = None
        self._closing.set()
        if self._holder:
            await asyncio.shield(self._holder)

    async def call(self, tool: str, arguments: dict[str, Any], context: ToolContext) -> ToolOutput:
        async def report(progress: float, total: float | None, message: str | None) -> None:
            count = f"{progress:g}/{total:g}" if total else f"{progress:g}"
            context.progress(f"{message or count}\n")

        if self._client is None:
            return ToolOutput(self._about("has stopped. The tool did not run."), "error")
        try:
            return to_output(await self._client.call_tool(tool, arguments, None, report))
        except ConnectionClosedError as error:
            if _never_sent(error.__cause__):
                return ToolOutput(self._about("cannot be reached. The tool did not run."), "error")
            problem = "was lost during the call. The tool may or may not have had its effect."
            return ToolOutput(self._about(problem), "unknown")
        except MCPError as error:
            outcome: Outcome = "invalid" if error.code == types.INVALID_PARAMS else "error"
            return ToolOutput(self._about(f"refused the call: {error.message}"), outcome)
        except Exception as error:
            problem = f"gave an unusable answer. The tool may have run. {describe(error)}"
            return ToolOutput(self._about(problem), "unknown")

    async def _hold(self, listed: asyncio.Future[list[types.Tool]]) -> None:
        with self._scope, tempfile.TemporaryFile("w+", errors="replace") as stderr:
            try:
                transport = self._over_http() if self._server.url else self._over_stdio(stderr)
                async with Client(transport, cache=None, validate_tool_results=False) as client:
                    tools = await _list_tools(client)
                    if not listed.done():
                        self._client = client
                        listed.set_result(tools)
                    await self._closing.wait()
            except Exception as error:
                if not listed.done():
                    problem = f"did not start: {self._reason(error, stderr)}"
                    listed.set_exception(InputError(self._about(problem)))
            finally:
                self._client = None

    @asynccontextmanager
    async def _over_http(self) -> AsyncIterator[Any]:
        async def note(response: httpx2.Response) -> None:
            self._status = response.status_code
            if self._status in _GATEWAY_LOST_IT:  # the SDK would report a plain refusal
                raise httpx2.ReadError("the gateway lost the server", request=response.request)

        url = self._expand(self._server.url)
        headers = {name: self._expand(text).strip() for name, text in self._server.headers.items()}
        timeout = httpx2.Timeout(30, read=None, pool=None)  # the runner times each call
        async with (
            httpx2.AsyncClient(
                headers=headers, timeout=timeout, event_hooks={"response": [note]}
            ) as http,
            streamable_http_client(url, http_client=http, keep_open_on_network_error=True) as pair,
        ):
            yield pair

    @asynccontextmanager
    async def _over_stdio(self, stderr: TextIO) -> AsyncIterator[Any]:
        command = os.path.expanduser(self._expand(self._server.command))
        env = {name: self._expand(text) for name, text in self._server.env.items()}
        launch = ["-I", "-S", launcher.__file__, env.get("LC_CTYPE", ""), command]
        program = StdioServerParameters(  # the SDK passes on only PATH, HOME and the like
            command=sys.executable,
            args=[*launch, *map(self._expand, self._server.args)],
            env=env,
            cwd=os.path.expanduser(self._expand(self._server.cwd)) or None,
        )
        relayed, incoming = anyio.create_memory_object_stream[Any]()

        async def relay(messages: Any) -> None:
            # The SDK raises one error whether a call was cut off or never sent; this tells which.
            with relayed, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for message in messages:
                    await relayed.send(message)
                self._client = None
            await anyio.sleep(GRACE_SECONDS)
            guarding.close()  # much later, the id of a dead server may be another program's

        with ExitStack() as guarding:
            guard = guarding.enter_context(session_guard(GRACE_SECONDS))
            async with stdio_client(program, stderr) as pair, anyio.create_task_group() as tasks:
                while not (leader := os.pread(stderr.fileno(), ID_BYTES, 0)):
                    await anyio.sleep(0.005)
                guard(int(leader))
                tasks.start_soon(relay, pair[0])
                with incoming:
                    yield incoming, pair[1]
                tasks.cancel_scope.cancel()

    def _expand(self, text: str) -> str:
        def value(reference: re.Match[str]) -> str:
            if reference[1] not in os.environ:
                raise InputError(f"the variable {reference[1]} is not set")
            self._variables[reference[0]] = os.environ[reference[1]]
            return os.environ[reference[1]]

        return re.sub(r"\$\{(\w+)\}", value, text)

    def _reason(self, error: BaseException, stderr: TextIO) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if self._status >= 400:
            return f"HTTP status {self._status}"
        size = os.fstat(stderr.fileno()).st_size
        said = os.pread(stderr.fileno(), 4096, max(ID_BYTES, size - 4096)).decode(errors="replace")
        last_words = " / ".join(said.strip().splitlines()[-3:])
        problem = error.message if isinstance(error, MCPError) else str(error) or describe(error)
        return f"{problem}; it said: {last_words}" if last_words else problem

    def _about(self, problem: str) -> str:
        """One line, with no value that came from the environment."""
        for reference, value in self._variables.items():
            if len(value.strip()) >= _SECRET_CHARACTERS:
                problem = problem.replace(value.strip(), reference)
        return f"MCP server {self.name!r} {' '.join(problem.split())}"


def _never_sent(cause: BaseException | None) -> bool:
    # A failed GET is an attempt to resume the answer to a call that did arrive.
    unconnected = httpx2.ConnectError, httpx2.ConnectTimeout
    return isinstance(cause, unconnected) and cause.request.method == "POST"


async def _list_tools(client: Client) -> list[types.Tool]:
    if client.server_capabilities.tools is None:
        return []
    tools: dict[str, types.Tool] = {}
    cursor = None
    for _ in range(MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools.update((tool.name, tool) for tool in page.tools)
        if not (cursor := page.next_cursor):
            return list(tools.values())
    raise InputError(f"its list of tools has more than {MAX_PAGES} pages")
