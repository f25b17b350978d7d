from contextlib import ExitStack

import pytest

from support.postgres import fresh_database
from support.runs import assert_sound
from support.server import ScriptedServer


@pytest.fixture(params=["sqlite", "postgres"])
def any_db(request, db):
    if request.param == "sqlite":
        yield db
    else:
        with fresh_database() as url:
            yield url


@pytest.fixture
def serve(db):
    """Starts strict servers. What runs against them must leave a sound log."""
    with ExitStack() as stack:
        yield lambda script: stack.enter_context(ScriptedServer(script))
    assert_sound(db)
