"""Makes the model call that a `model.requested` stands for."""

import asyncio
from contextlib import aclosing
from typing import Any

from turnlog.core.models.cooldown import cooling_keys
from turnlog.core.models.pricing import priced
from turnlog.core.models.registry import make_transport
from turnlog.core.models.routes import Route
from turnlog.core.models.transport import Transport
from turnlog.core.runner.setup import Setup
from turnlog.events import CallEnded, KeysCooling, ModelFailed
from turnlog.events.errors import StoreError
from turnlog.projections.protocols.writing import Blobs
from turnlog.projections.requests import render
from turnlog.projections.requests.request import Body, Request
from turnlog.projections.session.state import SessionState
from turnlog.store import read
from turnlog.store.backend import Backend
from turnlog.store.writing.appender import now
from turnlog.store.writing.journal import Journal


class ModelCaller:
    """Holds the transports that all of an agent's runs share."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._transports: dict[str, Transport[Any]] = {}
        self._prepared: set[Transport[Any]] = set()

    async def transport(self, route: Route) -> Transport[Any]:
        if route.local:
            return route.local
        name = route.choice.transport or "litellm"
        if name not in self._transports:
            self._transports[name] = make_transport(name)
        transport = self._transports[name]
        if transport not in self._prepared:
            await transport.prepare()
            self._prepared.add(transport)
        return transport

    async def get_ready(self, setup: Setup) -> KeysCooling | None:
        """Loads the first model's transport, and finds the keys that failed lately."""
        models = setup.options.models
        await self.transport(setup.routes[models[0].name])
        keys = [key for model in models if len(model.keys) > 1 for key in model.keys]
        cooling = await self._backend.read(lambda db: cooling_keys(db, keys, now())) if keys else ()
        return KeysCooling(cooling) if cooling else None

    async def close(self) -> None:
        for transport in self._transports.values():
            await transport.close()

    async def call(self, journal: Journal, route: Route) -> CallEnded:
        """Appends the deltas, and gives the event that closes the call."""
        call = journal.state.call
        await journal.flush()
        try:
            ending = await self._stream(journal, route)
        except StoreError:
            raise
        except Exception as error:
            ending = ModelFailed("unknown", f"{type(error).__name__}: {error}")
        return call.closed_by(priced(ending, route.info))

    async def _stream(self, journal: Journal, route: Route) -> CallEnded:
        state = journal.state
        requested, patience = state.call.requested, state.run.options.idle_timeout
        keys = render.blob_keys(state.context)
        blobs = await self._backend.read(lambda db: read.blobs(db, keys)) if keys else None
        request = render.request(state, requested, blobs) if route.local else _sent(state, blobs)
        transport = await self.transport(route)
        ending: CallEnded = ModelFailed("stream_cut", "the stream ended with no reply")
        items = transport.stream(request, route.endpoints[requested.key])
        silence = _Silence(patience)
        try:
            async with silence.deadline, aclosing(items):
                async for item in items:
                    if not isinstance(item, list):
                        ending = item
                        continue
                    if journal.stream(item):
                        await journal.flush()
                    silence.broken()
        except TimeoutError:
            if not silence.deadline.expired():
                raise
            return ModelFailed("timeout", f"the model sent no content for {patience:g} s")
        finally:
            silence.end()
        return ending


def _sent(state: SessionState, blobs: Blobs | None) -> Request | Body:
    requested, protocol = state.call.requested, state.run.model.protocol
    if not (protocol and (data := render.body(state, requested, blobs))):
        return render.request(state, requested, blobs)
    follows_result = not requested.span and state.context.entries[-1].message.role == "tool"
    return Body(requested.model, protocol, data, follows_result)


class _Silence:
    """A deadline that content pushes back, without a new timer for every piece."""

    def __init__(self, seconds: float | None) -> None:
        self.deadline = asyncio.timeout(None)
        self._loop = asyncio.get_running_loop()
        self._seconds = seconds or 0.0
        self._since = self._loop.time()
        self._timer = self._loop.call_later(seconds, self._check) if seconds else None

    def broken(self) -> None:
        self._since = self._loop.time()

    def end(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _check(self) -> None:
        due = self._since + self._seconds
        if due > self._loop.time():
            self._timer = self._loop.call_at(due, self._check)
        else:
            self.deadline.reschedule(due)
