"""The agent: a model, its tools and the log that they write."""

import asyncio
import os
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self, Unpack, get_args

from turnlog import events as ev
from turnlog.core.models.catalog import ModelSettings
from turnlog.core.models.routes import Access, LocalModel, plan_routes
from turnlog.core.prompt.history import read_history
from turnlog.core.prompt.images.load import Source
from turnlog.core.prompt.intake import load_prompt, user_name
from turnlog.core.runner.callbacks import Callbacks, Relay
from turnlog.core.runner.opening import Errand
from turnlog.core.runner.result import RunResult
from turnlog.core.runner.setup import Approver, Setup, check_numbers, checked_params, tools_by_name
from turnlog.core.runtime.blocking import run_blocking
from turnlog.core.runtime.hosting import Host
from turnlog.core.tasks import to_the_end
from turnlog.core.threads import in_thread
from turnlog.core.tools.functions.function import as_tool
from turnlog.core.tools.mcp.tools import McpServer
from turnlog.core.tools.output import OutputType
from turnlog.events.codec import clean_text
from turnlog.events.errors import InputError, checked_flag
from turnlog.store import inbox, read
from turnlog.store.database import Location
from turnlog.store.writing.appender import check_name


class Agent:
    """Use it in `async with` to keep its connections open between runs.

    The options are those of `turnlog run`, and docs/python.md describes each.
    """

    def __init__(
        self,
        model: str | LocalModel,
        *,
        db: Location | None = None,
        tools: Sequence[object] = (),
        mcp: Mapping[str, McpServer] | None = None,
        system: str | None = None,
        workspace: str | os.PathLike[str] | None = None,
        fallbacks: Sequence[str | LocalModel] = (),
        api_base: str | None = None,
        api_key: str | None = None,
        key_env: Sequence[str] = (),
        headers: Mapping[str, str] | None = None,
        transport: str = "auto",
        context_window: int | None = None,
        models: Mapping[str, ModelSettings] | None = None,
        thinking: str | None = None,
        temperature: float | None = None,
        max_tokens: int | None = None,
        params: Mapping[str, Any] | None = None,
        output_schema: Mapping[str, Any] | None = None,
        yes: bool = False,
        approver: Approver | None = None,
        tags: Sequence[str] = (),
        max_turns: int = 200,
        max_cost: float | None = None,
        max_retries: int = 3,
        max_repeats: int = 20,
        retry_delay: float = 1.0,
        timeout: float | None = None,
        idle_timeout: float | None = 300.0,
        tool_timeout: float | None = None,
        max_concurrent_runs: int = 100,
        channel: Callable[[str], Callbacks] | None = None,
        max_queued: int = 100,
        debounce: float = 1.0,
    ) -> None:
        if not model:
            raise InputError("no model is given")
        check_numbers(1, whole=True, max_turns=max_turns, max_tokens=max_tokens)
        check_numbers(1, whole=True, max_concurrent_runs=max_concurrent_runs, max_queued=max_queued)
        check_numbers(2, whole=True, max_repeats=max_repeats)
        check_numbers(256, whole=True, context_window=context_window)
        check_numbers(0, whole=True, max_retries=max_retries)
        check_numbers(0, max_cost=max_cost, retry_delay=retry_delay, debounce=debounce)
        check_numbers(0, timeout=timeout, idle_timeout=idle_timeout, tool_timeout=tool_timeout)
        check_numbers(0, temperature=temperature)
        approve_all = checked_flag("yes", yes)
        named = {"temperature": temperature, "max_tokens": max_tokens}
        given = checked_params(
            {**(params or {}), **{k: v for k, v in named.items() if v is not None}}
        )
        thinking = thinking or given.pop("reasoning_effort", None)
        folder = None if workspace is None else Path(os.path.expanduser(workspace)).resolve()
        if folder and not os.path.isdir(folder):
            raise InputError(f"the workspace {workspace} is not a folder")
        toolset = tools_by_name([as_tool(tool) for tool in tools])
        access = Access(
            api_base=api_base,
            api_key=api_key,
            key_env=_several(key_env),
            headers=dict(headers or {}),
            transport=transport,
        )

        # Later, so that keys may enter the environment after the agent is made.
        def make_setup() -> Setup:
            routes = plan_routes(
                [model, *_several(fallbacks)], access, models or {}, context_window
            )
            options = ev.Options(
                tuple(route.choice for route in routes.values()),
                max_turns,
                max_retries,
                max_repeats,
                retry_delay,
                idle_timeout or None,
                timeout or None,
                tool_timeout or None,
                max_cost,
                None if thinking == "off" else thinking,
                given,
                approve_all=approve_all,
                workspace=clean_text(str(folder)) if folder else None,
                tool_folders={name: tool.folder for name, tool in toolset.items() if tool.folder},
                max_queued=max_queued,
            )
            return Setup(
                options=options,
                routes=routes,
                tools=toolset,
                system=system,
                workspace=folder,
                approver=approver,
                channel=channel,
                tags=tuple(map(str, _several(tags))),
                output_type=output_type,
                max_concurrent_runs=max_concurrent_runs,
                debounce=debounce,
            )

        output_type = OutputType(dict(output_schema)) if output_schema is not None else None
        self._host = Host(make_setup, db, dict(mcp or {}))

    async def __aenter__(self) -> Self:
        await self._host.acquire()
        return self

    async def __aexit__(self, error_type: object, *_: object) -> None:
        await self._host.release(finish=error_type is None)

    async def run(
        self,
        prompt: str,
        *,
        session: str | None = None,
        images: Sequence[Source] = (),
        history: Sequence[Mapping[str, Any]] | None = None,
        output_type: Any = None,
        context: Any = None,
        tags: Sequence[str] = (),
        **callbacks: Unpack[Callbacks],
    ) -> RunResult:
        """Answers one prompt, in a new session unless one is named. A failure is a result."""
        name = check_name(os.urandom(4).hex() if session is None else session)
        relay = Relay(name, callbacks)
        typed = OutputType(output_type) if output_type is not None else None
        async with self._host.runtime() as runtime:
            async with runtime.own(name) as owner:
                assert owner
                loaded = await load_prompt(runtime.setup, prompt, _several(images))
                model = runtime.setup.options.models[0].name
                past = await in_thread(partial(read_history, history, model)) if history else None
                errand = Errand(relay, context, typed, _several(tags), loaded.blobs)
                added = ev.InputAdded(prompt, loaded.images, loaded.skipped)
                result = await owner.run(added, errand, past)
            return await runtime.conclude(owner, relay, result)

    def run_sync(self, prompt: str, **options: Any) -> RunResult:
        """`run`, for code that is not async, in a notebook too. Ctrl-C records an abort."""
        return run_blocking(self.run(prompt, **options))

    async def stream(self, prompt: str, **options: Any) -> AsyncGenerator[ev.Record]:
        """`run`, yielding each event once it is committed. Closing the stream aborts the run."""
        records: asyncio.Queue[ev.Record | None] = asyncio.Queue()
        callback = options.pop("on_event", None)

        def on_event(record: ev.Record) -> object:
            records.put_nowait(record)
            return callback(record) if callback else None

        running = asyncio.create_task(self.run(prompt, on_event=on_event, **options))
        running.add_done_callback(lambda _: records.put_nowait(None))
        try:
            while record := await records.get():
                yield record
            await running
        finally:
            running.cancel()
            await to_the_end(asyncio.wait([running]))

    async def resume(
        self,
        session: str,
        *,
        approve: bool | None = None,
        by: str | None = None,
        reason: str = "",
        request: int | None = None,
        output_type: Any = None,
        context: Any = None,
        **callbacks: Unpack[Callbacks],
    ) -> RunResult:
        """Finishes an interrupted or waiting run. If it has ended, gives its result again.

        `approve` decides the waiting calls. With `request`, the seq of an `approval.requested`,
        it decides those of that request or none.
        """
        relay = Relay(check_name(session), callbacks)
        approve = None if approve is None else checked_flag("approve", approve)
        typed = OutputType(output_type) if output_type is not None else None
        async with self._host.runtime() as runtime:
            await runtime.backend.read(partial(read.get_session, name=session))
            async with runtime.own(session) as owner:
                assert owner
                decision = owner.decision(approve, by or user_name(), reason, request)
                result = await owner.resume(Errand(relay, context, typed), decision)
            return await runtime.conclude(owner, relay, result)

    async def compact(self, session: str, **callbacks: Unpack[Callbacks]) -> RunResult:
        """Summarises the older part of a session now."""
        relay = Relay(check_name(session), callbacks)
        async with self._host.runtime() as runtime:
            await runtime.backend.read(partial(read.get_session, name=session))
            async with runtime.own(session) as owner:
                assert owner
                result = await owner.run(None, Errand(relay))
            return await runtime.conclude(owner, relay, result)

    async def send(
        self,
        session: str,
        text: str,
        *,
        id: str | None = None,
        images: Sequence[Source] = (),
        mode: ev.Mode = "collect",
    ) -> bool:
        """Stores a channel's message durably, to be answered in the background through `channel`.

        False if the session already got a message with this `id`.
        """
        check_name(session)
        if mode not in get_args(ev.Mode):
            raise InputError(f"unknown mode {mode!r}; use one of {', '.join(get_args(ev.Mode))}")
        async with self._host.runtime() as runtime:
            loaded = await load_prompt(runtime.setup, text, _several(images))
            message_id = None if id is None else check_name(str(id), "a message's id")
            queued = ev.InputQueued(text, mode, message_id, loaded.images, loaded.skipped)
            return await runtime.post(session, queued, loaded.blobs)

    async def steer(self, session: str, text: str, *, images: Sequence[Source] = ()) -> None:
        """Adds a message to the session's run, in any process, before its next model call."""
        await self.send(session, text, images=images, mode="steer")

    async def abort(self, session: str, *, run: str | None = None) -> bool:
        """Ends the session's run, in any process. False if it has none, or another than `run`."""
        async with self._host.runtime() as runtime:
            return await runtime.abort(check_name(session), run)

    async def recover(self) -> None:
        """In the background, resumes this agent's interrupted runs and answers queued messages."""
        async with self._host.runtime() as runtime:
            for session in await runtime.backend.read(inbox.unfinished_sessions):
                runtime.background.drain(session)
            await runtime.load_transport()  # so that a service's first message need not wait for it

    async def idle(self) -> None:
        """Waits until the background runs have ended."""
        async with self._host.runtime() as runtime:
            await runtime.idle()

    async def suspend(self, grace: float = 5.0) -> None:
        """For a shutdown: leaves every run resumable, once its tools end or `grace` has passed."""
        async with self._host.runtime() as runtime:
            runtime.suspend(grace)
            await runtime.idle()


def _several(given: Any) -> list[Any]:
    """One name where a list is expected would otherwise be read letter by letter."""
    return [given] if isinstance(given, str | bytes | os.PathLike) else list(given)
