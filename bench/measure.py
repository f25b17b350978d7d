"""Takes one sample: a contender's fresh process against the server, checked and weighed."""

import json
import resource
import shutil
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

from lineup import BENCH, ENVIRONMENT, Contender, python_for
from worker import WARM_UP
from workloads import WORKLOADS, Workload

TIMEOUT_SECONDS = 1800
OPEN_FILES = 10_000  # a socket, and perhaps a lock, for each session
# The deltas that turnlog stores for a call. Only chat sends the name with the first fragment.
CALL_PIECES = {"chat": 3, "anthropic": 4, "responses": 4, "gemini": 2}

Sample = dict[str, float]


class FailedRun(Exception):
    """The contender crashed or did other work than the script's, so its figures mean nothing."""


def expect(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise FailedRun(f"{what}: expected {expected!r:.200}, found {found!r:.300}")


def check_runs(workload: Workload, runs: list[dict], served: dict) -> None:
    script = workload.script
    for session, run in enumerate(runs, 1):
        log = served.get(str(session), {})
        expect("problems in the history", log.get("problems"), [])
        expect("model calls", log["calls"], script.calls)
        expect("answer", run["answer"], script.answer)
        expect("text deltas seen", run["deltas"], script.text_deltas)


def delays(runs: list[dict], served: dict) -> Sample:
    seconds = [
        arrived - sent
        for session, run in enumerate(runs, 1)
        for sent, arrived in zip(served[str(session)]["sent"], run["arrivals"], strict=True)
    ]
    percentiles = statistics.quantiles(seconds, n=100)
    pace = min(log["slowest_pace"] for log in served.values())
    return {"p50": percentiles[49], "p99": percentiles[98], "server_pace": pace}


def bytes_per_delta(db: Path, workload: Workload, protocol: str) -> float:
    with closing(sqlite3.connect(db)) as log:
        [(rows,)] = log.execute("SELECT count(*) FROM log_deltas")
        [(size,)] = log.execute(
            "SELECT sum(pgsize) FROM dbstat JOIN sqlite_schema USING (name)"
            " WHERE tbl_name = 'log_deltas'"
        )
    scripts = [WARM_UP, *[workload.script] * workload.sessions]
    sent = sum(each.text_deltas + each.turns * CALL_PIECES[protocol] for each in scripts)
    expect("deltas stored", rows, sent)
    return size / rows


class Bench:
    def __init__(self, port: int, scratch: Path, protocol: str) -> None:
        self.protocol = protocol
        self.port = port
        self.scratch = scratch

    def sample(self, contender: Contender, workload: Workload) -> Sample:
        # W2's database is kept for W5 to read.
        kept = self.scratch / f"{contender.module}-{contender.transport}"
        if workload.timed == "read":
            if not kept.exists():
                self.sample(contender, WORKLOADS["W2"])
            return self.work(contender, workload, kept / "runs.db")["figures"]

        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            db = Path(folder, "runs.db")
            try:
                seen = self.work(contender, workload, db)
            finally:
                served = self.served()
            check_runs(workload, seen["runs"], served)
            if contender.transport == "direct":
                expect("litellm imported", seen["has_litellm"], False)
            sample = seen["figures"]
            if workload.script.paced:
                sample |= delays(seen["runs"], served)
            if contender.stores and workload.timed == "runs":
                files = (path for path in db.parent.rglob("*") if path.is_file())
                sample["disk"] = sum(path.stat().st_size for path in files)
                if contender.transport:
                    sample["delta_bytes"] = bytes_per_delta(db, workload, self.protocol)
            if workload == WORKLOADS["W2"] and not kept.exists():
                shutil.copytree(folder, kept)
        return sample

    def work(self, contender: Contender, workload: Workload, db: Path) -> dict:
        python, output = python_for(contender), self.scratch / "seen.json"
        job = {
            **workload._asdict(),
            "module": contender.module,
            "transport": contender.transport,
            "protocol": self.protocol,
            "api_base": f"http://127.0.0.1:{self.port}/v1",
            "db": str(db),
            "max_turns": workload.script.calls + 10,
            "output": str(output),
            "spawned": time.monotonic(),
        }
        try:
            process = subprocess.run(
                [python, BENCH / "worker.py", json.dumps(job)],
                cwd=self.scratch,
                env={**ENVIRONMENT, "HOME": str(self.scratch)},
                capture_output=True,
                text=True,
                timeout=TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise FailedRun(f"not done after {TIMEOUT_SECONDS} s") from None
        if process.returncode:
            raise FailedRun(f"exit {process.returncode}\n{process.stderr[-1500:].strip()}")
        return json.loads(output.read_bytes())

    def served(self) -> dict:
        with closing(HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("POST", "/report")
            return json.load(connection.getresponse())


@contextmanager
def open_bench(protocol: str) -> Iterator[Bench]:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, OPEN_FILES)), hard))
    command = [sys.executable, BENCH / "server.py"]
    with (
        tempfile.TemporaryDirectory(prefix="turnlog-bench-") as scratch,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server,
    ):
        yield Bench(int(server.stdout.readline()), Path(scratch), protocol)
