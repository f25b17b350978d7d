import pytest

import turnlog
from support import logs
from support.postgres import fresh_database
from turnlog.testing import Call, Recording


def observe(db):
    logs.eventful(db)
    logs.run(db, "limit", [Call("broken")], "Ça 100%", max_turns=1, tags=["night"])
    logs.stopped(db, "crash", [Call("hang")], "tool.started", "crash")
    with turnlog.open(db) as log:
        log.fork("eventful", at=6, name="fork")
        return (
            [(s.session, s.status, s.title, s.failures, s.usage.input) for s in log.sessions()],
            [s.session for s in log.sessions(search="çA 100%", tag="night", model="script")],
            [(g.source, g.cause, g.count, g.session, g.message) for g in log.failures().failures],
            [log.check_replay(s.session) for s in log.sessions()],
            [(f.seq, f.kind) for f in log.explain("crash").failures],
            Recording(db, "eventful").check_sync(tools=logs.TOOLS, system="Be brief."),
        )


@pytest.mark.needs("postgres")
def test_postgres_tells_the_same_story(db):
    with fresh_database() as url:
        seen = observe(url)
    assert seen == observe(db) and seen[1] == ["limit"]
