"""PDFs and text files that a caller attaches."""

import base64
import codecs

import pytest

import turnlog
from support.cli import refused, turnlog_json
from support.cli import turnlog as command
from support.runs import agent_for, error, logged, rules
from turnlog.core.prompt import documents

PDF = b"%PDF-1.4\n1 0 obj << /Title (Terms) >> endobj\n%%EOF\n"
ENCODED = base64.b64encode(PDF)
READERS = [
    *("anthropic/claude-haiku-4-5", "openai/gpt-4o"),
    *("openai/responses/gpt-5.2", "gemini/gemini-2.5-flash"),
]


@pytest.fixture
def pdf(tmp_path):
    (tmp_path / "terms.pdf").write_bytes(PDF)
    return tmp_path / "terms.pdf"


@pytest.mark.parametrize("model", READERS)
async def test_a_pdf_is_sent_as_it_is_and_moves_with_its_log(db, serve, pdf, tmp_path, model):
    server = serve(["Read.", "Again."])
    async with agent_for(server, db, model) as agent:
        assert (await agent.run("Read it.", session="s", files=[pdf])).skipped == ()
        await agent.run("And?", session="s")
    assert [received.data.count(ENCODED) for received in server.requests] == [1, 1]
    with turnlog.open(db) as log, turnlog.open(tmp_path / "new.db", create=True) as new:
        log.export(tmp_path / "log.jsonl")
        new.import_(tmp_path / "log.jsonl")
        assert new.raw_request("s") == server.requests[1].data
    assert (tmp_path / "log.jsonl").read_bytes().count(ENCODED) == 1


async def test_erasing_the_session_erases_its_pdf(db, serve, pdf):
    await agent_for(serve(["Read."]), db, READERS[0]).run("Read it.", session="s", files=[pdf])
    assert PDF in db.read_bytes()
    with turnlog.open(db) as log:
        log.redact_session("s")
    assert not any(PDF in path.read_bytes() for path in db.parent.glob("log.db*") if path.is_file())


async def test_a_model_that_takes_no_pdf_is_told_and_so_is_the_caller(db, serve, pdf):
    server = serve(["I cannot."])
    result = await agent_for(server, db).run("Read it.", files=[pdf])
    assert [skipped.name for skipped in result.skipped] == ["terms.pdf"]
    assert "[document terms.pdf left out" in server.requests[0].messages[-1]["content"]


async def test_so_they_are_when_the_provider_refuses_it(db, serve, pdf):
    server = serve([error(400, "The PDF specified was not valid."), "I cannot."])
    result = await agent_for(server, db, READERS[0]).run("Read it.", session="s", files=[pdf])
    assert (result.text, rules(db)) == ("I cannot.", ["rejected_image"])
    assert b"[document terms.pdf left out" in server.requests[1].data
    assert [skipped.name for skipped in result.skipped] == ["terms.pdf"]


async def test_one_refused_pdf_does_not_bar_the_next(db, serve, pdf):
    server = serve([error(400, "The PDF specified was not valid."), "I cannot.", "Read."])
    async with agent_for(server, db, READERS[0]) as agent:
        await agent.run("Read it.", session="s", files=[pdf])
        assert (await agent.run("Try this.", session="s", files=[pdf])).skipped == ()
    assert server.requests[2].data.count(ENCODED) == 1


async def test_a_fallback_that_takes_no_pdf_leaves_it_out(db, serve, pdf):
    server = serve([error(404, "No such model."), "I cannot."])
    agent = agent_for(server, db, "openai/gpt-4o", fallbacks=["openai/x"])
    result = await agent.run("Read it.", session="s", files=[pdf])
    assert ENCODED in server.requests[0].data and ENCODED not in server.requests[1].data
    assert ([skipped.name for skipped in result.skipped], rules(db)) == (["terms.pdf"], ["no_pdf"])


async def test_a_setting_says_that_a_model_takes_pdfs(db, serve, pdf):
    server, models = serve(["Read."]), {"openai/x": turnlog.ModelSettings(pdf=True)}
    await agent_for(server, db, "openai/x", models=models).run("Read it.", files=[pdf])
    assert ENCODED in server.requests[0].data


@pytest.mark.parametrize("data", [b"a,\xc3\xa9\nb\n", codecs.BOM_UTF8 + b"a,\xc3\xa9\r\nb\r\n\r\n"])
async def test_text_joins_the_prompt_however_it_was_saved(db, serve, tmp_path, data):
    (tmp_path / "list.csv").write_bytes(data)
    await agent_for(serve(["Read."]), db).run("Sum.", session="s", files=tmp_path / "list.csv")
    [added] = logged(db, "input.added")
    assert added.text == "Sum.\n\n[file list.csv]\na,é\nb\n[end of file list.csv]"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (None, "cannot attach .*a.txt"),
        ("é".encode("utf-16"), "neither a PDF nor text in UTF-8"),
        ("é".encode("latin-1"), "neither a PDF nor text in UTF-8"),
        (b"x" * 60, "larger than"),
    ],
)
async def test_a_file_that_cannot_be_attached_starts_no_run(
    db, serve, tmp_path, monkeypatch, data, cause
):
    monkeypatch.setattr(documents, "MAX_BYTES", 100)
    if data:
        (tmp_path / "a.txt").write_bytes(data)
    server = serve([])
    with pytest.raises(turnlog.InputError, match=cause):
        await agent_for(server, db).run("Read it.", files=[tmp_path / "a.txt"] * 2)
    assert server.requests == []


def test_the_command_attaches_files_and_says_what_it_left_out(db, serve, pdf):
    server = serve(["Read."] * 3)
    run = "run", "Read it.", "--api-base", server.url, "--db", db, "--file"
    assert "skipped" not in turnlog_json(*run, pdf, "--model", READERS[0])
    assert ENCODED in server.requests[0].data
    assert "document terms.pdf is left out" in command(*run, pdf, "--model", "openai/x").stderr
    assert "absent.pdf" in refused(*run, "absent.pdf", "--model", READERS[0])
