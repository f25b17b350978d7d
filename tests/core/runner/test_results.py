import json
from collections import deque
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path

import msgspec
import pydantic
import pytest

import turnlog
from turnlog import Agent, InputError, tool
from turnlog.testing import Call, ScriptedModel


@tool(approval=True)
def pay(dollars: int) -> str:
    return "paid"


async def test_a_result_names_its_request_so_a_decision_sent_twice_counts_once(db):
    script = [Call("pay", {"dollars": 5}), Call("pay", {"dollars": 5000}), "Done."]
    agent = Agent(ScriptedModel(script), db=db, tools=[pay])
    first = await agent.run("Pay", session="s")
    second = await agent.resume("s", approve=True, request=first.request)
    with pytest.raises(InputError):
        await agent.resume("s", approve=True, request=first.request)
    last = await agent.resume("s", approve=False, request=second.request)
    with turnlog.open(db) as log:
        asked = [record.seq for record in log.events("s", types="approval.requested")]
        outcomes = [record.event.outcome for record in log.events("s", types="tool.finished")]
    assert [first.request, second.request, last.request] == [*asked, None]
    assert outcomes == ["ok", "denied"]


@dataclass
class Plain:
    day: date
    price: Decimal
    files: dict[str, Path]


class Struct(msgspec.Struct, rename={"files": "allFiles"}):
    day: date
    files: set[Path]


class Model(pydantic.BaseModel):
    day: date = pydantic.Field(alias="onDay")
    link: pydantic.AnyUrl


@pydantic.dataclasses.dataclass
class Mixed:
    models: list[Model]
    recent: deque[int]


MODEL = {"onDay": "2030-01-02", "link": "https://example.com/a"}


@pytest.mark.parametrize(
    ("kind", "answer"),
    [
        (Plain, {"day": "2030-01-02", "price": "1.50", "files": {"a": "b/c"}}),
        (Struct, {"day": "2030-01-02", "allFiles": ["b/c"]}),
        (Model, MODEL),
        (list[Model], [MODEL]),
        (Mixed, {"models": [MODEL], "recent": [1, 2]}),
        (dict[int, bool], {"1": False}),
    ],
)
def test_as_dict_gives_a_typed_answer_as_the_model_wrote_it(db, kind, answer):
    result = Agent(ScriptedModel([json.dumps(answer)]), db=db).run_sync("Go", output_type=kind)
    plain = result.as_dict()
    assert plain["output"] == answer
    assert json.loads(json.dumps(plain)) == plain


def test_as_dict_has_every_field(db):
    agent = Agent(ScriptedModel([Call("pay", {"dollars": 5})]), db=db, tools=[pay])
    result = agent.run_sync("Pay")
    plain = json.loads(json.dumps(result.as_dict()))
    assert list(plain) == list(result.__struct_fields__)
    assert (plain["request"], plain["pending"][0]["name"]) == (result.request, "pay")
    assert (plain["usage"]["calls"], plain["error"], plain["output"]) == (1, None, None)
