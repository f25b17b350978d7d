import pytest

import turnlog
from support.needs import shared_file
from support.postgres import fresh_database
from support.spending import varied

SAMPLES = (
    "claude-code-2.0.28",
    "claude-code-2.0.64-no-request-id",
    "codex-0.66.0",
    "pi-before-compaction",
)


@pytest.fixture(scope="package")
def varied_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("varied") / "log.db"
    varied(path)
    return path


@pytest.fixture(scope="package")
def varied_server():
    with fresh_database() as url:
        varied(url)
        yield url


@pytest.fixture(scope="package")
def samples(tmp_path_factory):
    path = tmp_path_factory.mktemp("samples") / "log.db"
    with turnlog.open(path, create=True) as log:
        log.import_([shared_file(f"data/{name}.jsonl.gz") for name in SAMPLES])
    return path


@pytest.fixture(params=["varied_file", "varied_server"])
def each_store(request):
    """Shared by tests, so only to be read."""
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["varied_file", "varied_server", "samples"])
def each_log(request):
    with turnlog.open(request.getfixturevalue(request.param)) as log:
        yield log
