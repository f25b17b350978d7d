"""A recorded session as a regression test: today's agent meets that day's model responses."""

import asyncio
import dataclasses
from collections.abc import Callable, Collection, Sequence
from contextlib import AsyncExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec.structs import replace

from turnlog import events as ev
from turnlog.agent import Agent
from turnlog.core.models.catalog import ModelSettings
from turnlog.core.models.seam import Endpoint
from turnlog.core.setup import Setup
from turnlog.core.tools.function import as_tool
from turnlog.core.tools.mcp import mcp_tools
from turnlog.core.tools.seam import Tool, ToolContext, ToolOutput
from turnlog.events.errors import InputError
from turnlog.store import read
from turnlog.store.commit import commit
from turnlog.store.database import Location, connect
from turnlog.testing.recorded_model import RecordedModel
from turnlog.testing.recorded_script import Script, Turn
from turnlog.testing.scripted import ScriptedModel

# A person or an accident gave these outcomes, not the tool's code.
_FROM_OUTSIDE = ("denied", "skipped", "unknown")
_OFFLINE = {"retry_delay": 0, "yes": True, "approver": None, "channel": None, "mcp": None}


class Recording:
    """A session of `db`, which is only read.

    The tools in `recorded_tools` are not run, and give their recorded results. `normalise` is
    applied to both sides' text before they are compared, to hide dates, paths or a known change.
    """

    def __init__(
        self,
        db: Location | None,
        session: str,
        *,
        recorded_tools: Collection[str] = (),
        normalise: Callable[[str], str] = str,
    ) -> None:
        with closing(connect(db, "read")) as log:
            self._script = Script(log, session)
        self._session, self._normalise = session, normalise
        self._recorded = {recorded_tools} if isinstance(recorded_tools, str) else {*recorded_tools}

    async def check(self, *, output_type: Any = None, context: Any = None, **options: Any) -> int:
        """Runs the session again with `Agent`'s options, and gives how many requests matched.

        Raises RequestChangedError at the first that does not. No model is called and no key is
        needed. A tool that needs approval gives its recorded result, unless `yes` is set.
        """
        __tracebackhide__ = True
        model = RecordedModel(self._script, self._session, self._normalise)
        async with AsyncExitStack() as stack:
            db = Path(stack.enter_context(TemporaryDirectory(prefix="turnlog-"))) / "log.db"
            tools = [as_tool(tool) for tool in options.get("tools", ())]
            if servers := options.get("mcp"):
                tools += await stack.enter_async_context(mcp_tools(servers))
            if unknown := self._recorded - {tool.spec.name for tool in tools}:
                raise InputError(f"recorded_tools names {min(unknown)!r}, which is not in tools")
            guarded = [self._guarded(tool, model, bool(options.get("yes"))) for tool in tools]
            options |= {**_OFFLINE, "db": db, "tools": guarded}
            self._append(db, self._script.past)
            for turn in self._script.turns:
                await self._run(turn, model, options, output_type=output_type, context=context)
                if model.difference:
                    raise model.difference.with_traceback(None)
        return model.matched

    def check_sync(self, **options: Any) -> int:
        """`check`, for code with no event loop."""
        __tracebackhide__ = True
        return asyncio.run(self.check(**options))

    async def _run(
        self, turn: Turn, model: RecordedModel, options: dict[str, Any], **given: Any
    ) -> None:
        agent = self._agent(turn.started.options.models, model, options)
        model.begin(turn, agent)
        steers = [ev.InputQueued(steer.text, "steer", None, steer.images) for steer in turn.steers]
        self._append(options["db"], steers)
        if prompt := turn.prompt:
            images = self._script.raw(prompt.images)
            model.end(await agent.run(prompt.text, session=self._session, images=images, **given))
        elif turn.exchanges:
            model.end(await agent.compact(self._session))

    def _guarded(self, tool: Tool, model: RecordedModel, yes: bool) -> Tool:
        """No call runs now that did not run to its end then."""
        stays = tool.spec.name in self._recorded or (tool.spec.approval and not yes)

        async def invoke(arguments: dict[str, Any], view: ToolContext) -> ToolOutput:
            result = model.last.results.get(int(view.call_id.rpartition("-")[2]))
            if result is None:
                return ToolOutput("The recording has no result for this call.", "skipped")
            if stays or result.outcome in _FROM_OUTSIDE:
                return ToolOutput(result.text, result.outcome, self._script.raw(result.images))
            return await tool.invoke(arguments, view)

        return dataclasses.replace(tool, invoke=invoke)

    def _agent(
        self, choices: Sequence[ev.ModelChoice], model: RecordedModel, options: dict[str, Any]
    ) -> Agent:
        first, *others = [ScriptedModel((), name=c.name, settings=self._prices(c)) for c in choices]
        agent = Agent(**{**options, "model": first, "fallbacks": others})
        plan, window = agent._host.make_setup, options.get("context_window")

        # Keys' names, windows and output limits shape decisions, so they are the recorded ones.
        def as_recorded() -> Setup:
            setup = plan()
            models = tuple(replace(choice, window=window or choice.window) for choice in choices)
            routes = {
                choice.name: dataclasses.replace(
                    setup.routes[choice.name],
                    choice=choice,
                    endpoints=dict.fromkeys(choice.keys or (None,), Endpoint()),
                    local=model,
                )
                for choice in models
            }
            logged = replace(setup.options, models=models)
            return dataclasses.replace(setup, routes=routes, options=logged)

        agent._host.make_setup = as_recorded
        return agent

    def _prices(self, choice: ev.ModelChoice) -> ModelSettings | None:
        if rates := self._script.rates.get(choice.name):
            return ModelSettings(rates.input, rates.output, rates.cache_read, rates.cache_write)
        return None

    def _append(self, path: Path, events: Sequence[ev.Event]) -> None:
        if not events:
            return
        with closing(connect(path, "create")) as db:
            appender = read.open_appender(db, self._session)
            for event in events:
                appender.append(event)
            appender.pending.blobs.update(self._script.blobs)
            commit(db, [appender.take()])
