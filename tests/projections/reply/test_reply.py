import re
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from turnlog.projections.reply.stream import ReplyStream, visible_text


def play(pieces):
    stream = ReplyStream(blocks=True)
    out = [item for piece in pieces for item in stream.feed("text", piece)] + stream.finish()
    assert all(text for _, text in out)
    text, reasoning, blocks = (
        [text for kind, text in out if kind == wanted] for wanted in ("text", "reasoning", "block")
    )
    return "".join(text), "".join(reasoning), blocks


@pytest.mark.parametrize(
    ("reply", "text", "reasoning"),
    [
        ("<think>a</think>\n\nHello", "Hello", "a"),
        ("\n<THINKING></Thinking>\nHello", "Hello", ""),
        ("a <thought>b</thought> c<antthinking>d</antthinking>", "a  c", "bd"),
        ("<think>never closed </thi", "", "never closed </thi"),
        ("stray</think> tag", "stray tag", ""),
        ("`code` <think>a</think>b", "`code` b", "a"),
        ("a lone `\n<think>a</think>b", "a lone `\nb", "a"),
        ("```\n<think>\n```\n<think>a</think>b", "```\n<think>\n```\nb", "a"),
        ("<think>about `</think>` tags</think>b", "b", "about `</think>` tags"),
        ("<think>```py\ndraft</think>b", "b", "```py\ndraft"),
        ("NO_REPLY", "", ""),
        ("\n NO_REPLY \n\n", "", ""),
        ("<think>hush</think>\nNO_REPLY", "", "hush"),
        ("Done.\nNO_REPLY\n", "Done.\n", ""),
    ],
)
def test_tags_and_the_token_are_taken_out(reply, text, reasoning):
    assert play([reply])[:2] == play(reply)[:2] == (text, reasoning)
    assert visible_text(reply) == text


@pytest.mark.parametrize(
    "reply",
    [
        "1 < 2 <thin",
        "<thinker>",
        "use `<think>` or ``a ` <think>``",
        "~~~\n<think>a</think>\n~~~",
        "````\n```\n<think>\n````",
        "- ```\n  <think>\n  ```",
        "NO",
        "NO_REPLY is the token",
        "NO_REPLYING",
        "AUTO_NO_REPLY",
        " \n",
    ],
)
def test_lookalikes_stay(reply):
    assert play([reply])[:2] == play(reply)[:2] == (reply, "")


def test_ordinary_pieces_pass_at_once_and_unchanged():
    stream = ReplyStream(blocks=True)
    for piece in ["Hello ", " world", "\n", " No", " a < b", " ON", "<b>", "`", "<", "`"]:
        assert stream.feed("text", piece) == [("text", piece)]
    assert stream.feed("reasoning", "<think>") == [("reasoning", "<think>")]


def test_held_pieces_are_released_as_they_came():
    stream = ReplyStream(blocks=False)
    assert [stream.feed("text", piece) for piece in ["\n", "NO", "_"]] == [[], [], []]
    assert [text for _, text in stream.feed("text", "GO")] == ["\n", "NO", "_", "GO"]
    assert stream.finish() == []


@pytest.mark.parametrize(
    ("first", "gap", "second"),
    [
        ("a" * 850, "\n\n", "b" * 100 + "\n" + "c" * 500),
        ("a" * 850, "\r\n", "b" * 100 + ". " + "c" * 500),
        ("a" * 850 + ".", " ", "b" * 100 + " " + "c" * 500),
        ("a" * 100 + "\n\n" + "a" * 750, " ", "b" * 500),
        ("a" * 850 + "\u3002", "", "b" * 500),
        ("a" * 1200, "", "a" * 300),
        ("a" * 850, "\n", "```\n" + "code\n\n" * 100 + "```"),
        ("a" * 850, " ", "b" * 340 + " ```" + "c" * 300),
    ],
)
def test_blocks_break_at_the_best_place(first, gap, second):
    assert play([first + gap + second])[2] == [first, second]


def test_a_long_fence_is_closed_and_reopened():
    code = [f"    line({number})" if number % 7 else "" for number in range(400)]
    blocks = play(["```python\n" + "\n".join(code) + "\n```"])[2]
    lines = [block.split("\n") for block in blocks]
    assert len(blocks) > 3
    assert {(block[0], block[-1]) for block in lines} == {("```python", "```")}
    assert [line for block in lines for line in block[1:-1]] == code


def test_blocks_come_while_the_reply_streams():
    assert [kind for kind, _ in ReplyStream(True).feed("text", "word " * 300)] == ["text", "block"]


SMALL = ["<think>", "</think>", "<", "</th", "NO_REPLY", "N", "`", "```", "~~~", " ", "\n", "a"]
LARGE = ["word " * 90, "x" * 700, "A line.\n" * 50, "\n" * 700, " " * 700, "`" * 700, "\r\n"]


def replies(atoms):
    return st.lists(st.sampled_from(atoms), min_size=3, max_size=40).map("".join)


@settings(max_examples=300)
@given(replies(SMALL) | replies(SMALL + LARGE), st.lists(st.floats(0, 1)))
def test_the_cuts_change_nothing(reply, cuts):
    ends = [0, *sorted(int(cut * len(reply)) for cut in cuts), len(reply)]
    whole = play([reply])
    assert play(reply[start:end] for start, end in pairwise(ends)) == whole == play(reply)
    assert visible_text(reply) == whole[0]
    assert all(len(block) <= 1200 for block in whole[2])


FENCED = ["\n```py\n", "\n```\n", "\n````\n", "\n~~~\n", "\n\n", "a ``` b", "One. Two! " * 30]


@settings(max_examples=300)
@given(replies(FENCED + LARGE[:3]))
def test_blocks_are_balanced_and_lose_nothing(reply):
    from markdown_it import MarkdownIt  # an independent judge of what is code

    def read(markdown):
        tokens = MarkdownIt().parse(markdown)
        return [
            (character, token.type == "fence")
            for token in tokens
            for character in re.sub(r"\s", "", token.content)
        ]

    blocks = play([reply])[2]
    assert [item for block in blocks for item in read(block)] == read(reply)
    assert all(read(block + "\n\n@")[-1] == ("@", False) for block in blocks)
    assert all(800 <= len(block) <= 1200 for block in blocks[:-1])


@settings(max_examples=500)
@given(st.lists(st.lists(st.sampled_from([*SMALL, "NO_", "REPLY", "a longer word"]), max_size=4)))
def test_skipping_plain_pieces_changes_nothing(batches):
    stream, out = ReplyStream(blocks=False), []
    for batch in batches:
        if stream.skip("".join(batch)):
            out += [("text", piece) for piece in batch]
        else:
            out += [item for piece in batch for item in stream.feed("text", piece)]
    shown = "".join(text for kind, text in out + stream.finish() if kind == "text")
    assert shown == play(list("".join(map("".join, batches))))[0]
