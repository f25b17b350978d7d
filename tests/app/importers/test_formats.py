import base64
import copy

import pytest

from support.transcripts import (
    SONNET,
    STORIES,
    Claude,
    Codex,
    Pi,
    claude_story,
    codex_story,
    pi_story,
    said,
    save,
    totals,
)
from turnlog import Agent
from turnlog.core.models.catalog import ModelSettings
from turnlog.projections.session.wording import SUMMARY_HEADING
from turnlog.testing import ScriptedModel


@pytest.mark.parametrize("version", [1, 2, 3])
def test_pi_versions_give_one_context(log, bring, version):
    bring(pi_story(version))
    assert said(log, "pi") == [SUMMARY_HEADING + "so far", "four", "five", "six", "seven"]
    assert totals(log) == STORIES["pi"][1]
    assert log.usage().total.cost == 0.75


def test_pi_migrating_a_file_adds_nothing(bring):
    bring(pi_story(1))
    assert bring(pi_story(3)).events == 0


def test_pi_branches_become_forks_and_the_live_one_has_the_name(log, bring):
    pi = Pi()
    pi.user("question")
    point = pi.reply("answer")
    left = pi.user("first try")
    pi.reply("failed")
    pi.leaf = None
    pi.user("another root")
    pi.leaf = point
    pi.add("branch_summary", summary="it failed", fromId=point)
    pi.add("compaction", summary="short", firstKeptEntryId=left)  # not on this path
    pi.message("hookMessage", content="hook")
    pi.add("custom", customType="hidden", data=1)
    pi.message("bashExecution", command="secret", output="", excludeFromContext=True)
    pi.reply("worked")
    assert bring(pi).sessions == ["pi", "pi~2", "pi~3"]
    assert said(log, "pi") == [SUMMARY_HEADING + "short", "hook", "worked"]
    assert said(log, "pi~2") == ["another root"]
    assert said(log, "pi~3") == ["question", "answer", "first try", "failed"]
    assert log.sql("SELECT session FROM sessions WHERE forked_from = 'pi'") == [{"session": "pi~3"}]
    assert totals(log)[0] == 3
    assert bring(pi).events == 0


def test_a_compaction_on_an_abandoned_branch_keeps_inherited_messages(log, bring):
    pi = Pi()
    pi.user("old")
    point = pi.reply("kept")
    pi.add("compaction", summary="short", firstKeptEntryId=point)
    pi.leaf = point
    pi.user("live")
    bring(pi)
    assert said(log, "pi~2") == [SUMMARY_HEADING + "short", "kept"]


def test_openclaw_copies_count_once(log, bring):
    pi = Pi()
    point = pi.user("read")
    pi.reply("reading", tool="t1")
    original = pi[-1]["message"]
    pi.result("t1", "very long")
    pi.leaf = point
    pi.add("message", message=original)
    pi.result("t1", "cut")
    pi.reply("sent", model="delivery-mirror", provider="openclaw")
    bring(pi)
    assert said(log, "pi~2") == ["read", "reading", "very long"]
    assert totals(log)[0] == len(log.sql("SELECT * FROM tool_calls")) == 1


def test_a_pi_fork_in_another_file_counts_only_its_own_calls(log, tmp_path):
    pi = pi_story()
    save(tmp_path / "in" / "z.jsonl", pi)
    pi[0] = Pi("fork", second=500)[0]
    pi.reply("more", output=1000)
    save(tmp_path / "in" / "a.jsonl", pi)
    log.import_(tmp_path / "in")
    assert totals(log, session="pi") == STORIES["pi"][1]
    assert totals(log, session="fork") == (1, 10, 20, 100, 1000)
    assert said(log, "fork") == [*said(log, "pi"), "more"]


def test_equal_calls_in_a_row_are_distinct(log, bring):
    pi = Pi()
    for _ in range(3):
        pi.user("again")
        pi.reply("same", timestamp=1_765_000_000_000)
    bring(pi)
    assert totals(log)[0] == 3


