"""What the owner of a session can do with it: start a run, resume one, or close one."""

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from turnlog import events as ev
from turnlog.core.models.cooldown import cooling_keys
from turnlog.core.policy import inbound
from turnlog.core.policy.decide import POLICY
from turnlog.core.prompt.history import History
from turnlog.core.prompt.sections import build_sections
from turnlog.core.runner import takeover
from turnlog.core.runner.callbacks import Relay
from turnlog.core.runner.loop import Runner
from turnlog.core.runner.model_call import ModelCaller
from turnlog.core.runner.nesting import ENCLOSING
from turnlog.core.runner.result import RunResult, awaited_request, result_of
from turnlog.core.runner.setup import Setup
from turnlog.core.tools.output import OutputType
from turnlog.events import codec
from turnlog.events.errors import InputError
from turnlog.store import inbox
from turnlog.store.backend import Backend
from turnlog.store.writing.appender import now
from turnlog.store.writing.journal import Journal

_NO_CONTEXT = (
    "the run in session {!r} began with a context= and goes on without one,"
    " so its tools get None; pass it to resume"
)


class Errand(Struct, frozen=True):
    """What one caller brings to a run, besides its prompt."""

    relay: Relay
    context: Any = None
    output_type: OutputType | None = None
    tags: Sequence[str] = ()
    blobs: Mapping[str, bytes] = {}


