"""The `Recording` tests that a user wrote against a release still pass."""

import dataclasses

import pytest
from msgspec.structs import replace

from golden.agents import RECORDED_WORKSPACE, Verdict, fact_checker, fill, order_status
from support.runs import agent_for
from support.server import ScriptedServer
from turnlog import builtin_tools
from turnlog.testing import Recording, RequestChangedError


@pytest.fixture
def workspace(tmp_path):
    fill(tmp_path / "workspace")
    return tmp_path / "workspace"


def check_builtin(release, workspace, tools):
    def as_recorded(text):
        return text.replace(str(workspace), RECORDED_WORKSPACE)

    recording = Recording(release / "recordings.sqlite", "builtin", normalise=as_recorded)
    return recording.check_sync(tools=tools, workspace=workspace, yes=True, output_type=Verdict)


def test_every_built_in_tool_and_a_typed_answer(release, workspace):
    assert check_builtin(release, workspace, builtin_tools(workspace)) == 7
    assert (workspace / "src/prices.py").read_text() == "TEA = 300\nCAKE = 400\n"
    assert (workspace / "notes/tea.txt").read_text() == "Tea costs 300.\n"


@pytest.mark.parametrize("name", ["read", "ls", "grep", "find", "write", "edit", "bash"])
def test_a_changed_description_would_fail_it(release, workspace, name):
    tools = {tool.spec.name: tool for tool in builtin_tools(workspace)}
    reworded = replace(tools[name].spec, description="Reworded.")
    tools[name] = dataclasses.replace(tools[name], spec=reworded)
    with pytest.raises(RequestChangedError, match=f"@@ tool {name} @@"):
        check_builtin(release, workspace, list(tools.values()))


def test_a_changed_result_would_fail_it(release, workspace):
    (workspace / "src/prices.py").write_text("TEA = 250\nCAKE = 450\n")
    with pytest.raises(RequestChangedError, match=r"(?s)request 3 .*CAKE = 450"):
        check_builtin(release, workspace, builtin_tools(workspace))


@pytest.mark.parametrize(
    ("session", "options"), [("anthropic", {"thinking": "low"}), ("openai", {"temperature": 0})]
)
def test_a_hosted_model(release, session, options):
    recording = Recording(release / "recordings.sqlite", session)
    agent = {"tools": [order_status], "system": "Be brief.", **options}
    assert recording.check_sync(output_type=Verdict, **agent) == 4


def test_a_sub_agent(release):
    db = release / "recordings.sqlite"
    before = db.read_bytes()
    with ScriptedServer() as server:
        checker = agent_for(server, db, system="Check.", tools=[order_status])
        assert Recording(db, "delegating").check_sync(tools=[fact_checker(checker)]) == 2
    assert (server.requests, db.read_bytes()) == ([], before)
