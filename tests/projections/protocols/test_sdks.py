"""The providers' own packages are the judge: of what a stream means, and of what may be sent."""

import collections.abc
import io
import json
import types
import typing
import warnings

import anthropic
import msgspec
import openai
import pytest
import typing_extensions
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from google import genai
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from PIL import Image

import turnlog
from support.exchanges import (
    assemble,
    each_exchange,
    exchange,
    needs_exchanges,
    without_nulls,
    written_back,
)
from support.runs import agent_for
from support.server import Call, Raw, Reply, ScriptedServer


def claude_reads(url):
    with anthropic.Anthropic(base_url=url, api_key="none") as client:
        question = [{"role": "user", "content": "Hi"}]
        with client.messages.stream(model="m", max_tokens=1, messages=question) as stream:
            return [block.to_dict() for block in stream.get_final_message().content]


def openai_reads(url):
    with openai.OpenAI(base_url=url, api_key="none") as client:
        events = client.responses.create(model="m", input=[], stream=True)
        return [e.item.to_dict() for e in events if e.type == "response.output_item.done"]


def gemini_reads(url):
    with genai.Client(api_key="none", http_options={"base_url": url}) as client:
        chunks = client.models.generate_content_stream(model="m", contents="Hi")
        return [part for chunk in chunks for part in chunk.parts or ()]


@needs_exchanges
@each_exchange()
def test_we_assemble_what_the_sdk_assembles(name):
    found = exchange(name)
    protocol = found["protocol"]
    read = {"anthropic": claude_reads, "responses": openai_reads, "gemini": gemini_reads}[protocol]
    for turn in found["turns"]:
        data = turn["stream"]
        with ScriptedServer([Raw([data])], strict=False) as server:
            theirs = read(server.url)
        _, reply = assemble(protocol, [data[at : at + 1] for at in range(len(data))])
        ours = written_back(protocol, reply)
        if protocol == "gemini":
            ours = [genai.types.Part.model_validate_json(json.dumps(part)) for part in ours]
        assert without_nulls(ours) == without_nulls(theirs)


def fits(value, hint):
    """Stricter than pydantic, which passes over unknown keys and checks an iterable lazily."""
    origin, inner = typing.get_origin(hint), typing.get_args(hint)
    if isinstance(hint, typing_extensions.TypeAliasType):
        return fits(value, hint.__value__)
    if origin in (typing.Union, types.UnionType):
        return any(fits(value, choice) for choice in inner)
    if origin in (typing.Required, typing.Annotated):
        return fits(value, inner[0])
    if origin is typing.Literal:
        return value in inner
    if typing_extensions.is_typeddict(hint):
        fields = typing.get_type_hints(hint, include_extras=True)
        needed = {key for key, each in fields.items() if typing.get_origin(each) is typing.Required}
        is_open = getattr(hint, "__extra_items__", None) is object
        return (
            isinstance(value, dict)
            and needed <= value.keys()
            and all(fits(v, fields[k]) if k in fields else is_open for k, v in value.items())
        )
    if origin and issubclass(origin, collections.abc.Mapping):
        return isinstance(value, dict) and all(fits(each, inner[1]) for each in value.values())
    if origin:
        return isinstance(value, list) and all(fits(each, inner[0]) for each in value)
    return isinstance(value, int | float if hint is float else hint)


def gemini_takes(body):
    shapes = {
        "contents": genai.types.Content,
        "systemInstruction": genai.types.Content,
        "generationConfig": genai.types.GenerationConfig,
        "tools": genai.types.Tool,
        "toolConfig": genai.types.ToolConfig,
    }
    try:
        with warnings.catch_warnings(action="error"):  # an unknown word in an enum only warns
            for key, value in body.items():
                for each in value if isinstance(value, list) else [value]:
                    shapes[key].model_validate_json(json.dumps(each))
    except (ValueError, KeyError, UserWarning):
        return False
    return True


TAKES = {
    "anthropic": lambda body: fits(body, MessageCreateParamsStreaming),
    "openai/responses": lambda body: fits(body, ResponseCreateParamsStreaming),
    "openai": lambda body: fits(body, CompletionCreateParamsStreaming),
    "gemini": gemini_takes,
}
MODELS = [
    *("anthropic/claude-haiku-4-5", "anthropic/claude-opus-4-6", "openai/responses/gpt-5.2"),
    *("openai/gpt-5.2", "gemini/gemini-2.5-flash", "gemini/gemini-3-flash-preview"),
]


class Answer(msgspec.Struct):
    city: str
    degrees: list[int]


def picture():
    data = io.BytesIO()
    Image.new("RGB", (8, 8)).save(data, "PNG")
    return data.getvalue()


@pytest.mark.parametrize("thinking", [None, "off", "minimal", "low", "medium", "high", "xhigh"])
@pytest.mark.parametrize("model", MODELS)
async def test_our_requests_fit_the_sdks_types(db, tmp_path, model, thinking):
    def look(where: str, zoom: int = 1):
        """Take a picture."""
        return ["Here.", turnlog.RawImage(picture())]

    def fail() -> str:
        raise ValueError("no")

    (tmp_path / "a.pdf").write_bytes(b"%PDF-1.4\n")
    (tmp_path / "a.png").write_bytes(picture())
    thoughts = {} if model == "openai/gpt-5.2" else {"reasoning": "Hm.", "signed": True}
    calls = [Call("look", {"where": "up"}), Call("fail")]
    script = [Reply("Let me see.", calls=calls, **thoughts), '{"city": "Rome", "degrees": [21]}']
    earlier = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello."}]
    options = {"thinking": thinking, "max_tokens": 9000, "system": "Be brief."}
    with ScriptedServer(script) as server:
        agent = agent_for(
            server, db, model, tools=[look, fail], params={"tool_choice": "auto"}, **options
        )
        attached = {"images": [tmp_path / "a.png"], "files": [tmp_path / "a.pdf"]}
        result = await agent.run("Look.", history=earlier, output_type=Answer, **attached)
    assert (result.output, result.skipped, server.refused) == (Answer("Rome", [21]), (), [])
    takes = TAKES[model.rpartition("/")[0]]
    for received in server.requests:
        assert takes(received.body), received.body
    body = server.requests[-1].body
    history = next(key for key in ("messages", "input", "contents") if key in body)
    assert not takes(body | {history: [*body[history][:-1], body[history][-1] | {"novel": 1}]})