class Owner:
    def __init__(
        self, journal: Journal, setup: Setup, caller: ModelCaller, backend: Backend
    ) -> None:
        self.runner = Runner(journal, setup, caller)
        self.session, self.state = journal.session, journal.state
        self.took_over = False  # a run that an earlier owner left open
        self._journal, self._setup = journal, setup
        self._caller, self._backend = caller, backend

    @property
    def awaits_approval(self) -> bool:
        return awaited_request(self.state) is not None

    @property
    def _decides_itself(self) -> bool:
        return self._setup.approver is not None or self._setup.options.approve_all

    async def run(
        self, prompt: ev.InputAdded | None, errand: Errand, history: History | None = None
    ) -> RunResult:
        """With no prompt, the run only compacts."""
        if history and self.state.seq:
            raise InputError(f"history= needs a new session, and {self.session!r} exists")
        if self.awaits_approval:
            return await self._queue_behind_approval(prompt, errand)
        cooling = await self._get_ready()
        await self.close_open_run(ev.RunStopping("interrupted", "a new run found it unfinished"))
        typed = self.runner.output_type = errand.output_type or self._setup.output_type
        schema = typed.schema if typed and prompt else None
        built = self._prompt_change(schema, history.system if history else None) if prompt else None
        enclosing = ENCLOSING.get()
        goal: Literal["answer", "compact"] = "answer" if prompt else "compact"
        started = ev.RunStarted(
            os.urandom(6).hex(),
            POLICY,
            replace(self._setup.options, output_schema=schema),
            goal,
            tuple(dict.fromkeys((*self._setup.tags, *map(str, errand.tags)))),
            enclosing.parent if enclosing else None,
            has_context=errand.context is not None,
        )
        await self._listen(errand)
        # With no await between them, these share a transaction.
        for message in history.messages if history else ():
            self.runner.append(ev.MessageImported(message))
        self.runner.append(started, {**errand.blobs, **(history.blobs if history else {})})
        added = inbound.after_held(self.state, prompt) if prompt else None
        for event in filter(None, (cooling, built, added)):
            self.runner.append(event)
        return await self._drive()

    async def resume(self, errand: Errand, decision: ev.ApprovalDecided | None = None) -> RunResult:
        state, setup = self.state, self._setup
        if state.last_run is None:
            raise InputError(f"session {self.session!r} has no run to resume")
        typed = self.runner.output_type = errand.output_type or setup.output_type
        decidable = decision or self._decides_itself
        if state.phase == "idle" or (self.awaits_approval and not decidable):
            return self._result()
        if problem := takeover.unfit_tools(state, setup, decision):
            raise InputError(problem)
        if state.run.started.has_context and errand.context is None and not state.run.stop:
            warnings.warn(_NO_CONTEXT.format(self.session), RuntimeWarning, stacklevel=3)
        cooling = await self._get_ready()
        await self._listen(errand)
        schema = typed.schema if typed else state.run.options.output_schema
        self.runner.next_prompt = self._prompt_change(schema, None)
        resumed = ev.RunResumed(POLICY, replace(setup.options, output_schema=schema))
        for event in filter(None, (resumed, cooling, decision)):
            self.runner.append(event)
        self.took_over = True
        return await self._drive()

    async def give_up(self, why: ev.RunStopping, errand: Errand) -> RunResult:
        """Ends the open run in place of resuming it, and tells the errand's callbacks."""
        await self._listen(errand)
        await self.close_open_run(why)
        return self._result()

    def decision(
        self, approve: bool | None, by: str, reason: str, request: int | None
    ) -> ev.ApprovalDecided | None:
        """None if nothing waits, as when a crash followed an earlier decision."""
        awaited = awaited_request(self.state)
        decides = approve is not None or self._decides_itself
        if decides and request not in (None, awaited):
            raise InputError(f"event {request} is not a request that waits for approval")
        if awaited is None or approve is None:
            return None
        asked = self.state.batch.asked
        approved, denied = (asked, ()) if approve else ((), asked)
        decided = ev.ApprovalDecided(by, approved, denied, reason)
        codec.check(decided, "the decision")
        return decided

    async def close_open_run(self, why: ev.RunStopping) -> bool:
        """Ends it with no further effect."""
        if self.state.phase == "idle":
            return False
        # As a resume, since whatever was in flight belonged to another owner.
        self.runner.append(ev.RunResumed(POLICY, self.state.run.options))
        if not self.state.run.stop:
            self.runner.append(why)
        self.took_over = True
        await self.runner.drive()
        return True

    async def _queue_behind_approval(
        self, prompt: ev.InputAdded | None, errand: Errand
    ) -> RunResult:
        if prompt is None:
            raise InputError(f"session {self.session!r} waits for an approval")
        if len(inbound.unanswered(self.state)) >= (cap := self._setup.options.max_queued):
            raise inbox.queue_full(self.session, cap)
        images = prompt.images, prompt.skipped_images
        queued = ev.InputQueued(prompt.text, "steer", None, *images, self.state.run_id)
        self.runner.append(queued, errand.blobs)
        await self._journal.flush()
        return self._result()

    async def _get_ready(self) -> ev.KeysCooling | None:
        models = self._setup.options.models
        await self._caller.transport(self._setup.routes[models[0].name])
        keys = [key for model in models if len(model.keys) > 1 for key in model.keys]
        cooling = await self._backend.read(lambda db: cooling_keys(db, keys, now())) if keys else ()
        return ev.KeysCooling(cooling) if cooling else None

    async def _listen(self, errand: Errand) -> None:
        await self._journal.flush()
        errand.relay.attach(self.state)
        self._journal.on_commit = errand.relay.committed
        self.runner.context = errand.context

    async def _drive(self) -> RunResult:
        await self.runner.drive()
        return self._result()

    def _result(self) -> RunResult:
        run, output = self.state.run, self.runner.output
        if output is None and run.options.output_schema is not None and run.status == "completed":
            try:
                output = self.runner.parse_answer()
            except ValueError as error:  # it was checked against another type, or redacted since
                raise InputError(
                    f"the run in session {self.session!r} has ended. {error}"
                ) from None
        return result_of(self.session, self.state, output)

    def _sections(
        self, schema: dict[str, Any] | None, imported: str | None
    ) -> tuple[ev.Section, ...]:
        """An agent that has no system text of its own goes on with the session's."""
        setup = self._setup
        logged = next((s.text for s in self.state.context.sections if s.name == "identity"), None)
        return build_sections(
            system=setup.system if setup.system is not None else imported or logged,
            workspace=setup.workspace,
            tools=[tool.spec for tool in setup.tools.values()],
            output_schema=schema,
        )

    def _prompt_change(
        self, schema: dict[str, Any] | None, imported: str | None
    ) -> ev.PromptBuilt | None:
        context = self.state.context
        sections = self._sections(schema, imported)
        tools = tuple(tool.spec for tool in self._setup.tools.values())
        same_tools = msgspec.json.encode(tools) == msgspec.json.encode([*context.tools.values()])
        if same_tools and sections == context.sections:
            return None
        return ev.PromptBuilt(
            None if sections == context.sections else sections, None if same_tools else tools
        )
