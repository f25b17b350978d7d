"""One contender on one workload, in a fresh process and in the contender's own environment.

Takes a job as JSON and writes what it saw to the job's `output`. Judging is left to the parent.
"""

import importlib
import json
import resource
import sys
import time
from array import array
from types import ModuleType, SimpleNamespace

from script import Script, lookup, record_key, session_name

WARM_UP = Script(turns=1, deltas=10)
RAMP_SECONDS = 1  # paced sessions start evenly over this time


def clocks() -> tuple[float, float]:
    """CPU of all threads since the process began, and a clock that all processes share."""
    return time.process_time(), time.monotonic()


def peak_memory() -> int:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux, ru_maxrss starts from the parent's peak.
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))


def figures(start: tuple[float, float], end: tuple[float, float]) -> dict:
    return {"cpu": end[0] - start[0], "wall": end[1] - start[1], "memory": peak_memory()}


class Listener:
    def __init__(self) -> None:
        self.deltas = 0
        self.first: tuple[float, float] | None = None
        self.arrivals = array("d")

    def count(self, text: str) -> None:
        if not self.deltas:
            self.first = clocks()
        self.deltas += 1

    def time(self, text: str) -> None:
        self.arrivals.append(time.monotonic())
        self.deltas += 1


def play(contender: ModuleType, job: SimpleNamespace, script: Script) -> dict:
    import asyncio  # not at the top: reading a log may do without it

    listeners = [Listener() for _ in range(job.sessions)]

    async def converse(run, session: int, listener: Listener) -> str:
        if script.paced:
            await asyncio.sleep(RAMP_SECONDS * session / job.sessions)
        on_text = listener.time if script.paced else listener.count
        return await run(script.prompt(session), session_name(session), on_text)

    async def converse_all() -> tuple[list[str], dict]:
        async with contender.runner(job) as run:
            if job.timed == "runs":
                await run(WARM_UP.prompt(0), session_name(0), Listener().count)
            start = clocks()
            answers = await asyncio.gather(
                *(converse(run, session, each) for session, each in enumerate(listeners, 1))
            )
        # Closing is timed too, so that work which was put off still counts.
        if job.timed == "runs":
            return answers, figures(start, clocks())
        return answers, figures((0, job.spawned), listeners[0].first)

    answers, measured = asyncio.run(converse_all())
    runs = [
        {"answer": answer, "deltas": listener.deltas, "arrivals": list(listener.arrivals)}
        for answer, listener in zip(answers, listeners, strict=True)
    ]
    return {"figures": measured, "runs": runs, "has_litellm": "litellm" in sys.modules}


def read(contender: ModuleType, job: SimpleNamespace, script: Script) -> dict:
    messages = contender.read(job.db, session_name(1))
    measured = figures((0, job.spawned), clocks())
    # Each contender has message types of its own, and all of them show their text.
    shown, position = repr(messages), 0
    results = (lookup(record_key(1, turn)) for turn in range(script.turns))
    for text in script.prompt(1), *results, script.answer:
        position = shown.find(text, position)
        if position < 0:
            sys.exit(f"the stored messages lack {text[:40]!r}")
    return {"figures": measured}


if __name__ == "__main__":
    job = SimpleNamespace(**json.loads(sys.argv[1]))
    contender = importlib.import_module(f"contenders.{job.module}")
    seen = (read if job.timed == "read" else play)(contender, job, Script(*job.script))
    with open(job.output, "w") as output:
        json.dump(seen, output)