def test_costs_are_kept_priced_or_unknown(log, tmp_path):
    pi = Pi()
    pi.reply("recorded", cost=7.0)
    pi.reply("priced", cost=None)
    pi.reply("own price", cost=None, provider="home", model="mine")
    pi.reply("unlisted", cost=None, provider="home", model="other")
    pi.reply("", usage={"input": 0, "output": 0, "cost": {"total": 0}}, stopReason="aborted")
    pi.reply("", usage=None, stopReason="error", errorMessage="429 Too many requests")
    log.import_(save(tmp_path / "pi", pi), models={"home/mine": ModelSettings(1000, 2000)})
    rows = log.sql("SELECT provider, input, cost, cause FROM model_calls ORDER BY seq")
    assert [tuple(row.values()) for row in rows] == [
        ("anthropic", 10, 7.0, None),
        ("anthropic", 10, pytest.approx((10 * 3 + 5 * 15 + 100 * 0.3 + 20 * 3.75) / 1e6), None),
        ("home", 10, pytest.approx(0.14), None),
        ("home", 10, None, None),
        ("anthropic", None, None, "aborted"),
        ("anthropic", None, None, "rate_limit"),
    ]


def test_images_are_kept(log, bring):
    data = base64.b64encode(b"\x89PNG as recorded").decode()
    pi = Pi()
    pi.user([{"type": "image", "data": data, "mimeType": "image/png"}, {"type": "image"}])
    bring(pi)
    [[note, image]] = said(log, "pi")
    assert image["image_url"]["url"] == f"data:image/png;base64,{data}"
    assert "could not be imported" in note["text"]


def test_claude_joins_the_lines_of_a_reply(log, bring):
    assert bring(claude_story()).sessions == ["claude"]
    assert said(log, "claude") == ["one", "two", "three", "four", "five\n\nsix"]
    assert [call["id"] for call in log.messages("claude")[1]["tool_calls"]] == ["t1", "t2"]
    assert totals(log) == STORIES["claude"][1]
    assert log.sql("SELECT DISTINCT ended, number FROM model_calls") == [
        {"ended": None, "number": None}
    ]


def test_a_title_is_what_the_user_said_and_not_the_programs_preamble(log, bring):
    codex, claude = Codex(), Claude()
    codex.say("user", "# AGENTS.md instructions for /project")
    codex.say("user", "<environment_context>\n<cwd>/project</cwd>\n</environment_context>")
    codex.say("user", "What is <environment_context>?")
    claude.user("Caveat: The messages below were generated by the user.", isMeta=True)
    claude.user("<command-name>/clear</command-name>")
    claude.user("<local-command-stdout></local-command-stdout>")
    claude.user("<b> is not bold")
    bring(codex)
    bring(claude)
    assert {s.title for s in log.sessions()} == {
        "What is <environment_context>?",
        "<b> is not bold",
    }


def test_claude_compactions_errors_and_rewinds(log, bring):
    claude = Claude()
    claude.user("one")
    claude.add("system", subtype="api_error", error={"status": 529}, retryAttempt=1)
    claude.reply("m1", "two")
    claude.leaf = None
    claude.add("system", subtype="compact_boundary", compactMetadata={"preTokens": 900})
    claude.user("so far", isCompactSummary=True)
    point = claude.reply("m2", "no response requested", model="<synthetic>")
    claude.user("regretted")
    claude.reply("m3", "undone")
    claude.leaf = point
    claude.user("better")
    assert bring(claude).sessions == ["claude", "claude~2"]
    assert said(log, "claude") == [SUMMARY_HEADING + "so far", "no response requested", "better"]
    assert said(log, "claude~2")[2:] == ["regretted", "undone"]
    calls = log.sql("SELECT model, cause FROM model_calls ORDER BY started")
    assert calls == [{"model": SONNET, "cause": cause} for cause in ("overloaded", None, None)]


