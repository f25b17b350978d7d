"""The built-in tool that runs a shell command. It is no sandbox."""

import asyncio
import codecs
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT, Popen
from typing import Annotated

from msgspec import Meta

from turnlog.core.threads import in_thread
from turnlog.core.tools.builtin.workspace import PAGE_BYTES, PAGE_LINES
from turnlog.core.tools.environment import child_environment
from turnlog.core.tools.functions.function import tool
from turnlog.core.tools.process_session import session_guard
from turnlog.core.tools.tool import ToolContext, ToolOutput

LINGER_SECONDS = 0.2  # for the last output, when a background child keeps the pipe open


@tool(
    approval=True,
    description="Run a bash command in the workspace, with no input. Returns the last "
    f"{PAGE_LINES} lines of its output. Background processes end when the command does.",
)
async def bash(
    workspace: Path,
    context: ToolContext,
    command: str,
    timeout: Annotated[float, Meta(ge=0.1, le=86_400), "In seconds."] = 1_800,
) -> ToolOutput:
    with _session(command, workspace) as process:
        assert process.stdout
        with _Output(process.stdout.fileno(), context.progress) as output:
            try:
                async with asyncio.timeout(timeout):
                    status = await in_thread(process.wait)
            except TimeoutError:
                status = None
            await asyncio.wait([output.closed], timeout=LINGER_SECONDS if status is not None else 0)
    if status is None:
        return ToolOutput(output.tail(f"[Stopped after {timeout:g} s.]"), "timeout")
    if status:
        ending = f"Exit status {status}" if status > 0 else f"Ended by signal {-status}"
        return ToolOutput(output.tail(f"[{ending}.]"), "error")
    return ToolOutput(output.tail() or "[No output.]")


@contextmanager
def _session(command: str, workspace: Path) -> Iterator[Popen[bytes]]:
    with ExitStack() as afterwards, session_guard() as guard:
        process = Popen(
            ["bash", "-c", command],
            cwd=workspace,
            env=child_environment(),
            stdin=DEVNULL,
            stdout=PIPE,
            stderr=STDOUT,
            start_new_session=True,
        )
        assert process.stdout
        afterwards.enter_context(process.stdout)  # closed any sooner, it would move a shell on
        guard(process.pid)
        yield process


class _Output:
    """Reports what a pipe brings, and keeps the last page of it."""

    def __init__(self, pipe: int, progress: Callable[[str], None]) -> None:
        self._pipe = pipe
        self._progress = progress
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._last = b""
        self._size = 0
        self._loop = asyncio.get_running_loop()
        self.closed: asyncio.Future[None] = self._loop.create_future()

    def __enter__(self) -> "_Output":
        self._loop.add_reader(self._pipe, self._read)
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.remove_reader(self._pipe)

    def _read(self) -> None:
        data = os.read(self._pipe, 1 << 16)
        self._last = (self._last + data)[-PAGE_BYTES:]
        self._size += len(data)
        if not data:
            self._loop.remove_reader(self._pipe)
            self.closed.set_result(None)
        if text := self._decoder.decode(data, final=not data):
            self._progress(text)

    def tail(self, ending: str = "") -> str:
        lines = self._last.splitlines(keepends=True)
        if self._size > len(self._last) and len(lines) > 1:
            del lines[0]  # only its end is left
        kept = b"".join(lines[-PAGE_LINES:])
        text = kept.decode(errors="replace")
        if cut := self._size - len(kept):
            text = f"[The first {cut} bytes are cut.]\n{text}"
        return text.removesuffix("\n") + f"\n{ending}" if text and ending else text or ending
