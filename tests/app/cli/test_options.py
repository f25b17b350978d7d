import pytest

from support.cli import refused, turnlog
from support.server import Call


def repeated(done):
    ending = " is given more than once; only the last counts"
    return [line.removesuffix(ending) for line in done.stderr.splitlines() if ending in line]


def test_a_repeated_option_keeps_its_last_value_and_warns(provider, logged):
    server = provider("Fine.")
    twice = "-s a --session=s --param seed=1 --param seed=2 --header K:old --header K:secret"
    harmless = "--tag a --tag b -q -q -v -v --param top_p=1"
    done = turnlog("run", "Hi", *server.model, *twice.split(), *harmless.split())
    assert set(repeated(done)) == {
        f"turnlog: {option}" for option in ("--session", "--param seed", "--header K")
    }
    assert "secret" not in done.stderr
    assert (server.requests[0].body["seed"], server.requests[0].headers["k"]) == (2, "secret")
    assert logged("run.completed", "s")


@pytest.mark.parametrize("command", ["sessions", "usage", "verify", "export", "sql", "rebuild"])
def test_other_commands_warn_in_the_same_way(db, command):
    turnlog("demo")
    assert repeated(turnlog(command, "--db", "none.db", "--db", db)) == ["turnlog: --db"]


@pytest.mark.parametrize(
    "setting",
    [
        *('yes = "false"', "yes = 1", "yes = [false]"),
        *("timeout = false", 'idle_timeout = ""', "max_turns = true", "max_cost = false"),
        *(f'[mcp.x]\ncommand = "true"\n{key}' for key in ('approval = ""', 'idempotent = "no"')),
    ],
)
def test_no_setting_is_taken_by_its_truthiness(provider, workspace, setting):
    (workspace / "turnlog.toml").write_text(setting)
    assert "expected `" in refused("run", "Go", *provider().model)


def test_no_variable_and_no_value_of_a_flag_approves(provider):
    server = provider(Call("bash", {"command": "true"}))
    env = dict.fromkeys(("TURNLOG_YES", "TURNLOG_RUN_YES", "TURNLOG_RESUME_APPROVE"), "false")
    turnlog("run", "Go", "-s", "s", *server.model, env=env, code=3)
    turnlog("resume", "s", env=env, code=3)
    for flag in "--yes=false", "--approve=no":
        assert "does not take a value" in refused("resume", "s", flag)
