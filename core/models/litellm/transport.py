"""The transport that reaches every provider. litellm itself is imported by `prepare`."""

from collections.abc import AsyncGenerator
from typing import TYPE_CHECKING, Any

from turnlog.core.models.assembler import GAVE_UP, Assembler
from turnlog.core.models.errors import failures
from turnlog.core.models.errors.failures import CallFailedError
from turnlog.core.models.litellm import loading
from turnlog.core.models.transport import Endpoint
from turnlog.events import ModelFailed, ModelResponded
from turnlog.events.deltas import Piece
from turnlog.projections.requests.request import Request

if TYPE_CHECKING:
    from turnlog.core.models.litellm.call import Network
    from turnlog.core.models.litellm.tap import Tap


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
        from turnlog.core.models.litellm import call
        from turnlog.core.models.litellm.tap import Tap

        self._network = self._network or call.Network()
        tap, assembler = Tap(self._network.transport), Assembler()
        stream: Any = None
        failure = None
        try:
            stream = await call.start(request, endpoint, tap)
            async for chunk in stream:
                assembler.add(call.chunk_of(chunk))
                if pieces := assembler.take():
                    yield pieces
        except Exception as error:
            # The assembler words a cut stream, in the same way for both transports.
            finish = _finish(stream, tap)
            is_cut = finish in GAVE_UP or (tap.ended and not finish)
            if isinstance(error, CallFailedError) or not is_cut:
                failure = call.failure_of(error)
                if stream is not None and failure.cause in ("unknown", "network"):
                    failure = ModelFailed("stream_cut", failure.message)
        finally:
            await tap.release()
            if stream is not None:
                await stream.aclose()
        assembler.finish = _finish(stream, tap)
        assembler.usage = tap.usage or assembler.usage
        failure = _seen_failure(tap, finished=bool(assembler.finish)) or failure
        if pieces := assembler.take(last=True):
            yield pieces
        yield assembler.ending(failure and failures.without_secrets(failure, endpoint))


def _finish(stream: Any, tap: "Tap") -> str | None:
    if tap.is_chat:
        return tap.finish
    return getattr(stream, "received_finish_reason", None) or getattr(
        stream, "intermittent_finish_reason", None
    )


def _seen_failure(tap: "Tap", finished: bool) -> ModelFailed | None:
    if tap.failure:
        return tap.failure
    if tap.unreadable and (tap.is_chat or not finished):
        return failures.malformed(tap.host, tap.unreadable)
    if tap.other_body and not finished:
        return failures.not_a_stream(tap.host, tap.other_body.decode(errors="replace"))
    return None
