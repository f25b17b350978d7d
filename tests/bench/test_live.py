"""The check against real providers, here against the scripted one."""

import os
import subprocess
import sys

import pytest

from support.needs import ROOT
from support.runs import error
from support.server import Call, Reply, ScriptedServer

MODELS = "anthropic/claude-haiku-4-5", "openai/responses/gpt-5.2", "gemini/gemini-2.5-flash"


def right_replies():
    calls = [Call("stock", {"item": "nuts"}), Call("stock", {"item": "bolts"})]
    thought = Reply(calls=calls, reasoning="Hm.", signed=True)
    return [thought, "4,817", "4818", "Paris", Call("photograph"), "Red", "Blue", '{"total": 42}']


def try_live(tmp_path, replies, *models):
    with ScriptedServer(replies) as server:
        command = [sys.executable, ROOT / "bench/live.py", *models, "--api-base", server.url]
        environment = {**os.environ, "TMPDIR": str(tmp_path)}
        ran = subprocess.run(command, env=environment, capture_output=True, text=True)
    return ran.returncode, [line for line in ran.stdout.splitlines() if line.startswith("FAIL")]


def test_models_that_answer_rightly_pass(tmp_path):
    assert try_live(tmp_path, right_replies() * len(MODELS), *MODELS) == (0, [])


@pytest.mark.parametrize(
    ("in_place_of_paris", "said"),
    [
        (["Rome"], "lacks paris"),
        ([error(400, "thinking.type: disabled is not supported"), "Paris"], "thinking_unsupported"),
    ],
)
def test_a_wrong_answer_fails_and_so_does_a_refusal_that_was_got_over(
    tmp_path, in_place_of_paris, said
):
    replies = right_replies()
    replies[3:4] = in_place_of_paris
    code, [failure] = try_live(tmp_path, replies, MODELS[0])
    assert code == 1 and "thinking_off" in failure and said in failure
