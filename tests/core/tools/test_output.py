from dataclasses import dataclass

import pytest

from turnlog.core.tools.output import OutputType
from turnlog.events.errors import InputError

SCHEMA = {
    "properties": {"n": {"$ref": "#/$defs/count"}},
    "$defs": {"count": {"type": "integer"}},
}


@dataclass
class Answer:
    n: int


@pytest.mark.parametrize(
    "text",
    [
        '{"n": 1}',
        '```json\n{"n": 1}\n```',
        '\r\n```JSON\r\n{"n": 1}\r\n```\r\n',
        'Here:\n```\n{"n": 1}\n```\nDone.',
        '```json {"n": 1}```',
    ],
)
def test_a_fence_is_tolerated(text):
    assert OutputType(Answer).parse(text) == Answer(1)
    assert OutputType(SCHEMA).parse(text) == {"n": 1}


@pytest.mark.parametrize("spec", [Answer, SCHEMA])
@pytest.mark.parametrize(
    ("text", "message"),
    [('{"n": "x"}', r"\$\.n"), ('{"n": 1', "JSON"), ("", "JSON"), ("[" * 100_000, "nested")],
    ids=["type", "cut", "empty", "deep"],
)
def test_a_wrong_answer_says_why(spec, text, message):
    with pytest.raises(ValueError, match=message):
        OutputType(spec).parse(text)


@pytest.mark.parametrize(
    "spec",
    [
        {"type": "text"},
        {"$ref": "#/nope"},
        {"items": {"$ref": "other.json"}},
        {"$schema": []},
        3,
        "x",
    ],
)
def test_a_bad_spec_is_refused_in_one_line(spec):
    with pytest.raises(InputError, match=r"\A.+\Z"):
        OutputType(spec)
