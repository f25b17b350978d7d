"""What `history=` holds reaches the model, or is named as left out."""

import base64
from io import BytesIO

import pytest
from PIL import Image

import turnlog
from support.runs import agent_for, assert_sound
from support.server import Call, Raw, Reply, ScriptedServer, sse

pytestmark = pytest.mark.filterwarnings("error:history=")

SIGNATURE = "c2lnbmVk"
GOOGLE = {"extra_content": {"google": {"thought_signature": SIGNATURE}}}
LITELLM = {"provider_specific_fields": {"thought_signature": SIGNATURE}}
BESIDE = {"provider_specific_fields": {"thought_signatures": [SIGNATURE]}}
ASKED = {"role": "user", "content": "Add."}


def with_call(id="c1", call=(), function=(), message=()):
    function = {"name": "add", "arguments": "{}", **dict(function)}
    made = {"id": id, "type": "function", "function": function, **dict(call)}
    reply = {"role": "assistant", "content": None, "tool_calls": [made], **dict(message)}
    return [ASKED, reply, {"role": "tool", "tool_call_id": id, "content": "1"}]


FORMS = {
    "google": with_call(call=GOOGLE),
    "litellm": with_call(call=LITELLM),
    "function": with_call(function=LITELLM),
    "id": with_call(f"c1__thought__{SIGNATURE}"),
    "message": with_call(message=BESIDE),
    "google's message": with_call(message=GOOGLE),
}


def add() -> int:
    return 1


async def sent(db, history, model="openai/x", reply="Done.", session="s", **options):
    with ScriptedServer([reply]) as server:
        agent = agent_for(server, db, model, tools=[add], **options)
        assert (await agent.run("Go on.", session=session, history=history)).text == "Done."
    assert_sound(db)
    return server.requests[0].body


async def parts_for_gemini(db, history):
    content = {"role": "model", "parts": [{"text": "Done."}]}
    reply = Raw([sse({"candidates": [{"content": content, "finishReason": "STOP"}]})])
    return (await sent(db, history, "gemini/gemini-2.5-pro", reply))["contents"][1]["parts"]


@pytest.mark.parametrize("form", FORMS)
async def test_a_calls_signature_reaches_gemini(db, form):
    [part] = await parts_for_gemini(db, FORMS[form])
    assert part["thoughtSignature"] == SIGNATURE


@pytest.mark.parametrize("form", FORMS)
async def test_a_calls_signature_reaches_googles_chat_endpoint(db, form):
    _, reply, result, _ = (await sent(db, FORMS[form], "openai/gemini-3-pro"))["messages"]
    [made] = reply["tool_calls"]
    assert made["extra_content"] == GOOGLE["extra_content"]
    assert (made["id"], result["tool_call_id"], result["content"]) == ("c1", "c1", "1")


@pytest.mark.parametrize("fields", [BESIDE, GOOGLE])
async def test_a_texts_signature_reaches_gemini(db, fields):
    parts = await parts_for_gemini(db, [ASKED, {"role": "assistant", "content": "1", **fields}])
    assert parts == [{"text": "1", "thoughtSignature": SIGNATURE}]


@pytest.mark.parametrize("transport", ["direct", "litellm"])
@pytest.mark.parametrize("extra", [GOOGLE, LITELLM])
async def test_a_logs_messages_round_trip(db, transport, extra):
    first = Reply(reasoning="Hm.", signed=True, redacted=True, calls=[Call("add", extra=extra)])
    Image.new("L", (2, 2)).save(picture := BytesIO(), "PNG")
    with ScriptedServer([first, Reply("1", reasoning="So.")]) as server:
        agent = agent_for(server, db, "openai/x", tools=[add], system="Be brief.")
        await agent.run("Add.", session="old", images=[picture.getvalue()])
    with turnlog.open(db) as log:
        history = log.messages("old")
    body = await sent(db, history, transport=transport)
    assert body["messages"][2]["tool_calls"][0].items() >= extra.items()
    with turnlog.open(db) as log:
        assert log.messages("s")[:-2] == history


async def test_the_sdks_own_objects_keep_their_signatures(db):
    from openai.types.chat import ChatCompletionMessage

    asked, reply, result = FORMS["google"]
    body = await sent(db, [asked, ChatCompletionMessage(**reply), result])
    assert body["messages"][1] == reply


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ({"refusal": "No."}, {"content": "No."}),
        ({"content": "1", "reasoning": "Hm."}, {"reasoning_content": "Hm."}),
    ],
)
async def test_other_spellings_of_a_reply_are_kept(db, given, kept):
    body = await sent(db, [ASKED, {"role": "assistant", **given}])
    assert body["messages"][1].items() >= kept.items()


async def test_what_cannot_be_kept_is_named(db):
    Image.new("L", (2, 2)).save(picture := BytesIO(), "PNG")
    url = f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"
    reply = {
        "role": "assistant",
        "content": [{"type": "text", "text": "1"}, {"type": "image_url", "image_url": url}],
        "function_call": {"name": "add", "arguments": "{}"},
        "reasoning_details": [{"type": "reasoning.encrypted", "data": SIGNATURE}],
        "annotations": [],
        **GOOGLE,
    }
    names = "function_call, image_url, name, reasoning_details, thought_signature$"
    with pytest.warns(UserWarning, match=f"leaves out .*: {names}"):
        await sent(db, [{**ASKED, "name": "Bo"}, reply])
