"""A typed answer uses the provider's own schema mode, and the prompt where there is none."""

import msgspec
import pytest

from support.runs import agent_for, error, logged

ROME = '{"city": "Rome"}'


class Place(msgspec.Struct):
    city: str


def look() -> str:
    return "Seen."


@pytest.mark.parametrize(
    ("model", "path"),
    [
        ("anthropic/claude-haiku-4-5", "output_config.format.schema"),
        ("openai/responses/gpt-5.2", "text.format.schema"),
        ("openai/gpt-4o", "response_format.json_schema.schema"),
        ("openai/local", "response_format.json_schema.schema"),
        ("gemini/gemini-2.5-flash", "generationConfig.responseJsonSchema"),
    ],
)
async def test_the_schema_is_sent_where_the_provider_takes_it(db, serve, model, path):
    server = serve([ROME])
    result = await agent_for(server, db, model).run("Where?", output_type=Place)
    schema = server.requests[0].body
    for key in path.split("."):
        schema = schema[key]
    assert result.output == Place("Rome") and schema["properties"] == {"city": {"type": "string"}}


async def test_a_server_that_refuses_it_gets_the_prompt_alone_from_then_on(db, serve):
    server = serve(lambda body: error(400, "No such mode") if "response_format" in body else ROME)
    async with agent_for(server, db) as agent:
        for _ in range(2):
            assert (await agent.run("Where?", session="s", output_type=Place)).output.city == "Rome"
    assert len(logged(db, "model.failed")) == 1
    assert '"city"' in server.requests[-1].messages[0]["content"]


async def test_where_it_would_bar_tools_it_waits_for_an_answer_that_does_not_fit(db, serve):
    server = serve(["It is Rome.", ROME])
    await agent_for(server, db, tools=[look]).run("Where?", output_type=Place)
    assert ["response_format" in received.body for received in server.requests] == [False, True]


async def test_a_schema_that_the_mode_cannot_hold_is_left_to_the_prompt(db, serve):
    server = serve([ROME])
    agent = agent_for(server, db, "anthropic/claude-haiku-4-5")
    assert (await agent.run("Where?", output_type=dict[str, str])).output == {"city": "Rome"}
    assert "output_config" not in server.requests[0].body
