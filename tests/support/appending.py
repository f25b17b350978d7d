"""Events for tests of the store, which need no runner."""

from turnlog import events as ev
from turnlog.events.deltas import TEXT
from turnlog.store import read
from turnlog.store.writing.commit import commit

OPTIONS = ev.Options((ev.ModelChoice("m"),), 9, 0, 9, 0.0)


def begin_call(appender, prompt="hello", model="m"):
    appender.append(ev.RunStarted(f"r{appender.state.seq}", 1, OPTIONS))
    appender.append(ev.InputAdded(prompt))
    appender.append(ev.ModelRequested(model, "digest", 1))


def add_run(appender, *words, prompt="hello", model="m", **ending):
    begin_call(appender, prompt, model)
    if words:
        appender.stream([(TEXT, word, None) for word in words])
    reply = ev.ModelResponded("stop", text="".join(words), **ending)
    appender.append(appender.state.call.sealed(reply))
    appender.append(ev.RunCompleted())
    return appender


def write_run(db, session, *words, **options):
    appender = add_run(read.open_appender(db, session), *words, **options)
    commit(db, [appender.take()])
    return appender


def stored(db, session):
    return list(read.records(db, read.get_session(db, session)))


def message(text, id=None):
    return ev.InputQueued(text, "followup", id)
