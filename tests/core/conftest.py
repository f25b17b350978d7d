from contextlib import ExitStack

import pytest

from support.runs import assert_sound
from support.server import ScriptedServer


@pytest.fixture
def db(db):
    """Whatever a test here does, it must leave a sound log."""
    yield db
    if db.exists():
        assert_sound(db)


@pytest.fixture
def serve():
    """Starts strict servers, none of which may be sent an invalid history."""
    servers = []
    with ExitStack() as stack:

        def start(script, **options):
            servers.append(stack.enter_context(ScriptedServer(script, **options)))
            return servers[-1]

        yield start
    assert [problem for server in servers for problem in server.refused] == []