@pytest.mark.parametrize("order", ["together", "parent first", "sub-agent first", "one file"])
def test_a_sub_agent_counts_towards_its_parent_without_replays(log, bring, tmp_path, order):
    parent = claude_story()
    agent = Claude(second=100, isSidechain=True, agentId="a1")
    agent.reply("m1", "replayed", output=999, request="other")
    agent.user("task")
    agent.reply("m9", "done", output=1000)
    if order == "together":
        save(tmp_path / "in" / "agent-a1.jsonl", agent)
        save(tmp_path / "in" / "claude.jsonl", parent)
        log.import_(tmp_path / "in")
    batches = {"parent first": [parent, agent], "sub-agent first": [agent, parent]}
    for records in batches.get(order, [parent + agent]):
        bring(records)
    assert totals(log) == totals(log, session="claude") == (3, 30, 60, 300, 1045)
    assert said(log, "claude.agent-a1") == ["replayed", "task", "done"]
    assert bring(parent).events == bring(agent).events == 0


def test_a_message_id_under_two_requests_of_one_session_is_two_calls(log, bring):
    claude = Claude()
    claude.reply("m1", "one", request="a")
    claude.reply("m1", "two", request="b")
    bring(claude)
    assert totals(log)[0] == 2


@pytest.mark.parametrize("outputs", [(1, 50), (50, 1)])
def test_the_largest_figures_of_a_call_in_two_files_count(log, bring, outputs):
    for name, output in zip("ab", outputs, strict=True):
        claude = Claude(name)
        claude.reply("m1", "text", output=output)
        bring(claude)
    assert totals(log) == (1, 10, 20, 100, 50)
    assert log.usage().total.cost == pytest.approx((10 * 3 + 50 * 15 + 30 + 75) / 1e6)


def test_a_resumed_claude_session_has_the_history_and_only_its_own_calls(log, bring):
    claude = claude_story()
    bring(claude)
    claude.common["sessionId"] = "resumed"
    claude.user("seven")
    claude.reply("m3", "eight")
    bring(claude)
    assert said(log, "resumed") == [*said(log, "claude"), "seven", "eight"]
    assert (totals(log)[0], totals(log, session="resumed")[0]) == (3, 1)


def test_codex(log, bring):
    codex = codex_story()
    bring(codex)
    assert said(log, "codex") == ["one", "two", "Exit code: 1\nthree", "four"]
    assert totals(log) == STORIES["codex"][1]
    assert log.sql("SELECT name, outcome FROM tool_calls") == [
        {"name": "shell", "outcome": "error"}
    ]
    codex.count(1000)  # the summary's call
    codex.add("compacted", message="so far")
    codex.say("assistant", "cut off")
    codex.add("event_msg", type="turn_aborted")
    bring(codex)
    assert said(log, "codex") == [SUMMARY_HEADING + "so far", "cut off"]
    assert totals(log) == (4, 30, 0, 300, 1012)
    assert [failure.cause for failure in log.explain("codex").failures] == ["aborted"]


def codex_fork(parent, name, output):
    fork = Codex(name, parent.second + 100, forked_from_id=parent[0]["payload"]["id"])
    for record in copy.deepcopy(parent):
        fork.add(record["type"], **record["payload"])
    fork.total = parent.total
    fork.say("assistant", name)
    fork.count(output)
    return fork


@pytest.mark.parametrize("order", ["012", "210", "120", "201"])
def test_codex_forks_count_copied_calls_once(log, bring, order):
    files = [codex_story()]
    files.append(codex_fork(files[0], "child", 100))
    files.append(codex_fork(files[1], "grandchild", 1000))
    for index in order * 2:
        bring(files[int(index)])
    assert totals(log) == (4, 40, 0, 400, 1112)


def test_unrelated_codex_sessions_with_equal_counts_both_count(log, bring):
    for name in "ab":
        codex = Codex(name, source={"subagent": {"thread_spawn": {"parent_thread_id": "p"}}})
        codex.say("assistant", "hi")
        codex.count()
        bring(codex)
    assert totals(log)[0] == 2
    assert log.sql("SELECT DISTINCT parent_session FROM imports") == [{"parent_session": "p"}]


def test_a_run_names_its_provider_and_its_history_counts_nothing(log, db):
    call = {"id": "t1", "function": {"name": "read"}}
    history = [
        {"role": "user", "content": "a"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "t1", "content": "b"},
    ]
    Agent(ScriptedModel(["c"], name="gpt-4o"), db=db).run_sync("d", history=history)
    assert log.sql("SELECT provider FROM model_calls") == [{"provider": "openai"}]
    assert log.sql("SELECT * FROM tool_calls") == []
