from __future__ import annotations

import asyncio
import contextvars
import enum
import functools
import subprocess
import sys
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, TypedDict

import jsonschema
import msgspec
import pydantic
import pytest
from PIL import Image

from support.tool_calls import call
from turnlog.core.tools.functions.function import as_tool, tool
from turnlog.core.tools.tool import RawImage, ToolContext
from turnlog.events.errors import InputError


class Colour(enum.Enum):
    RED = "red"


@dataclass
class Point:
    x: int
    title: str = ""


class Box(TypedDict):
    corner: Point


class Node(pydantic.BaseModel):
    size: int = pydantic.Field(gt=0)
    children: list[Node] = []


@dataclass
class Limited:
    count: Annotated[int, pydantic.Field(gt=0)]


def taking(annotation, seen):
    def take(value):
        seen.append(value)

    take.__annotations__ = {"value": annotation}
    return as_tool(take)


def test_schema_comes_from_annotations_and_docstring():
    @tool(idempotent=True, timeout=3)
    def paint(at: Point, context: ToolContext, colour: Colour = Colour.RED) -> Unknown:  # noqa: F821
        """Paint a point.

        Args:
            at: Where
                to paint.
        """
        return "painted"

    made = as_tool(paint)
    assert paint(None, None) == "painted"
    assert (made.spec.description, made.spec.idempotent, made.timeout) == (
        "Paint a point.",
        True,
        3,
    )
    assert made.spec.parameters == {
        "type": "object",
        "properties": {
            "at": {
                "type": "object",
                "properties": {
                    "x": {"type": "integer"},
                    "title": {"type": "string", "default": ""},
                },
                "required": ["x"],
                "description": "Where to paint.",
            },
            "colour": {"type": "string", "enum": ["red"], "default": "red"},
        },
        "required": ["at"],
    }


@pytest.mark.parametrize(
    ("annotation", "given", "expected", "wrong"),
    [
        (int, "7", 7, "seven"),
        (str, 7, "7", []),
        (list[int], "[1, 2]", [1, 2], ["a"]),
        (tuple[int, str], [1, "a"], (1, "a"), [1]),
        (dict[int, Path], {"1": "a"}, {1: Path("a")}, {"1": []}),
        (Literal["a", "b"], "a", "a", "c"),
        (Colour | None, "red", Colour.RED, "blue"),
        (Box, {"corner": {"x": "1"}}, {"corner": Point(1)}, {"corner": {}}),
        (Annotated[int, msgspec.Meta(ge=1)], 1, 1, 0),
        (Annotated[int, pydantic.Field(ge=1)], "1", 1, 0),
        (Limited, {"count": 1}, Limited(1), {"count": 0}),
        (
            list[Node],
            [{"size": 1, "children": [{"size": 2}]}],
            [Node(size=1, children=[Node(size=2)])],
            [{"size": 1, "children": [{"size": 0}]}],
        ),
    ],
)
async def test_arguments_are_converted_or_refused(annotation, given, expected, wrong):
    seen = []
    made = taking(annotation, seen)
    assert (await call(made, {"value": given})).outcome == "ok"
    refused = await call(made, {"value": wrong})
    assert (seen, refused.outcome) == ([expected], "invalid")
    assert "`value`" in refused.text
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"value": wrong}, made.spec.parameters)


async def test_every_problem_is_named_and_null_means_default():
    def add(a: int, /, b: int = 2, c: int = pydantic.Field(10, ge=1)):
        return a + b + c

    text = (await call(add, {"z": 1, "c": 0})).text
    assert "`a` is required" in text and "`z` is not a parameter (parameters: a, b, c)" in text
    assert "`c`: Input should be greater" in text
    assert (await call(add, {"a": 1, "b": None})).text == "13"


async def test_methods_and_local_types():
    def make():
        class Size(enum.Enum):
            BIG = "big"

        class Shop:
            stock = 3

            @tool(approval=True)
            async def count(self, size: Size, context: ToolContext):
                return [self.stock, size, context.context]

        return Shop

    shop = make()
    assert as_tool(shop().count).spec.approval
    assert (await call(shop().count, {"size": "big"})).text == '[3,"big","mine"]'
    with pytest.raises(InputError, match="instance"):
        as_tool(shop.count)


async def test_a_partial_hides_what_it_fixes_and_keeps_the_options():
    @tool(approval=True)
    def send(text: str, key: str, **more: int):
        return key

    for fixed in (
        functools.partial(send, key="k"),
        tool(approval=True)(functools.partial(send, key="k")),
    ):
        made = as_tool(fixed)
        assert made.spec.approval and list(made.spec.parameters["properties"]) == ["text"]
        assert (await call(made, {"text": "", "key": "other"})).outcome == "invalid"
        assert (await call(made, {"text": "", "extra": 1})).text == "k"


def test_one_function_makes_several_tools():
    first, second = tool(name="a")(taking), tool(name="b")(taking)
    assert [as_tool(each).spec.name for each in (first, second, taking)] == ["a", "b", "taking"]


def yields():
    yield


def locks(lock: threading.Thread):
    pass


@pytest.mark.parametrize("thing", ["read", Point, lambda: 1, yields, locks])
def test_what_cannot_be_a_tool_is_refused_in_one_line(thing):
    with pytest.raises(InputError, match=r"\A.+\Z"):
        as_tool(thing)


@pytest.mark.parametrize(
    "error", [KeyError("k"), SystemExit(2), StopIteration(), asyncio.CancelledError()]
)
async def test_an_exception_is_an_error_result(error):
    def blocking():
        raise error

    async def awaiting():
        raise error

    for function in (blocking, awaiting):
        output = await call(function)
        assert output.outcome == "error" and type(error).__name__ in output.text


@pytest.mark.parametrize(
    ("value", "text", "images"),
    [
        (None, "null", 0),
        ({"é": [Point(1), Path("a")]}, '{"é":[{"x":1,"title":""},"a"]}', 0),
        (Node(size=1), '{"size":1,"children":[]}', 0),
        (["\udc81"], r"['\udc81']", 0),
        (RawImage(b"x"), "", 1),
        (["a", Image.new("CMYK", (1, 1)), "b", RawImage(b"x")], "a\nb", 2),
    ],
)
async def test_results(value, text, images):
    output = await call(tool(name="give")(lambda: value))
    assert (output.outcome, output.text, len(output.images)) == ("ok", text, images)


async def test_sync_tools_all_run_at_once_with_their_callers_context():
    barrier, number = threading.Barrier(150), contextvars.ContextVar("number")

    def meet():
        barrier.wait(60)
        return number.get()

    async def caller(value):
        number.set(value)
        return int((await call(meet)).text)

    assert await asyncio.gather(*map(caller, range(150))) == list(range(150))


async def test_a_thread_is_reused():
    def who():
        return threading.get_ident()

    assert len({(await call(who)).text for _ in range(20)}) == 1


def test_an_abandoned_tool_does_not_delay_exit_and_nothing_heavy_is_imported():
    program = """
import asyncio, sys, time
from turnlog.core.tools.functions.function import as_tool
def stuck(seconds: int): time.sleep(seconds)
async def main():
    try: await asyncio.wait_for(as_tool(stuck).invoke({"seconds": 600}, None), 0.1)
    except TimeoutError: print({"pydantic", "PIL", "jsonschema"} & set(sys.modules))
asyncio.run(main())
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    assert (done.stdout, done.stderr) == (b"set()\n", b"")
