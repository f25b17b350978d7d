import pytest

import turnlog
from support.transcripts import save


@pytest.fixture
def log(db):
    """Whatever a test imports into it must verify."""
    with turnlog.open(db, create=True) as opened:
        yield opened
        assert opened.verify().problems == []


@pytest.fixture
def bring(log, tmp_path):
    def bring(records, name="transcript.jsonl"):
        return log.import_(save(tmp_path / name, records))

    return bring
