"""`turnlog serve` in a process of its own, and a small blocking client for it."""

import http.client
import json
import os
import subprocess
import tempfile
from contextlib import closing, contextmanager
from typing import NamedTuple
from urllib.parse import quote

from support.cli import TURNLOG

TOKEN = "a-test-token"


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def error(self):
        return self.status, self.json["error"]


def path(session, rest=""):
    return f"/api/sessions/{quote(session, safe='')}{rest}"


def with_open_files(limit):
    """The command, for a process that may have so many files open and cannot raise that."""
    return ["sh", "-c", f'ulimit -n {limit}; exec "$@"', "sh", TURNLOG]


class Served:
    """Without `provider`, a ScriptedServer, it only reads."""

    def __init__(self, db, *options, provider=None, port=0, token=TOKEN, cwd=None, open_files=0):
        if provider:
            options += ("--model", "openai/test", "--api-base", provider.url)
        program = with_open_files(open_files) if open_files else [TURNLOG]
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [*program, "serve", "--json", *map(str, ("--db", db, "--port", port, *options))],
            env={**os.environ, "TURNLOG_TOKEN": token},
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
        )
        with self.process.stdout as output:
            line = output.readline()
        assert line, self.stderr
        started = json.loads(line)
        self.url, self.port, self.token = started["url"], started["port"], token or started["token"]

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.wait()
        with self._stderr:
            assert error[0] or "Traceback" not in self.stderr, self.stderr

    @property
    def stderr(self):
        self._stderr.seek(0)
        return self._stderr.read().decode()

    @contextmanager
    def open(self, method, target, body=None, headers=None):
        headers = {"Authorization": f"Bearer {self.token}", **(headers or {})}
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            data = json.dumps(body) if isinstance(body, dict) else body
            connection.request(method, target, data, {k: v for k, v in headers.items() if v})
            with connection.getresponse() as response:
                yield response

    def ask(self, method, target, body=None, headers=None):
        with self.open(method, target, body, headers) as response:
            return Answer(response.status, response.headers, response.read())

    def get(self, target):
        answer = self.ask("GET", target)
        assert answer.status == 200, answer.body
        return answer.json

    def send(self, session, text, **more):
        return self.ask("POST", path(session, "/messages"), {"text": text, **more})

    @contextmanager
    def follow(self, session, after=None):
        """Gives an iterator of the session's events."""
        headers = {"Last-Event-ID": None if after is None else str(after)}
        with self.open("GET", path(session, "/events"), headers=headers) as response:
            assert response.status == 200, response.read()
            yield _events(response)

    def events_until(self, session, event_type, after=None):
        with self.follow(session, after) as events:
            return take_until(events, event_type)


def take_until(events, event_type):
    taken = []
    for event in events:
        taken.append(event)
        if event["type"] == event_type:
            return taken
    raise AssertionError(f"the stream ended with no {event_type}")


def _events(response):
    seq = None
    for line in response:
        if line.startswith(b"id: "):
            seq = int(line[4:])
        elif line.startswith(b"data: "):
            event = json.loads(line[6:])
            assert event.get("seq") == seq, event
            yield event
