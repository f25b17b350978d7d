"""Running an agent against the scripted server, and reading what it logged."""

import json

import turnlog
from support.needs import shared_file
from support.server import Error

MODEL = "openai/test-model"


def agent_for(server, db, model=MODEL, **options):
    key = {} if "key_env" in options else {"api_key": "none"}
    return turnlog.Agent(model, db=db, api_base=server.url, **{"retry_delay": 0, **key, **options})


def records(db, session="s"):
    with turnlog.open(db) as log:
        return list(log.events(session))


def logged(db, event_type, session="s"):
    return [record.event for record in records(db, session) if record.type == event_type]


def types(db, session="s"):
    return [record.type for record in records(db, session) if record.type != "model.delta"]


def rules(db, session="s"):
    return [repair.rule for repair in logged(db, "repair.applied", session)]


def actions(db, session="s"):
    return [attempt.action for attempt in logged(db, "attempt.started", session)]


def said(messages, role):
    return [message["content"] for message in messages if message["role"] == role]


def is_summary(body):
    return str(body["messages"][0]["content"]).startswith("Summarise the transcript")


def sample_error(name):
    replies = json.loads(shared_file("data/provider-errors.json").read_text(encoding="utf-8"))
    [reply] = [reply for reply in replies if reply["id"] == name]
    return Error(reply["status"], reply["body"])


def error(status, message, **headers):
    return Error(status, {"error": {"message": message}}, headers)


def assert_sound(db):
    """The log verifies, and each of its decisions follows from what came before it."""
    with turnlog.open(db) as log:
        assert log.verify().ok, log.verify().problems
        for row in log.sessions():
            check = log.check_replay(row.session)
            assert check.identical, check
