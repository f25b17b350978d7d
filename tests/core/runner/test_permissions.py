"""A call runs only if someone allowed that call, in that folder."""

import pytest

import turnlog
from support.runs import agent_for, logged, types
from support.server import Call
from turnlog import InputError, builtin_tools, tool
from turnlog.testing import Recording

NOT_A_FLAG = ["no", "false", "0", [0], [False], {0: "no"}, 2, -1]
TOUCH = Call("bash", {"command": "touch ran"})


@pytest.fixture
def paid():
    return []


@pytest.fixture
def paying(db, serve, paid):
    @tool(approval=True)
    def pay(amount: int) -> str:
        paid.append(amount)
        return "paid"

    server = serve([Call("pay", {"amount": 5}), Call("pay", {"amount": 5000}), "Done."])
    return lambda **options: agent_for(server, db, tools=[pay], **options)


@pytest.fixture
def folders(tmp_path):
    for name in "one", "two":
        (tmp_path / name).mkdir()
    return tmp_path / "one", tmp_path / "two"


@pytest.mark.parametrize("value", NOT_A_FLAG)
async def test_only_a_flag_approves(db, paying, paid, value):
    await paying().run("Pay.", session="s")
    with pytest.raises(InputError, match="approve must be True or False"):
        await paying().resume("s", approve=value)
    with pytest.raises(InputError, match="yes must be True or False"):
        paying(yes=value)
    with pytest.raises(InputError, match="yes must be True or False"):
        await Recording(db, "s").check(yes=value)
    with turnlog.open(db) as log, pytest.raises(InputError, match="content must be True or False"):
        log.export(db.with_name("spans.json"), "otlp", content=value)
    assert (paid, types(db)[-1]) == ([], "approval.requested")


@pytest.mark.parametrize(("number", "expected"), [(0, []), (1, [5, 5000])])
async def test_zero_and_one_are_flags(paying, paid, number, expected):
    await paying(yes=0).run("Pay.", session="s")
    await paying().resume("s", approve=number)
    await paying(yes=number).resume("s")
    assert paid == expected


@pytest.mark.parametrize("options", [{"yes": True}, {"approver": lambda call: True}])
async def test_a_named_request_binds_an_agent_that_decides_by_itself(db, paying, paid, options):
    await paying().run("Pay.", session="s")
    first = len(types(db)) + len(logged(db, "model.delta"))
    await paying().resume("s", approve=True, request=first)
    with pytest.raises(InputError, match="not a request that waits"):
        await paying(**options).resume("s", request=first)
    assert paid == [5]


@pytest.mark.parametrize("with_workspace", [True, False])
async def test_a_built_in_tool_runs_only_where_it_was_asked_for(db, serve, folders, with_workspace):
    server = serve([TOUCH, "Done."])

    def agent_in(folder):
        workspace = folder if with_workspace else None
        return agent_for(server, db, tools=builtin_tools(folder), workspace=workspace)

    one, two = folders
    await agent_in(one).run("Touch.", session="s")
    with pytest.raises(InputError, match=f"'bash' was asked for in {one}, and would run in {two}"):
        await agent_in(two).resume("s", approve=True)
    assert types(db)[-1] == "approval.requested"
    assert (await agent_in(one).resume("s", approve=True)).text == "Done."
    assert (one / "ran").exists() and not (two / "ran").exists()


async def test_a_denial_from_elsewhere_reads_nothing_there(db, serve, folders):
    one, two = folders
    server = serve([[TOUCH, Call("ls")], TOUCH, "Not done."])
    here, there = (agent_for(server, db, tools=builtin_tools(f), workspace=f) for f in folders)
    await here.run("Touch.", session="s")
    with pytest.raises(InputError, match="'ls' was asked for"):
        await there.resume("s", approve=False)
    await here.resume("s", approve=False)
    assert (await there.resume("s", approve=False)).text == "Not done."
    assert not (one / "ran").exists() and not (two / "ran").exists()


async def test_a_users_own_tool_may_be_approved_from_any_workspace(paying, paid, folders):
    await paying(workspace=folders[0]).run("Pay.", session="s")
    await paying(workspace=folders[1]).resume("s", approve=True)
    assert paid == [5]
