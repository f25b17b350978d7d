"""Opens an agent's runtime for its first user on a loop, and closes it after the last."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace

from turnlog.core.runtime import Runtime
from turnlog.core.setup import Setup, tools_by_name
from turnlog.core.tasks import to_the_end
from turnlog.core.tools.mcp import McpServer, mcp_tools
from turnlog.store.backend import open_backend
from turnlog.store.database import Location


@dataclass
class _Hosted:
    opening: "asyncio.Task[Runtime]"
    resources: AsyncExitStack
    users: int = 0


@dataclass
class Host:
    make_setup: Callable[[], Setup]
    db: Location | None
    mcp: Mapping[str, McpServer]
    _by_loop: dict[asyncio.AbstractEventLoop, _Hosted] = field(default_factory=dict)

    async def acquire(self) -> Runtime:
        loop = asyncio.get_running_loop()
        if loop not in self._by_loop:
            resources = AsyncExitStack()
            opening = asyncio.create_task(self._open(self.make_setup(), resources))
            self._by_loop[loop] = _Hosted(opening, resources)
        hosted = self._by_loop[loop]
        hosted.users += 1
        try:
            return await asyncio.shield(hosted.opening)
        except BaseException:
            await self.release(finish=False)
            raise

    async def release(self, *, finish: bool) -> None:
        """The last user waits for background runs, or without `finish` leaves them resumable."""
        loop = asyncio.get_running_loop()
        hosted = self._by_loop[loop]
        try:
            if finish and hosted.users == 1:
                await hosted.opening.result().idle()
        finally:
            hosted.users -= 1
            if not hosted.users:
                del self._by_loop[loop]
                await to_the_end(_close(hosted))

    @asynccontextmanager
    async def runtime(self) -> AsyncIterator[Runtime]:
        runtime = await self.acquire()
        finish = False
        try:
            yield runtime
            finish = True
        finally:
            await self.release(finish=finish)

    async def _open(self, setup: Setup, resources: AsyncExitStack) -> Runtime:
        if self.mcp:
            served = await resources.enter_async_context(mcp_tools(self.mcp))
            setup = replace(setup, tools=tools_by_name([*setup.tools.values(), *served]))
        runtime = Runtime(setup, await open_backend(self.db))
        resources.push_async_callback(runtime.close)
        resources.callback(runtime.suspend, 0)
        return runtime


async def _close(hosted: _Hosted) -> None:
    await asyncio.wait([hosted.opening])
    await hosted.resources.aclose()
