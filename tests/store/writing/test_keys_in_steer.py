from support.cli import turnlog
from support.runs import agent_for
from support.server import Call
from support.upkeep import files, sql
from turnlog import tool

KEY = "sk-made-Up7Qw3Zr9Lm2Xc5Vb8Nd4Hj6"


@tool(approval=True)
def pay() -> str:
    return "paid"


def test_the_command_masks_the_runs_key_before_it_reaches_the_inbox(db, serve, monkeypatch):
    monkeypatch.setenv("MINE", KEY)
    agent_for(serve([Call("pay")]), db, key_env=["MINE"], tools=[pay]).run_sync("Go.", session="s")
    turnlog("steer", "s", f"Use {KEY}.", "--db", db)
    assert "Use [MINE]." in str(sql(db, "SELECT data FROM inbox"))
    assert KEY.encode() not in files(db)
