from contextlib import ExitStack, closing

import pytest

from support.postgres import fresh_database
from support.runs import assert_sound
from support.server import ScriptedServer
from turnlog.store.opening import connect, open_backend


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path):
    """Where a log can be made, on each store in turn."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres")
    return str(tmp_path / "log.db")


@pytest.fixture
def another(location):
    """Opens one more connection."""
    with ExitStack() as opened:
        yield lambda access="write": opened.enter_context(closing(connect(location, access)))


@pytest.fixture
def database(another):
    return another("create")


@pytest.fixture
async def backend(location):
    opened = await open_backend(location)
    yield opened
    await opened.close()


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
