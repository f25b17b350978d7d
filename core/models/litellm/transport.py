"""The transport that reaches every provider. litellm itself is imported by `prepare`."""

from collections.abc import AsyncGenerator
from typing import TYPE_CHECKING

from turnlog.core.models.errors import failures
from turnlog.core.models.litellm import loading
from turnlog.core.models.transport import Endpoint
from turnlog.events import ModelFailed, ModelResponded
from turnlog.events.deltas import Piece
from turnlog.projections.protocols.chat.stream import ChatReader
from turnlog.projections.requests.request import Request

if TYPE_CHECKING:
    from turnlog.core.models.litellm.client import Network


class LitellmTransport:
    def __init__(self) -> None:
        self._network: Network | None = None

    async def prepare(self) -> None:
        await loading.load()

    async def close(self) -> None:
        network, self._network = self._network, None
        if network is not None:
            await network.pool.close()

    async def stream(
        self, request: Request, endpoint: Endpoint
    ) -> AsyncGenerator[list[Piece] | ModelResponded | ModelFailed]:
        await self.prepare()
        from turnlog.core.models.litellm.call import Call
        from turnlog.core.models.litellm.client import Network

        self._network = self._network or Network()
        call, reader = Call(self._network), ChatReader()
        error = None
        try:
            await call.start(request, endpoint)
            while (chunk := await call.read()) is not None:
                reader.add(chunk)
                if pieces := reader.take():
                    yield pieces
            for detail in call.details:
                reader.add_detail(detail)
        except Exception as raised:
            error = raised
        finally:
            await call.close()
        reader.finish, reader.usage, reader.tier = call.finish(), call.usage(), call.tier
        failure = call.failure(error)
        if pieces := reader.take(last=True):
            yield pieces
        failure = failure and failures.without_secrets(failure, endpoint)
        yield reader.ending(failure)
