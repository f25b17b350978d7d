import asyncio
import subprocess
import sys

import pytest

from support.tool_calls import is_running, until
from turnlog.core.tools.environment import HIDDEN_VARIABLES

WITH_A_CHILD = "trap '' TERM; sleep 100 & echo $!; wait"


async def test_output_status_folder_and_no_input(use, workspace):
    output = await use("bash", command="cat; pwd; echo bad >&2; exit 3")
    assert (output.outcome, output.text) == ("error", f"{workspace}\nbad\n[Exit status 3.]")


async def test_progress_is_all_the_output_and_the_result_its_end(use):
    pieces = []
    command = r"seq 50000; printf '\303'; sleep 0.05; printf '\251'"
    output = await use("bash", pieces.append, command=command)
    assert "".join(pieces) == "".join(f"{number}\n" for number in range(1, 50001)) + "é"
    notice, *lines = output.text.split("\n")
    assert "are cut" in notice and len(lines) == 2000 and lines[-2:] == ["50000", "é"]


async def test_secrets_are_not_inherited(use, monkeypatch):
    hidden = ["OPENAI_API_KEY", "AWS_SECRET_ACCESS_KEY", "HF_TOKEN", "TURNLOG_DB", "key2", "MINE"]
    kept = ["GIT_CONFIG_KEY_7", "TOKENIZERS_PARALLELISM"]
    for name in hidden + kept:
        monkeypatch.setenv(name, "marked")
    HIDDEN_VARIABLES.add("MINE")
    output = await use("bash", command="env | grep =marked | sort")
    HIDDEN_VARIABLES.remove("MINE")
    assert output.text.split() == [f"{name}=marked" for name in kept]


@pytest.mark.parametrize(
    ("arguments", "outcome"),
    [
        ({"command": WITH_A_CHILD, "timeout": 1}, "timeout"),
        ({"command": "sleep 100 & echo $!"}, "ok"),
    ],
)
async def test_children_end_with_the_command(use, arguments, outcome):
    output = await asyncio.wait_for(use("bash", **arguments), 60)
    assert output.outcome == outcome
    await until(lambda: not is_running(int(output.text.split()[0])))


async def test_cancelling_ends_the_group(use):
    pieces = []
    running = asyncio.create_task(use("bash", pieces.append, command=WITH_A_CHILD))
    await until(lambda: pieces)
    assert is_running(int(pieces[0]))
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    await until(lambda: not is_running(int(pieces[0])))


async def test_killing_turnlog_ends_the_group(workspace):
    program = f"""
import asyncio, pathlib
from turnlog.core.tools.builtin.toolset import builtin_tools
from turnlog.core.tools.tool import ToolContext
bash = builtin_tools(pathlib.Path())[-1]
asyncio.run(bash.invoke({{"command": {WITH_A_CHILD!r}}}, ToolContext("", "", "", print)))
"""
    command = [sys.executable, "-u", "-c", program]
    with subprocess.Popen(command, cwd=workspace, stdout=subprocess.PIPE) as process:
        child = int(process.stdout.readline())
        assert is_running(child)
        process.kill()
    await until(lambda: not is_running(child))
